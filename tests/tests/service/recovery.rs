//! The device is lost, and no caller notices.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use raycastd_proto::v1::{self, Field, QueryRequest, Question};
use raycastd_tests::daemon::{Daemon, send};
use rustix::process::Signal;
use tokio::task::JoinSet;
use tonic::Code;
use tonic_types::StatusExt;

use crate::support::*;

const FAULTS: [(&str, &str); 4] =
    [("lost", "device_lost"), ("kill", "crash"), ("stop", "silence"), ("fence", "timeout")];

fn fragile_daemon() -> Daemon {
    Daemon::with_flags(&["--allow-faults", "--gpu-timeout", "2s", "--metrics", "127.0.0.1:0"])
}

async fn await_standby(caller: &Caller) {
    eventually("a standby is ready", async || caller.usage().await.standby_workers == 1).await;
}

/// Clients that check every answer until they are stopped.
struct Crowd {
    tasks: JoinSet<()>,
    answers: Arc<AtomicU64>,
    stop: Arc<AtomicBool>,
}

impl Crowd {
    async fn gather(daemon: &Daemon, count: u32) -> Self {
        let mut crowd =
            Self { tasks: JoinSet::new(), answers: Arc::default(), stop: Arc::default() };
        for seed in 100..100 + count {
            let caller = Caller::new(daemon).await;
            let terrace = Terrace::upload(&caller, 12, seed).await;
            let (answers, stop) = (crowd.answers.clone(), crowd.stop.clone());
            crowd.tasks.spawn(async move {
                for round in (1..).take_while(|_| !stop.load(Relaxed)) {
                    terrace.verify(&caller, 1 + u64::from(round * seed) * 37 % 3000).await;
                    if round % 4 == 0 {
                        let passing = Terrace::upload(&caller, 5, seed * 1000 + round).await;
                        passing.verify(&caller, 25).await;
                        caller.release(&passing.id).await.unwrap();
                    }
                    answers.fetch_add(1, Relaxed);
                }
            });
        }
        crowd
    }

    /// Waits until about every client has had another answer.
    async fn progress(&mut self) {
        let goal = self.answers.load(Relaxed) + 3 * self.tasks.len() as u64;
        eventually("the clients are answered", async || {
            assert!(self.tasks.try_join_next().is_none(), "a client failed");
            self.answers.load(Relaxed) >= goal
        })
        .await;
    }

