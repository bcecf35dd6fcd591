//! From faces to leaves.

use raycastd_backend::Result;
use raycastd_gpu::CommandList;
use raycastd_kernels::{
    FACE_LEAVES, FACE_PIECES, FACE_PRIORITY,
    constants::{CELL_QUADS, THIN_FRACTION_BITS},
    layout::{LEAF_BYTES, PIECE_BYTES, QUAD_BYTES, Survey},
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

/// Thin faces are split until a ray meets about this many of their boxes. That adds at most this
/// many leaves for each of them, and so many in all.
const THIN_OVERLAP: f64 = 16.0;
const THIN_PIECES: f64 = 32.0;
const THIN_LEAVES: u64 = 1 << 20;
/// So their pieces take at most about a fortieth of the device's budget.
const MEMORY_A_THIN_LEAF: u64 = 4096;

/// The boxes of long, thin, tilted faces, such as a fan's, overlap by the thousand. `n` pieces of
/// one have about an `n`th of its box's area.
fn thin_budget(survey: &Survey, memory_budget: u64) -> u32 {
    let [area, faces] =
        [survey.thin_area, survey.thin_faces].map(|sum| bytemuck::cast::<_, u64>(sum) as f64);
    let overlap = area / f64::from(1 << THIN_FRACTION_BITS);
    let leaves = (faces * (overlap / THIN_OVERLAP).min(THIN_PIECES)) as u64;
    leaves.min(THIN_LEAVES).min(memory_budget / MEMORY_A_THIN_LEAF) as u32
}

impl Faces {
    /// Builds the mesh.
    pub(super) fn build(&self, mut builder: Builder, preset: Preset) -> Result<Geometry> {
        let budget = if preset == Preset::Fast { 0 } else { self.count / 2 };
        let tree = self.tree(&mut builder, preset, budget)?;
        let kind = Kind::Mesh { face_count: self.count as usize, preset, refitted: false };
        Ok(Geometry::new(tree, kind, builder.nanos))
    }

    /// Splitting adds up to `budget` leaves, or more where thin faces need them.
    pub(crate) fn tree(
        &self,
        builder: &mut Builder,
        preset: Preset,
        budget: u32,
    ) -> Result<Option<Tree>> {
        // With its cells, a leaf that is added takes the room of two faces.
        let most = (builder.gpu.capabilities.max_triangles - self.count) / 2;
        let budget = budget.min(most);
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
        let wanted = thin_budget(&survey, builder.gpu.capabilities.memory_budget).min(most);
        if wanted > 2 * budget {
            drop((leaves, pieces));
            builder.items = self.count + wanted;
            return self.tree(builder, preset, wanted);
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
