//! The sink that writes fields.

use raycastd_backend::Result;
use raycastd_gpu::{CommandList, Span};
use raycastd_kernels::{SINK_FIELD, constants::*, params::FieldParams, questions::walks};
use raycastd_model::{Field, Query, Question};

use super::columns::Staged;
use crate::{Geometry, gpu::Gpu};

pub(super) struct Fields {
    geometry: Geometry,
    rays: Span,
    poses: Staged,
    outputs: Vec<(Field, Span)>,
    flags: u32,
}

/// What the walks found.
pub(super) struct Answers {
    /// Hits or crossings, or for a counting question the counts.
    pub results: Span,
    /// Of `results`.
    pub count: u32,
    pub inside: Option<Span>,
    /// The content of [`Field::Count`].
    pub counts: Span,
}

impl Fields {
    pub fn new(
        geometry: &Geometry,
        query: &Query<Staged>,
        rays: &Span,
        outputs: Vec<Span>,
    ) -> Self {
        let flags = match query.question {
            Question::All => OF_PAGE,
            question if walks(question).first().is_some_and(|walk| walk.counts()) => OF_COUNTS,
            question if question.is_about_points() => OF_POINTS,
            _ => 0,
        };
        Self {
            geometry: geometry.clone(),
            rays: rays.clone(),
            poses: Staged::of(query.poses.as_ref()),
            outputs: query.fields.iter().copied().zip(outputs).collect(),
            flags: flags | if geometry.is_scene() { OF_SCENE } else { 0 },
        }
    }

    pub fn record(&self, gpu: &mut Gpu, list: &mut CommandList, answers: &Answers) -> Result<()> {
        for (field, output) in &self.outputs {
            match field {
                Field::Count => list.copy(&answers.counts, output),
                Field::Ray => list.copy(&self.rays, output),
                _ => gpu.pass(list, &SINK_FIELD, answers.count, |access| FieldParams {
                    tree: self.geometry.read(access),
                    rays: access.read(&self.rays),
                    hits: access.read(&answers.results),
                    inside: answers.inside.as_ref().map_or(0, |inside| access.read(inside)),
                    values: access.write(output),
                    poses: self.poses.read(access),
                    count: answers.count,
                    flags: self.flags,
                    field: field.info().number as u32,
                    width: field.info().width,
                    miss: field.info().miss,
                    padding: 0,
                })?,
            }
        }
        Ok(())
    }
}
