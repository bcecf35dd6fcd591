//! Each fallible Vulkan call fails in turn: a clean error or a recovery, and no leaked object.
//!
//! A worker counts its objects as it ends, and the harness fails on the line that reports a leak.

use raycastd_proto::{
    TallyEntry,
    v1::{Field, QueryRequest, Question},
};
use raycastd_tests::daemon::{Daemon, Launch};
use tonic::Code;

use crate::support::*;

const RESULTS: [&str; 4] = ["device-memory", "lost", "host-memory", "unknown"];
/// What the engine logs as it makes a call fail.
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
                assert!(clean, "{fault}: {failure:?}");
            }
        }
        fired += 1;
    }
    println!("{fired} faults fired");
    assert!(fired > 4, "only {fired} faults fired");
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

        let terrace = Terrace::upload(&caller, 6, seed).await;
        terrace.verify(&caller, 36).await;
        let scene_id = caller.upload_scene(scene(&terrace.id, &[IDENTITY; 2])).await.unwrap().id;
        let count = QueryRequest {
            geometry_id: scene_id.clone(),
            question: Question::Count.into(),
            fields: numbers(&[Field::Count]),
            ..terrace.query(36)
        };
        assert_eq!(
            caller.query(count).await.unwrap().field::<u32>(Field::Count),
            [2; 36],
            "{fault}"
        );
        let ask = async |question: Question, field| {
            let (question, fields) = (question.into(), numbers(&[field]));
            caller.query(QueryRequest { question, fields, ..terrace.query(36) }).await.unwrap()
        };
        let faces: Vec<u32> = (0..36).collect();
        let all = ask(Question::All, Field::Primitive).await;
        assert_eq!(all.field::<u32>(Field::Primitive), faces, "{fault}");
        let tally = ask(Question::Closest, Field::Tally).await.field::<TallyEntry>(Field::Tally);
        let once = |&primitive: &u32| TallyEntry { instance: 0, primitive, rays: 1 };
        assert_eq!(tally, faces.iter().map(once).collect::<Vec<_>>(), "{fault}");
        caller.release(&scene_id).await.unwrap();
        caller.release(&terrace.id).await.unwrap();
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
