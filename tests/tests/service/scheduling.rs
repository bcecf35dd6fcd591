//! Slices, turns, merging, cancellation and deadlines.

use std::time::Duration;

use prost::Message;
use raycastd_proto::v1::{Field, QueryRequest, Question};
use raycastd_tests::daemon::{Daemon, send};
use rustix::process::Signal;
use tokio::{task::JoinSet, time::sleep};
use tonic::Code;

use crate::support::*;

/// Waits until the daemon has stopped answering rays, and gives their count.
async fn settled_rays(caller: &Caller) -> u64 {
    let mut rays = u64::MAX;
    eventually("the daemon is idle", async || {
        sleep(Duration::from_millis(500)).await;
        let now = caller.counters().await.rays;
        std::mem::replace(&mut rays, now) == now
    })
    .await;
    rays
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_client_takes_turns_with_one_that_fills_the_device() {
    let daemon = Daemon::with_flags(&["--metrics", "127.0.0.1:0"]);
    let (heavy, light) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    let terrace = Terrace::upload(&heavy, 8, 0).await;
    let mut readers = JoinSet::new();
    for _ in 0..16 {
        let query = QueryRequest { fields: numbers(&[Field::Hit]), ..terrace.endless_query() };
        let heavy = heavy.clone();
        readers.spawn(async move {
            let mut stream = heavy.start(query).await.unwrap();
            while stream.message().await.unwrap().is_some() {}
        });
    }
    eventually("all have begun", async || metric(&daemon, "raycastd_slices_total").await > 64.0)
        .await;
    // The heavy client has up to 64 slices waiting. A queue without turns would run them all first.
    let mut fewest = f64::MAX;
    for _ in 0..8 {
        let before = metric(&daemon, "raycastd_slices_total").await;
        terrace.verify(&light, 32).await;
        fewest = fewest.min(metric(&daemon, "raycastd_slices_total").await - before);
    }
    assert!(fewest < 32.0, "{fewest} slices ran during one small batch");
    assert!(readers.try_join_next().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn small_batches_that_queue_share_a_round() {
    let daemon = Daemon::with_flags(&["--gpu-timeout", "5m", "--metrics", "127.0.0.1:0"]);
    let caller = Caller::new(&daemon).await;
    let terraces = [Terrace::upload(&caller, 2, 0).await, Terrace::upload(&caller, 2, 1).await];
    let rounds = metric(&daemon, "raycastd_rounds_total").await;

    let worker = daemon.worker_pid();
    send(worker, Signal::STOP);
    let mut calls = JoinSet::new();
    for terrace in terraces.iter().cycle().take(40) {
        let (caller, terrace) = (Caller::on(caller.channel.clone()), terrace.clone());
        calls.spawn(async move { terrace.verify(&caller, 4).await });
    }
    // Each open query is charged 4 KiB and a little.
    eventually("all are queued", async || caller.usage().await.queued_bytes >= 40 * 4096).await;
    send(worker, Signal::CONT);
    calls.join_all().await;
    let rounds = metric(&daemon, "raycastd_rounds_total").await - rounds;
    assert!(rounds <= 6.0, "40 batches took {rounds} rounds");
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_or_a_deadline_stops_the_work() {
    let daemon = Daemon::with_flags(&["--gpu-timeout", "5m"]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 8, 0).await;
    let endless = QueryRequest { fields: numbers(&[Field::Hit]), ..terrace.endless_query() };
    drop(caller.start(endless.clone()).await.unwrap());
    settled_rays(&caller).await;
    assert_eq!(caller.usage().await.queued_bytes, 0);
    assert_eq!(caller.counters().await.requests["CANCELLED"], 1);

    // In the middle of the stream, where tonic's own timeout does not reach.
    let mut request = caller.request(endless);
    request.set_timeout(Duration::from_secs(3));
    let stream = caller.rpc().query(request).await.unwrap().into_inner();
    refused(Chunks::read(stream).await, Code::DeadlineExceeded, "deadline");
    settled_rays(&caller).await;

    // Before the first chunk. A bare connection has no timer of its own to get there first.
    let worker = daemon.worker_pid();
    send(worker, Signal::STOP);
    let mut call = BareCall::open(&daemon, "Query", &[("grpc-timeout", "200m")]).await;
    let message = terrace.query(1).encode_to_vec();
    call.send(message.len() as u32, &message, true);
    refused(call.status().await, Code::DeadlineExceeded, "deadline");
    send(worker, Signal::CONT);
    terrace.verify(&caller, 64).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_reader_holds_up_only_itself() {
    let daemon = Daemon::with_flags(&["--queue-memory", "8MiB"]);
    let (slow, other) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    let terrace = Terrace::upload(&slow, 8, 0).await;
    let flood = QueryRequest {
        question: Question::Rays.into(),
        fields: numbers(&[Field::Ray]),
        ..terrace.endless_query()
    };
    let mut unread = slow.start(flood.clone()).await.unwrap();
    let stalled = settled_rays(&other).await;
    assert!(stalled * 32 < 32 << 20, "{stalled} rays are buffered for one reader");

    // It can fill its own half of the queue, and no more.
    let again = Caller { channel: channel(daemon.tcp()).await, ..slow.clone() };
    let mut open = Vec::new();
    let status = loop {
        match again.start(flood.clone()).await {
            Ok(stream) => open.push(stream),
            status => break refused(status, Code::ResourceExhausted, "--queue-memory"),
        }
    };
    assert!(tonic_types::StatusExt::get_details_retry_info(&status).is_some());
    terrace.verify(&other, 20_000).await;

    let mut next = 0;
    while next <= 2 * stalled {
        let chunk = unread.message().await.unwrap().unwrap();
        assert_eq!(chunk.first_ray, next);
        next += chunk.ray_count;
    }
}

/// Each ray meets more triangles than Mesa 22.3 lets a kernel loop over.
#[tokio::test(flavor = "multi_thread")]
async fn very_long_rays_are_slow_but_right() {
    let daemon = Daemon::start();
    let (caller, other) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    let (mut pile, terrace) = (Terrace::new(1, 0), Terrace::upload(&other, 8, 1).await);
    let upload = mesh(&pile.vertices(), &vec![[0, 1, 2]; 100_000]);
    pile.id = caller.upload(vec![upload]).await.unwrap().id;

    let rays = scaled(16, 2048);
    let count = QueryRequest {
        question: Question::Count.into(),
        fields: numbers(&[Field::Count]),
        ..pile.query(rays)
    };
    let (counts, (), ()) =
        tokio::join!(caller.query(count), pile.verify(&caller, rays), terrace.verify(&other, 1000));
    assert_eq!(counts.unwrap().field::<u32>(Field::Count), vec![100_000; rays as usize]);
    assert_eq!(caller.recoveries().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_response_that_nobody_reads_gives_back_its_memory() {
    for (idle_timeout, deadline, code) in
        [("1h", Some(2), Code::DeadlineExceeded), ("2s", None, Code::Unavailable)]
    {
        let daemon = Daemon::with_flags(&["--idle-timeout", idle_timeout]);
        let deaf = Caller::new(&daemon).await;
        let flood = QueryRequest {
            question: Question::Rays.into(),
            fields: numbers(&[Field::Ray]),
            ..Terrace::upload(&deaf, 8, 0).await.endless_query()
        };
        // Compiling the kernels may take longer than the deadline.
        deaf.query(QueryRequest { ray_count: Some(1), ..flood.clone() }).await.unwrap();
        let mut flood = deaf.request(flood);
        deadline.into_iter().for_each(|seconds| flood.set_timeout(Duration::from_secs(seconds)));
        let stream = deaf.rpc().query(flood).await.unwrap().into_inner();
        let is_free = async || Caller::new(&daemon).await.usage().await.queued_bytes == 0;
        eventually("the queue is empty", is_free).await;
        assert_eq!(Chunks::read(stream).await.err().map(|status| status.code()), Some(code));
    }
}
