//! Grids, the rules for inside, and the check that tells which rule suits a mesh.

use raycastd_client::{InsideRule, Points};
use raycastd_tests::shapes::Shape;

use crate::support::{Shared, upload};

/// Two cubes that overlap, one doubled, one doubled back to back, and one without its last side.
fn dirty_cubes() -> [Shape; 4] {
    let cube = Shape::cube(1);
    let turned = Shape::from_triangles(cube.triangles().map(|[a, b, c]| [a, c, b]));
    let open = Shape::from_triangles(cube.triangles().take(10));
    [cube.and(&cube.map(|at| at + 0.5)), cube.and(&cube), cube.and(&turned), open]
}

#[test]
fn each_rule_has_its_own_inside() {
    let client = Shared::standard();
    let [overlapping, doubled, two_sided, _] = dirty_cubes();
    for (shape, winding, wanted) in [
        (overlapping, 2.0, [false, true, true]),
        (doubled, 2.0, [false, true, true]),
        (two_sided, 0.0, [false, false, true]),
    ] {
        let (mesh, points) = (upload(&client, &shape), Points::new(&[[0.25; 3], [3.0; 3]]));
        assert_eq!(mesh.winding_number(&points).wait().unwrap(), [winding, 0.0]);
        let rules = [InsideRule::Parity, InsideRule::Winding, InsideRule::Enclosed];
        for (rule, is_inside) in rules.into_iter().zip(wanted) {
            let points = points.clone().rule(rule);
            assert_eq!(mesh.contains(&points).wait().unwrap(), [is_inside, false], "{rule:?}");
            let signed = mesh.signed_distance(&points).wait().unwrap()[0];
            assert_eq!(signed, if is_inside { -0.75 } else { 0.75 }, "{rule:?}");
        }
    }
}

#[test]
fn a_missing_side_takes_a_sixth_of_the_winding_number_at_the_centre() {
    let client = Shared::standard();
    let [.., open] = dirty_cubes();
    let number = upload(&client, &open).winding_number(&Points::new([0.0; 3])).wait().unwrap()[0];
    assert!((number - 5.0 / 6.0).abs() < 1e-3, "{number}");
}

#[test]
fn the_check_counts_what_is_wrong() {
    let client = Shared::standard();
    let found = dirty_cubes().map(|shape| {
        let check = upload(&client, &shape).check();
        (check.closed, check.boundary_edges, check.duplicate_faces, check.shells)
    });
    assert_eq!(found, [(true, 0, 0, 2), (false, 0, 12, 1), (false, 0, 12, 1), (false, 4, 0, 1)]);
    let mut cube = Shape::cube(1);
    assert!(upload(&client, &cube).check().oriented);
    cube.faces[0].reverse();
    assert!(!upload(&client, &cube).check().oriented);
}

#[test]
fn a_grid_includes_its_ends_and_runs_fastest_along_z() {
    let client = Shared::standard();
    let cube = upload(&client, &Shape::cube(1));
    let distances = |shape| {
        cube.signed_distance(&Points::grid([0.0, 0.125, 0.25], [0.5, 0.125, 4.25], shape)).wait()
    };
    assert_eq!(distances([2, 1, 3]).unwrap(), [-0.75, 1.25, 3.25, -0.5, 1.25, 3.25]);
    assert!(distances([2, 0, 3]).unwrap().is_empty());
    let endless = Points::grid([0.0; 3], [f64::INFINITY; 3], [2; 3]);
    assert!(cube.contains(&endless).wait().is_err());
}
