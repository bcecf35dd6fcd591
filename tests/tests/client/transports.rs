//! Every way that arrays travel gives the right answers, whatever fails on the way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, mem,
    process::Stdio,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    task::{Context, Waker},
    thread,
    time::Duration,
};

use raycastd_client::{Client, Column, Error, Field, Mesh, Options, Ray, Rays, Record};
use raycastd_tests::daemon::{Daemon, send, wait_for};
use rustix::process::Signal;

use crate::{
    cli::raycast,
    floor,
    relay::{Balance, Relay},
};

/// More than two chunks on any path, on a software device.
const MANY: usize = 140_001;
const UNTOUCHED: Record = Record { uv: [7.0; 2], instance: 7, primitive: 7 };

#[derive(Clone, Copy, Debug, PartialEq)]
enum Path {
    Tcp,
    UnixStream,
    Staged,
    InPlace,
}

impl Path {
    fn floor(self, daemon: &Daemon) -> Mesh {
        let address = if self == Self::Tcp { daemon.tcp() } else { daemon.unix() };
        let options = Options::default().shared_memory(self != Self::UnixStream);
        floor::upload(&Client::connect_with(address, options).wait().unwrap())
    }

    /// Casts and checks `count` rays for as long as `again` says, each time from another ray on.
    fn cast(self, mesh: &Mesh, count: usize, mut again: impl FnMut() -> bool) {
        let mut rays = mesh.client().buffer::<Ray>(count).wait().unwrap();
        let mut records = mesh.client().buffer::<Record>(count).wait().unwrap();
        assert_eq!(rays.is_shared(), matches!(self, Self::Staged | Self::InPlace));
        let (mut own_rays, mut own_records) = (rays.to_vec(), records.to_vec());
        let (rays, records) = match self {
            Self::Staged => (&mut own_rays[..], &mut own_records[..]),
            _ => (&mut rays[..], &mut records[..]),
        };
        for first in 0.. {
            rays.iter_mut().zip(first..).for_each(|(ray, number)| *ray = floor::ray(number));
            mesh.closest_into(&Rays::packed(&*rays), records).wait().unwrap();
            floor::check(records, first);
            if !again() {
                break;
            }
        }
    }
}

fn host_bytes(client: &Client) -> u64 {
    floor::status(client).usage.unwrap().host_bytes
}

fn recoveries(client: &Client) -> u64 {
    floor::status(client).counters.unwrap().recoveries.values().sum()
}

#[test]
fn large_batches_go_over_several_connections_each_with_its_own_route() {
    let daemon = Daemon::start();
    let relay = Relay::new(&[daemon.tcp()], Balance::ByRoute);
    let mesh = floor::upload(&floor::connect(&relay.address));
    floor::cast(&mesh, MANY);
    let seen = relay.seen();
    let routes: BTreeMap<_, _> = seen.iter().map(|query| (query.peer, &query.route)).collect();
    assert!(routes.len() > 1 && seen.iter().all(|query| *routes[&query.peer] == query.route));
    assert_eq!(routes.values().collect::<BTreeSet<_>>().len(), routes.len());

    // A product sends its factors, not its rays.
    let origins: Vec<_> = floor::rays(300).iter().map(|ray| ray.origin).collect();
    let product = Rays::new(&origins, &[[0.0, 0.0, -1.0]; 300]).product();
    assert_eq!(mesh.occluded(&product).wait().unwrap(), [true; 90_000]);
    assert!(relay.seen()[seen.len()..].iter().map(|query| query.bytes).sum::<usize>() < 30_000);
}

#[test]
fn shared_memory_is_used_by_itself_whether_imported_or_copied() {
    for (flags, imports) in [(&[][..], true), (&["--no-import"][..], false)] {
        let daemon = Daemon::with_flags(flags);
        let mesh = Path::Staged.floor(&daemon);
        assert_eq!(floor::status(mesh.client()).device.unwrap().imports_memory, imports);
        let without_slots = host_bytes(mesh.client());
        // In place, nothing is staged; so once the buffers go, the daemon shares nothing.
        Path::InPlace.cast(&mesh, MANY, || false);
        wait_for("the buffers to go", || {
            (host_bytes(mesh.client()) == without_slots).then_some(())
        });
        floor::cast(&mesh, MANY);
        assert!(host_bytes(mesh.client()) > without_slots + (48 << 16));
    }
}

