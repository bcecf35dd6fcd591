//! From leaves to a finished tree.

use std::ops::Range;

use raycastd_backend::{Error, Result};
use raycastd_gpu::{Groups, Location, Span};
use raycastd_kernels::{
    COLLAPSE, ENCODE,
    constants::{GROUP_SIZE, HEADER_BYTES, INSTANCE_QUADS, NODE_QUADS, TRIANGLE_QUADS, WIDTH},
    layout::{DRAFT_BYTES, Level, QUAD_BYTES, Survey},
    params::{CollapseParams, EncodeParams},
};
use raycastd_model::Preset;

use super::{
    builder::{Builder, cost_of},
    cluster::{Binary, MAX_DEPTH, cluster},
    faces::Faces,
    sort::sort,
};
use crate::{
    Geometry,
    geometry::{BOUNDS_BYTES, Tree},
    gpu::groups_of,
};

/// Levels to add at a time to a tree that is deeper than expected.
const MORE_LEVELS: u32 = 4;
const LEVEL_BYTES: u64 = size_of::<Level>() as u64;

/// What the leaves stand for.
pub(super) enum Items<'a> {
    Faces { faces: &'a Faces, cells: &'a Span },
    Instances { records: &'a Span, meshes: &'a [Geometry], group_count: u32 },
}

impl Items<'_> {
    fn group_count(&self) -> u32 {
        if let Self::Instances { group_count, .. } = *self { group_count } else { 0 }
    }
}

/// A wide tree whose nodes are not yet encoded.
struct Drafts {
    leaves: Span,
    forks: Span,
    drafts: Span,
    levels: Vec<Range<u32>>,
}

/// Builds a tree of `count` leaves, at least one.
pub(super) fn build(
    builder: &mut Builder,
    survey: &Survey,
    leaves: Span,
    count: u32,
    items: Items,
    preset: Preset,
) -> Result<Tree> {
    let pairs = sort(builder, survey, &leaves, count, items.group_count(), preset)?;
    let tops = (items.group_count() > 0).then(|| builder.array(count, 8)).transpose()?;
    let binary = cluster(builder, [leaves, pairs], tops.as_ref(), count)?;
    let drafts = collapse(builder, binary, count)?;
    encode(builder, drafts, tops.as_ref(), count, items)
}

/// Drafts level after level, each dispatched by the one before, until one is empty.
fn collapse(builder: &mut Builder, binary: Binary, count: u32) -> Result<Drafts> {
    let Binary { leaves, forks, shares, root } = binary;
    let pipeline = builder.gpu.pipelines.get(&COLLAPSE, &[])?;
    let (drafts, table) =
        (builder.array(count, DRAFT_BYTES)?, builder.array(MAX_DEPTH + 1, LEVEL_BYTES)?);
    builder.list.fill(&table, 0);
    let mut next = 0..count.ilog2() * 2 / 3 + 3;
    while next.end <= MAX_DEPTH {
        for level in next.clone() {
            let row = table.part(u64::from(level) * LEVEL_BYTES, LEVEL_BYTES);
            let groups = if level == 0 { Groups::Count(1) } else { Groups::Indirect(row) };
            builder.list.dispatch(&pipeline, groups, |access| CollapseParams {
                leaves: access.read(&leaves),
                forks: access.read(&forks),
                shares: access.read(&shares),
                root: access.read(&root),
                levels: access.write(&table),
                drafts: access.write(&drafts),
                level,
                padding: 0,
            });
        }
        let rows = builder.run_and_read(&table.part(0, u64::from(next.end + 1) * LEVEL_BYTES))?;
        let rows: Vec<Level> = rows.load(next.end as usize + 1);
        if rows[next.end as usize].node_count > 0 {
            next = next.end..next.end + MORE_LEVELS;
            continue;
        }
        if rows[0].leaf_count != count {
            break;
        }
        let below_root =
            rows[1..].iter().map(|row| row.first_node..row.first_node + row.node_count);
        let levels = std::iter::once(0..1).chain(below_root).filter(|level| !level.is_empty());
        return Ok(Drafts { leaves, forks, drafts, levels: levels.collect() });
    }
    Err(Error::Driver(format!("the device did not build a tree of all {count} leaves")))
}

fn encode(
    builder: &mut Builder,
    drafts: Drafts,
    tops: Option<&Span>,
    leaf_count: u32,
    items: Items,
) -> Result<Tree> {
    let node_count = drafts.levels.last().map_or(0, |level| level.end);
    let (is_scene, leaf_quads, cell_quads) = match items {
        Items::Faces { cells, .. } => (false, TRIANGLE_QUADS, (cells.size() / QUAD_BYTES) as u32),
        Items::Instances { .. } => (true, INSTANCE_QUADS, items.group_count()),
    };
    let first_cell = node_count * NODE_QUADS + leaf_count * leaf_quads;
    let [body_bytes, tail_bytes] =
        [first_cell, cell_quads].map(|quads| u64::from(quads) * QUAD_BYTES);
    let whole = builder
        .gpu
        .allocate(u64::from(HEADER_BYTES) + body_bytes + tail_bytes, Location::Device)?;
    let memory = whole.part(HEADER_BYTES.into(), body_bytes + tail_bytes);
    let tail = memory.part(body_bytes, tail_bytes);
    builder.list.copy(&builder.survey.part(0, BOUNDS_BYTES), &whole);
    let (source, faces) = match items {
        Items::Faces { faces, cells } => {
            builder.list.copy(cells, &tail);
            (&faces.vertices, Some(&faces.indices))
        }
        Items::Instances { records, meshes, .. } => {
            builder.list.fill(&tail, 0);
            for tree in meshes.iter().filter_map(|mesh| mesh.0.tree.as_ref()) {
                builder.list.embed(&memory, &tree.memory);
            }
            (records, None)
        }
    };
    let pipeline = builder.gpu.pipelines.get(&ENCODE, &[is_scene.into()])?;
    let groups = groups_of((node_count * WIDTH).into(), GROUP_SIZE);
    builder.list.dispatch(&pipeline, groups, |access| EncodeParams {
        survey: access.write(&builder.survey),
        leaves: access.read(&drafts.leaves),
        forks: access.read(&drafts.forks),
        drafts: access.read(&drafts.drafts),
        items: access.read(source),
        faces: faces.map_or(0, |faces| access.read(faces)),
        tops: tops.map_or(0, |tops| access.read(tops)),
        tree: access.write(&memory),
        node_count,
        first_cell,
    });
    let built_cost = cost_of(&builder.read_survey()?);
    Ok(Tree { whole, memory, levels: drafts.levels, leaf_count, first_cell, built_cost })
}
