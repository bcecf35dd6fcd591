//! f64 positions far from zero keep their precision, through the origin of each mesh and scene.

use glam::{DAffine3, DVec3};
use raycastd_client::{Build, Field, Geometry, IDENTITY, Instance, Points, Positions, Rays};
use raycastd_tests::shapes::{Shape, direction, rotation, rows};

use crate::support::{Batch, Shared, Subject, seeded, wide};

/// Here f32 has steps of half a metre.
const SITE: DVec3 = DVec3::new(500_000.123, 5_400_000.456, -312.789);

fn cube_at(centre: DVec3) -> Vec<[f64; 3]> {
    Shape::cube(2).vertices.into_iter().map(|vertex| (centre + wide(vertex)).to_array()).collect()
}

/// Holds a geometry, in world space, to be a cube about `centre` to within 10 micrometres.
#[track_caller]
fn assert_is_cube(geometry: &Geometry, centre: DVec3) {
    let rng = &mut seeded(1);
    let directions: Vec<_> = (0..200).map(|_| direction(rng)).collect();
    let rays =
        Rays::new(centre.to_array(), directions.iter().map(DVec3::to_array).collect::<Vec<_>>());
    let hits = geometry.closest(&rays, Field::ALL).wait().unwrap();
    let Positions::F64(points) = &hits.point else { panic!("the points are f32") };
    for ((direction, &t), &point) in directions.iter().zip(&hits.t).zip(points) {
        let range = 1.0 / direction.abs().max_element();
        assert!(
            (f64::from(t) - range).abs() < 1e-5
                && (centre + direction * range).distance(point.into()) < 1e-5,
            "{t}, {point:?}"
        );
    }

    let beside = Points::new([0.999, 1.001].map(|y| (centre + DVec3::Y * y).to_array()).to_vec());
    let signed = geometry.signed_distance(&beside).wait().unwrap();
    assert!((signed[0] + 0.001).abs() < 1e-5 && (signed[1] - 0.001).abs() < 1e-5, "{signed:?}");
    let nearest = geometry.closest_point(&beside, &[Field::Point]).wait().unwrap().point.to_f64();
    assert!(nearest.iter().all(|&point| (centre + DVec3::Y).distance(point.into()) < 1e-5));

    let targets = [0.999, 1.001].map(|y| (centre + DVec3::Y * y).to_array());
    let sight = Rays::between(centre.to_array(), &targets).margin(0.0);
    assert_eq!(geometry.line_of_sight(&sight).wait().unwrap(), [true, false]);
    let lidar =
        Rays::lidar(&[0.0], &[0.0], rows(DAffine3::from_translation(centre + DVec3::X * 0.25)));
    assert!((geometry.closest(&lidar, &[Field::T]).wait().unwrap().t[0] - 0.75).abs() < 1e-5);
    let away = Rays::new((centre + 5.0).to_array(), [1.0, 0.0, 0.0]);
    assert_eq!(geometry.closest(&away, &[Field::Point]).wait().unwrap().point.to_f64(), [[0.0; 3]]);
}

#[test]
fn in_vertices_and_after_a_refit() {
    let client = Shared::standard();
    let mesh = client.mesh(&cube_at(SITE), &Shape::cube(2).faces).wait().unwrap();
    assert_eq!(mesh.origin(), SITE.as_vec3().as_dvec3().to_array());
    assert_is_cube(&mesh, SITE);
    assert_is_cube(&client.scene(&[Instance::new(&mesh, IDENTITY)]).wait().unwrap(), SITE);
    assert_is_cube(&mesh.refit(&cube_at(SITE + 7000.001)).wait().unwrap(), SITE + 7000.001);
}

#[test]
fn in_transforms() {
    let client = Shared::standard();
    for from in [DVec3::ZERO, DVec3::new(-7e6, 0.3, 1e5)] {
        let mesh = client.mesh(&cube_at(from), &Shape::cube(2).faces).wait().unwrap();
        let quarter_turn = DAffine3::from_rotation_z(std::f64::consts::FRAC_PI_2);
        let transform =
            DAffine3::from_translation(SITE) * quarter_turn * DAffine3::from_translation(-from);
        assert_is_cube(
            &client.scene(&[Instance::new(&mesh, rows(transform))]).wait().unwrap(),
            SITE,
        );
    }
}

#[test]
fn with_an_origin_that_the_caller_sets() {
    let client = Shared::standard();
    let origin = (SITE + 2.5).to_array();
    let build = Build::default().origin(origin);
    let mesh = client.mesh_with(&cube_at(SITE), &Shape::cube(2).faces, build).wait().unwrap();
    let moved = [Instance::new(&mesh, rows(DAffine3::from_translation(DVec3::X)))];
    let scene = client.scene_with(&moved, build).wait().unwrap();
    assert_eq!([mesh.origin(), scene.origin()], [origin; 2]);
    assert_is_cube(&mesh, SITE);
    assert_is_cube(&scene, SITE + DVec3::X);
}

