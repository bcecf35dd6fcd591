//! A worker that waits with its own device takes over at a loss.

use raycastd_proto::v1::{Field, QueryRequest, SharedOutput};
use raycastd_tests::daemon::{Daemon, parent_of_live, send};
use rustix::process::Signal;
use tonic::Code;

use crate::support::*;

async fn await_standbys(caller: &Caller, count: u64) {
    eventually("the standbys are ready", async || caller.usage().await.standby_workers == count)
        .await;
}

async fn with_standbys(count: u64) -> (Daemon, Caller, Terrace) {
    let flag = format!("--standby-workers={count}");
    let daemon =
        Daemon::with_flags(&["--allow-faults", "--gpu-timeout=2s", "--metrics=127.0.0.1:0", &flag]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 20, 0).await;
    await_standbys(&caller, count).await;
    (daemon, caller, terrace)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_is_reported_takes_over_and_is_replaced() {
    let (mut daemon, caller, terrace) = with_standbys(1).await;
    let usage = caller.usage().await;
    // An idle CPU backend has only the memory of its process.
    let has_driver = caller.status().await.device.unwrap().name != "CPU";
    assert_eq!(usage.standby_device_bytes > 0, has_driver, "{usage:?}");
    assert!(usage.standby_resident_bytes > 1 << 20, "{usage:?}");
    assert_eq!(metric(&daemon, "raycastd_standby_workers").await, 1.0);
    assert_eq!(
        metric(&daemon, "raycastd_standby_device_bytes").await,
        usage.standby_device_bytes as f64
    );

    for fault in ["lost", "kill"] {
        let (worker, standby) = (daemon.worker_pid(), daemon.standby_pid());
        caller.inject(fault).await.unwrap();
        terrace.verify(&caller, 400).await;
        eventually("the lost worker has ended", async || parent_of_live(worker).is_none()).await;
        assert_eq!(daemon.worker_pid(), standby);
        await_standbys(&caller, 1).await;
    }

    // Its own end is no loss.
    let standby = daemon.standby_pid();
    send(standby, Signal::KILL);
    eventually("there is another", async || daemon.standby_pid() != standby).await;
    assert_eq!(caller.recoveries().await, 2);
    let standby = daemon.standby_pid();
    assert!(daemon.stop().success() && parent_of_live(standby).is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn only_results_in_a_clients_memory_wait_for_the_lost_workers_end() {
    let (daemon, caller, terrace) = with_standbys(1).await;
    let region = Region::attach(&daemon, &caller.id, "", 4096).unwrap();
    let output = SharedOutput { field: Field::T.into(), range: Some(region.range(0, 64)) };
    let in_place = QueryRequest { shared_outputs: vec![output], ..terrace.query(16) };
    let worker = daemon.worker_pid();
    caller.inject("stuck:1h").await.unwrap();

    // The stopped worker is handed both.
    let (in_place, ()) = tokio::join!(caller.query(in_place), terrace.verify(&caller, 400));
    refused(in_place, Code::Unavailable, "stuck");
    assert!(parent_of_live(worker).is_some());
    assert_eq!(region.read::<u32>(0, 16), [0; 16]);
}

#[tokio::test(flavor = "multi_thread")]
async fn recovery_needs_neither_its_device_nor_room_beside_it() {
    let (daemon, caller, terrace) = with_standbys(2).await;
    caller.inject("exclusive").await.unwrap();
    for (losses, fault) in (1..).zip(["lost-all", "lost"]) {
        caller.inject(fault).await.unwrap();
        terrace.verify(&caller, 400).await;
        assert_eq!(caller.recoveries().await, losses);
        assert_eq!(caller.usage().await.standby_workers, 0);
    }
    let log = daemon.log();
    assert_eq!(log.matches("a standby failed cause=\"device_lost\"").count(), 2);
    assert!(!log.contains("a worker failed to start"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_can_be_switched_off() {
    let (daemon, caller, terrace) = with_standbys(0).await;
    caller.inject("lost").await.unwrap();
    terrace.verify(&caller, 400).await;
    let log = daemon.log();
    assert!(log.contains("by=\"a new worker\"") && !log.contains("standby"), "{log}");
}
