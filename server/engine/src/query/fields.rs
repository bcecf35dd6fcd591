//! The sink that writes fields.

use raycastd_gpu::{CommandList, Result, Span};
use raycastd_kernels::{SINK_FIELD, constants::*, layout::RAY_BYTES, params::FieldParams};

use super::{check::check_quad_aligned, columns::Stager};
use crate::{Field, Geometry, Question, Region, memories::Output, workshop::Workshop};

impl Field {
    pub(super) fn bytes(self, count: u32) -> u64 {
        let element = match self {
            Self::Hit => return u64::from(count.div_ceil(32)) * 4,
            Self::T | Self::Primitive | Self::Instance | Self::Count => 4,
            Self::Uv => 8,
            Self::Normal | Self::Point => 12,
            Self::Record => 16,
            Self::Ray => RAY_BYTES,
        };
        u64::from(count) * element
    }
}

/// What the fields are made from.
#[derive(Clone, Copy)]
pub(super) struct Answers<'a> {
    pub rays: &'a Span,
    /// Hits or crossings, or for a counting question the counts.
    pub results: &'a Span,
    pub inside: Option<&'a Span>,
    /// Of `results`.
    pub count: u32,
    /// The content of [`Field::Count`].
    pub counts: &'a Span,
}

pub(super) struct Fields {
    geometry: Geometry,
    outputs: Vec<(Field, Output)>,
    flags: u32,
}

impl Fields {
    pub fn new(
        stager: &mut Stager,
        geometry: &Geometry,
        question: Question,
        regions: &[(Field, Region)],
    ) -> Result<Self> {
        let (capacity, flags) = match question {
            Question::All { capacity, .. } => (capacity, OF_PAGE),
            Question::Count | Question::Contains => (stager.ray_count, OF_COUNTS),
            _ => (stager.ray_count, if question.is_about_points() { OF_POINTS } else { 0 }),
        };
        let mut outputs = Vec::new();
        for &(field, region) in regions {
            if field == Field::Record {
                check_quad_aligned(region)?;
            }
            let count = if field == Field::Count { stager.ray_count } else { capacity };
            outputs.push((field, stager.output(region, field.bytes(count))?));
        }
        let flags = flags | if geometry.is_scene() { OF_SCENE } else { 0 };
        Ok(Self { geometry: geometry.clone(), outputs, flags })
    }

    pub fn record(
        &self,
        shop: &mut Workshop,
        list: &mut CommandList,
        answers: Answers,
    ) -> Result<()> {
        for (field, output) in &self.outputs {
            let field = match field {
                Field::Count | Field::Ray => {
                    let whole = if *field == Field::Ray { answers.rays } else { answers.counts };
                    list.copy(whole, &output.span);
                    continue;
                }
                Field::T => FIELD_T,
                Field::Primitive => FIELD_PRIMITIVE,
                Field::Instance => FIELD_INSTANCE,
                Field::Uv => FIELD_UV,
                Field::Normal => FIELD_NORMAL,
                Field::Point => FIELD_POINT,
                Field::Record => FIELD_RECORD,
                Field::Hit => FIELD_HIT,
            };
            shop.pass(list, &SINK_FIELD, answers.count, |access| FieldParams {
                tree: self.geometry.read(access),
                rays: access.read(answers.rays),
                hits: access.read(answers.results),
                inside: answers.inside.map_or(0, |inside| access.read(inside)),
                values: access.write(&output.span),
                count: answers.count,
                field,
                flags: self.flags,
                padding: 0,
            })?;
        }
        Ok(())
    }

    /// `entries` is the number of results: `rays`, or the hits in a page.
    pub fn deliver(&self, rays: u32, entries: u32) {
        for (field, output) in &self.outputs {
            output.deliver(field.bytes(if *field == Field::Count { rays } else { entries }));
        }
    }
}
