//! Checking what a query asks to have back.

use std::{collections::VecDeque, ops::Range};

use raycastd_engine as engine;
use raycastd_proto::{
    framing::PIECE_BYTES,
    v1::{self, Field, FieldData, QueryResponse, Question, SharedRange},
};

use super::{SLICE_STEP, sums::Sums, tally::PARTIAL_BYTES};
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

    /// Cuts a chunk into ones that a client can take in while they are in its cache.
    pub fn in_pieces(&self, chunk: QueryResponse, is_paged: bool) -> VecDeque<QueryResponse> {
        let bytes: usize = chunk.fields.iter().map(|field| field.data.len()).sum();
        let count = (bytes + PIECE_BYTES / 2) / PIECE_BYTES;
        if count < 2 || self.fields().is_empty() || is_paged {
            return [chunk].into();
        }
        let step = chunk.ray_count.div_ceil(count as u64).next_multiple_of(SLICE_STEP);
        let piece = |start: u64| {
            let end = chunk.ray_count.min(start + step);
            let part = |whole: &FieldData| {
                let [start, end] = [start, end].map(|rays| whole.field().bytes(rays) as usize);
                FieldData { field: whole.field, data: whole.data.slice(start..end) }
            };
            QueryResponse {
                first_ray: chunk.first_ray + start,
                ray_count: end - start,
                fields: chunk.fields.iter().map(part).collect(),
                continues: false,
                gpu_nanos: if start == 0 { chunk.gpu_nanos } else { 0 },
            }
        };
        (0..chunk.ray_count).step_by(step as usize).map(piece).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_a_chunk_hold_its_rays_in_order_and_its_time_once() {
        let fields = [Field::Hit, Field::Normal];
        let mut request =
            v1::QueryRequest { fields: fields.map(i32::from).into(), ..Default::default() };
        let output = Output::check(&mut request, Question::Closest, &(64..100_065), 1).unwrap();
        let data = |field: Field| FieldData {
            field: field.into(),
            data: (0..field.bytes(100_001)).map(|index| (index % 251) as u8).collect(),
        };
        let (fields, continues) = (fields.map(data).into(), false);
        let whole =
            QueryResponse { first_ray: 64, ray_count: 100_001, fields, continues, gpu_nanos: 9 };
        assert!(output.in_pieces(whole.clone(), true) == [whole.clone()]);

        let mut pieces = output.in_pieces(whole.clone(), false);
        assert_eq!(pieces.len(), 5);
        let mut joined = pieces.pop_front().unwrap();
        for piece in pieces {
            assert_eq!(piece.first_ray, joined.first_ray + joined.ray_count);
            joined.ray_count += piece.ray_count;
            joined.gpu_nanos += piece.gpu_nanos;
            for (all, part) in joined.fields.iter_mut().zip(piece.fields) {
                assert_eq!(part.data.len() as u64, part.field().bytes(piece.ray_count));
                all.data = [&all.data[..], &part.data].concat().into();
            }
        }
        assert!(joined == whole);
    }
}
