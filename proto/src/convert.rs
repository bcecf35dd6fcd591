//! The one conversion between the protocol's queries and the model's.

use bytemuck::{cast_slice, pod_collect_to_vec};
use bytes::Bytes;
use prost::encoding::{WireType, encode_key, encode_varint};
use raycastd_model::{
    Aim, Column, Cull, Field, Invalid, Orthographic, Pinhole, Query, Question, Result, Role,
    Source, Sums, require,
};

use crate::wire::{self, QueryRequest, column::Storage, query_request, rays};

// `COLUMN_TAGS`: for each column of a request, its path and the tags that lead to its bytes.
include!(concat!(env!("OUT_DIR"), "/column_tags.rs"));

/// In the order of their numbers.
const CULLS: [Cull; 3] = [Cull::None, Cull::Front, Cull::Back];

fn known<T: Copy>(values: &[T], number: i32, field: &str) -> Result<T> {
    let value = values.get(number as usize).copied();
    value.ok_or_else(|| Invalid::new(field, format_args!("unknown value {number}")))
}

/// Takes the query out of a request, with its defaults filled in. It is yet to be checked.
pub fn take_query(request: &mut QueryRequest) -> Result<Query<Column<Storage>>> {
    known(&[wire::InsideRule::Parity], request.inside_rule, "inside_rule")?;
    let field = |(index, &number): (usize, &i32)| {
        let unknown =
            || Invalid::new(format!("fields[{index}]"), format!("unknown value {number}"));
        Field::with_number(number).ok_or_else(unknown)
    };
    let (mut query, pose_repeat) = (
        Query {
            t_min: request.t_min.take(),
            t_max: request.t_max.take(),
            masks: request.masks.take(),
            ignore: request.ignore.take(),
            cull: known(&CULLS, request.cull, "cull")?,
            question: known(&Question::EVERY, request.question, "question")?,
            fields: request.fields.iter().enumerate().map(field).collect::<Result<_>>()?,
            sums: request.sums.take().map(|sums| Sums {
                group_size: sums.group_size,
                channels: sums.channels.max(1),
                weights: (!sums.weights.is_empty()).then(|| table(sums.weights, 1)),
                cosine: sums.cosine,
            }),
            poses: request.poses.clone(),
            ..Query::new(source(request.source.take())?)
        }
        .try_map(column)?,
        request.poses.take().map(|poses| poses.repeat),
    );
    if let (Some(poses), Some(0)) = (&mut query.poses, pose_repeat) {
        poses.repeat = query.source.ray_count().max(1);
    }
    let count = request.ray_count.unwrap_or_else(|| query.natural_ray_count());
    query.rays = request.first_ray..request.first_ray.saturating_add(count);
    let is_uncounted = !query.fields.is_empty() && !query.fields.contains(&Field::Count);
    if query.question == Question::All && is_uncounted {
        query.fields.push(Field::Count);
    }
    Ok(query)
}

fn column(role: Role, column: &wire::Column) -> Result<Column<Storage>> {
    let data = column.storage.clone().ok_or_else(|| Invalid::new(role.name, "missing"))?;
    let (bytes, size) = match &data {
        Storage::Data(data) => (data.len() as u64, role.element.bytes()),
        Storage::Shared(range) => (range.length, role.element.bytes()),
    };
    let problem = format_args!("{bytes} bytes is not a whole number of {size}-byte elements");
    require(bytes.is_multiple_of(size), role.name, problem)?;
    let (length, repeat) = (bytes / size, column.repeat.max(1));
    Ok(Column { data, length, repeat, first_element: column.first_element % length.max(1) })
}

fn table(data: Bytes, repeat: u64) -> wire::Column {
    wire::Column { storage: Some(Storage::Data(data)), repeat, first_element: 0 }
}

fn source(source: Option<query_request::Source>) -> Result<Source<wire::Column>> {
    use query_request::Source as Wire;
    Ok(match source.ok_or_else(|| Invalid::new("source", "missing"))? {
        Wire::Packed(rays) => Source::Packed { rays },
        Wire::Points(points) => Source::Points { points },
        Wire::Rays(wire::Rays { origins, aim, normals, offset, margin }) => {
            let (aim, aims) = match aim {
                Some(rays::Aim::Directions(aims)) => (Aim::Directions, aims),
                Some(rays::Aim::Targets(aims)) => (Aim::Targets, aims),
                None => return Err(Invalid::new("rays.aim", "expected directions or targets")),
            };
            let origins = origins.unwrap_or_default();
            Source::Vectors { origins, aim, aims, normals, offset, margin }
        }
        Wire::Pinhole(wire::Pinhole { width, height, fx, fy, cx, cy }) => {
            Source::Pinhole(Pinhole::new(width, height, [fx, fy], [cx, cy]))
        }
        Wire::Orthographic(wire::Orthographic { width, height, window_width, window_height }) => {
            Source::Orthographic(Orthographic::new(width, height, [window_width, window_height]))
        }
        Wire::Lidar(wire::Lidar { elevations, azimuths }) => Source::Lidar {
            elevations: table(cast_slice(&elevations).to_vec().into(), azimuths.len() as u64),
            azimuths: table(cast_slice(&azimuths).to_vec().into(), 1),
        },
        Wire::Hemispheres(wire::Hemispheres { points, normals, samples, seed, offset }) => {
            require(samples > 0, "hemispheres.samples", "must be at least 1")?;
            let [points, normals] =
                [points, normals].map(Option::unwrap_or_default).map(|column| {
                    let repeat = if column.repeat == 0 { samples.into() } else { column.repeat };
                    wire::Column { repeat, ..column }
                });
            Source::Hemispheres { points, normals, samples, seed, offset }
        }
    })
}

