//! Keeps several chunks of a query in flight, so that copies, transfers and kernels overlap.
//!
//! Carriers on the network threads do the work. They may touch the caller's slices only while the
//! polling thread stays in a spell, which it does for as long as they keep copying.

use std::{
    future::poll_fn,
    mem,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use raycastd_proto::v1::QueryResponse;
use tokio::{task::unconstrained, time::timeout};

use super::{
    batch::{Batch, Copying},
    carrier::Carrier,
    flight::Flight,
    loan::{Borrower, Lender},
    plan::{Plan, Query},
};
use crate::{Geometry, Result, call::Progress, net::Session, process::runtime};

/// A query that moves no more is not worth the polling thread's staying, or its handing over.
const SMALL_BYTES: u64 = 1 << 20;
/// A spell ends after this long, so that the caller can cancel or time out.
const SPELL: Duration = Duration::from_millis(20);
/// And it ends when nothing was copied for this long.
const LULL: Duration = Duration::from_millis(2);

/// Runs a query, and hands `take` each response in the order of its chunk.
pub(super) async fn run(
    geometry: &Geometry,
    query: Query<'_>,
    progress: &mut Progress<'_>,
    take: impl FnMut(QueryResponse) -> Result<()> + Send,
) -> Result<()> {
    let session = geometry.client().session();
    let plan = &Plan::new(&session, geometry, &query).await?;
    if plan.ray_count == 0 {
        return Ok(());
    }
    let batch = Batch::new(plan, query.outputs, take);
    if plan.ray_count <= plan.wire_rays && plan.moved_bytes(plan.ray_count) <= SMALL_BYTES {
        run_whole(&session, geometry, plan, &batch).await?;
        progress(plan.ray_count, plan.ray_count);
        return Ok(());
    }
    run_in_chunks(&session, geometry, plan, &batch, progress).await
}

/// One chunk, which the polling thread copies itself.
async fn run_whole(
    session: &Arc<Session>,
    geometry: &Geometry,
    plan: &Plan<'_>,
    batch: &Batch<'_>,
) -> Result<()> {
    let mut slot = match (&session.memory, plan.slot_rays) {
        (Some(memory), Some(_)) => memory.slot().await,
        _ => None,
    };
    let chunk = batch.fill(slot.as_mut(), false).expect("the batch has rays");
    let mut flight = Flight::new(session, plan);
    let (own_session, content) = (session.clone(), geometry.content().clone());
    flight.launch(0, async move {
        let answer = chunk.run(&own_session, &content, None).await?;
        Ok((chunk, answer))
    });
    let (chunk, answer) = flight.landing().await?.expect("a task was launched");
    flight.finish();
    let emptied = batch.empty(chunk, slot.as_ref(), answer);
    session.put_back(slot);
    emptied
}

async fn run_in_chunks(
    session: &Arc<Session>,
    geometry: &Geometry,
    plan: &Plan<'_>,
    batch: &Batch<'_>,
    progress: &mut Progress<'_>,
) -> Result<()> {
    let (mut flight, mut lender) = (Flight::new(session, plan), Lender::new());
    let borrower = lender.borrower();
    Carrier::launch(&mut flight, session, geometry.content(), plan, &borrower);
    let stays = plan.moved_bytes(plan.ray_count) > SMALL_BYTES;
    let (mut has_ended, mut answered) = (false, 0);
    loop {
        if !has_ended {
            has_ended = lender
                .lend(batch, || if stays { spell(&mut flight, &borrower) } else { Ok(false) })?;
        }
        let end = Instant::now() + SPELL;
        while let Some(rays) = batch.next_emptied() {
            answered += rays;
            progress(answered, plan.ray_count);
            if Instant::now() >= end {
                break;
            }
        }
        if has_ended && answered == plan.ray_count {
            flight.finish();
            return Ok(());
        }
        yield_once().await;
        tokio::select! {
            biased;
            ended = flight.end() => has_ended = ended.map(|()| true)?,
            () = borrower.demand() => {}
        }
    }
}

/// Blocks while the carriers keep copying, and says whether they have ended.
fn spell(flight: &mut Flight<()>, borrower: &Borrower) -> Result<bool> {
    let (end, _timers) = (Instant::now() + SPELL, runtime(0).enter());
    loop {
        match pollster::block_on(unconstrained(timeout(LULL, flight.end()))) {
            Ok(ended) => return ended.map(|()| true),
            Err(_) if borrower.has_borrowed() && Instant::now() < end => {}
            Err(_) => return Ok(false),
        }
    }
}

/// Lets the caller in. Tokio's own yield would wait for a runtime that `Call::wait` may be blocking.
async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
