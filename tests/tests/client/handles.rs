//! Handles hold their geometry, release it, and send it again.

use raycastd_client::{Build, Client, Field, IDENTITY, Instance, Positions, Rays};
use raycastd_tests::daemon::{Daemon, wait_for};

use crate::floor;

fn stored(client: &Client) -> (u64, u64) {
    let usage = floor::status(client).usage.unwrap();
    (usage.meshes, usage.scenes)
}

fn wait_until_stored(client: &Client, wanted: (u64, u64)) {
    wait_for("the releases", || (stored(client) == wanted).then_some(()));
}

#[test]
fn geometry_is_released_with_the_last_handle_that_has_its_content() {
    let daemon = Daemon::start();
    let client = floor::connect(daemon.tcp());
    let (first, twin) = (floor::upload(&client), floor::upload(&client));
    assert_eq!(first.id(), twin.id());
    first.close().wait().unwrap();
    assert_eq!(stored(&client), (1, 0));

    let scene = client.scene(&[Instance::new(&twin, IDENTITY)]).wait().unwrap();
    twin.close().wait().unwrap();
    assert_eq!(stored(&client), (1, 1));
    floor::cast(&scene, 100);
    drop(scene);
    wait_until_stored(&client, (0, 0));
}

#[test]
fn scenes_and_refits_come_back_after_a_restart() {
    let mut daemon = Daemon::start();
    let client = floor::connect(daemon.tcp());
    let (vertices, faces) = floor::shape();
    let lowered = |depth: f32| vertices.iter().map(|&[x, y, _]| [x, y, -depth]).collect::<Vec<_>>();
    let build = Build::default().origin([0.0; 3]);
    let top = client.mesh_with(&vertices, &faces, build).wait().unwrap();
    // More meshes than one NOT_FOUND lists.
    let mut instances = vec![Instance::new(&top, IDENTITY)];
    for depth in 1..70 {
        instances.push(Instance::new(&top.refit(&lowered(depth as f32)).wait().unwrap(), IDENTITY));
    }
    let scene = client.scene(&instances).wait().unwrap();
    let down = Rays::new([3.3, 4.4, 1.0], [0.0, 0.0, -1.0]);

    daemon.restart();
    assert_eq!(scene.count(&down).wait().unwrap(), [70]);
    assert_eq!(stored(&client), (70, 1));

    daemon.restart();
    let deep = top.refit(&lowered(99.0)).wait().unwrap();
    floor::assert_near(deep.closest(&down, &[Field::T]).wait().unwrap().t[0].into(), 100.0);
    let pair = client.scene(&instances[5..7]).wait().unwrap();
    assert_eq!(pair.count(&down).wait().unwrap(), [2]);
}

#[test]
fn a_handle_outlives_its_hold() {
    let daemon = Daemon::with_flags(&["--hold-time", "2s"]);
    let client = floor::connect(daemon.unix());
    let mesh = floor::upload(&client);
    wait_until_stored(&client, (0, 0));
    floor::cast(&mesh, 100);
}

#[test]
fn map_coordinates_keep_their_precision_and_a_handle_can_be_rebuilt_elsewhere() {
    let daemon = Daemon::start();
    let client = floor::connect(daemon.tcp());
    let place = [500_000.123_456, 6_000_000.654_321, 0.0];
    let placed = |point: [f32; 3]| [0, 1, 2].map(|axis| place[axis] + f64::from(point[axis]));
    let (vertices, faces) = floor::shape();
    let vertices: Vec<_> = vertices.into_iter().map(placed).collect();
    let mesh = client.mesh(&vertices, &faces).wait().unwrap();
    assert_eq!(mesh.origin(), [500_008.125, 6_000_008.5, 0.0]);
    assert_eq!(mesh.face_normals()[1], [0.0, 0.0, 1.0]);

    let rays = floor::rays(50);
    let origins: Vec<_> = rays.iter().map(|ray| placed(ray.origin)).collect();
    let directions: Vec<_> = rays.iter().map(|ray| ray.direction).collect();
    let hits = mesh.closest(&Rays::new(&origins, &directions), &[Field::Point]).wait().unwrap();
    assert!(hits.hit.is_empty());
    let Positions::F64(points) = hits.point else { panic!("the points are f32") };
    for (number, (point, [x, y, _])) in points.into_iter().zip(origins).enumerate() {
        let wanted = if floor::face(number).is_some() { [x, y, 0.0] } else { [0.0; 3] };
        assert!((0..3).all(|axis| (point[axis] - wanted[axis]).abs() < 1e-5), "{point:?}");
    }

    let other = floor::connect(client.address());
    let build = Build::default().origin(mesh.origin());
    assert_eq!(
        other.mesh_with(&mesh.vertices(), mesh.faces(), build).wait().unwrap().id(),
        mesh.id()
    );
}
