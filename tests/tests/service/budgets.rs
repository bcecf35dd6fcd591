//! Past a limit the answer is a prompt RESOURCE_EXHAUSTED that names it.

use std::fmt::Debug;

use raycastd_client::{Client, Field, Rays};
use raycastd_proto::v1;
use raycastd_tests::daemon::Daemon;
use tokio::task::JoinSet;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::support::*;

#[track_caller]
fn assert_exhausted<T: Debug>(result: Result<T, Status>, flag: &str, waiting_helps: bool) {
    let status = refused(result, Code::ResourceExhausted, &format!("--{flag}"));
    assert_eq!(status.get_details_quota_failure().unwrap().violations[0].subject, flag);
    assert_eq!(status.get_details_retry_info().is_some(), waiting_helps, "{status:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn limits_are_reported_and_kept() {
    let daemon = Daemon::with_flags(&[
        "--max-triangles=10000",
        "--max-instances=2",
        "--max-request=1MiB",
        "--host-memory=1MiB",
    ]);
    let (first, second) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    let limits = first.status().await.limits.unwrap();
    assert_eq!((limits.mesh_triangles, limits.scene_instances), (10_000, 2));
    assert_eq!((limits.request_bytes, limits.host_bytes), (1 << 20, 1 << 20));

    assert_exhausted(Terrace::new(101, 0).send(&first).await, "max-triangles", false);
    let terrace = Terrace::upload(&first, 100, 0).await;
    assert_exhausted(
        first.upload_scene(scene(&terrace.id, &[IDENTITY; 3])).await,
        "max-instances",
        false,
    );
    let mut large = terrace.query(1);
    large.masks = Some(column(&vec![1u32; 1 << 18]));
    assert_exhausted(first.query(large).await, "max-request", false);

    // Two such meshes fit. Waiting can help only a client whose own holds are not in the way.
    Terrace::upload(&first, 100, 1).await;
    assert_exhausted(Terrace::new(100, 2).send(&first).await, "host-memory", false);
    assert_exhausted(Terrace::new(100, 2).send(&second).await, "host-memory", true);
    refused(
        Region::attach(&daemon, &second.id, "", 1 << 20),
        Code::ResourceExhausted,
        "--host-memory",
    );
    first.release(&terrace.id).await.unwrap();
    Terrace::upload(&second, 100, 2).await.verify(&second, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn by_default_a_mesh_may_have_50_million_triangles_where_memory_allows() {
    let daemon = Daemon::with_flags(&["--host-memory", "64MiB"]);
    let caller = Caller::new(&daemon).await;
    let status = caller.status().await;
    let (most, software) = (status.limits.unwrap().mesh_triangles, status.device.unwrap().software);
    // A software device has no allocation over 2 GiB.
    assert!(most >= if software { 10_000_000 } else { 50_000_000 }, "{most}");
    let header = v1::MeshHeader { vertex_count: 3, face_count: most, ..Default::default() };
    let upload = v1::UploadMeshRequest { header: Some(header), ..Default::default() };
    assert_exhausted(caller.upload(vec![upload]).await, "host-memory", false);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_is_admitted_before_it_is_read() {
    let daemon = Daemon::with_flags(&["--queue-memory", "4MiB"]);
    let caller = Caller::new(&daemon).await;
    let announce = async |client, length| {
        let mut call = BareCall::open(&daemon, "Query", &[("raycastd-client", client)]).await;
        call.send(length, &[], false);
        call
    };
    assert_exhausted(announce("a", u32::MAX).await.status().await, "max-request", false);

    let mut stalled = Vec::new();
    for client in ["a", "a", "b", "c"] {
        stalled.push(announce(client, 1 << 20).await);
    }
    eventually("the queue is full", async || caller.usage().await.queued_bytes == 4 << 20).await;
    assert_exhausted(announce("d", 2000).await.status().await, "queue-memory", true);
    caller.release("releasing needs no room").await.unwrap();

    // The Rust client waits for room.
    let (client, terrace) = (Client::connect(daemon.tcp()).await.unwrap(), Terrace::new(8, 0));
    let (vertices, faces, rays) =
        (terrace.vertices(), terrace.faces(), Rays::packed(terrace.rays(64)));
    let cast = async {
        client.mesh(&vertices, &faces).await?.closest(&rays, &[Field::T, Field::Primitive]).await
    };
    let make_room = async {
        let refusals = async || caller.counters().await.requests["RESOURCE_EXHAUSTED"];
        eventually("the client has been refused", async || refusals().await > 3).await;
        drop(stalled);
    };
    let hits = tokio::join!(cast, make_room).0.unwrap();
    assert_eq!(hits.t.len(), 64);
    terrace.check_hits(0, &hits.t, &hits.primitive);
}

#[tokio::test(flavor = "multi_thread")]
async fn geometry_in_use_is_evicted_and_comes_back_right() {
    let daemon = Daemon::with_flags(&["--poison", "--device-memory", "2MiB"]);
    let caller = Caller::new(&daemon).await;
    let mut staged = Terrace::upload(&caller, 40, 0).await;
    staged.id = caller.upload_scene(scene(&staged.id, &[IDENTITY])).await.unwrap().id;
    let mut terraces = vec![staged];
    while caller.counters().await.evictions < 3 {
        terraces.push(Terrace::upload(&caller, 40, terraces.len() as u32).await);
    }

    // Together they do not fit, so each pushes out geometry that the others are querying.
    let (evictions, mut clients) = (caller.counters().await.evictions, JoinSet::new());
    for terrace in terraces {
        let caller = Caller::on(caller.channel.clone());
        clients.spawn(async move {
            for _ in 0..scaled(2, 20) {
                terrace.verify(&caller, 2000).await;
            }
        });
    }
    clients.join_all().await;
    assert!(caller.counters().await.evictions > evictions);
    assert!(caller.usage().await.device_bytes <= 2 << 20);

    assert_exhausted(Terrace::new(300, 0).send(&caller).await, "device-memory", false);
    Terrace::upload(&caller, 40, 0).await.verify(&caller, 2000).await;
    assert_eq!(caller.recoveries().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn slices_shrink_until_their_scratch_fits() {
    let daemon = Daemon::with_flags(&["--device-memory=256KiB", "--log-level=info,raycastd=debug"]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 4, 0).await;
    // The weights of one group would fill the device.
    let weights = bytes(&vec![1.0f32; 1024 * 256]);
    let sums = v1::Sums { group_size: 1024, channels: 256, weights, cosine: false };
    let query = v1::QueryRequest {
        question: v1::Question::Any.into(),
        fields: numbers(&[v1::Field::Sums]),
        masks: Some(column(&[0u32])),
        sums: Some(sums),
        ..terrace.query(1 << 15)
    };
    let sums: Vec<f64> = caller.query(query).await.unwrap().field(v1::Field::Sums);
    assert_eq!(sums, [1024.0; 32 * 256]);
    assert!(daemon.log().contains("trying smaller slices"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_geometry_of_a_client_that_has_gone_makes_room() {
    let daemon = Daemon::with_flags(&["--host-memory=2MiB", "--metrics=127.0.0.1:0"]);
    let [stayer, leaver, newcomer] =
        [Caller::new(&daemon).await, Caller::new(&daemon).await, Caller::new(&daemon).await];
    // Four of these fit.
    let kept = Terrace::upload(&stayer, 100, 0).await;
    Terrace::upload(&leaver, 100, 0).await;
    let left = [Terrace::upload(&leaver, 100, 1).await, Terrace::upload(&leaver, 100, 2).await];
    Terrace::upload(&newcomer, 100, 3).await;
    assert_exhausted(Terrace::new(100, 4).send(&newcomer).await, "host-memory", true);

    drop(leaver);
    eventually("it has gone", async || metric(&daemon, "raycastd_connections").await == 2.0).await;
    Terrace::upload(&newcomer, 100, 4).await;
    // No more goes than has to, and nothing that another client holds.
    refused(left[0].try_verify(&stayer, 1).await, Code::NotFound, &left[0].id);
    left[1].verify(&stayer, 16).await;
    kept.verify(&stayer, 16).await;
    assert_eq!(metric(&daemon, "raycastd_abandoned_holds_total").await, 2.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn slots_come_with_use_and_are_given_back() {
    // The daemon looks for idle memory four times in a hold's time.
    let daemon = Daemon::with_flags(&["--hold-time=8s"]);
    let caller = Caller::new(&daemon).await;
    let mapped = || {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", daemon.worker_pid())).unwrap();
        maps.matches("raycastd-slots").count()
    };
    let (least, least_mapped) = (caller.usage().await.slot_bytes, mapped());
    assert!(least <= 2 << 20);
    for seed in 0..2 {
        Terrace::upload(&caller, 200, seed).await.verify(&caller, 40_000).await;
        assert!(caller.usage().await.slot_bytes > least && mapped() > least_mapped);
        let is_back = async || caller.usage().await.slot_bytes == least && mapped() == least_mapped;
        eventually("the slots are given back", is_back).await;
    }
}
