//! From leaves to a finished tree.

use std::ops::Range;

use raycastd_backend::{Error, Result};
use raycastd_gpu::{Groups, Span};
use raycastd_kernels::{
    CLUSTER, COLLAPSE, ENCODE,
    constants::{
        GROUP_SIZE, INSTANCE_QUADS, NODE_QUADS, NONE, SMALL_GROUP_SIZE, TRIANGLE_QUADS, WIDTH,
    },
    layout::{DRAFT_BYTES, FORK_BYTES, Level, QUAD_BYTES, Survey},
    params::{ClusterParams, CollapseParams, EncodeParams},
};
use raycastd_model::Preset;

use super::{
    builder::{Builder, cost_of},
    faces::Faces,
    sort::{Sorted, sort},
};
use crate::{Geometry, geometry::Tree, gpu::groups_of};

/// The radix tree of the codes has at most 152 levels, and clustering at one of them adds at most
/// 32 levels of forks, or 64 at the root.
const MAX_LEVELS: u32 = 152 * 32 + 64;
/// Levels to add at a time to a tree that is deeper than expected.
const MORE_LEVELS: u32 = 4;
const LEVEL_BYTES: u64 = size_of::<Level>() as u64;

/// What the leaves stand for.
pub(super) enum Items<'a> {
    Faces { faces: &'a Faces, cells: &'a Span },
    Instances { instances: &'a Span, meshes: &'a [Geometry] },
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
    let sorted = sort(builder, survey, &leaves, count, preset)?;
    drop(leaves);
    let forks = cluster(builder, &sorted, count)?;
    let drafts = collapse(builder, sorted, forks, count)?;
    encode(builder, drafts, count, items)
}

fn cluster(builder: &mut Builder, sorted: &Sorted, count: u32) -> Result<Span> {
    let (forks, meetings) = (builder.array(count, FORK_BYTES)?, builder.array(count, 4)?);
    builder.list.fill(&meetings, NONE);
    let groups = groups_of(count.into(), SMALL_GROUP_SIZE);
    let pipeline =
        builder.gpu.pipelines.get(&CLUSTER, &[builder.gpu.capabilities.device.software.into()])?;
    builder.list.dispatch(&pipeline, groups, |access| ClusterParams {
        survey: access.read(&builder.survey),
        leaves: access.read(&sorted.leaves),
        prefixes: access.read(&sorted.prefixes),
        clusters: access.write(&sorted.clusters),
        meetings: access.write(&meetings),
        forks: access.write(&forks),
        count,
        padding: 0,
    });
    Ok(forks)
}

/// Drafts level after level, each dispatched by the one before, until one is empty.
fn collapse(builder: &mut Builder, sorted: Sorted, forks: Span, count: u32) -> Result<Drafts> {
    let pipeline = builder.gpu.pipelines.get(&COLLAPSE, &[])?;
    let (drafts, table) =
        (builder.array(count, DRAFT_BYTES)?, builder.array(MAX_LEVELS + 1, LEVEL_BYTES)?);
    builder.list.fill(&table, 0);
    let mut next = 0..count.ilog2() * 2 / 3 + 3;
    while next.end <= MAX_LEVELS {
        for level in next.clone() {
            let row = table.part(u64::from(level) * LEVEL_BYTES, LEVEL_BYTES);
            let groups = if level == 0 { Groups::Count(1) } else { Groups::Indirect(row) };
            builder.list.dispatch(&pipeline, groups, |access| CollapseParams {
                leaves: access.read(&sorted.leaves),
                forks: access.read(&forks),
                clusters: access.read(&sorted.clusters),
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
        return Ok(Drafts { leaves: sorted.leaves, forks, drafts, levels: levels.collect() });
    }
    Err(Error::Driver(format!("the device did not build a tree of all {count} leaves")))
}

fn encode(builder: &mut Builder, drafts: Drafts, leaf_count: u32, items: Items) -> Result<Tree> {
    let node_count = drafts.levels.last().map_or(0, |level| level.end);
    let (is_scene, leaf_quads, cell_quads) = match items {
        Items::Faces { cells, .. } => (false, TRIANGLE_QUADS, (cells.size() / QUAD_BYTES) as u32),
        Items::Instances { .. } => (true, INSTANCE_QUADS, 0),
    };
    let first_cell = node_count * NODE_QUADS + leaf_count * leaf_quads;
    let memory = builder.array(first_cell + cell_quads, QUAD_BYTES)?;
    let body = memory.part(0, u64::from(first_cell) * QUAD_BYTES);
    let (source, faces) = match items {
        Items::Faces { faces, cells } => {
            builder.list.copy(cells, &memory.part(body.size(), cells.size()));
            (&faces.vertices, Some(&faces.indices))
        }
        Items::Instances { instances, meshes } => {
            for tree in meshes.iter().filter_map(|mesh| mesh.0.tree.as_ref()) {
                builder.list.embed(&memory, &tree.memory);
            }
            (instances, None)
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
        tree: access.write(&body),
        node_count,
        first_cell,
    });
    let built_cost = cost_of(&builder.read_survey()?);
    Ok(Tree { memory, levels: drafts.levels, leaf_count, first_cell, built_cost })
}
