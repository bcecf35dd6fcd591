//! Several daemons behind one address.

use std::{
    collections::{BTreeSet, VecDeque},
    future::IntoFuture,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::Duration,
};

use raycastd_client::{Client, Error, Options, Rays};
use raycastd_tests::daemon::{Daemon, parent_of_live, wait_for};
use rustix::process::Signal;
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
fn queries_at_once_take_different_connections() {
    let daemon = Daemon::start();
    let relay = Relay::new(&[daemon.tcp()], Balance::ByRoute);
    let mesh = floor::upload(&floor::connect(&relay.address));
    // Each is two chunks.
    let rays = Rays::packed(floor::rays(24_000));
    let mut calls = [(); 4].map(|()| mesh.rays(&rays).into_future());
    let mut context = Context::from_waker(Waker::noop());
    daemon.signal(Signal::STOP);
    calls.iter_mut().for_each(|call| assert!(call.as_mut().poll(&mut context).is_pending()));
    daemon.signal(Signal::CONT);
    for mut call in calls {
        let echo = wait_for("an answer", || match call.as_mut().poll(&mut context) {
            Poll::Ready(echo) => Some(echo.unwrap()),
            Poll::Pending => None,
        });
        assert!(echo == floor::rays(24_000));
    }
    assert!(relay.seen().iter().map(|query| query.peer).collect::<BTreeSet<_>>().len() > 4);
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

#[test]
fn a_frozen_replica_does_not_keep_work_from_one_that_answers() {
    let [frozen, working] = replicas();
    let address = format!("{},{}", frozen.tcp(), working.tcp());
    let veteran = floor::upload(&floor::connect(&address));
    floor::cast(&veteran, 30_000);
    assert!(rays_traced(&frozen) > 0);

    frozen.signal(Signal::STOP);
    // Each address comes first for half of the connections. A lone daemon would be waited for
    // longer than this.
    let rays = Rays::packed(floor::rays(30_000));
    let mut records = bytemuck::zeroed_vec(30_000);
    for mesh in [veteran, floor::upload(&floor::connect(&address))] {
        mesh.closest_into(&rays, &mut records).timeout(Duration::from_secs(19)).wait().unwrap();
        floor::check(&records, 0);
    }
    frozen.signal(Signal::CONT);
}

#[test]
fn a_busy_client_leaves_a_draining_replica() {
    let [mut leaving, staying] =
        [(); 2].map(|()| Daemon::with_flags(&["--max-request=64KiB", "--drain-time=1h"]));
    let mesh = floor::upload(&floor::connect(&format!("{},{}", leaving.tcp(), staying.tcp())));
    floor::cast(&mesh, 30_000);
    leaving.signal(Signal::TERM);
    wait_for("the drain to end", || {
        floor::cast(&mesh, 30_000);
        parent_of_live(leaving.pid()).is_none().then_some(())
    });
    assert!(leaving.wait().success());
}

/// Plays a proxy that gives its calls these HTTP statuses: with 200 an empty message, and otherwise
/// an error page.
async fn play_a_proxy(socket: TcpStream, statuses: Arc<Mutex<VecDeque<u16>>>) {
    let mut connection = h2::server::handshake(socket).await.unwrap();
    while let Some(Ok((_, mut reply))) = connection.accept().await {
        let status = statuses.lock().unwrap().pop_front().unwrap_or(200);
        let head = http::Response::builder().status(status);
        let mut body = reply.send_response(head.body(()).unwrap(), false).unwrap();
        if status == 200 {
            body.send_data(vec![0; 5].into(), false).unwrap();
            let ok = (tonic::Status::GRPC_STATUS, http::HeaderValue::from(0));
            body.send_trailers([ok].into_iter().collect()).unwrap();
        } else {
            body.send_data("<html>No server is available</html>".into(), true).unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxys_error_page_is_retried_if_it_lacks_a_daemon() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let statuses = Arc::<Mutex<VecDeque<u16>>>::default();
    let script = statuses.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(play_a_proxy(socket, script.clone()));
        }
    });
    let options = Options::default().connections(1);
    let client = Client::connect_with(&address, options).await.unwrap();
    let mesh = client.mesh::<f32>(&[], &[]).await.unwrap();

    // After each 503 the client connects anew, which takes a call.
    statuses.lock().unwrap().extend([503, 200, 200, 503, 200, 404]);
    client.status().await.unwrap();
    assert_eq!(statuses.lock().unwrap().len(), 3);
    let error = mesh.count(&Rays::packed(floor::rays(1))).await.unwrap_err();
    assert!(matches!(&error, Error::Failed(why) if why.contains("404")), "{error}");
}
