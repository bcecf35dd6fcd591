//! `raycast load`.

use std::{thread, time::Duration};

use raycastd_proto::v1::{Field, QueryResponse};
use raycastd_tests::daemon::{Daemon, full};
use serde_json::Value;

use crate::{cli::Desk, relay::Relay};

#[test]
fn a_soak_of_mixed_queries_uploads_and_faults_ends_right_and_level() {
    let daemon = Daemon::with_flags(&["--allow-faults", "--standby-workers=1"]);
    let length = if full() {
        "--duration 10m --fault-every 5s"
    } else {
        "--count 90 --rate 30 --fault-every 1s"
    };
    let line = format!("load --triangles 500 --clients 3 --query mixed --fault lost,kill {length}");
    let report = Desk::new(Some(daemon.tcp())).json(&line);
    assert!(report["right"].as_u64() >= Some(90) && report["wrong"] == 0 && report["failed"] == 0);
    assert!(
        report["faults"].as_u64() > Some(0)
            && report["recovery_seconds"]["max"].as_f64() > Some(0.0)
    );
    let resident = |when: &str| report[when]["resident_bytes"].as_u64().unwrap();
    assert!(resident("usage_at_end") < resident("usage_at_start") + (64 << 20), "{report}");
    for name in ["meshes", "scenes", "host_bytes"] {
        assert_eq!(report["usage_at_start"][name], report["usage_at_end"][name], "{report}");
    }
}

#[test]
fn a_run_can_end_at_a_count_of_faults_and_time_a_new_workers_first_calls() {
    let line = "load cube.obj --query closest,count --first-calls 1 --rate 20 --duration 1h \
                --fault lost --fault-every 1ms --fault-count 2";
    let report = Desk::new(None).json(line);
    assert!(report["faults"] == 2 && report["wrong"] == 0 && report["failed"] == 0, "{report}");
    for call in ["first", "second"] {
        assert!(report["first_call_seconds"]["count"][call].as_f64() > Some(0.0), "{report}");
    }
}

#[test]
fn each_transport_runs_and_what_cannot_work_is_refused() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    for transport in ["auto", "stream", "in-place"] {
        let report =
            desk.json(&format!("load cube.obj --batch 10k --count 4 --transport {transport}"));
        assert_eq!(report["right"], 4);
    }
    assert!(
        desk.text("load plates.gltf --duration 200ms --connections 1")
            .contains("0 wrong, 0 failed")
    );
    desk.fails("load cube.obj --fault lost --fault-every 1ms", "cannot inject");
    Desk::new(Some(daemon.tcp())).fails("load cube.obj --transport in-place", "unix:PATH");
}

/// Passes the records of a response through `change`, as words.
fn with_records(mut response: QueryResponse, change: impl Fn(&mut [u32; 4])) -> QueryResponse {
    for field in response.fields.iter_mut().filter(|field| field.field() == Field::Record) {
        let mut records: Vec<[u32; 4]> = bytemuck::pod_collect_to_vec(&field.data);
        records.iter_mut().for_each(&change);
        field.data = bytemuck::cast_slice(&records).to_vec().into();
    }
    response
}

#[test]
fn a_wrong_answer_or_a_failed_request_fails_the_run() {
    let daemon = Daemon::start();
    let run = |relay: Relay| {
        let output = Desk::new(Some(&relay.address)).run("load cube.obj --count 10 --json");
        assert_eq!(output.status.code(), Some(1));
        (
            serde_json::from_slice(&output.stdout).unwrap_or(Value::Null),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (report, _) = run(Relay::spoiling(daemon.tcp(), |query, response| match query {
        6 => Ok(with_records(response, |record| record[0] ^= 1)),
        8 => Err(tonic::Status::internal("no")),
        _ => Ok(response),
    }));
    assert_eq!([&report["right"], &report["wrong"], &report["failed"]], [8, 1, 1]);

    // A daemon that is wrong in the same way every time agrees with itself.
    let always: [fn(&mut [u32; 4]); 2] =
        [|record| *record = [0, 0, u32::MAX, u32::MAX], |record| record.swap(0, 1)];
    for change in always {
        let (_, log) = run(Relay::spoiling(daemon.tcp(), move |_, response| {
            Ok(with_records(response, change))
        }));
        assert!(log.contains("wrong answer before the load began"), "{log}");
    }
}

#[test]
fn at_a_fixed_rate_one_stall_shows_in_the_requests_that_waited_behind_it() {
    let daemon = Daemon::start();
    let relay = Relay::spoiling(daemon.tcp(), |query, response| {
        if query == 4 {
            thread::sleep(Duration::from_secs(2));
        }
        Ok(response)
    });
    let report =
        Desk::new(Some(&relay.address)).json("load cube.obj --batch 16 --count 20 --rate 20");
    assert!(report["latency_seconds"]["p50"].as_f64() > Some(1.0), "{report}");
}
