//! Cuts polygons into triangles that keep the polygon's winding and every one of its edges.

mod trim;

use std::collections::BTreeSet;

use earcut::Earcut;
use glam::{DVec2, DVec3};

use crate::Mesh;
use crate::error::{Result, cause};

/// The library copes with any outline, but takes cubic time over one that crosses itself, and
/// cannot be stopped.
const MAX_EARCUT_CORNERS: usize = 256;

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

/// The triangles of a strip, all wound like the first.
pub(crate) fn strip(corners: &[u32]) -> impl Iterator<Item = [u32; 3]> {
    let face = |i: usize| [i, i + 1 + i % 2, i + 2 - i % 2].map(|corner| corners[corner]);
    (0..corners.len().saturating_sub(2)).map(face)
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

    let axis = normal.abs().max_position();
    let (x, y) = ((axis + 1) % 3, (axis + 2) % 3);
    let flat: Vec<_> = ring.iter().map(|corner| DVec2::new(corner[x], corner[y])).collect();
    let mut faces = Vec::new();
    let left = if ring.len() <= MAX_EARCUT_CORNERS {
        (0..ring.len()).collect()
    } else {
        let mirror = DVec2::new(1.0, normal[axis].signum());
        let counter_clockwise: Vec<_> = flat.iter().map(|corner| corner * mirror).collect();
        trim::trim(&counter_clockwise, MAX_EARCUT_CORNERS, &mut faces).ok_or_else(|| {
            cause!("a polygon of {} corners is too tangled to cut; export triangles", ring.len())
        })?
    };
    let mut ears: Vec<usize> = Vec::new();
    Earcut::new().earcut(left.iter().map(|&i| flat[i].to_array()), &[], &mut ears);
    faces.extend(ears.as_chunks::<3>().0.iter().map(|ear| ear.map(|i| left[i])));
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
