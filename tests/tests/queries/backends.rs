//! The CPU backend and the kernels name the same faces.

use raycastd_client::Client;
use raycastd_tests::{
    daemon::{Daemon, vulkan_device},
    shapes::{Shape, direction, in_cube},
};

use crate::support::{Answers, Batch, Row, Subject, connect, narrow, ray, scatter, seeded, upload};

/// The CPU's, and then the Vulkan device's.
fn daemons() -> [(Client, Daemon); 2] {
    let daemons = ["cpu", &vulkan_device()].map(|name| Daemon::with_flags(&["--device", name]));
    let both = daemons.map(|daemon| (connect(daemon.tcp()), daemon));
    let names =
        both.each_ref().map(|(client, _)| client.status().wait().unwrap().device.unwrap().name);
    assert!(names[0] == "CPU" && names[1] != "CPU", "{names:?}");
    both
}

fn subjects(client: &Client) -> [Subject; 2] {
    let rng = &mut seeded(1);
    let meshes =
        [Shape::ball(12, 0.3, rng), Shape::torus(40, 12)].map(|shape| upload(client, &shape));
    [Subject::mesh(&meshes[0]), Subject::scene(client, &scatter(&meshes, 12, rng))]
}

/// Each is within 2^-20 of the true distance, for coordinates up to `size`.
fn is_near(ours: f32, theirs: f32, size: f32) -> bool {
    ours == theirs || (ours - theirs).abs() <= 2f32.powi(-19) * size.max(ours.abs())
}

#[test]
fn random_rays_and_points_get_the_same_answers() {
    const SIZE: f32 = 4.0;
    let rng = &mut seeded(2);
    let through_the_middle = |_| {
        let origin = f64::from(SIZE) * in_cube(rng);
        ray(narrow(origin), narrow((direction(rng) - origin).normalize()))
    };
    let batch = Batch::of((0..4000).map(through_the_middle).collect());
    let daemons = daemons();
    let [ours, theirs] = daemons
        .each_ref()
        .map(|(client, _)| subjects(client).map(|subject| Answers::ask(&subject, &batch)));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(ours.closest.iter().filter(|row| row.is_hit()).count() > 1000);
        assert!(ours.inside.contains(&true) && ours.inside == theirs.inside);
        for (index, ray) in batch.rays.iter().enumerate() {
            let agree = |(a, b): (&Row, &Row)| {
                let cosine = glam::Vec3::from(a.normal).dot(ray.direction.into()).abs();
                a.face == b.face && is_near(a.t * cosine.max(1e-9), b.t * cosine.max(1e-9), SIZE)
            };
            let closest = (&ours.closest[index], &theirs.closest[index]);
            assert!(agree(closest), "{ray:?}: {closest:?}");
            let all = [&ours.all[index], &theirs.all[index]];
            assert!(
                all[0].len() == all[1].len() && all[0].iter().zip(all[1]).all(agree),
                "{ray:?}: {all:?}"
            );
            // The faces around an edge are equally near, so only the distance is compared.
            let signed = [ours.signed[index], theirs.signed[index]];
            assert!(is_near(signed[0], signed[1], SIZE), "{:?}: {signed:?}", ray.origin);
        }
    }
}