#[test]
fn columns_are_cut_to_each_chunk_on_every_path() {
    const TIMES: usize = 3;
    let daemon = Daemon::with_flags(&["--max-request", "64KiB"]);
    let count = 23_001;
    let rays = floor::rays(count);
    let origins: Vec<_> = rays.iter().map(|ray| ray.origin.map(f64::from)).collect();
    let directions: Vec<_> = rays.iter().map(|ray| ray.direction).collect();
    let reach = [4.5, 99.0, 0.5];
    for path in [Path::Tcp, Path::Staged, Path::InPlace] {
        let mesh = path.floor(&daemon);
        // One column starts where it can be used in place, and one where it cannot.
        let mut shared = mesh.client().buffer::<f32>(3 * count + 1 + TIMES).wait().unwrap();
        shared[..3 * count].copy_from_slice(directions.as_flattened());
        shared[3 * count + 1..].copy_from_slice(&reach);
        let (directions, reach) = match path {
            Path::InPlace => (bytemuck::cast_slice(&shared[..3 * count]), &shared[3 * count + 1..]),
            _ => (&directions[..], &reach[..]),
        };
        let batch = Rays::new(
            Column::repeated(&origins, TIMES as u64),
            Column::repeated(directions, TIMES as u64),
        )
        .t_max(Column::repeated(reach, 1));
        let hits = mesh.closest(&batch, Field::ALL).wait().unwrap();
        assert_eq!(hits.hit.len(), TIMES * count);
        for (index, point) in hits.point.to_f64().into_iter().enumerate() {
            let (number, height) = (index / TIMES, floor::height(index / TIMES));
            let face = floor::face(number).filter(|_| height < reach[index % TIMES]);
            assert_eq!(
                hits.hit[index].then(|| hits.primitive[index]),
                face,
                "{path:?}, ray {index}"
            );
            floor::assert_near(hits.t[index].into(), face.map_or(f64::INFINITY, |_| height.into()));
            floor::assert_near(point[0], face.map_or(0.0, |_| origins[number][0]));
        }
    }
}

#[test]
fn without_the_memory_socket_batches_go_over_the_connection() {
    let daemon = Daemon::start();
    fs::remove_file(daemon.socket_path().with_extension("shm")).unwrap();
    let mesh = floor::upload(&floor::connect(daemon.unix()));
    floor::cast(&mesh, 20_000);
    Path::UnixStream.cast(&mesh, 20_000, || false);
}

#[test]
fn memory_that_a_restarted_daemon_refuses_does_not_keep_batches_off_the_connection() {
    // A chunk in shared memory is far larger than a request may be.
    let mut daemon = Daemon::with_flags(&["--max-request", "64KiB"]);
    let options = Options::default().patience(Duration::from_secs(20));
    let connect = || Client::connect_with(daemon.unix(), options.clone()).wait().unwrap();
    let [small, large, in_place] = [(); 3].map(|()| floor::upload(&connect()));
    [&small, &large].into_iter().for_each(|mesh| floor::cast(mesh, MANY));
    let mut rays = in_place.client().buffer::<Ray>(MANY).wait().unwrap();
    let mut records = in_place.client().buffer::<Record>(MANY).wait().unwrap();
    rays.copy_from_slice(&floor::rays(MANY));

    daemon.restart();
    fs::remove_file(daemon.socket_path().with_extension("shm")).unwrap();
    floor::cast(&small, 10_000);
    let tally = large.tally(&Rays::packed(floor::rays(MANY))).wait().unwrap();
    let hits = (0..MANY).filter_map(floor::face).count();
    assert_eq!(tally.iter().map(|entry| entry.rays).sum::<u64>(), hits as u64);
    in_place.closest_into(&Rays::packed(&rays), &mut records).wait().unwrap();
    floor::check(&records, 0);
}

