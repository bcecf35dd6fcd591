//! The one conversion between the protocol's queries and the model's.

use bytemuck::{cast_slice, pod_collect_to_vec};
use bytes::Bytes;
use prost::encoding::{WireType, encode_key, encode_varint};
use raycastd_model::{
    Aim, Column, Cull, Deposit, Field, Grid, InsideRule, Invalid, Materials, Orthographic, Paths,
    Pinhole, Query, Question, Result, Role, Shared, Source, Sums, check_views, require,
};

use crate::{
    views::{self, known},
    wire::{self, QueryRequest, SharedRange, column, query_request, rays},
};

/// Where the elements of a request's column are.
#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    Data(Bytes),
    Shared(Shared<SharedRange>),
}

// `COLUMN_TAGS`: for each column of a request, its path and the tags that lead to its bytes.
include!(concat!(env!("OUT_DIR"), "/column_tags.rs"));

/// In the order of their numbers.
const CULLS: [Cull; 3] = [Cull::None, Cull::Front, Cull::Back];
const RULES: [InsideRule; 3] = [InsideRule::Parity, InsideRule::Winding, InsideRule::Enclosed];
const DEPOSITS: [Deposit; 3] = [Deposit::Primitive, Deposit::Instance, Deposit::Material];

/// Takes the query out of a request, with its defaults filled in. It is yet to be checked.
pub fn take_query(request: &mut QueryRequest) -> Result<Query<Column<Storage>>> {
    let field = |(index, &number): (usize, &i32)| {
        let unknown =
            || Invalid::new(format!("fields[{index}]"), format!("unknown value {number}"));
        Field::with_number(number).ok_or_else(unknown)
    };
    let (mut query, pose_repeats) = (
        Query {
            end_poses: request.end_poses.clone(),
            lenses: request.lenses.take(),
            t_min: request.t_min.take(),
            t_max: request.t_max.take(),
            masks: request.masks.take(),
            ignore: request.ignore.take(),
            ignore_instance: request.ignore_instance.take(),
            worlds: request.worlds.take(),
            instance_values: request.instance_values.take(),
            cull: known(&CULLS, request.cull, "cull")?,
            question: known(&Question::EVERY, request.question, "question")?,
            fields: request.fields.iter().enumerate().map(field).collect::<Result<_>>()?,
            sums: request.sums.take().map(|sums| Sums {
                group_size: sums.group_size,
                channels: sums.channels.max(1),
                weights: table_if_any(sums.weights),
                cosine: sums.cosine,
                mean: sums.mean,
            }),
            inside_rule: known(&RULES, request.inside_rule, "inside_rule")?,
            materials: request
                .materials
                .take()
                .map(|given| Materials { bands: given.bands, table: table(given.table, 1) }),
            paths: request.paths.take().map(paths).transpose()?,
            poses: request.poses.clone(),
            ..Query::new(source(request.source.take())?)
        }
        .try_map(column)?,
        [request.poses.take(), request.end_poses.take()].map(|poses| poses.map(|p| p.repeat)),
    );
    for (poses, repeat) in [&mut query.poses, &mut query.end_poses].into_iter().zip(pose_repeats) {
        if let (Some(poses), Some(0)) = (poses, repeat) {
            poses.repeat = query.source.ray_count().max(1);
        }
    }
    let count = request.ray_count.unwrap_or_else(|| query.natural_ray_count());
    query.rays = request.first_ray..request.first_ray.saturating_add(count);
    let is_uncounted =
        !query.fields.is_empty() && query.fields.iter().all(|&field| query.has_entries(field));
    if query.question == Question::All && is_uncounted {
        query.fields.push(Field::Count);
    }
    Ok(query)
}

fn column(role: Role, column: &wire::Column) -> Result<Column<Storage>> {
    let packed = |bytes: u64| {
        let size = role.element.bytes();
        let problem = format_args!("{bytes} bytes is not a whole number of {size}-byte elements");
        require(bytes.is_multiple_of(size), role.name, problem).map(|()| bytes / size)
    };
    let (length, data) = match column.storage.clone() {
        None => return Err(Invalid::new(role.name, "missing")),
        Some(column::Storage::Data(data)) => (packed(data.len() as u64)?, Storage::Data(data)),
        Some(column::Storage::Shared(range)) => {
            (packed(range.length)?, Storage::Shared(Shared::Packed(range)))
        }
        Some(column::Storage::Views(wire::Views { parts })) => {
            let views = views::take_all(parts, role.name)?;
            (
                check_views(&views, role, |range| range.length)?,
                Storage::Shared(Shared::Views(views)),
            )
        }
    };
    let repeat = column.repeat.max(1);
    Ok(Column { data, length, repeat, first_element: column.first_element % length.max(1) })
}

