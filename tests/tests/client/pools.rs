//! Several daemons behind one address.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use raycastd_client::{Client, Error, Options, Rays};
use raycastd_tests::daemon::{Daemon, wait_for};
use tokio::net::{TcpListener, TcpStream};
use tonic::codegen::http;

use crate::{
    floor,
    relay::{Balance, Relay},
};

/// Small requests make many chunks of a small batch.
fn replicas() -> [Daemon; 2] {
    [(); 2].map(|()| Daemon::with_flags(&["--max-request", "64KiB"]))
}

fn rays_traced(daemon: &Daemon) -> u64 {
    floor::status(&floor::connect(daemon.tcp())).counters.unwrap().rays
}

fn meshes(daemon: &Daemon) -> u64 {
    floor::status(&floor::connect(daemon.tcp())).usage.unwrap().meshes
}

#[test]
fn connections_spread_over_every_address_and_return_to_one_that_comes_back() {
    let [mut first, second] = replicas();
    let mesh = floor::upload(&floor::connect(&format!("{},{}", first.tcp(), second.tcp())));
    floor::cast(&mesh, 30_000);
    assert!(rays_traced(&first) > 0 && rays_traced(&second) > 0);

    first.kill();
    floor::cast(&mesh, 30_000);

    first.restart();
    wait_for("work on the restarted daemon", || {
        floor::cast(&mesh, 30_000);
        (rays_traced(&first) > 0).then_some(())
    });
    mesh.close().wait().unwrap();
    wait_for("both releases", || (meshes(&first) + meshes(&second) == 0).then_some(()));
}

#[test]
fn a_proxy_works_if_it_hashes_the_route_and_is_blamed_if_it_does_not() {
    let replicas = replicas();
    let addresses = replicas.each_ref().map(Daemon::tcp);

    let relay = Relay::new(&addresses, Balance::Apart);
    let mesh = floor::upload(&floor::connect(&relay.address));
    let error = mesh.count(&Rays::packed(floor::rays(1))).wait().unwrap_err();
    assert_eq!(error, Error::Misrouted);
    assert!(error.to_string().contains("raycastd-route"));

    let relay = Relay::new(&addresses, Balance::ByRoute);
    wait_for("work on both daemons", || {
        floor::cast(&floor::upload(&floor::connect(&relay.address)), 20_000);
        replicas.iter().all(|daemon| rays_traced(daemon) > 0).then_some(())
    });
}

/// Plays a proxy whose second call gets an error page, and every other an empty message.
async fn fail_the_second_call(socket: TcpStream, calls: Arc<AtomicU32>) {
    let mut connection = h2::server::handshake(socket).await.unwrap();
    while let Some(Ok((_, mut reply))) = connection.accept().await {
        let fails = calls.fetch_add(1, Ordering::Relaxed) == 1;
        let head = http::Response::builder().status(if fails { 503 } else { 200 });
        let mut body = reply.send_response(head.body(()).unwrap(), false).unwrap();
        if fails {
            body.send_data("<html>No server is available</html>".into(), true).unwrap();
        } else {
            body.send_data(vec![0; 5].into(), false).unwrap();
            let ok = (tonic::Status::GRPC_STATUS, http::HeaderValue::from(0));
            body.send_trailers([ok].into_iter().collect()).unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxys_error_page_is_retried() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let calls = Arc::new(AtomicU32::new(0));
    let counted = calls.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(fail_the_second_call(socket, counted.clone()));
        }
    });
    let options = Options::default().connections(1);
    let client = Client::connect_with(&address, options).await.unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), 1);
    client.status().await.unwrap();
    assert!(calls.load(Ordering::Relaxed) > 2);
}
