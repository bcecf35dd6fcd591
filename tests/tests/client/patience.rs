//! How long a client waits: for a daemon that is starting, frozen, or at the end of a slow link.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::Duration,
};

use raycastd_client::{Client, Error, Options, Rays};
use raycastd_tests::daemon::{Daemon, PATIENCE, send};
use rustix::process::Signal;

use crate::floor;

fn hasty() -> Options {
    Options::default().patience(Duration::from_secs(1))
}

#[test]
fn connecting_waits_for_a_daemon_only_with_a_patience() {
    let mut daemon = Daemon::start();
    let addresses = [daemon.tcp(), daemon.unix()].map(String::from);
    daemon.kill();
    let patient = || Options::default().patience(PATIENCE);
    thread::scope(|scope| {
        let waiting = addresses
            .each_ref()
            .map(|address| scope.spawn(|| Client::connect_with(address, patient()).wait()));
        for options in [Options::default(), patient().wait_to_connect(false), hasty()] {
            let error = Client::connect_with(&addresses[0], options).wait().unwrap_err();
            assert!(
                matches!(&error, Error::Unavailable(why) if why.contains("cannot reach")),
                "{error}"
            );
        }
        daemon.restart();
        waiting
            .into_iter()
            .for_each(|client| assert!(floor::status(&client.join().unwrap().unwrap()).ready));
    });
}

#[test]
fn a_frozen_daemon_is_given_up_at_the_patience_and_a_busy_one_is_not() {
    let daemon = Daemon::with_flags(&["--gpu-timeout=5m"]);
    let meshes = [daemon.tcp(), daemon.unix()]
        .map(|address| floor::upload(&Client::connect_with(address, hasty()).wait().unwrap()));
    let worker = daemon.worker_pid();
    send(worker, Signal::STOP);
    thread::scope(|scope| {
        scope.spawn(|| floor::cast(&meshes[0], 10));
        thread::sleep(Duration::from_secs(4));
        send(worker, Signal::CONT);
    });

    daemon.signal(Signal::STOP);
    // Far less than it would take with the default patience.
    let limit = Duration::from_secs(19);
    let rays = Rays::packed(floor::rays(20_000));
    let errors = meshes.each_ref().map(|mesh| mesh.count(&rays).timeout(limit).wait().unwrap_err());
    let refusal = Client::connect_with(daemon.tcp(), hasty()).timeout(limit).wait().unwrap_err();
    daemon.signal(Signal::CONT);
    for error in errors.into_iter().chain([refusal]) {
        assert!(matches!(error, Error::Unavailable(_)), "{error}");
    }
    meshes.iter().for_each(|mesh| floor::cast(mesh, 20_000));
}

/// One connection to `daemon`, which takes any amount at once and passes it on at 1 Mbit/s.
fn slow_link(daemon: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mut far = TcpStream::connect(daemon).unwrap();
    thread::spawn(move || {
        let (mut near, _) = listener.accept().unwrap();
        let (mut far_reader, mut near_writer) =
            (far.try_clone().unwrap(), near.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut far_reader, &mut near_writer));
        let (queue, packets) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || {
            for packet in packets.iter().take_while(|packet| far.write_all(packet).is_ok()) {
                thread::sleep(Duration::from_micros(8 * packet.len() as u64));
            }
        });
        let mut packet = [0; 4096];
        while let Ok(count @ 1..) = near.read(&mut packet) {
            let _ = queue.send(packet[..count].to_vec());
        }
    });
    address
}

#[test]
fn an_upload_over_a_slow_link_outlasts_the_patience() {
    let daemon = Daemon::start();
    let client =
        Client::connect_with(&slow_link(daemon.tcp()), hasty().connections(1)).wait().unwrap();
    // Six seconds' worth.
    let (mut vertices, faces) = floor::shape();
    vertices.resize(64_000, [0.0; 3]);
    floor::cast(&client.mesh(&vertices, &faces).wait().unwrap(), 100);
}
