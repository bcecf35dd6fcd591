//! From sorted leaves to a binary tree, in rounds (see `cluster.comp`).

use raycastd_backend::Result;
use raycastd_gpu::Span;
use raycastd_kernels::{
    CLUSTER,
    constants::{GROUP_SIZE, NONE},
    layout::{CLUSTER_BYTES, FORK_BYTES},
    params::ClusterParams,
};

use super::builder::Builder;

/// Of each workgroup's clusters, so many go on to the next round.
const KEPT: u32 = GROUP_SIZE / 4;
/// How far a cluster looks. Near the top, keeping to the Morton order gives boxes that overlap less.
const RADIUS: u32 = 4;
const TOP_RADIUS: u32 = 2;
const TOP_CLUSTERS: u32 = 4096;
/// A round adds at most a level of forks for each merge of a workgroup.
pub(super) const MAX_DEPTH: u32 = (u32::BITS / (GROUP_SIZE / KEPT).ilog2()) * GROUP_SIZE;

pub(super) struct Binary {
    pub leaves: Span,
    pub forks: Span,
    /// Each fork's plan for the collapse.
    pub shares: Span,
    /// The last cluster.
    pub root: Span,
}

/// `pairs` has the order of the `count` leaves. `tops` gets the top of each group.
pub(super) fn cluster(
    builder: &mut Builder,
    [leaves, pairs]: [Span; 2],
    tops: Option<&Span>,
    mut count: u32,
) -> Result<Binary> {
    let (forks, shares) = (builder.array(count, FORK_BYTES)?, builder.array(count, 4)?);
    tops.into_iter().for_each(|tops| builder.list.fill(tops, NONE));
    let (mut from, mut first_fork) = (pairs, 0);
    loop {
        let kept = if count > GROUP_SIZE { KEPT } else { 1 };
        let left = count / GROUP_SIZE * kept + kept.min(count % GROUP_SIZE);
        let to = builder.array(left, CLUSTER_BYTES)?;
        builder.pass(&CLUSTER, count, |access, survey| ClusterParams {
            survey: access.read(survey),
            leaves: access.read(&leaves),
            from: access.read(&from),
            to: access.write(&to),
            forks: access.write(&forks),
            shares: access.write(&shares),
            tops: tops.map_or(0, |tops| access.write(tops)),
            count,
            kept,
            first_fork,
            radius: if first_fork == 0 || count > TOP_CLUSTERS { RADIUS } else { TOP_RADIUS },
        })?;
        (from, first_fork, count) = (to, first_fork + count - left, left);
        if count == 1 {
            return Ok(Binary { leaves, forks, shares, root: from });
        }
    }
}
