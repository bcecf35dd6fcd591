//! Retries, deadlines, progress and errors.

use std::{net::TcpListener, thread, time::Duration};

use raycastd_client::{Client, Error, Field, Options, Pinhole, Rays, Weights};
use raycastd_tests::daemon::Daemon;
use rustix::process::Signal;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{floor, relay::Relay};

#[test]
fn a_call_is_retried_only_where_the_status_says_that_helps() {
    const PROXY_WORDS: &str = "a response with status: 503";
    let daemon = Daemon::start();
    let later = || ErrorDetails::with_retry_info(Some(Duration::from_millis(10)));
    for (status, outcome) in [
        (Status::unavailable("away"), Ok(())),
        (Status::with_error_details(Code::ResourceExhausted, "full", later()), Ok(())),
        (Status::resource_exhausted("too large"), Err(Error::Exhausted("too large".into()))),
        (Status::internal("kills the device"), Err(Error::Failed("kills the device".into()))),
        (Status::invalid_argument("bad"), Err(Error::Invalid("bad".into()))),
        (Status::internal("h2 protocol error"), Err(Error::Failed("h2 protocol error".into()))),
        (Status::invalid_argument(PROXY_WORDS), Err(Error::Invalid(PROXY_WORDS.into()))),
        (Status::unauthenticated("who"), Err(Error::Denied("who".into()))),
    ] {
        let relay = Relay::spoiling(daemon.tcp(), move |query, response| {
            if query < 2 { Err(status.clone()) } else { Ok(response) }
        });
        let mesh = floor::upload(&floor::connect(&relay.address));
        let mut records = bytemuck::zeroed_vec(100);
        assert_eq!(
            mesh.closest_into(&Rays::packed(floor::rays(100)), &mut records).wait(),
            outcome
        );
        assert_eq!(relay.seen().len(), if outcome.is_ok() { 3 } else { 1 });
        if outcome.is_ok() {
            floor::check(&records, 0);
        }
    }
}

/// Each of the first answers fails in another way, none of which has a gRPC status.
#[tokio::test(flavor = "multi_thread")]
async fn any_call_is_retried_after_a_proxys_error_page_or_a_broken_stream() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = |socket, spoiled: usize| async move {
        let mut connection = h2::server::handshake(socket).await.unwrap();
        // The first call on a connection is its greeting.
        for call in 0.. {
            let Some(Ok((_, mut respond))) = connection.accept().await else { break };
            let way = if call == 0 { usize::MAX } else { spoiled };
            let head = http::Response::builder().status(if way == 0 { 503 } else { 200 });
            let mut body = respond.send_response(head.body(()).unwrap(), false).unwrap();
            match way {
                0 => body.send_data("<html>no server</html>".into(), true).unwrap(),
                1 => body.send_data(vec![0, 0, 0, 0, 9, 1].into(), true).unwrap(),
                2 => body.send_reset(h2::Reason::INTERNAL_ERROR),
                _ => {
                    body.send_data(vec![0, 0, 0, 0, 3, 10, 1, b'0' + spoiled as u8].into(), false)
                        .unwrap();
                    let ok = ("grpc-status".parse().unwrap(), 0.into());
                    body.send_trailers(http::HeaderMap::from_iter([ok])).unwrap();
                }
            }
        }
    };
    tokio::spawn(async move {
        for spoiled in 0.. {
            tokio::spawn(serve(listener.accept().await.unwrap().0, spoiled));
        }
    });
    let client = Client::connect(&address).await.unwrap();
    assert_eq!(client.status().await.unwrap().version, "3");
}

#[test]
fn a_chunk_that_breaks_off_halfway_counts_once() {
    let daemon = Daemon::with_flags(&["--slice-rays", "256"]);
    let relay = Relay::spoiling(daemon.tcp(), |query, response| {
        let broken = query.is_multiple_of(2) && response.first_ray > 0;
        if broken { Err(Status::unavailable("away")) } else { Ok(response) }
    });
    let mesh = floor::upload(&floor::connect(&relay.address));
    let rays = Rays::packed(floor::rays(2000));
    let faces: Vec<_> = (0..2000).filter_map(floor::face).collect();
    assert_eq!(mesh.all_hits(&rays, &[Field::Primitive]).wait().unwrap().primitive, faces);
    let tally = mesh.tally(&rays).wait().unwrap();
    assert_eq!(tally.iter().map(|entry| entry.rays).sum::<u64>(), faces.len() as u64);
    assert_eq!(relay.seen().len(), 4);
}

#[test]
fn a_short_answer_is_an_error_and_never_a_result() {
    let daemon = Daemon::start();
    let relay = Relay::spoiling(daemon.tcp(), |_, mut response| {
        response.fields[0].data.truncate(8);
        Ok(response)
    });
    let mesh = floor::upload(&floor::connect(&relay.address));
    let error = mesh.count(&Rays::packed(floor::rays(100))).wait().unwrap_err();
    assert!(error.to_string().contains("malformed"), "{error}");
}

#[test]
fn a_deadline_holds_while_the_daemon_is_frozen_or_gone_and_patience_ends() {
    let mut daemon = Daemon::start();
    let options = Options::default().patience(Duration::from_millis(300));
    let hasty = floor::upload(&Client::connect_with(daemon.tcp(), options).wait().unwrap());
    let mesh = floor::upload(&floor::connect(daemon.tcp()));
    let rays = Rays::packed(floor::rays(10));
    let briefly = || mesh.count(&rays).timeout(Duration::from_millis(200)).wait();

    daemon.signal(Signal::STOP);
    assert_eq!(briefly(), Err(Error::DeadlineExceeded));
    daemon.signal(Signal::CONT);
    floor::cast(&mesh, 10);

    daemon.kill();
    assert_eq!(briefly(), Err(Error::DeadlineExceeded));
    let error = hasty.count(&rays).wait().unwrap_err();
    assert!(
        matches!(&error, Error::Unavailable(message) if message.contains(daemon.tcp())),
        "{error}"
    );
}

