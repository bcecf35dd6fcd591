//! From faces to leaves.

use raycastd_gpu::{Access, CommandList, Error, Result, Span};
use raycastd_kernels::{
    FACE_BOUNDS, FACE_LEAVES, FACE_PIECES, FACE_PRIORITY,
    constants::{CELL_QUADS, FACES_PER_THREAD},
    layout::{LEAF_BYTES, PIECE_BYTES, QUAD_BYTES},
    params::FaceParams,
};
use serde::{Deserialize, Serialize};

use super::{
    site::Site,
    tree::{self, Items},
};
use crate::{
    Geometry,
    geometry::{Kind, Tree},
    require,
    workshop::Workshop,
};

/// How build time trades against trace speed. Answers never depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Preset {
    /// Splits the faces whose boxes waste the most.
    #[default]
    Default,
    /// Splits none, and sorts them less finely.
    Fast,
}

impl Preset {
    /// How many leaves splitting may add. With its cells, one takes the room of two faces.
    fn split_budget(self, faces: u32, max_faces: u32) -> u32 {
        match self {
            Self::Default => faces.min(max_faces - faces) / 2,
            Self::Fast => 0,
        }
    }
}

/// A mesh's input, in device memory.
pub struct Faces {
    pub(super) vertices: Span,
    pub(super) indices: Span,
    pub(super) count: u32,
}

impl Faces {
    /// Checks the input, and starts a build with its upload.
    pub(super) fn upload<'a>(
        shop: &'a mut Workshop,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
    ) -> Result<(Site<'a>, Self)> {
        let limit = shop.info.max_triangles;
        require(faces.len() <= limit as usize, || {
            format!("{} faces are over this device's limit of {limit}", faces.len())
        })?;
        if let Some(bad) = vertices.iter().position(|vertex| !vertex.iter().all(|x| x.is_finite()))
        {
            return Err(Error::Invalid(format!("vertex {bad} is not finite")));
        }
        let in_range =
            |face: &[u32; 3]| face.iter().all(|&index| (index as usize) < vertices.len());
        if let Some(bad) = faces.iter().position(|face| !in_range(face)) {
            return Err(Error::Invalid(format!("face {bad} names a vertex that does not exist")));
        }
        let mut list = CommandList::default();
        let (vertices, indices) =
            (shop.upload(&mut list, vertices)?, shop.upload(&mut list, faces)?);
        let count = faces.len() as u32;
        Ok((Site::new(shop, list, count)?, Self { vertices, indices, count }))
    }

    /// Starts the survey afresh, with the bounds, number and sizes of the faces that can be hit.
    pub(super) fn survey(&self, site: &mut Site) -> Result<()> {
        site.list.fill(&site.survey, 0);
        let threads = self.count.div_ceil(FACES_PER_THREAD);
        site.pass(&FACE_BOUNDS, threads, |access, survey| self.params(access, survey))
    }

    fn params(&self, access: &mut Access, survey: &Span) -> FaceParams {
        FaceParams {
            vertices: access.read(&self.vertices),
            faces: access.read(&self.indices),
            survey: access.write(survey),
            count: self.count,
            ..FaceParams::default()
        }
    }

    /// Builds the mesh.
    pub(super) fn build(&self, mut site: Site, preset: Preset) -> Result<Geometry> {
        let budget = preset.split_budget(self.count, site.shop.info.max_triangles);
        let tree = self.tree(&mut site, preset, budget)?;
        let kind = Kind::Mesh { face_count: self.count as usize, preset, refitted: false };
        Ok(Geometry::new(tree, kind, site.nanos))
    }

    fn tree(&self, site: &mut Site, preset: Preset, budget: u32) -> Result<Option<Tree>> {
        // A face that is split has at most two pieces for each leaf that it adds.
        let leaves = site.array(self.count + budget, LEAF_BYTES)?;
        let pieces = site.array(2 * budget, PIECE_BYTES)?;
        self.survey(site)?;
        if budget > 0 {
            site.pass(&FACE_PRIORITY, self.count, |access, survey| self.params(access, survey))?;
        }
        site.pass(&FACE_LEAVES, self.count, |access, survey| FaceParams {
            leaves: access.write(&leaves),
            pieces: access.write(&pieces),
            budget,
            ..self.params(access, survey)
        })?;
        let survey = site.read_survey()?;
        if survey.leaf_count == 0 {
            return Ok(None);
        }
        if survey.leaf_count > self.count + budget || survey.piece_count > 2 * budget {
            // Rounding took the faces' shares past the budget.
            return self.tree(site, preset, 0);
        }

        let cells = site.array(survey.piece_count * CELL_QUADS, QUAD_BYTES)?;
        site.pass(&FACE_PIECES, survey.piece_count, |access, memory| FaceParams {
            leaves: access.write(&leaves),
            pieces: access.read(&pieces),
            cells: access.write(&cells),
            count: survey.piece_count,
            ..self.params(access, memory)
        })?;
        drop(pieces);
        let items = Items::Faces { faces: self, cells: &cells };
        tree::build(site, &survey, leaves, survey.leaf_count, items, preset).map(Some)
    }
}

pub(crate) fn mesh(
    shop: &mut Workshop,
    vertices: &[[f32; 3]],
    faces: &[[u32; 3]],
    preset: Preset,
) -> Result<Geometry> {
    let (site, faces) = Faces::upload(shop, vertices, faces)?;
    faces.build(site, preset)
}

pub(crate) fn upload(
    shop: &mut Workshop,
    vertices: &[[f32; 3]],
    faces: &[[u32; 3]],
) -> Result<Faces> {
    let (mut site, faces) = Faces::upload(shop, vertices, faces)?;
    site.await_upload().map(|()| faces)
}

pub(crate) fn uploaded_mesh(
    shop: &mut Workshop,
    faces: &Faces,
    preset: Preset,
) -> Result<Geometry> {
    faces.build(Site::new(shop, CommandList::default(), faces.count)?, preset)
}
