//! A large build goes on in the background, in parts.

use raycastd_proto::v1::UploadMeshRequest;
use raycastd_tests::daemon::Daemon;
use tokio::task::JoinHandle;

use crate::support::*;

/// Over twice what one command of a build handles on a software device.
const SIDE: u32 = 370;

/// Starts a large upload, and returns once its build has taken a good part of its device memory.
/// A quick device may have finished by then.
async fn begin_build(caller: &Caller, seed: u32) -> JoinHandle<Terrace> {
    let (uploader, idle) = (caller.clone(), caller.usage().await.device_bytes);
    let upload = tokio::spawn(async move { Terrace::upload(&uploader, SIDE, seed).await });
    eventually("the build has begun", async || {
        caller.usage().await.device_bytes > idle + (4 << 20)
    })
    .await;
    upload
}

#[tokio::test(flavor = "multi_thread")]
async fn other_clients_are_answered_meanwhile() {
    let daemon = Daemon::start();
    let (builder, other) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    let small = Terrace::upload(&other, 8, 0).await;
    small.verify(&other, 64).await;
    let mut seeds = 1..;
    eventually("a whole query and upload fall within a build", async || {
        let seed = seeds.next().unwrap();
        let upload = begin_build(&builder, seed).await;
        small.verify(&other, 64).await;
        Terrace::upload(&other, 4, seed).await.verify(&other, 16).await;
        let was_building = !upload.is_finished();
        let large = upload.await.unwrap();
        large.verify(&builder, large.face_count().into()).await;
        was_building
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_survives_a_loss_and_a_caller_that_leaves_and_can_be_refitted() {
    let daemon = Daemon::with_flags(&["--allow-faults"]);
    let caller = Caller::new(&daemon).await;
    let upload = begin_build(&caller, 1).await;
    caller.inject("lost").await.unwrap();
    let base = upload.await.unwrap();

    let mut moved = Terrace::new(SIDE, 2);
    let mut refit: UploadMeshRequest = mesh(&moved.vertices(), &[]);
    refit.header.as_mut().unwrap().refit_of = base.id.clone();
    moved.id = caller.upload(vec![refit]).await.unwrap().id;
    moved.verify(&caller, moved.face_count().into()).await;
    assert_eq!(caller.recoveries().await, 1);

    let used = caller.usage().await.device_bytes;
    let upload = begin_build(&caller, 3).await;
    upload.abort();
    if let Ok(finished) = upload.await {
        caller.release(&finished.id).await.unwrap();
    }
    eventually("its memory is free", async || caller.usage().await.device_bytes <= used).await;
}