/// Has a client on each path cast without pause, while `disturb` is called now and then.
fn disturb_every_path(
    flags: &[&str],
    rounds: usize,
    disturb: impl Fn(&mut Daemon, usize),
) -> Daemon {
    let mut daemon = Daemon::with_flags(flags);
    let paths = [Path::Tcp, Path::UnixStream, Path::Staged, Path::InPlace];
    let casters = paths.map(|path| (path, path.floor(&daemon), AtomicUsize::new(0)));
    let going = AtomicBool::new(true);
    thread::scope(|scope| {
        let threads = casters.each_ref().map(|(path, mesh, casts)| {
            let again = || (casts.fetch_add(1, Relaxed), going.load(Relaxed)).1;
            // The larger batches are copied by other threads than the caller's.
            let count = if matches!(path, Path::Tcp | Path::Staged) { 24_000 } else { 8_000 };
            scope.spawn(move || path.cast(mesh, count, again))
        });
        let all_cast_again = || {
            casters.iter().for_each(|(.., casts)| casts.store(0, Relaxed));
            let done = || casters.iter().all(|(.., casts)| casts.load(Relaxed) > 1);
            wait_for("casts", || {
                (done() || threads.iter().any(|thread| thread.is_finished())).then_some(())
            });
        };
        let _stop = StopOnDrop(&going);
        for round in 0..rounds {
            all_cast_again();
            disturb(&mut daemon, round);
        }
        all_cast_again();
    });
    daemon
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

#[test]
fn every_path_survives_a_lost_device_and_a_killed_worker() {
    for flags in [&["--allow-faults"][..], &["--allow-faults", "--no-import"]] {
        let daemon = disturb_every_path(flags, 2, |daemon, round| {
            let client = floor::connect(daemon.tcp());
            client.inject_fault(["lost", "kill"][round]).wait().unwrap();
            wait_for("a recovery", || (recoveries(&client) > round as u64).then_some(()));
        });
        assert_eq!(recoveries(&floor::connect(daemon.tcp())), 2);
    }
}

#[test]
fn every_path_survives_a_restart_of_the_daemon() {
    disturb_every_path(&[], 2, |daemon, round| {
        if round == 1 {
            assert!(daemon.stop().success());
        }
        daemon.restart();
    });
}

#[test]
fn a_cancelled_query_returns_its_buffer_only_when_the_device_is_done_with_it() {
    let daemon = Daemon::with_flags(&["--gpu-timeout", "5m"]);
    let mesh = Path::InPlace.floor(&daemon);
    let rays = Rays::packed(floor::rays(1000));
    let mut records = mesh.client().buffer::<Record>(1000).wait().unwrap();
    mesh.closest_into(&rays, &mut records).wait().unwrap();

    // The frozen worker is handed the slice, and runs it only after the call has been given up.
    let worker = daemon.worker_pid();
    send(worker, Signal::STOP);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_secs(3));
            send(worker, Signal::CONT);
        });
        let call = mesh.closest_into(&rays, &mut records).timeout(Duration::from_secs(1));
        assert_eq!(call.wait(), Err(Error::DeadlineExceeded));
        records.fill(UNTOUCHED);
    });
    floor::cast(&mesh, 1000);
    assert!(records.iter().all(|record| *record == UNTOUCHED));

    mesh.closest_into(&rays, &mut records).wait().unwrap();
    floor::check(&records, 0);
}

#[test]
fn a_leaked_query_writes_nothing_more_to_its_buffer() {
    let daemon = Daemon::with_flags(&["--gpu-timeout", "5m"]);
    let mesh = Path::InPlace.floor(&daemon);
    for count in [1000, 3 * MANY] {
        let mut rays = mesh.client().buffer::<Ray>(count).wait().unwrap();
        let mut records = mesh.client().buffer::<Record>(count).wait().unwrap();
        rays.copy_from_slice(&floor::rays(count));
        // This borrow goes on after the query's, so the buffer does not see it being used.
        let (rays, records) = (Rays::packed(&rays), &mut records[..]);

        let worker = daemon.worker_pid();
        send(worker, Signal::STOP);
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_secs(2));
                send(worker, Signal::CONT);
            });
            let mut call = mesh.closest_into(&rays, records).into_future();
            let _ = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            mem::forget(call);
            records.fill(UNTOUCHED);
        });
        floor::cast(&mesh, MANY);
        assert!(records.iter().all(|record| *record == UNTOUCHED), "{count} rays");
    }
}

#[test]
fn a_client_that_lets_go_or_dies_in_mid_query_harms_no_one() {
    let daemon = Daemon::with_flags(&["--poison"]);
    let bystander = Path::Tcp.floor(&daemon);
    let observer = bystander.client();
    let alone = host_bytes(observer);

    for path in [Path::Staged, Path::InPlace] {
        let mesh = path.floor(&daemon);
        let mut rays = mesh
            .client()
            .buffer::<Ray>(if path == Path::InPlace { 4 * MANY } else { 0 })
            .wait()
            .unwrap();
        rays.fill(floor::ray(0));
        let own = vec![floor::ray(0); 4 * MANY];
        let batch = Rays::packed(if path == Path::InPlace { &rays[..] } else { &own });
        let (progressed, mut first_chunk) = tokio::sync::mpsc::unbounded_channel();
        let call = mesh.count(&batch).progress(move |_, _| progressed.send(()).unwrap());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            tokio::select! { _ = call.into_future() => {}, _ = first_chunk.recv() => {} }
        });
    }
    wait_for("the memory to go", || (host_bytes(observer) == alone).then_some(()));
    floor::cast(&bystander, 1000);

    let arguments = ["load", "--transport", "in-place", "--batch", "20k", "--duration", "5m"];
    let mut victim =
        raycast(arguments).args(["--server", daemon.unix()]).stdout(Stdio::null()).spawn().unwrap();
    let traced = || floor::status(observer).counters.unwrap().rays;
    let under_way = traced() + 100_000;
    wait_for("its queries", || {
        (traced() > under_way || victim.try_wait().unwrap().is_some()).then_some(())
    });
    let attached = host_bytes(observer);
    victim.kill().unwrap();
    assert_eq!(victim.wait().unwrap().code(), None);
    wait_for("its buffers to go", || (host_bytes(observer) + 48 * 20_000 < attached).then_some(()));
    floor::cast(&bystander, 1000);
    assert_eq!(recoveries(observer), 0);
}
