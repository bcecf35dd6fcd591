//! A mesh's vertices and faces, in device memory.

use raycastd_backend::Result;
use raycastd_gpu::{Access, CommandList, Span};
use raycastd_kernels::{FACE_BOUNDS, constants::FACES_PER_THREAD, params::FaceParams};
use raycastd_model::{geometry::check_mesh, require};

use super::builder::Builder;
use crate::gpu::Gpu;

/// A mesh's input, in device memory.
pub struct Faces {
    pub(super) vertices: Span,
    pub(super) indices: Span,
    pub(super) count: u32,
}

impl Faces {
    /// Checks the input, and starts a build with its upload.
    pub(super) fn upload<'a>(
        gpu: &'a mut Gpu,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
    ) -> Result<(Builder<'a>, Self)> {
        let limit = gpu.capabilities.max_triangles;
        let problem = format_args!("{} are over this device's limit of {limit}", faces.len());
        require(faces.len() <= limit as usize, "faces", problem)?;
        check_mesh(vertices, faces)?;
        let mut list = CommandList::default();
        let (vertices, indices) = (gpu.upload(&mut list, vertices)?, gpu.upload(&mut list, faces)?);
        let count = faces.len() as u32;
        Ok((Builder::new(gpu, list, count)?, Self { vertices, indices, count }))
    }

    /// Starts the survey afresh, with the bounds, number and sizes of the faces that can be hit.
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
            ..FaceParams::default()
        }
    }
}
