//! Keeps several chunks of a query in flight, so that copies, transfers and kernels overlap.
//!
//! Senders on the network threads do the work. They may touch the caller's slices only while the
//! polling thread lends them, which it does for as long as they keep copying.

use std::time::{Duration, Instant};

use raycastd_proto::wire::QueryResponse;
// Tokio's own would wait for a runtime that `Call::wait` may be blocking.
use futures_lite::future::yield_now;
use tokio::{task::unconstrained, time::sleep};

use super::{
    array::Query,
    batch::{Batch, ChunkCopier, Finished, Part},
    exchange::Exchange,
    plan::Plan,
    scoped_borrow::{Borrower, Lender},
    sender::Sender,
    tasks::{POLL_TIME, Tasks},
    write_gate::WriteGate,
};
use crate::{Geometry, Result, call::Controls, process::runtime, shared::Span};

/// Lending ends when nothing was copied for this long.
const LULL: Duration = Duration::from_millis(2);

/// The caller's arrays, all on the host or all on the device.
#[derive(Default)]
pub(super) struct Outputs<'a> {
    pub on_host: Vec<&'a mut [u8]>,
    pub on_device: Vec<Span>,
}

impl<'a> From<Vec<&'a mut [u8]>> for Outputs<'a> {
    fn from(on_host: Vec<&'a mut [u8]>) -> Self {
        Self { on_host, on_device: Vec::new() }
    }
}

/// Runs a query whose positions are relative to `origin`. The `outputs` get its first fields. What
/// is left of each response goes to `take`, in the order of its chunk.
pub(super) async fn run<'a>(
    geometry: &Geometry,
    (query, origin): (&Query<'_>, [f64; 3]),
    outputs: impl Into<Outputs<'a>>,
    controls: &mut Controls<'_>,
    mut take: impl FnMut(QueryResponse) + Send,
) -> Result<()> {
    if query.rays.is_empty() && !query.fields.is_empty() {
        return Ok(());
    }
    let (session, content) = (geometry.client().session(), geometry.content().clone());
    let daemon = session.daemon().await?;
    query.check(daemon.limits.unwrap_or_default().sum_channels)?;
    if [&query.worlds, &query.ignore_instance, &query.lenses, &query.end_poses]
        .iter()
        .any(|column| column.is_some())
    {
        session
            .require_worlds("worlds, ignore_instance, intrinsics for each pose and end poses")
            .await?;
    }
    let Outputs { on_host, on_device } = outputs.into();
    let exchange =
        Exchange { session, content, gate: WriteGate::default(), lane: None, streamer: None };
    let (deadline, mut answered) = (controls.deadline, 0);
    let mut report = |Finished { ray_count, responses }| {
        responses.into_iter().for_each(&mut take);
        answered += ray_count;
        (controls.progress)(answered, query.ray_count());
    };

    // What the daemon refuses to take through shared memory goes again, over the connection.
    let mut memory = exchange.session.memory.as_ref();
    let mut parts = vec![Part { rays: query.rays.clone(), outputs: on_host }];
    while let Some(first) = parts.first() {
        let plan = Plan::new(
            query,
            origin,
            (&first.outputs, &on_device),
            &daemon,
            exchange.session.pool.width(),
            memory.take(),
        );
        let batch = Batch::new(&plan, parts);
        let work = async {
            match query.ray_count() <= plan.wire_rays && plan.is_small() {
                true => {
                    run_whole(&exchange, &plan, &batch).await?;
                    std::iter::from_fn(|| batch.finished()).for_each(&mut report);
                }
                false => run_in_chunks(&exchange, &plan, &batch, &mut report).await?,
            }
            Ok(())
        };
        match plan.outputs.iter().any(Option::is_some) {
            true => exchange.gate.guard(deadline, work).await?,
            false => work.await?,
        }
        parts = batch.unfinished();
    }
    Ok(())
}

/// One chunk, which the polling thread copies itself.
async fn run_whole(exchange: &Exchange, plan: &Plan<'_>, batch: &Batch<'_, '_>) -> Result<()> {
    let mut slot = match (&exchange.session.memory, plan.slot_rays) {
        (Some(memory), Some(_)) => memory.slot().await,
        _ => None,
    };
    let chunk = batch.fill(slot.as_mut(), false).expect("the batch has rays");
    let (mut tasks, own) = (Tasks::new(&exchange.session, plan), exchange.clone());
    tasks.spawn(0, async move { Ok((own.run(&chunk).await?, chunk)) });
    let (answer, chunk) = tasks.next().await?.expect("a task was spawned");
    tasks.finish();
    let Some(answer) = answer else { return Ok(()) };
    let emptied = batch.copy_results(&chunk, slot.as_ref(), answer);
    exchange.session.put_back(slot);
    emptied
}

async fn run_in_chunks(
    exchange: &Exchange,
    plan: &Plan<'_>,
    batch: &Batch<'_, '_>,
    mut report: impl FnMut(Finished),
) -> Result<()> {
    let (mut tasks, mut lender) = (Tasks::new(&exchange.session, plan), Lender::new());
    let borrower = lender.borrower.clone();
    Sender::start_all(&mut tasks, exchange, plan, &borrower);
    // For a small query, this thread serves the senders that are waiting and does not block.
    while !lender.lend(batch, || {
        if plan.is_small() { Ok(false) } else { block_while_copying(&mut tasks, &borrower) }
    })? {
        report_finished(batch, &mut report).await;
        yield_now().await;
        tokio::select! {
            biased;
            ended = tasks.end() => { ended?; break }
            () = borrower.demand() => {}
        }
    }
    tasks.finish();
    report_finished(batch, &mut report).await;
    Ok(())
}

/// Any number of chunks can await a slow `report`, so the call may be ended after each.
async fn report_finished(batch: &Batch<'_, '_>, report: &mut impl FnMut(Finished)) {
    while let Some(finished) = batch.finished() {
        report(finished);
        yield_now().await;
    }
}

/// Blocks while the senders keep copying. Says whether they have ended.
fn block_while_copying(tasks: &mut Tasks<()>, borrower: &Borrower) -> Result<bool> {
    let (end, _timers) = (Instant::now() + POLL_TIME, runtime(0).enter());
    pollster::block_on(unconstrained(async {
        loop {
            tokio::select! {
                biased;
                ended = tasks.end() => return ended.map(|()| true),
                () = sleep(LULL) => if !borrower.has_borrowed() || Instant::now() >= end {
                    return Ok(false);
                },
            }
        }
    }))
}