    async fn disperse(self) {
        self.stop.store(true, Relaxed);
        self.tasks.join_all().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_loss_is_hidden_from_builds_and_queries() {
    let daemon = fragile_daemon();
    let caller = Caller::new(&daemon).await;
    let mut old = Terrace::upload(&caller, 8, 0).await;
    old.id = caller.upload_scene(scene(&old.id, &[IDENTITY])).await.unwrap().id;
    for (seed, (fault, cause)) in (1..).zip(FAULTS) {
        caller.inject(fault).await.unwrap();
        let new = Terrace::upload(&caller, 8, seed).await;
        new.verify(&caller, 100).await;
        old.verify(&caller, 100).await;

        caller.inject(fault).await.unwrap();
        old.verify(&caller, 5000).await;
        assert!(caller.counters().await.recoveries[cause] >= 2, "{fault}");
        assert!(daemon.log().contains(&format!("lost the worker cause=\"{cause}\"")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sum_counts_each_slice_once() {
    let daemon = Daemon::with_flags(&["--allow-faults", "--slice-rays", "32"]);
    let caller = Caller::new(&daemon).await;
    let nothing = Terrace::new(1, 0);
    let query = QueryRequest {
        geometry_id: caller.upload(vec![mesh(&[], &[])]).await.unwrap().id,
        question: Question::Any.into(),
        fields: numbers(&[Field::Sums]),
        sums: Some(v1::Sums { group_size: 16_000, ..Default::default() }),
        ..nothing.query(16_000)
    };
    let stream = caller.start(query).await.unwrap();
    caller.inject("lost").await.unwrap();
    assert_eq!(Chunks::read(stream).await.unwrap().field::<f64>(Field::Sums), [16_000.0]);
    // A quick device may have finished before the fault came.
    Terrace::upload(&caller, 2, 0).await.verify(&caller, 4).await;
    assert_eq!(caller.recoveries().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_gets_only_right_answers_through_many_losses() {
    let daemon = Daemon::with_flags(&["--allow-faults", "--gpu-timeout=2s", "--standby-workers=1"]);
    let (caller, mut crowd) = (Caller::new(&daemon).await, Crowd::gather(&daemon, 4).await);
    let mut early = None;
    for loss in 0..scaled(6, 100) {
        crowd.progress().await;
        if loss == 2 {
            await_standby(&caller).await;
            early = Some(Footprint::of(daemon.pid()));
        }
        let before = caller.recoveries().await;
        match loss % 3 {
            0 => send(daemon.worker_pid(), Signal::KILL),
            1 => send(daemon.worker_pid(), Signal::STOP),
            _ => caller.inject("lost").await.unwrap(),
        }
        eventually("the daemon has recovered", async || {
            let status = caller.status().await;
            assert!(status.ready, "a brief recovery leaves the daemon ready");
            status.counters.unwrap().recoveries.values().sum::<u64>() > before
        })
        .await;
    }
    crowd.progress().await;
    await_standby(&caller).await;
    early.unwrap().assert_level(daemon.pid());
    crowd.disperse().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_slice_that_keeps_losing_the_device_fails() {
    let daemon = Daemon::with_flags(&["--allow-faults"]);
    let (caller, mut crowd) = (Caller::new(&daemon).await, Crowd::gather(&daemon, 3).await);
    let cursed = Terrace::upload(&caller, 4, 13).await;
    caller.inject(&format!("lost-on:{}", cursed.id)).await.unwrap();
    let status = refused(cursed.try_verify(&caller, 16).await, Code::Internal, "when run alone");
    assert!(status.get_details_retry_info().is_none());
    crowd.progress().await;
    crowd.disperse().await;
    // Once in company, then three times alone.
    assert_eq!(caller.counters().await.recoveries["device_lost"], 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_stays_away_is_reported_and_awaited() {
    let daemon = fragile_daemon();
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 4, 0).await;
    caller.inject("away:8s").await.unwrap();
    let status = refused(terrace.try_verify(&caller, 16).await, Code::Unavailable, "away");
    assert!(status.get_details_retry_info().is_some());
    refused(Terrace::new(4, 1).send(&caller).await, Code::Unavailable, "away");
    assert!(!caller.status().await.ready && !serving(&daemon, "").await);
    assert_eq!(http_get(&daemon, "/readyz", None).await.0, 503);
    assert!(serving(&daemon, "liveness").await);

    eventually("the device is back", async || serving(&daemon, "").await).await;
    terrace.verify(&caller, 16).await;
    let starts = daemon.log().matches("a worker failed to start").count();
    assert!((3..=8).contains(&starts), "{starts} starts in 8 s is no back-off");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_cannot_be_reaped_makes_the_daemon_dead() {
    let daemon = fragile_daemon();
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 4, 0).await;
    caller.inject("stuck:10s").await.unwrap();
    refused(terrace.try_verify(&caller, 16).await, Code::Unavailable, "stuck");
    assert!(!serving(&daemon, "liveness").await && !serving(&daemon, "").await);
    assert_eq!(http_get(&daemon, "/livez", None).await.0, 503);

    eventually("the worker has ended", async || serving(&daemon, "liveness").await).await;
    terrace.verify(&caller, 16).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mesa 26, whose loops have no cap"]
async fn mesa26_a_kernel_that_really_hangs_is_recovered_from() {
    let daemon = fragile_daemon();
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 8, 0).await;
    // The daemon refuses this on anything but a software device.
    caller.inject("spin").await.unwrap();
    terrace.verify(&caller, 1000).await;
    assert_eq!(caller.counters().await.recoveries["timeout"], 1);
}
