//! Each fallible call of the backend fails in turn: a clean error or a recovery, and no leaked object.
//!
//! A worker counts its objects as it ends, and the harness fails on the line that reports a leak.

use raycastd_proto::{
    Ray, TallyEntry,
    v1::{Field, QueryRequest, Question, SharedOutput, Sums, query_request::Source},
};
use raycastd_tests::daemon::{Daemon, Launch};
use tonic::Code;

use crate::support::*;

const RESULTS: [&str; 4] = ["device-memory", "lost", "host-memory", "unknown"];
/// What the backend logs as it makes a call fail.
const FIRED: &str = "injected fault";

/// Faults for ever later calls: each call in a full run, and otherwise a thinning sample.
fn faults() -> impl Iterator<Item = String> {
    let calls = std::iter::successors(Some(1), |nth| Some(nth + scaled(1 + nth * 3 / 4, 1)));
    calls.zip(RESULTS.iter().cycle()).map(|(nth, result)| format!("call:{nth}:{result}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn each_call_of_start_up_may_fail() {
    let mut fired = 0;
    for fault in faults() {
        match Launch::default()
            .flags(["--allow-faults", "--poison", "--inject", &fault])
            .try_start()
        {
            Ok(daemon) if !daemon.log().contains(FIRED) => break,
            Ok(daemon) => {
                let caller = Caller::new(&daemon).await;
                Terrace::upload(&caller, 4, 0).await.verify(&caller, 16).await;
            }
            Err(failure) => {
                let clean = failure.status.code() == Some(1) && failure.log.contains("raycastd: ");
                assert!(clean && failure.log.contains(FIRED), "{fault}: {failure:?}");
            }
        }
        fired += 1;
    }
    println!("{fired} faults fired");
    assert!(fired > 3, "only {fired} faults fired");
}

/// Builds each kind of geometry, asks each kind of question and attaches a region, checking all.
async fn use_everything(daemon: &Daemon, caller: &Caller, seed: u32) {
    // A software device builds this one in the background.
    let large = Terrace::upload(caller, 20, seed).await;
    large.verify(caller, 400).await;
    let base = Terrace::upload(caller, 6, 2 * seed).await;
    base.verify(caller, 36).await;
    let mut terrace = Terrace::new(6, 2 * seed + 1);
    let mut refit = mesh(&terrace.vertices(), &[]);
    refit.header.as_mut().unwrap().refit_of = base.id.clone();
    terrace.id = caller.upload(vec![refit]).await.unwrap().id;
    let scene_id = caller.upload_scene(scene(&terrace.id, &[IDENTITY; 2])).await.unwrap().id;

    let asking = |question: Question, field| QueryRequest {
        question: question.into(),
        fields: numbers(&[field]),
        ..terrace.query(36)
    };
    let ask = async |query| caller.query(query).await.unwrap();
    let count =
        QueryRequest { geometry_id: scene_id.clone(), ..asking(Question::Count, Field::Count) };
    assert_eq!(ask(count).await.field::<u32>(Field::Count), [2; 36]);

    let faces: Vec<u32> = (0..36).collect();
    let all = ask(asking(Question::All, Field::Primitive)).await;
    assert_eq!(all.field::<u32>(Field::Primitive), faces);
    let tally = ask(asking(Question::Closest, Field::Tally)).await;
    let once = |&primitive: &u32| TallyEntry { instance: 0, primitive, rays: 1 };
    assert_eq!(tally.field::<TallyEntry>(Field::Tally), faces.iter().map(once).collect::<Vec<_>>());

    // The second ray of each pair sees no instance.
    let (masks, sums) = (column(&[1u32, 0]), Sums { group_size: 12, ..Sums::default() });
    let sums =
        QueryRequest { masks: Some(masks), sums: Some(sums), ..asking(Question::Any, Field::Sums) };
    assert_eq!(ask(sums).await.field::<f64>(Field::Sums), [6.0; 3]);

    let above =
        |(ray, face): (Ray, u32)| [ray.origin[0], ray.origin[1], terrace.height(face) + 0.125];
    let points: Vec<_> = terrace.rays(36).into_iter().zip(0..).map(above).collect();
    let region = Region::attach(daemon, &caller.id, "", 4096).unwrap();
    let output = SharedOutput { field: Field::Primitive.into(), range: Some(region.range(0, 144)) };
    ask(QueryRequest {
        source: Some(Source::Points(column(&points))),
        shared_outputs: vec![output],
        ..asking(Question::SignedDistance, Field::Primitive)
    })
    .await;
    assert_eq!(region.read::<u32>(0, 36), faces);

    for id in [&scene_id, &terrace.id, &base.id, &large.id] {
        caller.release(id).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_call_of_a_build_and_a_query_may_fail() {
    let daemon = Daemon::with_flags(&["--allow-faults", "--poison"]);
    let caller = Caller::new(&daemon).await;
    let mut fired = 0;
    for (seed, fault) in (0..).zip(faults()) {
        // A new worker makes the same calls each time, those that create pipelines included.
        caller.inject("kill").await.unwrap();
        eventually("a new worker is up", async || {
            caller.counters().await.recoveries.get("crash") > Some(&u64::from(seed))
        })
        .await;
        caller.inject(&fault).await.unwrap();

        println!("{fault}");
        use_everything(&daemon, &caller, seed).await;
        if daemon.log().matches(FIRED).count() == fired {
            break;
        }
        fired += 1;
    }
    println!("{fired} faults fired");
    assert!(fired > 3, "only {fired} faults fired");
}

#[tokio::test(flavor = "multi_thread")]
async fn injection_is_off_by_default() {
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    refused(caller.inject("kill").await, Code::PermissionDenied, "--allow-faults");
    let failure = Launch::default().flags(["--inject", "lost"]).try_start().unwrap_err();
    assert!(failure.log.contains("--allow-faults"), "{failure:?}");
}