#[test]
fn progress_rises_to_the_whole_batch() {
    let daemon = Daemon::with_flags(&["--max-request", "64KiB"]);
    let mesh = floor::upload(&floor::connect(daemon.tcp()));
    let mut reports = Vec::new();
    let rays = Rays::packed(floor::rays(10_000));
    mesh.occluded(&rays).progress(|done, total| reports.push((done, total))).wait().unwrap();
    assert!(reports.len() >= 5 && reports.is_sorted(), "{reports:?}");
    assert_eq!(reports.last(), Some(&(10_000, 10_000)));
}

/// Its answers are always there before it asks, so nothing but the client makes it yield.
#[test]
fn a_call_that_keeps_its_caller_busy_ends_and_can_time_out_even_within_a_runtime() {
    let daemon = Daemon::with_flags(&["--max-request", "64KiB"]);
    let mesh = floor::upload(&floor::connect(daemon.tcp()));
    let slowly = |count, millis| {
        let rays = Rays::packed(floor::rays(count));
        let call = mesh.occluded(&rays).progress(|_, _| thread::sleep(Duration::from_millis(30)));
        call.timeout(Duration::from_millis(millis)).wait().map(drop)
    };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        assert_eq!(slowly(10_000, 100_000), Ok(()));
        assert_eq!(slowly(200_000, 1000), Err(Error::DeadlineExceeded));
        // These can all be answered before the first report.
        assert_eq!(slowly(40_000, 200), Err(Error::DeadlineExceeded));
    });
}

#[test]
fn threads_and_tasks_share_a_client() {
    let daemon = Daemon::start();
    let mesh = floor::upload(&floor::connect(daemon.unix()));
    thread::scope(|scope| {
        for count in [1, 700, 9_000, 20_000] {
            let mesh = &mesh;
            scope.spawn(move || (0..3).for_each(|_| floor::cast(mesh, count)));
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn(async move {
        mesh.count(&Rays::packed(floor::rays(4))).timeout(Duration::MAX).await
    });
    assert_eq!(runtime.block_on(task).unwrap(), Ok(vec![1, 1, 1, 0]));
}

#[test]
fn weights_with_more_channels_than_the_daemon_takes_go_in_passes() {
    let daemon = Daemon::start();
    let mesh = floor::upload(&floor::connect(daemon.tcp()));
    let channels = floor::status(mesh.client()).limits.unwrap().sum_channels as usize + 3;
    let weights: Vec<f32> = (0..2 * channels).map(|weight| weight as f32).collect();
    // From above the floor only the way up is clear, and from below only the way down.
    let rays =
        Rays::new(&[[4.2, 4.3, 1.0], [4.2, 4.3, -1.0]], &[[0.0, 0.0, 1.0], [0.0, 0.0, -1.0]])
            .product();
    let sums = mesh.visibility(&rays, Weights::new(&weights, channels)).wait().unwrap();
    assert_eq!(sums.len(), weights.len());
    sums.iter().zip(weights).for_each(|(&sum, weight)| floor::assert_near(sum, weight.into()));
}

#[test]
fn bad_arguments_are_named() {
    let daemon = Daemon::start();
    let client = floor::connect(daemon.tcp());
    let mesh = floor::upload(&client);
    let (two, three) = ([[0.0f32; 3]; 2], [[1.0f32; 3]; 3]);
    let product = Rays::new(&two, &three).product();
    let endless =
        Rays::pinhole(Pinhole::with_fov(1 << 30, 1 << 30, 1.0), raycastd_client::IDENTITY);
    let closed_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    for (error, words) in [
        (mesh.count(&Rays::new(&two, &three)).wait().err(), "origins has 2"),
        (mesh.closest(&product, &[]).wait().err(), "at least one field"),
        (mesh.closest_into(&product, &mut []).wait().err(), "0 records for 6 rays"),
        (mesh.visibility(&product, Weights::new(&[1.0; 4], 1)).wait().err(), "4 values for 3"),
        (
            mesh.visibility(&product, Weights::new(&[1.0, f32::NAN, 1.0], 1)).wait().err(),
            "weights[1]",
        ),
        (mesh.ambient_occlusion(&Rays::new(&two, &two)).wait().err(), "hemispheres"),
        (mesh.count(&endless).wait().err(), "no memory"),
        (mesh.occluded(&endless).wait().err(), "no memory for 1152921504606846976 results"),
        (mesh.refit(&two).wait().err(), "2 vertices"),
        (client.mesh(&three, &[[0, 1, 3]]).wait().err(), "faces"),
        (client.buffer::<u64>(usize::MAX).wait().err(), "cannot make a buffer"),
        (Client::connect("localhost").wait().err(), "HOST:PORT"),
        (Client::connect(&closed_port).wait().err(), "refused"),
        (
            Client::connect_with(daemon.tcp(), Options::default().connections(0)).wait().err(),
            "connections",
        ),
        (
            Client::connect_with(daemon.tcp(), Options::default().token("a\nb")).wait().err(),
            "token",
        ),
    ] {
        let message = error.unwrap_or_else(|| panic!("no error about {words}")).to_string();
        assert!(message.contains(words), "{message}");
    }
    floor::cast(&mesh, 10);
    assert!(!format!("{:?}", Options::default().token("sesame")).contains("sesame"));
}
