//! From faces to leaves.

use raycastd_backend::Result;
use raycastd_gpu::CommandList;
use raycastd_kernels::{
    FACE_LEAVES, FACE_PIECES, FACE_PRIORITY,
    constants::CELL_QUADS,
    layout::{LEAF_BYTES, PIECE_BYTES, QUAD_BYTES},
    params::FaceParams,
};
use raycastd_model::Preset;

use super::{
    builder::Builder,
    faces::Faces,
    tree::{self, Items},
};
use crate::{
    Geometry,
    geometry::{Kind, Tree},
    gpu::Gpu,
};

impl Faces {
    /// Builds the mesh.
    pub(super) fn build(&self, mut builder: Builder, preset: Preset) -> Result<Geometry> {
        // The leaves that splitting may add. With its cells, one takes the room of two faces.
        let spare = builder.gpu.capabilities.max_triangles - self.count;
        let budget = if preset == Preset::Fast { 0 } else { self.count.min(spare) / 2 };
        let tree = self.tree(&mut builder, preset, budget)?;
        let kind = Kind::Mesh { face_count: self.count as usize, preset, refitted: false };
        Ok(Geometry::new(tree, kind, builder.nanos))
    }

    pub(crate) fn tree(
        &self,
        builder: &mut Builder,
        preset: Preset,
        budget: u32,
    ) -> Result<Option<Tree>> {
        // A face that is split has at most two pieces for each leaf that it adds.
        let leaves = builder.array(self.count + budget, LEAF_BYTES)?;
        let pieces = builder.array(2 * budget, PIECE_BYTES)?;
        self.survey(builder)?;
        if budget > 0 {
            builder
                .pass(&FACE_PRIORITY, self.count, |access, survey| self.params(access, survey))?;
        }
        builder.pass(&FACE_LEAVES, self.count, |access, survey| FaceParams {
            leaves: access.write(&leaves),
            pieces: access.write(&pieces),
            budget,
            ..self.params(access, survey)
        })?;
        let survey = builder.read_survey()?;
        if survey.leaf_count == 0 {
            return Ok(None);
        }
        if survey.leaf_count > self.count + budget || survey.piece_count > 2 * budget {
            // Rounding took the faces' shares past the budget.
            return self.tree(builder, preset, 0);
        }

        let cells = builder.array(survey.piece_count * CELL_QUADS, QUAD_BYTES)?;
        builder.pass(&FACE_PIECES, survey.piece_count, |access, memory| FaceParams {
            leaves: access.write(&leaves),
            pieces: access.read(&pieces),
            cells: access.write(&cells),
            count: survey.piece_count,
            ..self.params(access, memory)
        })?;
        drop(pieces);
        let items = Items::Faces { faces: self, cells: &cells };
        tree::build(builder, &survey, leaves, survey.leaf_count, items, preset).map(Some)
    }
}

pub(crate) fn mesh(
    gpu: &mut Gpu,
    vertices: &[[f32; 3]],
    faces: &[[u32; 3]],
    preset: Preset,
) -> Result<Geometry> {
    let (builder, faces) = Faces::upload(gpu, vertices, faces)?;
    faces.build(builder, preset)
}

pub(crate) fn upload(gpu: &mut Gpu, vertices: &[[f32; 3]], faces: &[[u32; 3]]) -> Result<Faces> {
    let (mut builder, faces) = Faces::upload(gpu, vertices, faces)?;
    builder.await_upload().map(|()| faces)
}

pub(crate) fn uploaded_mesh(gpu: &mut Gpu, faces: &Faces, preset: Preset) -> Result<Geometry> {
    faces.build(Builder::new(gpu, CommandList::default(), faces.count)?, preset)
}
