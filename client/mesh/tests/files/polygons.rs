use std::collections::HashMap;

use rand::{Rng, SeedableRng, rngs::StdRng};

/// Skylines are concave and full of corners on straight edges, which ear clipping drops.
#[test]
fn triangles_cover_the_polygon_and_keep_every_edge() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..3000 {
        let heights: Vec<i32> =
            (0..rng.random_range(1..12)).map(|_| rng.random_range(1..4)).collect();
        let mut ring: Vec<_> = (0..=heights.len() as i32).rev().map(|x| [x, 0]).collect();
        ring.extend((0..).zip(&heights).flat_map(|(x, &y)| [[x, y], [x + 1, y]]));
        if rng.random() {
            ring.dedup();
        }
        if rng.random() {
            ring.reverse();
        }
        let count = ring.len();
        ring.rotate_left(rng.random_range(0..count));
        let axis = rng.random_range(0..3);
        let mut text = String::new();
        for &[x, y] in &ring {
            let mut vertex = [500_000 + x, y, 7];
            vertex.rotate_left(axis);
            text += &format!("v {} {} {}\n", vertex[0], vertex[1], vertex[2]);
        }
        text += "f";
        text.extend((1..=count).map(|corner| format!(" {corner}")));

        let mesh = crate::mesh("a.obj", &text);
        assert_eq!(mesh.faces.len(), count - 2, "{text}");
        assert_eq!(mesh.summary().area, f64::from(heights.iter().sum::<i32>()), "{text}");
        // Inner edges cancel, and what is left is the outline in its own direction.
        let mut balance = HashMap::<_, i32>::new();
        let edges = mesh.faces.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]);
        for (from, to) in edges.chain((0..count as u32).map(|i| ((i + 1) % count as u32, i))) {
            *balance.entry((from.min(to), from.max(to))).or_default() +=
                if from < to { 1 } else { -1 };
        }
        assert!(balance.values().all(|&uses| uses == 0), "{text}");
    }
}

#[test]
fn a_convex_polygon_is_a_fan() {
    let mesh = crate::mesh("a.obj", "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 2 3 4 1");
    assert_eq!(mesh.faces, [[1, 2, 3], [1, 3, 0]]);
}

#[test]
fn a_huge_tangle_is_refused() {
    let text =
        format!("v 0 0 0\nv 2 0 0\nv 0 2 0\nf 1 2 3\nf{}", " 1 2 3 1 2 3 1 3 2 2".repeat(4000));
    let expected = "line 5: a concave polygon has 40000 corners";
    crate::refused(raycastd_mesh::read_model, "a.obj", text, expected);
}
