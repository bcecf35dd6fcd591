//! A mesh's vertices and faces, in device memory.

use raycastd_backend::Result;
use raycastd_gpu::{Access, CommandList, Span};
use raycastd_kernels::{FACE_BOUNDS, constants::FACES_PER_THREAD, params::FaceParams};
use raycastd_model::geometry::check_mesh;

use super::builder::{Builder, check_count};
use crate::gpu::Gpu;

/// A mesh's input, in device memory.
pub struct Faces {
    pub(crate) vertices: Span,
    pub(crate) indices: Span,
    pub(crate) count: u32,
    /// The tree is for refits: it keeps faces with two equal corners, and splits none.
    pub(crate) is_template: bool,
}

impl Faces {
    /// Checks the input, and starts a build with its upload.
    pub(super) fn upload<'a>(
        gpu: &'a mut Gpu,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
    ) -> Result<(Builder<'a>, Self)> {
        check_count("faces", faces.len() as u64, gpu.capabilities.max_triangles)?;
        check_mesh(vertices, faces)?;
        let mut list = CommandList::default();
        let (vertices, indices) = (gpu.upload(&mut list, vertices)?, gpu.upload(&mut list, faces)?);
        let count = faces.len() as u32;
        Ok((
            Builder::after(gpu, list, count)?,
            Self { vertices, indices, count, is_template: false },
        ))
    }

    /// Starts the survey afresh, with the faces' bounds, number and sizes.
    pub(super) fn survey(&self, builder: &mut Builder) -> Result<()> {
        builder.list.fill(&builder.survey, 0);
        let threads = self.count.div_ceil(FACES_PER_THREAD);
        builder.pass(&FACE_BOUNDS, threads, |access, survey| self.params(access, survey))
    }

    pub(super) fn params(&self, access: &mut Access, survey: &Span) -> FaceParams {
        FaceParams {
            vertices: access.read(&self.vertices),
            faces: access.read(&self.indices),
            survey: access.write(survey),
            count: self.count,
            keeps_all: self.is_template.into(),
            ..FaceParams::default()
        }
    }
}