/// The request for a query. A column with no storage gets its bytes from a [`column_header`].
pub fn request(geometry_id: String, query: Query<wire::Column>) -> QueryRequest {
    use query_request::Source as Wire;
    let bytes = |table: wire::Column| match table.storage {
        Some(Storage::Data(bytes)) => bytes,
        _ => Bytes::new(),
    };
    let source = match query.source {
        Source::Packed { rays } => Wire::Packed(rays),
        Source::Points { points } => Wire::Points(points),
        Source::Vectors { origins, aim, aims, normals, offset, margin } => {
            let aim = Some(match aim {
                Aim::Directions => rays::Aim::Directions(aims),
                Aim::Targets => rays::Aim::Targets(aims),
            });
            Wire::Rays(wire::Rays { origins: Some(origins), aim, normals, offset, margin })
        }
        Source::Pinhole(Pinhole { width, height, focal: [fx, fy], centre: [cx, cy], .. }) => {
            Wire::Pinhole(wire::Pinhole { width, height, fx, fy, cx, cy })
        }
        Source::Orthographic(Orthographic { width, height, window, .. }) => {
            let [window_width, window_height] = window;
            Wire::Orthographic(wire::Orthographic { width, height, window_width, window_height })
        }
        Source::Lidar { elevations, azimuths } => Wire::Lidar(wire::Lidar {
            elevations: pod_collect_to_vec(&bytes(elevations)),
            azimuths: pod_collect_to_vec(&bytes(azimuths)),
        }),
        Source::Hemispheres { points, normals, samples, seed, offset } => {
            let (points, normals) = (Some(points), Some(normals));
            Wire::Hemispheres(wire::Hemispheres { points, normals, samples, seed, offset })
        }
    };
    QueryRequest {
        geometry_id,
        source: Some(source),
        poses: query.poses,
        t_min: query.t_min,
        t_max: query.t_max,
        first_ray: query.rays.start,
        ray_count: Some(query.rays.end - query.rays.start),
        question: query.question as i32,
        masks: query.masks,
        ignore: query.ignore,
        cull: query.cull as i32,
        fields: query.fields.iter().map(|field| field.info().number).collect(),
        sums: query.sums.map(|Sums { group_size, channels, weights, cosine }| {
            let weights = weights.map(bytes).unwrap_or_default();
            wire::Sums { group_size, channels, weights, cosine }
        }),
        ..QueryRequest::default()
    }
}

/// What makes the next `length` bytes the data of a column, when it follows an encoded request.
/// Protobuf merges a message that comes twice.
pub fn column_header(role: Role, length: usize) -> Vec<u8> {
    let tags =
        COLUMN_TAGS.iter().filter(|(name, _)| *name == role.name).flat_map(|(_, tags)| *tags);
    tags.rev().fold(Vec::new(), |inner, &tag| {
        let mut header = Vec::new();
        encode_key(tag, WireType::LengthDelimited, &mut header);
        encode_varint((inner.len() + length) as u64, &mut header);
        [header, inner].concat()
    })
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn the_tables_agree_with_the_protocol() {
        let upper = |name: &str| name.replace('_', "").to_uppercase();
        for field in Field::EVERY {
            let name = wire::Field::try_from(field.info().number).unwrap().as_str_name();
            assert_eq!(upper(name), upper(&format!("field{}", field.info().name)));
        }
        for (number, question) in (0..).zip(Question::EVERY) {
            let name = wire::Question::try_from(number).unwrap().as_str_name();
            assert_eq!(
                (upper(name), number),
                (upper(&format!("question{question:?}")), question as i32)
            );
        }
    }

    /// All of them are equally long, so only their headers tell them apart.
    #[test]
    fn bytes_that_follow_a_request_reach_their_own_columns() {
        let sources = [
            Source::Packed { rays: () },
            Source::Points { points: () },
            Source::Hemispheres { points: (), normals: (), samples: 3, seed: 1, offset: None },
        ];
        let aimed = [Aim::Directions, Aim::Targets].map(|aim| {
            let (offset, margin) = (Some(1.0), None);
            Source::Vectors { origins: (), aim, aims: (), normals: Some(()), offset, margin }
        });
        for source in sources.into_iter().chain(aimed) {
            let (poses, t_min, t_max, masks, ignore) = [Some(()); 5].into();
            let query = Query { poses, t_min, t_max, masks, ignore, ..Query::new(source) };
            let data = |role: Role| role.name.bytes().cycle().take(960).collect::<Vec<_>>();
            let bare = query.map(|_, ()| wire::Column { repeat: 2, ..Default::default() });
            let mut bytes = request(String::new(), bare).encode_to_vec();
            for (role, ()) in query.columns() {
                bytes.extend([column_header(role, 960), data(role)].concat());
            }
            let expected = query.try_map(|role, ()| column(role, &table(data(role).into(), 2)));
            assert_eq!(take_query(&mut QueryRequest::decode(&bytes[..]).unwrap()), expected);
        }
    }
}
