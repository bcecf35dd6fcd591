//! Geometry lives for as long as something needs it, and no longer.

use std::time::Duration;

use raycastd_tests::daemon::Daemon;
use tokio::{task::JoinSet, time::sleep};
use tonic::Code;

use crate::support::*;

async fn wait_until_empty(caller: &Caller) {
    eventually("everything is freed", async || {
        let usage = caller.usage().await;
        usage.meshes + usage.scenes + usage.host_bytes + usage.queued_bytes == 0
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn holds_scenes_and_queries_keep_a_mesh() {
    let daemon = Daemon::with_flags(&["--poison", "--slice-rays", "64"]);
    let (owner, guest) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    let mut terrace = Terrace::upload(&owner, 8, 0).await;
    let mesh_id = terrace.id.clone();

    // Holds belong to a client, and do not add up.
    guest.release(&mesh_id).await.unwrap();
    guest.hold(&[&mesh_id, &mesh_id]).await.unwrap();
    owner.release(&mesh_id).await.unwrap();
    owner.release(&mesh_id).await.unwrap();
    terrace.verify(&owner, 64).await;

    terrace.id = owner.upload_scene(scene(&mesh_id, &[IDENTITY])).await.unwrap().id;
    guest.release(&mesh_id).await.unwrap();
    terrace.verify(&guest, 64).await;
    refused(
        owner.upload_scene(scene(&terrace.id, &[])).await,
        Code::InvalidArgument,
        "mesh_ids[0]",
    );

    // Released while its kernels run.
    let stream = guest.start(terrace.query(40_000)).await.unwrap();
    owner.release(&terrace.id).await.unwrap();
    terrace.check_stream(stream, 40_000).await.unwrap();
    wait_until_empty(&owner).await;
    refused(terrace.try_verify(&guest, 1).await, Code::NotFound, &terrace.id);
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_may_cancel_and_vanish_while_their_kernels_run() {
    let daemon = Daemon::with_flags(&["--poison"]);
    let mut clients = JoinSet::new();
    for client in 0..4 {
        let address = daemon.tcp().to_owned();
        clients.spawn(async move {
            for round in 0..scaled(6, 100) {
                // Slots pass from client to client, and each checks every byte that it gets.
                let caller = Caller::on(channel(&address).await);
                let terrace = Terrace::upload(&caller, 20, client * 1000 + round).await;
                let mut stream = caller.start(terrace.endless_query()).await.unwrap();
                terrace.verify(&caller, (1 + round * 131).into()).await;
                caller.release(&terrace.id).await.unwrap();
                terrace.check_chunk(stream.message().await.unwrap().unwrap(), 0);
            }
        });
    }
    clients.join_all().await;
    let caller = Caller::new(&daemon).await;
    wait_until_empty(&caller).await;
    assert_eq!(caller.recoveries().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn upload_query_and_release_leave_memory_level() {
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    let rounds = async |seeds: std::ops::Range<u32>| {
        for seed in seeds {
            // Now and then one that is large enough for a memfd.
            let terrace =
                Terrace::upload(&caller, if seed % scaled(40, 500) == 0 { 180 } else { 16 }, seed)
                    .await;
            terrace.verify(&caller, 64).await;
            caller.release(&terrace.id).await.unwrap();
        }
        wait_until_empty(&caller).await;
    };
    rounds(0..20).await;
    let pids = [daemon.pid(), daemon.worker_pid()];
    let (early, device_bytes) = (pids.map(Footprint::of), caller.usage().await.device_bytes);
    rounds(20..scaled(100, 10_020)).await;
    early.into_iter().zip(pids).for_each(|(early, pid)| early.assert_level(pid));
    eventually("device memory is level", async || {
        caller.usage().await.device_bytes <= device_bytes
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_vanished_clients_geometry_is_reclaimed() {
    let daemon = Daemon::with_flags(&["--hold-time", "4s"]);
    let (stayer, leaver) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    assert_eq!(stayer.status().await.limits.unwrap().hold_millis, 4000);
    // Compiling the kernels may take longer than a hold lasts.
    let first = Terrace::upload(&stayer, 8, 0).await;
    first.verify(&stayer, 1).await;
    stayer.release(&first.id).await.unwrap();
    let kept = Terrace::upload(&stayer, 8, 1).await;
    kept.verify(&stayer, 1).await;
    let left = Terrace::upload(&leaver, 8, 2).await;
    drop(leaver);

    // Queries renew the older hold, which would otherwise go first.
    while stayer.usage().await.meshes > 1 {
        kept.verify(&stayer, 1).await;
        sleep(Duration::from_millis(100)).await;
    }
    kept.verify(&stayer, 64).await;
    refused(left.try_verify(&stayer, 1).await, Code::NotFound, &left.id);
    wait_until_empty(&stayer).await;
}
