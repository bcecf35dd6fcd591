//! Cuts polygons into triangles that keep the polygon's winding and every one of its edges.

use std::collections::BTreeSet;

use earcut::Earcut;
use glam::DVec3;

use crate::Mesh;
use crate::error::{Result, cause};

/// Ear clipping takes quadratic time or worse on an outline that crosses itself.
const MAX_CONCAVE_CORNERS: usize = 1 << 15;

impl Mesh {
    /// Adds a polygon of three or more corners, each the number of a vertex that the mesh has.
    pub(crate) fn push_polygon(&mut self, corners: &[u32]) -> Result<()> {
        let polygon = self.polygon_count();
        if let [a, b, c] = *corners {
            self.faces.push([a, b, c]);
        } else {
            let at = |corner: &u32| DVec3::from(self.vertices[*corner as usize]);
            let ring: Vec<_> = corners.iter().map(|corner| at(corner) - at(&corners[0])).collect();
            self.faces.extend(triangulate(&ring)?.iter().map(|face| face.map(|i| corners[i])));
        }
        self.polygons.resize(self.faces.len(), polygon);
        Ok(())
    }
}

/// Triangulates a ring whose first corner is at the origin.
fn triangulate(ring: &[DVec3]) -> Result<Vec<[usize; 3]>> {
    let fan_areas = || ring[1..].windows(2).map(|pair| pair[0].cross(pair[1]));
    let normal: DVec3 = fan_areas().sum();
    // A fan covers the polygon exactly unless one of its triangles is flipped. NaN, from an
    // overflow, counts as not flipped.
    if !fan_areas().any(|area| area.dot(normal) < 0.0) {
        return Ok((2..ring.len()).map(|i| [0, i - 1, i]).collect());
    }
    if ring.len() > MAX_CONCAVE_CORNERS {
        return Err(cause!(
            "a concave polygon has {} corners, over the limit of {MAX_CONCAVE_CORNERS}; export triangles",
            ring.len()
        ));
    }

    let axis = normal.abs().max_position();
    let flat = ring.iter().map(|corner| [corner[(axis + 1) % 3], corner[(axis + 2) % 3]]);
    let mut ears: Vec<usize> = Vec::new();
    Earcut::new().earcut(flat, &[], &mut ears);
    let mut faces = ears.as_chunks::<3>().0.to_vec();
    // Three corners of a polygon, taken in the polygon's order, wind as it does.
    faces.iter_mut().for_each(|face| face.sort_unstable());
    close_gaps(&mut faces, ring.len());
    Ok(faces)
}

/// Ear clipping drops corners that lie on a straight edge. A neighbour that uses such a corner
/// would meet this polygon in a T-junction, where rays leak, so zero-area faces put them back.
fn close_gaps(faces: &mut Vec<[usize; 3]>, corner_count: usize) {
    // The directed edges that still need a face: the outline, less the border of `faces`.
    let mut open: BTreeSet<_> = (0..corner_count).map(|i| (i, (i + 1) % corner_count)).collect();
    for &[a, b, c] in faces.iter() {
        for (from, to) in [(a, b), (b, c), (c, a)] {
            if !open.remove(&(from, to)) {
                open.insert((to, from));
            }
        }
    }
    // They form loops, each of which gets a fan. Where loops touch, the sharpest turn stays in one.
    while let Some((first, mut from)) = open.pop_first() {
        let mut previous = first;
        loop {
            let last_below = |end| open.range((from, 0)..(from, end)).next_back().copied();
            let Some((_, to)) = last_below(previous).or(last_below(corner_count)) else { break };
            open.remove(&(from, to));
            if to == first {
                break;
            }
            faces.push([first, from, to]);
            (previous, from) = (from, to);
        }
    }
}
