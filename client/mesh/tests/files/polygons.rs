use std::collections::HashMap;
use std::f64::consts::TAU;

use rand::{Rng, SeedableRng, rngs::StdRng};

/// One polygon far from the origin, in the plane across an axis.
fn obj(ring: &[[i32; 2]], axis: usize) -> String {
    let mut text = String::new();
    for &[x, y] in ring {
        let mut vertex = [500_000 + x, y, 7];
        vertex.rotate_left(axis);
        text += &format!("v {} {} {}\n", vertex[0], vertex[1], vertex[2]);
    }
    text += "f";
    text.extend((1..=ring.len()).map(|corner| format!(" {corner}")));
    text
}

/// Cuts the ring from a random corner, in a random direction and plane.
#[track_caller]
fn assert_covered(mut ring: Vec<[i32; 2]>, rng: &mut StdRng) {
    let count = ring.len();
    if rng.random() {
        ring.reverse();
    }
    ring.rotate_left(rng.random_range(0..count));
    let text = obj(&ring, rng.random_range(0..3));
    let mesh = crate::mesh("a.obj", &text);
    assert_eq!(mesh.faces.len(), count - 2, "{text:.2000}");
    let at = |i: usize| ring[i % count].map(f64::from);
    let shoelace: f64 = (0..count).map(|i| at(i)[0] * at(i + 1)[1] - at(i)[1] * at(i + 1)[0]).sum();
    assert_eq!(mesh.summary().area, shoelace.abs() / 2.0, "{text:.2000}");
    // Inner edges cancel, and what is left is the outline in its own direction.
    let mut balance = HashMap::<_, i32>::new();
    let edges = mesh.faces.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]);
    for (from, to) in edges.chain((0..count as u32).map(|i| ((i + 1) % count as u32, i))) {
        *balance.entry((from.min(to), from.max(to))).or_default() += if from < to { 1 } else { -1 };
    }
    assert!(balance.values().all(|&uses| uses == 0), "{text:.2000}");
}

fn polar(radius: f64, turns: f64) -> [i32; 2] {
    [(turns * TAU).cos(), (turns * TAU).sin()].map(|x| (radius * x) as i32)
}

/// Skylines are concave and full of corners on straight edges, which ear clipping drops.
#[test]
fn triangles_cover_the_polygon_and_keep_every_edge() {
    let mut rng = StdRng::seed_from_u64(1);
    for widths in std::iter::repeat_n(1..12, 3000).chain(std::iter::repeat_n(80..600, 60)) {
        let heights: Vec<i32> =
            (0..rng.random_range(widths)).map(|_| rng.random_range(1..4)).collect();
        let mut ring: Vec<_> = (0..=heights.len() as i32).rev().map(|x| [x, 0]).collect();
        ring.extend((0..).zip(&heights).flat_map(|(x, &y)| [[x, y], [x + 1, y]]));
        if rng.random() {
            ring.dedup();
        }
        assert_covered(ring, &mut rng);
    }
}

/// A format without holes joins each one to the outline by an edge that is walked both ways.
#[test]
fn a_wall_with_many_windows_is_covered() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..30 {
        let (columns, floors) = (rng.random_range(4..30), rng.random_range(4..20));
        let mut ring = vec![[0, 0]];
        for x in (0..columns).map(|column| 3 * column + 1) {
            ring.push([x, 0]);
            let sills = (0..floors).map(|floor| 3 * floor + 1);
            ring.extend(sills.clone().flat_map(|y| [[x, y], [x, y + 2]]));
            ring.extend(sills.rev().flat_map(|y| [[x, y + 2], [x + 2, y + 2], [x + 2, y], [x, y]]));
            ring.push([x, 0]);
        }
        let [width, height] = [3 * columns + 1, 3 * floors + 1];
        ring.extend([[width, 0], [width, height], [0, height]]);
        ring.dedup();
        assert_covered(ring, &mut rng);
    }
}

#[test]
fn large_winding_outlines_are_covered() {
    let mut rng = StdRng::seed_from_u64(3);
    let arm = |start: f64| {
        (0..20_000).map(move |i| polar(start + 5.0 * f64::from(i), f64::from(i) / 20.0))
    };
    assert_covered(arm(200.0).chain(arm(160.0).rev()).collect(), &mut rng);
    let star = (0..5000).map(|i| polar(rng.random_range(1e4..1e5), f64::from(i) / 5000.0));
    assert_covered(star.collect(), &mut rng);
    let teeth = (0..5000).map(|i| [i, 1 + i % 2 * 9000]);
    assert_covered(teeth.chain([[5000, 0], [0, 0]]).collect(), &mut rng);
}

#[test]
fn a_convex_polygon_is_a_fan() {
    let mesh = crate::mesh("a.obj", "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 2 3 4 1");
    assert_eq!(mesh.faces, [[1, 2, 3], [1, 3, 0]]);
}

#[test]
fn a_large_tangle_is_refused() {
    let mut rng = StdRng::seed_from_u64(4);
    let coil = (0..30_000).map(|i| polar(rng.random_range(1e4..2e4), f64::from(i) / 20.0));
    let coil: Vec<_> = coil.collect();
    let scribble = (0..30_000).map(|_| [0, 1].map(|_| rng.random_range(0..1000))).collect();
    for ring in [coil, scribble] {
        let expected = "line 30001: a polygon of 30000 corners is too tangled";
        crate::refused(raycastd_mesh::read_model, "a.obj", obj(&ring, 0), expected);
    }
}

#[test]
fn a_large_outline_may_cross_itself_here_and_there() {
    let mut ring: Vec<_> =
        (0..2000).map(|i| polar(1e5 + f64::from(i % 3) * 900.0, f64::from(i) / 2000.0)).collect();
    let area = |ring: &[_]| crate::mesh("a.obj", obj(ring, 0)).summary().area;
    let clean = area(&ring);
    (1..10).for_each(|i| ring.swap(200 * i, 200 * i + 2));
    assert!((area(&ring) / clean - 1.0).abs() < 0.02);
}