#[test]
fn the_origin_follows_the_values_and_not_their_type() {
    let client = Shared::standard();
    let narrow = [[1000.0f32, -1.0, 1.0], [1500.0, 3.0, 2.5], [2000.0, 0.0, 1.0]];
    let single = client.mesh(&narrow, &[[0, 1, 2]]).wait().unwrap();
    let double =
        client.mesh(&narrow.map(|vertex| vertex.map(f64::from)), &[[0, 1, 2]]).wait().unwrap();
    assert_eq!((single.origin(), single.id()), ([1500.0, 0.0, 0.0], double.id()));
}

#[test]
fn a_site_of_turned_instances_agrees_with_the_reference() {
    let (client, rng) = (Shared::standard(), &mut seeded(2));
    let mesh = client.mesh(&cube_at(-SITE), &Shape::cube(2).faces).wait().unwrap();
    let place = |_| {
        let placed = DAffine3::from_mat3_translation(rotation(rng), SITE + 20.0 * direction(rng));
        Instance::new(&mesh, rows(placed * DAffine3::from_translation(SITE)))
    };
    let subject = Subject::scene(&client, &(0..30).map(place).collect::<Vec<_>>()).closed();
    subject.check("a site", &Batch::aimed(&subject.reference, 400, rng));
}

type Part = (Vec<[f64; 3]>, Vec<[u32; 3]>);

fn placed(shape: &Shape, scale: f64, centre: DVec3) -> Part {
    let vertices = shape.vertices.iter().map(|&vertex| (centre + scale * wide(vertex)).to_array());
    (vertices.collect(), shape.faces.clone())
}

fn joined(parts: &[&Part]) -> Part {
    let (mut vertices, mut faces) = (Vec::new(), Vec::new());
    for part in parts {
        faces.extend(part.1.iter().map(|face| face.map(|corner| corner + vertices.len() as u32)));
        vertices.extend(&part.0);
    }
    (vertices, faces)
}

#[test]
fn under_far_geometry_of_any_kind() {
    let client = Shared::standard();
    let mesh = |(vertices, faces): &Part| client.mesh(vertices, faces).wait().unwrap();
    let (cube, below) = (placed(&Shape::cube(2), 1.0, SITE), SITE - 9.0 * DVec3::Z);
    for far in [
        placed(&Shape::grid(1), 1e6, below),
        placed(&Shape::grid(40), 1e6, below + DVec3::Y * 3e5),
        placed(&Shape::grid(1), 1.0, DVec3::ZERO),
    ] {
        let whole = mesh(&joined(&[&cube, &far]));
        let (vertices, faces) = joined(&[&cube, &far]);
        let fixed = client.mesh_with(&vertices, &faces, Build::default().origin(whole.origin()));
        let scenes = [vec![mesh(&cube), mesh(&far)], vec![fixed.wait().unwrap()]].map(|meshes| {
            let instances: Vec<_> = meshes.iter().map(|one| Instance::new(one, IDENTITY)).collect();
            client.scene(&instances).wait().unwrap()
        });
        for geometry in [&*whole, &scenes[0], &scenes[1]] {
            // The default offset must not lift the point through the lid above it.
            let (point, up) = ((SITE + 0.999 * DVec3::Z).to_array(), [0.0, 0.0, 1.0]);
            let hits = geometry.closest(&Rays::new(point, up).normals(up), &[Field::T]).wait();
            let t = hits.unwrap().t[0];
            assert!((t - 0.001).abs() < 1e-4, "{t} from {:?}", geometry.origin());
        }
    }
}

#[test]
fn the_origin_stays_where_moving_it_gains_little_or_would_round_f32() {
    let client = Shared::standard();
    let origin = |(vertices, faces): &Part| client.mesh(vertices, faces).wait().unwrap().origin();
    let ground = placed(&Shape::grid(1), 1e7, DVec3::ZERO);
    let [here, there] = [DVec3::splat(0.1), SITE].map(|at| placed(&Shape::cube(2), 1.0, at));
    assert_eq!(origin(&joined(&[&here, &there, &ground])), [0.0; 3]);
    assert_eq!(origin(&placed(&Shape::cube(30), 50_000.1, DVec3::ZERO)), [0.0; 3]);

    let (vertices, faces) = joined(&[&there, &placed(&Shape::grid(1), 0.1, DVec3::ZERO)]);
    let narrow: Vec<_> = vertices.iter().map(|vertex| vertex.map(|x| x as f32)).collect();
    let mesh = client.mesh(&narrow, &faces).wait().unwrap();
    assert!(mesh.vertices().into_iter().eq(narrow.into_iter().map(|at| wide(at).to_array())));
}
