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
use tokio::{task::unconstrained, time::sleep};

use super::{
    batch::{Batch, Copying},
    carrier::Carrier,
    flight::Flight,
    inbox::{Finished, Inbox},
    loan::{Borrower, Lender},
    plan::{Plan, Query, SMALL_BYTES},
};
use crate::{Geometry, Result, call::Progress, net::Session, process::runtime};

/// A spell ends after this long, so that the caller can cancel or time out.
const SPELL: Duration = Duration::from_millis(20);
/// And it ends when nothing was copied for this long.
const LULL: Duration = Duration::from_millis(2);

/// Runs a query, and hands `take` each response in the order of its chunk.
pub(super) async fn run(
    geometry: &Geometry,
    query: Query<'_>,
    progress: &mut Progress<'_>,
    mut take: impl FnMut(QueryResponse) -> Result<()> + Send,
) -> Result<()> {
    let session = geometry.client().session();
    let plan = &Plan::new(&session, geometry, &query).await?;
    if plan.ray_count == 0 {
        return Ok(());
    }
    let (batch, mut answered) = (Batch::new(plan, query.outputs), 0);
    let mut report = |Finished { ray_count, responses }| {
        responses.into_iter().try_for_each(&mut take)?;
        answered += ray_count;
        progress(answered, plan.ray_count);
        Ok(())
    };
    if plan.ray_count <= plan.wire_rays && plan.moved_bytes(plan.ray_count) <= SMALL_BYTES {
        return report(run_whole(&session, geometry, plan, &batch).await?);
    }
    run_in_chunks(&session, geometry, plan, &batch, report).await
}

/// One chunk, which the polling thread copies itself.
async fn run_whole(
    session: &Arc<Session>,
    geometry: &Geometry,
    plan: &Plan<'_>,
    batch: &Batch<'_>,
) -> Result<Finished> {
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
    let finished = batch.empty(chunk, slot.as_ref(), answer);
    session.put_back(slot);
    finished
}

async fn run_in_chunks(
    session: &Arc<Session>,
    geometry: &Geometry,
    plan: &Plan<'_>,
    batch: &Batch<'_>,
    mut report: impl FnMut(Finished) -> Result<()>,
) -> Result<()> {
    let (mut flight, mut lender) = (Flight::new(session, plan), Lender::new());
    let (borrower, (outbox, mut inbox)) = (lender.borrower(), Inbox::new(plan.is_streamed));
    Carrier::launch(&mut flight, session, geometry.content(), plan, &borrower, outbox);
    let mut has_ended = false;
    loop {
        if !has_ended {
            has_ended = lender.lend(batch, || spell(plan, &mut flight, &borrower, &mut inbox))?;
        }
        let end = Instant::now() + SPELL;
        while Instant::now() < end {
            match inbox.take() {
                Some(finished) => report(finished)?,
                None if has_ended => {
                    flight.finish();
                    return Ok(());
                }
                None => break,
            }
        }
        yield_once().await;
        tokio::select! {
            biased;
            ended = flight.end() => has_ended = ended.map(|()| true)?,
            () = borrower.demand() => {}
            () = inbox.arrival() => {}
        }
    }
}

/// Blocks while the carriers keep copying and leave nothing to take. Says whether they have ended.
fn spell(
    plan: &Plan,
    flight: &mut Flight<()>,
    borrower: &Borrower,
    inbox: &mut Inbox,
) -> Result<bool> {
    if plan.moved_bytes(plan.ray_count) <= SMALL_BYTES {
        return Ok(false);
    }
    let (end, _timers) = (Instant::now() + SPELL, runtime(0).enter());
    pollster::block_on(unconstrained(async {
        loop {
            tokio::select! {
                biased;
                ended = flight.end() => return ended.map(|()| true),
                () = inbox.arrival(), if plan.is_streamed => return Ok(false),
                () = sleep(LULL) => if !borrower.has_borrowed() || Instant::now() >= end {
                    return Ok(false);
                },
            }
        }
    }))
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
