//! Metrics, logs and probes.

use std::process::Command;

use raycastd_tests::daemon::{Daemon, Launch, binary};
use serde_json::Value;
use tonic::Code;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn metrics_and_status_tell_the_same_story() {
    let daemon =
        Daemon::with_flags(&["--metrics=127.0.0.1:0", "--allow-faults", "--host-memory=1GiB"]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 8, 0).await;
    caller.inject("kill").await.unwrap();
    terrace.verify(&caller, 1000).await;
    refused(caller.hold(&["unknown"]).await, Code::NotFound, "unknown");

    let (counters, usage) = (caller.counters().await, caller.usage().await);
    assert_eq!(
        (counters.rays, counters.requests["NOT_FOUND"], counters.recoveries["crash"]),
        (1000, 1, 1)
    );
    for (series, value) in [
        ("rays_total", 1000.0),
        (r#"requests_total{method="Query",status="OK"}"#, 1.0),
        (r#"requests_total{method="Hold",status="NOT_FOUND"}"#, 1.0),
        (r#"request_seconds_count{method="UploadMesh"}"#, 1.0),
        (r#"recoveries_total{cause="crash"}"#, 1.0),
        ("recovery_seconds_sum", counters.recovery_seconds),
        ("queued_seconds_total", counters.queued_seconds),
        ("transfer_seconds_total", counters.transfer_seconds),
        ("gpu_seconds_total", counters.gpu_seconds),
        (r#"memory_bytes{budget="device"}"#, usage.device_bytes as f64),
        (r#"memory_bytes{budget="host"}"#, usage.host_bytes as f64),
        (r#"memory_limit_bytes{budget="host"}"#, f64::from(1 << 30)),
        ("meshes", 1.0),
        ("ready", 1.0),
    ] {
        assert!(value > 0.0, "{series}");
        assert_eq!(metric(&daemon, &format!("raycastd_{series}")).await, value, "{series}");
    }
    assert!(usage.resident_bytes > Footprint::of(daemon.worker_pid()).resident_bytes / 2);
    assert_eq!(metric(&daemon, r#"raycastd_recoveries_total{cause="timeout"}"#).await, 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn logs_carry_a_request_id_and_keep_callers_text_as_text() {
    for format in ["text", "json"] {
        let daemon = Launch::default().env("RAYCASTD_LOG_FORMAT", format).start();
        let caller = Caller::new(&daemon).await;
        let ids = vec!["x\nforged \u{1b}[31m line".into()];
        let mut request = caller.request(raycastd_proto::v1::HoldRequest { ids });
        request.metadata_mut().insert("x-request-id", "call-17".parse().unwrap());
        let status = refused(caller.rpc().hold(request).await, Code::NotFound, "forged");
        assert_eq!(status.metadata().get("x-request-id").unwrap(), "call-17");

        let log = daemon.log();
        let line = log.lines().find(|line| line.contains("forged")).unwrap();
        assert!(line.contains("call-17") && line.contains("NOT_FOUND") && !log.contains('\u{1b}'));
        if format == "json" {
            assert_eq!(
                serde_json::from_str::<Value>(line).unwrap()["span"]["request_id"],
                "call-17"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_binary_probes_a_daemon() {
    let mut daemon = Daemon::with_flags(&["--metrics=127.0.0.1:0", "--allow-faults"]);
    let ways = [
        ("RAYCASTD_LISTEN", daemon.tcp()),
        ("RAYCASTD_LISTEN", daemon.unix()),
        ("RAYCASTD_METRICS", daemon.metrics()),
    ]
    .map(|(name, address)| (name, address.to_owned()));
    let probe = |flags: &[&str]| {
        ways.each_ref().map(|(name, address)| {
            let mut command = Command::new(binary("raycastd"));
            command.arg("health").args(flags).env(name, address).output().unwrap().status.code()
        })
    };
    assert_eq!((probe(&[]), probe(&["--live"])), ([Some(0); 3], [Some(0); 3]));

    Caller::new(&daemon).await.inject("away:1h").await.unwrap();
    eventually("the daemon is not ready", async || !serving(&daemon, "").await).await;
    assert_eq!((probe(&[]), probe(&["--live"])), ([Some(1); 3], [Some(0); 3]));

    assert!(daemon.stop().success());
    let mut gone = Command::new(binary("raycastd"));
    let gone = gone.args(["health", "--live", "--listen", daemon.unix()]).output().unwrap();
    assert_eq!(gone.status.code(), Some(1));
}
