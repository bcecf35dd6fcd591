//! Materials and paths in a cube of side 2, where the answers are known.

use raycastd_client::{Bounces, Build, Client, Field, Materials, Mesh, Rays};
use raycastd_tests::shapes::Shape;

use crate::support::Shared;

/// Its faces point inwards. The sides have the materials 0 to 5, with the floor and the ceiling first.
fn room(client: &Client) -> Mesh {
    let shape = Shape::from_triangles(Shape::cube(1).triangles().map(|[a, b, c]| [a, c, b]));
    let sides: Vec<_> = (0..12).map(|face| face / 2).collect();
    client
        .mesh_with_materials(&shape.vertices, &shape.faces, &sides, Build::default())
        .wait()
        .unwrap()
}

fn upwards(z: f32) -> Rays<'static> {
    Rays::new([0.5, 0.25, z], [0.0, 0.0, 1.0])
}

#[test]
fn a_table_that_makes_no_sense_is_refused() {
    for (shares, bands, words) in [
        (vec![[0.5; 3]], 1, "over 1"),
        (vec![[0.0, -0.5, 0.0]], 1, "specular[0]"),
        (vec![[0.0; 3], [0.0, 0.0, f32::NAN]], 2, "transmit[0, 1]"),
        (vec![[0.0; 3]; 3], 2, "rows of 2 bands"),
        (vec![], 0, "rows of 0 bands"),
    ] {
        let message = Materials::new(shares, bands).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    let (client, short) = (Shared::standard(), Materials::new(vec![[0.0; 3]; 5], 1).unwrap());
    assert!(room(&client).transmittance(&upwards(0.0), &short).wait().is_err());
}

#[test]
fn transmittance_multiplies_the_shares_of_each_band() {
    let client = Shared::standard();
    let mut shares = vec![[0.0; 3]; 12];
    shares[..4].copy_from_slice(&[0.5, 1.0, 0.25, 0.75].map(|share| [0.0, 0.0, share]));
    let (room, table) = (room(&client), Materials::new(shares, 2).unwrap());
    let through = |z| room.transmittance(&upwards(z), &table).wait().unwrap();
    let found = [-2.0, 0.0, 2.0].map(through).concat();
    let wanted = [0.125, 0.75, 0.25, 0.75, 1.0, 1.0];
    let is_near = |(found, wanted): (&f32, f32)| (found - wanted).abs() < 1e-6;
    assert!(found.len() == 6 && found.iter().zip(wanted).all(is_near), "{found:?}");
}

#[test]
fn a_path_between_mirrors_has_its_hits_and_its_echoes() {
    let client = Shared::standard();
    let (room, table) = (room(&client), Materials::new(vec![[0.0, 0.5, 0.0]; 6], 1).unwrap());
    let (ray, bounces) = (upwards(0.0), Bounces::new(3).materials(&table));
    let fields = [Field::T, Field::Material, Field::Length, Field::Count, Field::Energy];
    let path = room.paths(&ray, bounces, &fields).wait().unwrap();
    assert_eq!((path.material, path.count, path.energy), (vec![1, 0, 1], vec![3], vec![0.125]));
    for (found, wanted) in path.t.iter().chain(&path.length).zip([1.0, 2.0, 2.0, 5.0]) {
        assert!((found - wanted).abs() < 1e-5, "{found} for {wanted}");
    }

    // It passes the first receiver after 0.5, 1.5, 4.5 and 5.5, and never the second.
    let (receivers, edges) = ([[0.5, 0.25, 0.5], [-0.5; 3]], [0.0, 1.0, 2.0, 4.0, 5.0, 6.0]);
    let echoes = room.echogram(&ray, bounces.weights(&[8.0]), &receivers, 0.125, &edges).wait();
    assert_eq!(echoes.unwrap(), [[8.0, 4.0, 0.0, 2.0, 1.0], [0.0; 5]].concat());
}

#[test]
fn each_side_of_a_cube_sees_a_fifth_of_every_other() {
    let client = Shared::standard();
    let rows = room(&client).view_factors(1 << 12, 0).wait().unwrap();
    assert_eq!(rows.len(), 6);
    for (from, row) in rows.iter().enumerate() {
        assert!((row.iter().sum::<f64>() - 1.0).abs() < 1e-9 && row.len() == 7, "{row:?}");
        for (to, share) in row.iter().enumerate() {
            let wanted = if to == from || to == 6 { 0.0 } else { 0.2 };
            assert!((share - wanted).abs() < 0.025, "{from} to {to}: {share}");
        }
    }
}
