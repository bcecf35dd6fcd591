//! Puts the vertices of a glTF primitive in their default pose: morphed, and then skinned.

use glam::{DAffine3, DVec3};

use super::accessor::Accessors;
use super::document::{Primitive, item};
use super::draco::Decoded;
use super::skin::{Influences, Joints};
use crate::error::{Result, cause};
use crate::{Mesh, model};

/// How a node deforms its mesh.
#[derive(Clone, Copy)]
pub(super) struct Pose<'a> {
    /// One for each morph target.
    pub weights: &'a [f64],
    /// The skin, and the node's own transform, which moves only primitives that have no joints.
    pub skin: Option<(&'a Joints, DAffine3)>,
}

/// The accessors that a primitive's posed vertices come from.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Inputs {
    pub positions: usize,
    /// The number and the offsets of each morph target that moves something.
    targets: Vec<(usize, usize)>,
    /// The joints and the weights of each set.
    influences: Vec<[usize; 2]>,
}

pub(super) struct Posed {
    pub vertices: Vec<[f64; 3]>,
    /// For each vertex, whether the skin mirrors it; empty without a skin.
    pub mirrored: Vec<bool>,
}

impl Inputs {
    pub fn of(primitive: &Primitive, pose: Pose, accessors: &Accessors) -> Option<Self> {
        let positions = primitive.attributes.position?;
        let targets = primitive.targets.iter().zip(pose.weights).enumerate();
        let targets = targets.filter_map(|(number, (target, &weight))| {
            let offsets = target.position.filter(|&offsets| !accessors.is_zero(offsets));
            offsets.filter(|_| weight != 0.0).map(|offsets| (number, offsets))
        });
        let get = |name| primitive.attributes.get(name);
        let set = |n| Some([get(format!("JOINTS_{n}"))?, get(format!("WEIGHTS_{n}"))?]);
        let influences = (0..).map_while(|n| pose.skin.and_then(|_| set(n))).collect();
        Some(Self { positions, targets: targets.collect(), influences })
    }

    /// The memory that [`Self::read`] takes for each vertex.
    pub fn vertex_bytes(&self) -> usize {
        Mesh::VERTEX_BYTES * (1 + self.targets.len())
            + 2 * size_of::<[f64; 4]>() * self.influences.len()
    }

    pub fn read(&self, pose: Pose, from: &Attributes) -> Result<Posed> {
        let mut vertices: Vec<[f64; 3]> = from.read("POSITION", self.positions, None)?;
        let count = Some(vertices.len());
        for &(target, accessor) in &self.targets {
            let offsets = from.read(&format!("morph target {target}"), accessor, count)?;
            for (vertex, offset) in vertices.iter_mut().zip(offsets) {
                *vertex =
                    (DVec3::from(*vertex) + pose.weights[target] * DVec3::from(offset)).into();
            }
        }
        let set = |(n, &[joints, weights]): (usize, &[usize; 2])| {
            let joints = from.read(&format!("JOINTS_{n}"), joints, count)?;
            Ok(Influences { joints, weights: from.read(&format!("WEIGHTS_{n}"), weights, count)? })
        };
        let sets: Vec<_> = self.influences.iter().enumerate().map(set).collect::<Result<_>>()?;

        let mut mirrored = Vec::new();
        for (index, vertex) in vertices.iter_mut().enumerate() {
            let mut place = || {
                if let Some((joints, own)) = pose.skin {
                    let transform =
                        if sets.is_empty() { own } else { joints.blend(&sets, index)? };
                    *vertex = transform.transform_point3((*vertex).into()).into();
                    mirrored.push(transform.matrix3.determinant() < 0.0);
                }
                model::finite(*vertex)
            };
            place().map_err(|error| error.at(format_args!("vertex {index}")))?;
        }
        Ok(Posed { vertices, mirrored })
    }
}

/// A primitive's attributes, each of which lies either in its Draco data or in an accessor.
pub(super) struct Attributes<'a> {
    pub primitive: &'a Primitive,
    pub accessors: &'a Accessors<'a>,
    pub draco: Option<&'a Decoded>,
}

impl Attributes<'_> {
    fn read<const N: usize>(
        &self,
        name: &str,
        accessor: usize,
        vertex_count: Option<usize>,
    ) -> Result<Vec<[f64; N]>> {
        let id = self.primitive.extensions.draco.as_ref().and_then(|one| one.attributes.get(name));
        let values = match self.draco.zip(id) {
            Some((draco, &id)) => {
                let accessor = item(&self.accessors.document.accessors, accessor, "accessor")?;
                draco.attribute(id, accessor.normalized)?
            }
            None => self.accessors.read(accessor)?,
        };
        match vertex_count.filter(|&count| count != values.len()) {
            Some(count) => Err(cause!("{name} has {} values for {count} vertices", values.len())),
            None => Ok(values),
        }
    }
}
