//! Moves vertices with the joints of a skin, where the nodes put them.

use glam::{DAffine3, DMat4};

use super::accessor::Accessors;
use super::document::{Skin, item};
use crate::error::{Result, cause};

/// For each joint, the transform from a mesh's space to the world.
pub(super) struct Joints(Vec<DAffine3>);

/// For each vertex, four joints and their weights. A vertex may have several such sets.
pub(super) struct Influences {
    pub joints: Vec<[f64; 4]>,
    pub weights: Vec<[f64; 4]>,
}

impl Joints {
    /// `worlds` holds the transform of every node that has a root.
    pub fn new(skin: &Skin, worlds: &[Option<DAffine3>], accessors: &Accessors) -> Result<Self> {
        let count = skin.joints.len();
        let inverses = match skin.inverse_bind_matrices {
            Some(accessor) => {
                accessors.budget.spend(accessors.count(accessor), size_of::<DMat4>())?;
                accessors.read(accessor)?
            }
            None => vec![DMat4::IDENTITY.to_cols_array(); count],
        };
        if inverses.len() < count {
            return Err(cause!("it has {count} joints, but {} bind matrices", inverses.len()));
        }
        let joint = |(&node, inverse)| {
            let world = item(worlds, node, "node")?
                .ok_or_else(|| cause!("node {node} is in or below a circle of nodes"))?;
            Ok(world * DAffine3::from_mat4(DMat4::from_cols_array(inverse)))
        };
        skin.joints.iter().zip(&inverses).map(joint).collect::<Result<_>>().map(Self)
    }

    /// The weighted mean of a vertex's joints. Quantized weights need not sum to 1, and a vertex
    /// with no weight follows its first joint.
    pub fn blend(&self, sets: &[Influences], vertex: usize) -> Result<DAffine3> {
        let joint = |number: f64| item(&self.0, number as usize, "joint").copied();
        let (mut sum, mut total) = (DMat4::ZERO, 0.0);
        for Influences { joints, weights } in sets {
            for (number, weight) in joints[vertex].into_iter().zip(weights[vertex]) {
                if weight != 0.0 {
                    sum += DMat4::from(joint(number)?) * weight;
                    total += weight;
                }
            }
        }
        if total == 0.0 {
            return joint(sets[0].joints[vertex][0]);
        }
        Ok(DAffine3::from_mat4(sum / total))
    }
}
