//! The sink that writes fields.

use raycastd_backend::Result;
use raycastd_gpu::{CommandList, Span};
use raycastd_kernels::{SINK_FIELD, constants::*, params::FieldParams, questions::walks};
use raycastd_model::{Field, Query};

use super::{answers::Answers, columns::Staged};
use crate::{
    Geometry,
    gpu::{Gpu, groups_of},
};

pub(super) struct Fields {
    geometry: Geometry,
    origin: [f64; 3],
    rays: Span,
    poses: Staged,
    labels: Staged,
    pub outputs: Vec<(Field, Span)>,
    flags: u32,
}

impl Fields {
    pub fn new(
        geometry: &Geometry,
        origin: [f64; 3],
        query: &Query<Staged>,
        rays: &Span,
        outputs: Vec<Span>,
    ) -> Self {
        let flags = match walks(query.question, query.inside_rule).first() {
            None => OF_RAYS,
            Some(_) if query.has_entries(Field::T) => OF_PAGE,
            Some(walk) if !walk.finds_hits() => OF_COUNTS,
            Some(_) if query.question.is_about_points() => OF_POINTS,
            Some(_) => 0,
        };
        Self {
            geometry: geometry.clone(),
            origin,
            rays: rays.clone(),
            poses: Staged::of(query.poses.as_ref()),
            labels: Staged::of(query.instance_values.as_ref()),
            outputs: query.fields.iter().copied().zip(outputs).collect(),
            flags: flags | if geometry.is_scene() { OF_SCENE } else { 0 },
        }
    }

    pub fn record(&self, gpu: &mut Gpu, list: &mut CommandList, answers: &Answers) -> Result<()> {
        for (field, output) in &self.outputs {
            match field {
                Field::Count | Field::Transmittance => list.copy(&answers.results, output),
                Field::Ray => list.copy(&self.rays, output),
                _ => self.write(gpu, list, answers, (*field, output))?,
            }
        }
        Ok(())
    }

    fn write(
        &self,
        gpu: &mut Gpu,
        list: &mut CommandList,
        answers: &Answers,
        (field, output): (Field, &Span),
    ) -> Result<()> {
        use Field::{Label, Normal, Point, Record, Uv, WorldPoint};
        let needs_face = matches!(field, Uv | Normal | Point | WorldPoint | Record);
        let pipeline = gpu.pipelines.get(&SINK_FIELD, &[needs_face.into()])?;
        list.dispatch(&pipeline, groups_of(answers.count.into(), GROUP_SIZE), |access| {
            FieldParams {
                tree: self.geometry.read(access),
                rays: access.read(&self.rays),
                hits: access.read(&answers.results),
                inside: answers.inside.as_ref().map_or(0, |inside| access.read(inside)),
                boundary: answers.boundary.as_ref().map_or(0, |terms| access.read(terms)),
                values: access.write(output),
                origin: self.origin,
                table: if field == Label { &self.labels } else { &self.poses }.read(access),
                count: answers.count,
                flags: self.flags,
                field: field.info().number as u32,
                width: (field.bytes(1) / 4) as u32,
                miss: field.info().miss,
                padding: 0,
            }
        });
        Ok(())
    }
}
