//! Each refusal that guards the daemon.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
};

use raycastd_client::{Client, Options, Tls};
use raycastd_proto::v1::raycaster_server::SERVICE_NAME;
use raycastd_tests::{
    certificates::Authority,
    daemon::{Daemon, Launch, PATIENCE, binary},
};
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tonic::{
    Code,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;

use crate::support::*;

const TOKEN: &str = "correct-horse";

fn file(folder: &Path, name: &str, text: &str) -> String {
    fs::write(folder.join(name), text).unwrap();
    folder.join(name).display().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_but_health_needs_the_token() {
    let folder = tempfile::tempdir().unwrap();
    let token_file = file(folder.path(), "token", &format!("{TOKEN}\n"));
    let flags = ["--metrics=127.0.0.1:0", "--log-level=info,raycastd=trace", "--allow-faults"];
    let daemon = Launch::default().flags(flags).flags(["--token-file", &token_file]).start();
    let mut member = Caller::new(&daemon).await;
    member.authorization = Some(format!("Bearer {TOKEN}"));
    let terrace = Terrace::upload(&member, 4, 0).await;

    let wrong =
        ["Bearer correct-hors", "Bearer correct-horses", "Bearer ", "Basic correct-horse", TOKEN];
    for address in [daemon.tcp(), daemon.unix()] {
        for authorization in wrong.map(|value| Some(value.into())).into_iter().chain([None]) {
            let caller =
                Caller { authorization, channel: channel(address).await, ..member.clone() };
            let mut reflection = ServerReflectionClient::new(caller.channel.clone());
            for result in [
                caller.try_status().await.map(drop),
                caller.upload(vec![terrace.message()]).await.map(drop),
                caller.upload_scene(scene(&terrace.id, &[])).await.map(drop),
                caller.hold(&[&terrace.id]).await,
                caller.release(&terrace.id).await,
                terrace.try_verify(&caller, 16).await,
                caller.inject("kill").await,
                reflection
                    .server_reflection_info(caller.request(tokio_stream::empty()))
                    .await
                    .map(drop),
            ] {
                refused(result, Code::Unauthenticated, "token");
            }
        }
    }
    for token in ["", "correct"] {
        refused(Region::attach(&daemon, &member.id, token, 4096), Code::Unauthenticated, "token");
        assert_eq!(http_get(&daemon, "/metrics", Some(token)).await.0, 401);
    }
    Region::attach(&daemon, &member.id, TOKEN, 4096).unwrap();
    assert_eq!(http_get(&daemon, "/metrics", Some(TOKEN)).await.0, 200);

    for service in ["", SERVICE_NAME, "liveness"] {
        assert!(serving(&daemon, service).await);
    }
    for path in ["/livez", "/readyz"] {
        assert_eq!(http_get(&daemon, path, None).await.0, 200);
    }
    terrace.verify(&member, 16).await;
    assert!(!daemon.log().contains("correct"));
}

/// Whether a status call gets through with this TLS configuration.
async fn admitted(daemon: &Daemon, tls: ClientTlsConfig) -> bool {
    let endpoint = Endpoint::from_shared(format!("https://{}", daemon.tcp())).unwrap();
    let Ok(channel) = endpoint.tls_config(tls).unwrap().connect().await else { return false };
    Caller::on(channel).try_status().await.is_ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_and_mutual_tls_refuse_strangers() {
    let folder = tempfile::tempdir().unwrap();
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let (server, member, stranger) = (ours.issue(), ours.issue(), theirs.issue());
    let launch = Launch::default()
        .flags(["--tls-cert", &file(folder.path(), "cert", &server.certificate)])
        .flags(["--tls-key", &file(folder.path(), "key", &server.key)]);
    let trusting = |authority: &Authority| {
        ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority.pem()))
    };

    let daemon = launch.clone().start();
    assert!(
        admitted(&daemon, trusting(&ours)).await && !admitted(&daemon, trusting(&theirs)).await
    );
    let plain = Endpoint::from_shared(format!("http://{}", daemon.tcp())).unwrap().connect_lazy();
    assert!(Caller::on(plain).try_status().await.is_err());

    let daemon = launch.flags(["--tls-client-ca", &file(folder.path(), "ca", &ours.pem())]).start();
    assert!(!admitted(&daemon, trusting(&ours)).await);
    for (who, welcome) in [(&member, true), (&stranger, false)] {
        let tls = trusting(&ours).identity(Identity::from_pem(&who.certificate, &who.key));
        assert_eq!(admitted(&daemon, tls).await, welcome);
    }
    let tls = Tls::default().authority(ours.pem()).identity(member.certificate, member.key);
    let client = Client::connect_with(daemon.tcp(), Options::default().tls(tls)).await.unwrap();
    assert!(client.status().await.unwrap().ready);
}

/// What a daemon with these flags says as it exits. It can find no device, so it never serves.
fn complaint(flags: &[&str]) -> String {
    let mut command = Command::new(binary("raycastd"));
    let output = command
        .args(["--device", "none of them"])
        .args(flags)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn unsafe_or_broken_settings_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::new("ours");
    let cert = file(folder.path(), "cert", &authority.issue().certificate);
    let other_key = file(folder.path(), "key", &authority.issue().key);
    let blank = file(folder.path(), "blank", " \n");
    let local = "--listen=127.0.0.1:0";
    for (flags, words) in [
        // These three are refused before anything is bound.
        (&["--listen=0.0.0.0:0"][..], "--allow-unauthenticated"),
        (&["--listen=[::]:0"], "--allow-unauthenticated"),
        (&[local, "--metrics=0.0.0.0:0"], "--allow-unauthenticated"),
        (&[local, "--token-file", &blank], "--token-file"),
        (&[local, "--tls-cert", &cert], "--tls-key"),
        (&[local, "--tls-cert", &blank, "--tls-key", &other_key], "no PEM certificate"),
        (&[local, "--tls-cert", &cert, "--tls-key", &other_key], "does not suit"),
        (&["--listen", &format!("unix:{blank}")], "not a socket"),
    ] {
        let complaint = complaint(flags);
        assert!(complaint.contains(words), "{flags:?}: {complaint}");
    }
    assert_eq!(fs::read_to_string(blank).unwrap(), " \n");
}

#[tokio::test(flavor = "multi_thread")]
async fn unix_sockets_are_their_owners_alone() {
    let daemon = Daemon::start();
    assert!(complaint(&["--listen", daemon.unix()]).contains("another process listens"));
    for path in [daemon.socket_path(), daemon.socket_path().with_extension("shm")] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert!(Caller::on(channel(daemon.unix()).await).status().await.ready);
}

/// Waits until the daemon closes a connection.
async fn closed(mut stream: TcpStream) {
    let _ = timeout(PATIENCE, stream.read_to_end(&mut Vec::new())).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_and_half_open_connections_are_closed() {
    let daemon = Daemon::with_flags(&["--idle-timeout=2s", "--metrics=127.0.0.1:0"]);
    let silent = TcpStream::connect(daemon.tcp()).await.unwrap();
    let mut half_open = TcpStream::connect(daemon.tcp()).await.unwrap();
    half_open.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
    let idle = Caller::new(&daemon).await;
    let mut stalled = BareCall::open(&daemon, "UploadMesh", &[]).await;
    stalled.send(1000, &[0; 10], false);

    refused(stalled.status().await, Code::Unavailable, "--idle-timeout");
    tokio::join!(closed(silent), closed(half_open));
    eventually("none is left", async || metric(&daemon, "raycastd_connections").await == 0.0).await;
    assert_eq!(idle.usage().await.queued_bytes, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_beyond_the_limit_are_closed() {
    let daemon = Daemon::with_flags(&["--max-connections=2", "--metrics=127.0.0.1:0"]);
    let (first, second) = (Caller::new(&daemon).await, Caller::new(&daemon).await);
    assert!(first.status().await.ready && second.status().await.ready);
    closed(TcpStream::connect(daemon.tcp()).await.unwrap()).await;
    assert_eq!(metric(&daemon, "raycastd_refused_connections_total").await, 1.0);

    drop(second);
    eventually("there is room", async || metric(&daemon, "raycastd_connections").await == 1.0)
        .await;
    assert!(Caller::new(&daemon).await.status().await.ready);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_peer_that_announces_huge_headers_is_cut_off_before_it_sends_them() {
    let daemon = Daemon::with_flags(&["--idle-timeout=1h"]);
    let head =
        |length: u32, kind: u8| [&length.to_be_bytes()[1..], &[kind, 0, 0, 0, 0, 1]].concat();
    // A header whose name has yet to end, in a HEADERS frame.
    let mut begun = [head(40_000, 1), vec![0, 0x7f, 0xff, 0xff, 0x3f]].concat();
    begun.resize(9 + 40_000, b'a');
    for frames in [head(1 << 20, 1), [begun, head(40_000, 9)].concat(), head(1 << 20, 0xee)] {
        let mut peer = TcpStream::connect(daemon.tcp()).await.unwrap();
        let greeting = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
        peer.write_all(&[&greeting[..], &frames].concat()).await.unwrap();
        closed(peer).await;
    }
    assert!(Caller::new(&daemon).await.status().await.ready);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_health_watch_is_not_idle_and_holds_up_no_drain() {
    let mut daemon = Daemon::with_flags(&["--idle-timeout=1s", "--drain-time=1h"]);
    let mut client = HealthClient::new(channel(daemon.tcp()).await);
    let mut watch = client.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    for _ in 0..2 {
        closed(TcpStream::connect(daemon.tcp()).await.unwrap()).await;
    }
    daemon.signal(Signal::TERM);
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    assert!(daemon.wait().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_is_not_grpc_gets_415() {
    let daemon = Daemon::start();
    let (mut client, connection) =
        h2::client::handshake(TcpStream::connect(daemon.tcp()).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    for (kind, status) in [
        (None, 415),
        (Some("text/html"), 415),
        (Some("application/grpc-web"), 415),
        (Some("application/grpc+proto"), 200),
    ] {
        let request =
            http::Request::post(format!("http://{}/{SERVICE_NAME}/GetStatus", daemon.tcp()));
        let request =
            kind.into_iter().fold(request, |request, kind| request.header("content-type", kind));
        let (response, _) = client.send_request(request.body(()).unwrap(), true).unwrap();
        assert_eq!(response.await.unwrap().status(), status, "{kind:?}");
    }
}
