//! Rays and results in memory that the client shares.

use std::os::fd::AsFd;

use raycastd_proto::{
    MISSING_REGION, Ray, Record,
    v1::{self, AttachRequest, Field, QueryRequest, column::Storage, query_request::Source},
};
use raycastd_tests::daemon::Daemon;
use rustix::fs::SealFlags;
use tonic::Code;
use tonic_types::StatusExt;

use crate::support::*;

/// Where each array lies in a region of `LENGTH`.
const RAYS: u64 = 4096;
const T: u64 = 1 << 16;
const PRIMITIVES: u64 = 1 << 20;
const LENGTH: u64 = 2 << 20;
/// Enough slices for a fault to land among them.
const COUNT: u64 = 30_001;

fn shared_query(terrace: &Terrace, region: &Region, count: u64) -> QueryRequest {
    region.write(RAYS, &terrace.rays(terrace.face_count()));
    let storage = Some(Storage::Shared(region.range(RAYS, 32 * u64::from(terrace.face_count()))));
    let output = |field: Field, offset| v1::SharedOutput {
        field: field.into(),
        range: Some(region.range(offset, 4 * count)),
    };
    QueryRequest {
        source: Some(Source::Packed(v1::Column { storage, ..Default::default() })),
        shared_outputs: vec![output(Field::T, T), output(Field::Primitive, PRIMITIVES)],
        ..terrace.query(count)
    }
}

async fn answers_in_place_through_a_recovery(flags: &[&str], imports: bool) {
    let daemon = Daemon::with_flags(flags);
    let caller = Caller::on(channel(daemon.unix()).await);
    assert!(imports || !caller.status().await.device.unwrap().imports_memory);
    let terrace = Terrace::upload(&caller, 10, 0).await;
    let region = Region::attach(&daemon, &caller.id, "", LENGTH).unwrap();
    for fault in [None, Some("lost")] {
        region.write(0, &vec![0xAAu8; LENGTH as usize]);
        let stream = caller.start(shared_query(&terrace, &region, COUNT)).await.unwrap();
        if let Some(fault) = fault {
            caller.inject(fault).await.unwrap();
        }
        let chunks = Chunks::read(stream).await.unwrap();
        assert!(chunks.0.iter().all(|chunk| chunk.fields.is_empty()));
        terrace.check_hits(0, &region.read(T, COUNT), &region.read(PRIMITIVES, COUNT));
        for beside in [T - 4, T + 4 * COUNT, PRIMITIVES + 4 * COUNT] {
            assert_eq!(region.read::<u8>(beside, 4), [0xAA; 4]);
        }
    }
    terrace.verify(&caller, 100).await;
    assert_eq!(caller.recoveries().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn imported_memory_is_answered_in_place() {
    answers_in_place_through_a_recovery(&["--allow-faults", "--slice-rays=64"], true).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_that_is_not_imported_is_copied() {
    answers_in_place_through_a_recovery(
        &["--allow-faults", "--slice-rays=64", "--no-import"],
        false,
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_region_is_the_clients_again_once_the_daemon_closes() {
    let daemon = Daemon::with_flags(&["--slice-rays=32", "--poison"]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 10, 0).await;
    let (descriptors, usage) = (Footprint::of(daemon.pid()), caller.usage().await);
    let region = Region::attach(&daemon, &caller.id, "", LENGTH).unwrap();
    let stream = caller.start(shared_query(&terrace, &region, 200_000)).await.unwrap();

    region.detach();
    region.write(0, &vec![0u8; LENGTH as usize]);
    let status = refused(Chunks::read(stream).await, Code::NotFound, "attach it again");
    assert_eq!(
        status.get_details_precondition_failure().unwrap().violations[0].r#type,
        MISSING_REGION
    );
    terrace.verify(&caller, 1000).await;
    assert!(region.read::<u8>(0, LENGTH).iter().all(|&byte| byte == 0));
    assert_eq!(caller.usage().await.host_bytes, usage.host_bytes);
    descriptors.assert_level(daemon.pid());
    assert_eq!(caller.recoveries().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_descriptor_and_offset_is_checked() {
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    let good = memfd(4096, SealFlags::SHRINK);
    let request = AttachRequest { client: caller.id.clone(), token: String::new() };
    for (file, problem) in [
        (memfd(4096, SealFlags::empty()), "sealed"),
        (tempfile::tempfile().unwrap(), "sealed"),
        (memfd(4096, SealFlags::SHRINK | SealFlags::WRITE), "written"),
        (memfd(0, SealFlags::SHRINK), "4096"),
        (memfd(4097, SealFlags::SHRINK), "4096"),
    ] {
        refused(offer(&daemon, request.clone(), &[file.as_fd()]), Code::InvalidArgument, problem);
    }
    for files in [&[][..], &[good.as_fd(); 2]] {
        refused(offer(&daemon, request.clone(), files), Code::InvalidArgument, "one descriptor");
    }

    let terrace = Terrace::upload(&caller, 10, 0).await;
    let region = Region::attach(&daemon, &caller.id, "", LENGTH).unwrap();
    for (offset, length, problem) in [
        (T + 4, 400, "multiple of 16"),
        (T, 396, "cannot hold"),
        (LENGTH - 16, 400, "pass the end"),
        (u64::MAX - 15, 400, "pass the end"),
        (RAYS + 16, 400, "overlaps a range of packed"),
        (PRIMITIVES - 16, 400, "overlaps a range of shared_outputs"),
    ] {
        let mut query = shared_query(&terrace, &region, 100);
        query.shared_outputs[0].range = Some(region.range(offset, length));
        refused(caller.query(query).await, Code::InvalidArgument, problem);
    }
    let stranger = Caller::new(&daemon).await;
    refused(stranger.query(shared_query(&terrace, &region, 100)).await, Code::NotFound, "region");
}

/// The order in which a walk takes a node's children follows the signs of the ray's direction.
#[tokio::test(flavor = "multi_thread")]
async fn turning_a_shared_ray_during_its_long_walk_harms_nothing() {
    let daemon = Daemon::with_flags(&["--poison"]);
    let caller = Caller::on(channel(daemon.unix()).await);
    let pile = Terrace::new(1, 0);
    let id =
        caller.upload(vec![mesh(&pile.vertices(), &vec![[0, 1, 2]; 30_011])]).await.unwrap().id;
    let region = Region::attach(&daemon, &caller.id, "", LENGTH).unwrap();
    let leaning = |lean: f32| [Ray { direction: [lean, -lean, -1.0], ..pile.rays(1)[0] }];
    let storage = Some(Storage::Shared(region.range(RAYS, 32)));
    let query = QueryRequest {
        geometry_id: id,
        source: Some(Source::Packed(v1::Column { storage, ..Default::default() })),
        fields: numbers(&[Field::Record]),
        ..Default::default()
    };
    region.write(RAYS, &leaning(1e-9));
    let keep_turning = async {
        for lean in [-1e-9, 1e-9].into_iter().cycle() {
            region.write(RAYS, &leaning(lean));
            tokio::task::yield_now().await;
        }
    };
    let ask = async {
        for _ in 0..8 {
            let records: Vec<Record> =
                caller.query(query.clone()).await.unwrap().field(Field::Record);
            assert_eq!((records[0].instance, records[0].primitive), (0, 0));
        }
    };
    tokio::select!(() = keep_turning => {}, () = ask => {});
    assert_eq!(caller.recoveries().await, 0);
}
