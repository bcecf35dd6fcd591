//! Checking what a query asks to have back.

use std::ops::Range;

use raycastd_engine as engine;
use raycastd_proto::v1::{self, Field, Question, SharedRange};

use super::{sums::Sums, tally::PARTIAL_BYTES};
use crate::error::{Error, Result, known, require};

pub enum Output {
    Fields(Vec<FieldOutput>),
    Sums(Sums),
    Tally,
}

pub struct FieldOutput {
    pub field: Field,
    pub engine_field: engine::Field,
    /// It has an element for each hit, not for each ray.
    pub per_hit: bool,
    /// Where it goes, if not into the stream.
    pub shared: Option<SharedRange>,
}

impl FieldOutput {
    pub fn bytes(&self, ray_count: u64, hit_count: u64) -> u64 {
        self.field.bytes(if self.per_hit { hit_count } else { ray_count })
    }
}

impl Output {
    pub fn check(
        request: &mut v1::QueryRequest,
        question: Question,
        rays: &Range<u64>,
        max_channels: u32,
    ) -> Result<Self> {
        let mut fields = checked_fields(&request.fields, question)?;
        require(request.sums.is_none() || fields == [Field::Sums], "sums", "needs FIELD_SUMS")?;
        let in_place =
            question != Question::All && !matches!(fields[..], [Field::Sums | Field::Tally]);
        let problem = "not for QUESTION_ALL, FIELD_SUMS or FIELD_TALLY";
        require(in_place || request.shared_outputs.is_empty(), "shared_outputs", problem)?;
        match fields[..] {
            [Field::Sums] => {
                return Sums::check(request.sums.take(), rays, max_channels).map(Self::Sums);
            }
            [Field::Tally] => return Ok(Self::Tally),
            _ if question == Question::All && !fields.contains(&Field::Count) => {
                fields.push(Field::Count)
            }
            _ => {}
        }

        let mut outputs = Vec::new();
        for field in fields {
            let alone = || Error::invalid("fields", format!("{} comes alone", field.as_str_name()));
            let per_hit = question == Question::All && field != Field::Count;
            let engine_field = engine_field(field).ok_or_else(alone)?;
            outputs.push(FieldOutput { field, engine_field, per_hit, shared: None });
        }
        for (index, shared) in request.shared_outputs.drain(..).enumerate() {
            let refuse =
                |problem: &str| Error::invalid(format!("shared_outputs[{index}]"), problem);
            let output = outputs.iter_mut().find(|output| output.field as i32 == shared.field);
            let output =
                output.ok_or_else(|| refuse("its field is not among the query's fields"))?;
            let range = shared.range.ok_or_else(|| refuse("it has no range"))?;
            let needed = output.bytes(rays.end - rays.start, 0);
            if range.length < needed {
                return Err(refuse(&format!("{} bytes cannot hold {needed}", range.length)));
            }
            if output.shared.replace(range).is_some() {
                return Err(refuse("its field has a range already"));
            }
        }
        Ok(Self::Fields(outputs))
    }

    pub fn fields(&self) -> &[FieldOutput] {
        if let Self::Fields(fields) = self { fields } else { &[] }
    }

    /// The bytes of each hit in a page of all hits.
    pub fn hit_bytes(&self) -> u64 {
        self.fields().iter().map(|output| output.bytes(0, 1)).sum()
    }

    /// The most bytes that these rays, with room for `hit_count` hits, leave in the daemon.
    pub fn streamed_bytes(&self, rays: &Range<u64>, hit_count: u64) -> u64 {
        let ray_count = rays.end - rays.start;
        match self {
            Self::Fields(fields) => {
                let streamed = fields.iter().filter(|output| output.shared.is_none());
                streamed
                    .map(|output| output.bytes(ray_count, hit_count))
                    .fold(0, u64::saturating_add)
            }
            Self::Sums(sums) => Field::Sums.bytes(sums.sum_count(rays)),
            Self::Tally => ray_count.saturating_mul(PARTIAL_BYTES),
        }
    }
}

fn checked_fields(numbers: &[i32], question: Question) -> Result<Vec<Field>> {
    require(!numbers.is_empty(), "fields", "expected at least one")?;
    let mut fields = Vec::new();
    for (index, &number) in numbers.iter().enumerate() {
        let place = format_args!("fields[{index}]");
        let field: Field = known(number, place)?;
        let (name, question_name) = (field.as_str_name(), question.as_str_name());
        require(answers(question, field), place, format_args!("{question_name} has no {name}"))?;
        require(!fields.contains(&field), place, format_args!("{name} is listed twice"))?;
        fields.push(field);
    }
    Ok(fields)
}

fn answers(question: Question, field: Field) -> bool {
    use {Field as F, Question as Q};
    match field {
        F::Unspecified => false,
        F::T | F::Primitive | F::Instance | F::Uv | F::Normal | F::Point | F::Record => {
            !matches!(question, Q::Count | Q::Contains | Q::Rays)
        }
        F::Hit => !matches!(question, Q::All | Q::Rays),
        F::Count => matches!(question, Q::Count | Q::All),
        F::Ray => question == Q::Rays,
        F::Sums => question == Q::Any,
        F::Tally => question == Q::Closest,
    }
}

/// `None` for a reduction, which is a sink of its own in the engine.
fn engine_field(field: Field) -> Option<engine::Field> {
    Some(match field {
        Field::T => engine::Field::T,
        Field::Primitive => engine::Field::Primitive,
        Field::Instance => engine::Field::Instance,
        Field::Uv => engine::Field::Uv,
        Field::Normal => engine::Field::Normal,
        Field::Point => engine::Field::Point,
        Field::Record => engine::Field::Record,
        Field::Hit => engine::Field::Hit,
        Field::Count => engine::Field::Count,
        Field::Ray => engine::Field::Ray,
        Field::Unspecified | Field::Sums | Field::Tally => return None,
    })
}