fn table(data: Bytes, repeat: u64) -> wire::Column {
    wire::Column { storage: Some(column::Storage::Data(data)), repeat, first_element: 0 }
}

fn table_if_any(data: Bytes) -> Option<wire::Column> {
    (!data.is_empty()).then(|| table(data, 1))
}

fn paths(given: wire::Paths) -> Result<Paths<wire::Column>> {
    let wire::Paths { bounces, seed, weights, by, scale, receivers, edges, lights } = given;
    require(edges.is_empty() || lights.is_empty(), "paths.edges", "not with lights")?;
    let [receivers, edges, lights] = [receivers, edges, lights].map(table_if_any);
    Ok(Paths {
        bounces,
        seed,
        weights,
        by: known(&DEPOSITS, by, "paths.by")?,
        scale,
        receivers,
        edges,
        lights,
    })
}

/// A column whose elements each serve `samples` rays, unless it says otherwise.
fn sampled(column: Option<wire::Column>, samples: u32) -> wire::Column {
    let column = column.unwrap_or_default();
    wire::Column {
        repeat: if column.repeat == 0 { samples.into() } else { column.repeat },
        ..column
    }
}

fn source(source: Option<query_request::Source>) -> Result<Source<wire::Column>> {
    use query_request::Source as Wire;
    Ok(match source.ok_or_else(|| Invalid::new("source", "missing"))? {
        Wire::Packed(rays) => Source::Packed { rays },
        Wire::Points(points) => Source::Points { points },
        Wire::Grid(wire::Grid { lower, upper, x_count, y_count, z_count }) => {
            let [lower, upper] = [lower, upper].map(|end| end.unwrap_or_default().into());
            Source::Grid(Grid { lower, upper, shape: [x_count, y_count, z_count] })
        }
        Wire::Spheres(wire::Spheres { points, samples, seed }) => {
            Source::Spheres { points: sampled(points, samples), samples, seed }
        }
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
            let [points, normals] = [points, normals].map(|column| sampled(column, samples));
            Source::Hemispheres { points, normals, samples, seed, offset }
        }
    })
}

/// The request for a query. A column with no storage gets its bytes from a [`column_header`].
pub fn request(geometry_id: String, query: Query<wire::Column>) -> QueryRequest {
    use query_request::Source as Wire;
    let bytes = |table: wire::Column| match table.storage {
        Some(column::Storage::Data(bytes)) => bytes,
        _ => Bytes::new(),
    };
    let source = match query.source {
        Source::Packed { rays } => Wire::Packed(rays),
        Source::Points { points } => Wire::Points(points),
        Source::Grid(Grid { lower, upper, shape: [x_count, y_count, z_count] }) => {
            Wire::Grid(wire::Grid {
                lower: Some(lower.into()),
                upper: Some(upper.into()),
                x_count,
                y_count,
                z_count,
            })
        }
        Source::Spheres { points, samples, seed } => {
            Wire::Spheres(wire::Spheres { points: Some(points), samples, seed })
        }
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
        end_poses: query.end_poses,
        lenses: query.lenses,
        t_min: query.t_min,
        t_max: query.t_max,
        first_ray: query.rays.start,
        ray_count: Some(query.rays.end - query.rays.start),
        question: query.question as i32,
        masks: query.masks,
        ignore: query.ignore,
        ignore_instance: query.ignore_instance,
        worlds: query.worlds,
        instance_values: query.instance_values,
        cull: query.cull as i32,
        inside_rule: query.inside_rule as i32,
        materials: query
            .materials
            .map(|Materials { bands, table }| wire::Materials { bands, table: bytes(table) }),
        paths: query.paths.map(
            |Paths { bounces, seed, weights, by, scale, receivers, edges, lights }| {
                let [receivers, edges, lights] =
                    [receivers, edges, lights].map(|table| table.map(bytes).unwrap_or_default());
                wire::Paths {
                    bounces,
                    seed,
                    weights,
                    by: by as i32,
                    scale,
                    receivers,
                    edges,
                    lights,
                }
            },
        ),
        fields: query.fields.iter().map(|field| field.info().number).collect(),
        sums: query.sums.map(|Sums { group_size, channels, weights, cosine, mean }| {
            let weights = weights.map(bytes).unwrap_or_default();
            wire::Sums { group_size, channels, weights, cosine, mean }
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
            let (poses, end_poses, lenses, t_min, t_max) = [Some(()); 5].into();
            let (masks, ignore, ignore_instance, worlds) = [Some(()); 4].into();
            let query = Query { poses, end_poses, lenses, t_min, t_max, ..Query::new(source) };
            let query = Query { masks, ignore, ignore_instance, worlds, ..query };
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
