//! Large arrays, which pass between the caller's memory and the wire a piece at a time.

use std::{
    future::IntoFuture,
    mem,
    pin::Pin,
    task::{Context, Waker},
};

use raycastd_client::{Client, Column, Mesh, Options, Ray, Rays, Weights};
use raycastd_tests::daemon::{Daemon, send, wait_for};
use rustix::process::Signal;
use tonic::Status;

use crate::{floor, relay::Relay};

/// Several chunks, each of several pieces.
const MANY: usize = 300_000;

fn on_one_connection(address: &str) -> Mesh {
    floor::upload(&Client::connect_with(address, Options::default().connections(1)).wait().unwrap())
}

fn poll_in_vain(call: &mut (impl Future + Unpin)) {
    assert!(Pin::new(call).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[test]
fn columns_that_are_converted_or_come_round_again_arrive_whole() {
    let origins: Vec<_> = (0..MANY).map(|number| [number as f64, 1.0, 2.0]).collect();
    let directions: Vec<_> = (0..MANY / 3).map(|number| [3.0, number as f32, 4.0]).collect();
    let ends: Vec<_> = (0..MANY / 4).map(|number| number as f32).collect();
    let ray = |number: usize| Ray {
        origin: origins[number].map(|at| at as f32),
        t_min: 0.0,
        direction: directions[number % directions.len()],
        t_max: ends[number % ends.len()],
    };
    let expected: Vec<_> = (0..MANY).map(ray).collect();
    let rays = Rays::new(&origins, Column::repeated(&directions, 1));
    let rays = rays.t_max(Column::repeated(&ends, 1));
    for flags in [&["--poison"][..], &["--no-import"]] {
        let daemon = Daemon::with_flags(flags);
        // The relay's frames are small, so the daemon cannot read its arrays in place.
        let relay = Relay::spoiling(daemon.tcp(), |_, response| Ok(response));
        for address in [daemon.tcp(), &relay.address, daemon.unix()] {
            let mesh = floor::upload(&floor::connect(address));
            assert!(mesh.rays(&rays).wait().unwrap() == expected, "{flags:?}, {address}");
        }
    }
}

#[test]
fn a_repeated_chunk_replaces_what_had_come_of_it() {
    let daemon = Daemon::start();
    let rays = floor::rays(61_000);
    // This lets the slices grow, so that the responses are large enough to be taken at once.
    let mesh = on_one_connection(daemon.tcp());
    mesh.rays(&Rays::packed(&rays)).wait().unwrap();
    let relay = Relay::spoiling(daemon.tcp(), |query, mut response| {
        if query == 0 {
            response.fields[0].data = vec![7; response.fields[0].data.len()].into();
        }
        let is_broken = query == 0 && response.first_ray + response.ray_count == 61_000;
        if is_broken { Err(Status::unavailable("away")) } else { Ok(response) }
    });
    let echo = on_one_connection(&relay.address).rays(&Rays::packed(&rays)).wait().unwrap();
    assert!(echo == rays);
    assert_eq!(relay.seen().len(), 2);
}

#[test]
fn a_query_that_is_not_polled_touches_nothing_and_holds_up_no_other() {
    let daemon = Daemon::with_flags(&["--gpu-timeout", "5m"]);
    let mesh = on_one_connection(daemon.tcp());
    let rays = Rays::packed(floor::rays(MANY));
    let mut records = bytemuck::zeroed_vec(MANY);
    let mut call = mesh.closest_into(&rays, &mut records).into_future();
    let worker = daemon.worker_pid();
    send(worker, Signal::STOP);
    wait_for("more than one chunk", || {
        poll_in_vain(&mut call);
        (floor::status(mesh.client()).usage.unwrap().queued_bytes > 4 << 20).then_some(())
    });
    mem::forget(call);
    let before = records.clone();
    send(worker, Signal::CONT);
    floor::cast(&mesh, 100_000);
    assert!(records == before);
}

/// Their responses are far more than a connection's window.
#[test]
fn queries_that_are_not_polled_leave_nothing_unread() {
    let daemon = Daemon::with_flags(&["--gpu-timeout", "5m"]);
    let (mesh, observer) = (on_one_connection(daemon.tcp()), floor::connect(daemon.tcp()));
    let directions = vec![[0.0, 0.0, 1.0]; 1000];
    let rays = Rays::new(&directions, &directions).product();
    let mut calls = [(); 16].map(|()| mesh.rays(&rays).into_future());
    let worker = daemon.worker_pid();
    send(worker, Signal::STOP);
    wait_for("calls for 100 MB of results", || {
        calls.iter_mut().for_each(poll_in_vain);
        (floor::status(&observer).usage.unwrap().queued_bytes > 100_000_000).then_some(())
    });
    send(worker, Signal::CONT);
    wait_for("the results", || {
        (floor::status(&observer).usage.unwrap().queued_bytes == 0).then_some(())
    });
    floor::cast(&mesh, 9000);
}

#[test]
fn a_long_factor_of_a_product_is_not_sent_for_each_point() {
    let daemon = Daemon::start();
    let relay = Relay::spoiling(daemon.tcp(), |_, response| Ok(response));
    let mesh = floor::upload(&floor::connect(&relay.address));
    // Being zero, the directions take no tracing.
    let (points, directions) = ([[0.0; 3]; 40], vec![[0.0; 3]; 45_000]);
    let hits = mesh.count(&Rays::new(&points, &directions).product()).wait().unwrap();
    assert!(hits.len() == 40 * 45_000 && hits.iter().all(|&count| count == 0));
    assert!(relay.seen().len() < points.len(), "{} calls", relay.seen().len());
}

#[test]
fn sums_of_many_chunks_come_in_their_places() {
    let daemon = Daemon::start();
    let points: Vec<_> = floor::rays(2000).iter().map(|ray| ray.origin).collect();
    // Direction n falls by 10 / n, so the higher a point is, the more of them end above the floor.
    let directions: Vec<_> = (1..=101).map(|n| [0.0, 0.0, -10.0 / n as f32]).collect();
    let weights: Vec<_> = (0..101).flat_map(|_| [1.0, -0.5]).collect();
    let rays = Rays::new(&points, &directions).product().t_max(10.05);
    let clear = |point| (1..=101).filter(|&n| floor::height(point) * n as f32 > 100.5).count();
    let expected: Vec<_> =
        (0..points.len()).flat_map(|point| [1.0, -0.5].map(|w| w * clear(point) as f64)).collect();
    for address in [daemon.tcp(), daemon.unix()] {
        let mesh = floor::upload(&floor::connect(address));
        assert_eq!(mesh.visibility(&rays, Weights::new(&weights, 2)).wait().unwrap(), expected);
    }

    let relay = Relay::spoiling(daemon.tcp(), |_, mut response| {
        response.fields.clear();
        Ok(response)
    });
    let mesh = floor::upload(&floor::connect(&relay.address));
    let error = mesh.visibility(&rays, Weights::default()).wait().unwrap_err();
    assert!(error.to_string().contains("the wrong number of sums"), "{error}");
}
