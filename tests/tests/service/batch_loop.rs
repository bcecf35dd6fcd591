//! The loop that loses the device in RadeonRays 4.1: batches of 5000² down to 312² rays, 20 times
//! over. By default the sides are 16 times shorter, and it goes round three times.

use std::{env, path::Path, time::Instant};

use bytemuck::{Zeroable, cast_slice};
use glam::DAffine3;
use raycastd_client::{Client, Mesh, NO_ID, Pinhole, Ray, Rays, Record, look_at};
use raycastd_tests::{
    daemon::Daemon,
    reference::{Filter, Reference},
};

use crate::support::{Terrace, scaled};

/// Sends every ray over TCP. `check` judges each batch's first answer, which the later ones have
/// to repeat bit for bit.
fn run(mesh: &Mesh, rays: impl Fn(u32) -> Vec<Ray>, check: impl Fn(&[Ray], &[Record])) {
    let batches = [5000, 2500, 1250, 625, 312].map(|side| rays(side / scaled(16, 1)));
    let status = || mesh.client().status().wait().unwrap();
    let idle = status().usage.unwrap().device_bytes;
    let (mut firsts, mut peaks, began) = (Vec::new(), Vec::new(), Instant::now());
    for pass in 0..scaled(3, 20) {
        let mut peak = 0;
        for (index, rays) in batches.iter().enumerate() {
            let mut records = vec![Record::zeroed(); rays.len()];
            mesh.closest_into(&Rays::packed(&rays[..]).relative(), &mut records).wait().unwrap();
            peak = peak.max(status().usage.unwrap().device_bytes);
            if pass == 0 {
                check(rays, &records);
                firsts.push(records);
            } else {
                let same = cast_slice::<_, u8>(&records) == cast_slice::<_, u8>(&firsts[index]);
                assert!(same, "batch {index} changed in pass {pass}");
            }
        }
        peaks.push(peak);
    }
    println!("{:?}; device bytes: {idle} idle, then at most {peaks:?}", began.elapsed());
    // Scratch depends on how many slices were ever in flight, and never on the batch. Only at full
    // size is a batch much larger than the slices of a GPU.
    let half_batch = (batches[0].len() * (size_of::<Ray>() + size_of::<Record>()) / 2) as u64;
    let most = half_batch + scaled(2 * peaks[0], idle);
    assert!(peaks.iter().all(|&peak| peak <= most), "device memory grew from {idle}: {peaks:?}");
    assert!(status().counters.unwrap().recoveries.is_empty());
}

#[test]
fn on_a_terrace() {
    let (daemon, terrace) = (Daemon::start(), Terrace::new(scaled(32, 512), 0));
    let client = Client::connect(daemon.tcp()).wait().unwrap();
    let mesh = client.mesh(&terrace.vertices(), &terrace.faces()).wait().unwrap();
    run(
        &mesh,
        |side| terrace.rays(side * side),
        |_, records| {
            for (record, face) in records.iter().zip((0..terrace.face_count()).cycle()) {
                let near = record.uv.iter().all(|weight| (weight - 0.25).abs() < 1e-4);
                assert!(record.primitive == face && near, "{record:?} for face {face}");
            }
        },
    );
}

#[test]
#[ignore = "needs RAYCASTD_TEST_DATA"]
fn data_on_sponza() {
    let folder = env::var_os("RAYCASTD_TEST_DATA").expect("RAYCASTD_TEST_DATA is set");
    let file = raycastd_mesh::read_mesh(Path::new(&folder).join("scenes/sponza.obj.xz")).unwrap();
    let daemon = Daemon::start();
    let client = Client::connect(daemon.tcp()).wait().unwrap();
    let mesh = client.mesh(&file.vertices, &file.faces).wait().unwrap();
    let mut reference = Reference::default();
    reference.place(mesh.relative_vertices(), mesh.faces(), DAffine3::IDENTITY, u32::MAX);

    let pose = look_at([-7.5, 1.5, -0.25], [9.0, 3.0, -0.25], [0.0, 1.0, 0.0]).unwrap();
    let camera = |side| Rays::pinhole(Pinhole::with_fov(side, side, 60f64.to_radians()), pose);
    run(
        &mesh,
        |side| mesh.rays(&camera(side)).wait().unwrap(),
        |rays, records| {
            // Brute force can afford only a sample.
            for index in (0..rays.len()).step_by(rays.len() / scaled(20, 200) + 1) {
                let crossings = reference.crossings(&rays[index], Filter::default());
                let sure = crossings.iter().find(|crossing| crossing.certain);
                let limit = sure.map_or(f64::INFINITY, |sure| sure.t + sure.slack);
                let mut allowed = crossings.iter().filter(|hit| hit.t - hit.slack <= limit);
                let right = match records[index].primitive {
                    NO_ID => sure.is_none(),
                    face => allowed.any(|hit| hit.face[1] == face),
                };
                assert!(right, "ray {index}: {:?}, not one of {crossings:?}", records[index]);
            }
        },
    );
}
