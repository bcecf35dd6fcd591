//! Starting, draining and ending.

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Command, Stdio},
    time::Duration,
};

use raycastd_client::{Client, Field, Options, Rays};
use raycastd_proto::v1::UploadMeshRequest;
use raycastd_tests::daemon::{Daemon, Launch, binary, parent_of_live, send, wait_for};
use rustix::process::Signal;
use tokio_stream::wrappers::ReceiverStream;

use crate::support::*;

fn wait_for_end(pid: u32) {
    wait_for("the worker to end", || parent_of_live(pid).is_none().then_some(()));
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_lets_open_calls_finish() {
    let flags = ["--drain-time", "5m", "--slice-rays", "64", "--metrics", "127.0.0.1:0"];
    let mut daemon = Daemon::with_flags(&flags);
    let (caller, worker) = (Caller::new(&daemon).await, daemon.worker_pid());
    let terrace = Terrace::upload(&caller, 8, 0).await;
    // An upload that waits for its second half keeps the drain open.
    let (parts, receiver) = tokio::sync::mpsc::channel(2);
    let whole = terrace.message();
    parts.send(UploadMeshRequest { faces: Default::default(), ..whole.clone() }).await.unwrap();
    let (mut rpc, request) = (caller.rpc(), caller.request(ReceiverStream::new(receiver)));
    let upload = tokio::spawn(async move { rpc.upload_mesh(request).await });
    eventually("the upload is open", async || caller.usage().await.queued_bytes > 0).await;
    let stream = caller.start(terrace.query(20_000)).await.unwrap();

    daemon.signal(Signal::TERM);
    eventually("it drains", async || http_get(&daemon, "/readyz", None).await.0 == 503).await;
    assert_eq!(http_get(&daemon, "/livez", None).await.0, 200);
    eventually("the port is closed", async || TcpStream::connect(daemon.tcp()).is_err()).await;
    terrace.check_stream(stream, 20_000).await.unwrap();
    parts.send(UploadMeshRequest { faces: whole.faces, ..Default::default() }).await.unwrap();
    drop(parts);
    assert_eq!(upload.await.unwrap().unwrap().get_ref().id, terrace.id);

    assert!(daemon.wait().success());
    assert!(parent_of_live(worker).is_none() && !daemon.socket_path().exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_has_a_limit_and_may_end_while_kernels_run() {
    let mut daemon = Daemon::with_flags(&["--drain-time", "500ms", "--poison"]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 8, 0).await;
    let stream = caller.start(terrace.endless_query()).await.unwrap();
    daemon.signal(Signal::TERM);
    assert!(terrace.check_stream(stream, u64::MAX).await.is_err());
    assert!(daemon.wait().success());
    assert!(daemon.log().contains("calls outlasted --drain-time"));
}

#[test]
fn sigterm_lets_a_call_of_many_chunks_finish() {
    for address in [Daemon::tcp, Daemon::unix] {
        let mut daemon = Daemon::with_flags(&["--drain-time=1h", "--max-request=64KiB"]);
        let options = Options::default().patience(Duration::ZERO).shared_memory(false);
        let client = Client::connect_with(address(&daemon), options).wait().unwrap();
        let terrace = Terrace::new(8, 0);
        let mesh = client.mesh(&terrace.vertices(), &terrace.faces()).wait().unwrap();
        let (rays, mut signalled_at) = (Rays::packed(terrace.rays(600_000)), None);
        let signal = |done, _| {
            signalled_at.get_or_insert_with(|| {
                daemon.signal(Signal::TERM);
                wait_for("the port to close", || TcpStream::connect(daemon.tcp()).err());
                done
            });
        };
        let hits =
            mesh.closest(&rays, &[Field::T, Field::Primitive]).progress(signal).wait().unwrap();
        assert!(signalled_at < Some(300_000) && hits.t.len() == 600_000);
        terrace.check_hits(0, &hits.t, &hits.primitive);
        // The client's idle connections do not keep it.
        assert!(daemon.wait().success());
    }
}

#[test]
fn clients_survive_a_restart_and_no_worker_does() {
    let mut daemon = Daemon::start();
    let terrace = Terrace::new(8, 0);
    let meshes = [daemon.tcp(), daemon.unix()].map(|address| {
        let client = Client::connect(address).wait().unwrap();
        client.mesh(&terrace.vertices(), &terrace.faces()).wait().unwrap()
    });
    // Even a stopped worker, which cannot notice anything, ends with its daemon.
    let worker = daemon.worker_pid();
    send(worker, Signal::STOP);
    daemon.restart();
    wait_for_end(worker);

    let rays = Rays::packed(terrace.rays(64));
    for mesh in meshes {
        let hits = mesh.closest(&rays, &[Field::T, Field::Primitive]).wait().unwrap();
        assert_eq!(hits.t.len(), 64);
        terrace.check_hits(0, &hits.t, &hits.primitive);
    }
}

#[test]
fn a_private_daemon_ends_with_its_parent() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    // It ends by itself once its input is closed.
    let mut parent = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut daemon = Command::new(binary("raycastd"))
        .env("RAYCASTD_PARENT_PID", parent.id().to_string())
        .env("RAYCASTD_LISTEN", format!("unix:{}", socket.display()))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(daemon.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, format!("listening on unix:{}\n", socket.display()));

    parent.wait().unwrap();
    assert!(wait_for("the daemon to end", || daemon.try_wait().unwrap()).success());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_missing_device_is_a_clear_error() {
    let failure = Launch::default().flags(["--device", "no such card"]).try_start().unwrap_err();
    assert!(
        failure.status.code() == Some(1) && failure.log.contains("no such card"),
        "{failure:?}"
    );

    let listing = Command::new(binary("raycastd")).arg("devices").output().unwrap();
    assert!(listing.status.success() && listing.stdout.starts_with(b"0: "), "{listing:?}");
}
