//! Cutting a chunk into ones that a client can take in while they are in its cache.

use std::collections::VecDeque;

use raycastd_backend::SLICE_STEP;
use raycastd_model::Field;
use raycastd_proto::wire::{FieldData, QueryResponse};
use raycastd_transport::framing::PIECE_BYTES;

fn bytes(data: &FieldData, rays: u64) -> usize {
    Field::with_number(data.field).map_or(0, |field| field.bytes(rays) as usize)
}

/// Each field of the chunk must have an element for each ray.
pub fn cut(chunk: QueryResponse) -> VecDeque<QueryResponse> {
    let total: usize = chunk.fields.iter().map(|field| field.data.len()).sum();
    let count = (total + PIECE_BYTES / 2) / PIECE_BYTES;
    if count < 2 {
        return [chunk].into();
    }
    let step = chunk.ray_count.div_ceil(count as u64).next_multiple_of(SLICE_STEP);
    let piece = |start: u64| {
        let end = chunk.ray_count.min(start + step);
        let part = |whole: &FieldData| {
            let [start, end] = [start, end].map(|rays| bytes(whole, rays));
            FieldData { field: whole.field, data: whole.data.slice(start..end) }
        };
        QueryResponse {
            first_ray: chunk.first_ray + start,
            ray_count: end - start,
            fields: chunk.fields.iter().map(part).collect(),
            continues: false,
            hit_count: 0,
            gpu_nanos: if start == 0 { chunk.gpu_nanos } else { 0 },
        }
    };
    (0..chunk.ray_count).step_by(step as usize).map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_a_chunk_hold_its_rays_in_order_and_its_time_once() {
        let fields = [Field::Hit, Field::Normal];
        let data = |field: Field| FieldData {
            field: field.info().number,
            data: (0..field.bytes(100_001)).map(|index| (index % 251) as u8).collect(),
        };
        let (fields, continues) = (fields.map(data).into(), false);
        let whole = QueryResponse {
            first_ray: 64,
            ray_count: 100_001,
            fields,
            continues,
            gpu_nanos: 9,
            hit_count: 0,
        };
        let mut pieces = cut(whole.clone());
        assert_eq!(pieces.len(), 5);
        let mut joined = pieces.pop_front().unwrap();
        for piece in pieces {
            assert_eq!(piece.first_ray, joined.first_ray + joined.ray_count);
            joined.ray_count += piece.ray_count;
            joined.gpu_nanos += piece.gpu_nanos;
            for (all, part) in joined.fields.iter_mut().zip(piece.fields) {
                assert_eq!(part.data.len(), bytes(&part, piece.ray_count));
                all.data = [&all.data[..], &part.data].concat().into();
            }
        }
        assert!(joined == whole);
    }
}
