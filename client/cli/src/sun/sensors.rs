//! The points at which sunlight is measured.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use glam::{DMat3, DVec2, DVec3};
use raycastd_client::{Field, Geometry, Rays};
use raycastd_mesh::Mesh;

use crate::{camera::front, model, parse::Misuse, report::progress};

const MAX_SENSORS: u32 = 1 << 24;
/// Along a grid's longer side, where no cell size is given.
const USUAL_CELLS: f64 = 128.0;

/// Sensors, and the triangles that show their values.
pub struct Sensors {
    pub points: Vec<[f64; 3]>,
    /// Of unit length, or zero where the surface has no area.
    pub normals: Vec<[f32; 3]>,
    pub vertices: Vec<[f64; 3]>,
    pub faces: Vec<[u32; 3]>,
    /// A grid's columns and rows. Its sensors go row by row, from the top left as seen from above.
    pub size: Option<[u32; 2]>,
}

impl Sensors {
    /// One at the centre of each face.
    pub fn on_faces(Mesh { vertices, faces, .. }: Mesh) -> Self {
        let triangles = || faces.iter().map(|&face| corners(&vertices, face));
        let points = triangles().map(|[a, b, c]| ((a + b + c) / 3.0).into()).collect();
        let normals = triangles().map(|triangle| unit(double_area(triangle))).collect();
        Self { points, normals, vertices, faces, size: None }
    }

    /// One at each vertex, which faces the mean way of the surface around it.
    pub fn on_vertices(Mesh { vertices, faces, .. }: Mesh) -> Self {
        let mut sums = vec![DVec3::ZERO; vertices.len()];
        for &face in &faces {
            let area = double_area(corners(&vertices, face));
            face.iter().for_each(|&corner| sums[corner as usize] += area);
        }
        let normals = sums.into_iter().map(unit).collect();
        Self { points: vertices.clone(), normals, vertices, faces, size: None }
    }

    /// One that faces up in the middle of each square cell, along the model's own axes. With no
    /// `height`, each lies on the model's top, or level with its lowest point where it has none.
    pub async fn on_grid(
        geometry: &Geometry,
        up: DVec3,
        bounds: Option<[DVec3; 2]>,
        cell: Option<f64>,
        height: Option<f64>,
    ) -> Result<Self> {
        let axes = DMat3::from_cols(up.cross(front(up)), -front(up), up);
        let [bottom, top] = extent(model::bounds(geometry), axes);
        let [low, high] = bounds.map_or([bottom, top], |bounds| extent(bounds, axes));
        let sides = (high - low).truncate();
        ensure!(sides.max_element() > 0.0, Misuse("the grid has no area; check --bounds".into()));
        let cell = cell.unwrap_or(sides.max_element() / USUAL_CELLS);
        // A side that is a whole number of cells, but for rounding, gets no further cell.
        let cells = (sides / cell - 1e-6).ceil().max(DVec2::ONE);
        check_count(cells.element_product(), "give a larger --cell")?;

        let [columns, rows] = cells.as_uvec2().to_array();
        let point = |number: u32| {
            let index = DVec2::new((number % columns).into(), (rows - 1 - number / columns).into());
            let place = low.midpoint(high).truncate() + cell * (index + 0.5 - cells / 2.0);
            axes * place.extend(height.unwrap_or(bottom.z))
        };
        let mut points: Vec<[f64; 3]> = (0..columns * rows).map(|n| point(n).into()).collect();
        if height.is_none() {
            drape(geometry, &mut points, up, top.z - bottom.z + bottom.distance(top) / 100.0)
                .await?;
        }
        let squares = (0..columns * (rows - 1)).filter(|number| number % columns + 1 < columns);
        let halves = |n| [[n, n + columns, n + 1], [n + 1, n + columns, n + columns + 1]];
        Ok(Self {
            normals: vec![unit(up); points.len()],
            vertices: points.clone(),
            points,
            faces: squares.flat_map(halves).collect(),
            size: Some([columns, rows]),
        })
    }
}

pub fn check_count(count: f64, advice: &str) -> Result<()> {
    let problem = || Misuse(format!("that makes over {MAX_SENSORS} points, the limit; {advice}"));
    Ok((count <= MAX_SENSORS.into()).then_some(()).ok_or_else(problem)?)
}

/// Halves each face's longest edge until none is longer than `cell`. The pieces of a face follow
/// one another, and neighbours share their new vertices.
pub fn subdivide(Mesh { mut vertices, faces, .. }: Mesh, cell: f64) -> Result<Mesh> {
    const ADVICE: &str = "give a larger --cell";
    let edges = |[a, b, c]: [DVec3; 3]| DVec3::new(a.distance(b), b.distance(c), c.distance(a));
    // Halving makes about this many pieces, and the second term has the slivers'.
    let pieces = |triangle| {
        let by_area = 2.0 * double_area(triangle).length() / cell / cell;
        by_area.max((edges(triangle).max_element() / cell).powf(1.5))
    };
    check_count(faces.iter().map(|&face| pieces(corners(&vertices, face))).sum(), ADVICE)?;

    let (mut done, mut middles) = (Vec::new(), HashMap::new());
    let mut pending: Vec<_> = faces.into_iter().rev().collect();
    while let Some(mut face) = pending.pop() {
        let lengths = edges(corners(&vertices, face));
        if lengths.max_element() <= cell {
            done.push(face);
            continue;
        }
        check_count((done.len() + pending.len() + 2) as f64, ADVICE)?;
        face.rotate_left(lengths.max_position());
        let ([a, b, c], [start, end, _]) = (face, corners(&vertices, face));
        let middle = *middles.entry([a.min(b), a.max(b)]).or_insert_with(|| {
            vertices.push(start.midpoint(end).into());
            vertices.len() as u32 - 1
        });
        pending.extend([[middle, b, c], [a, middle, c]]);
    }
    Ok(Mesh::new(vertices, done))
}

/// Moves each point to the highest surface within `reach` above it, if there is one.
async fn drape(geometry: &Geometry, points: &mut [[f64; 3]], up: DVec3, reach: f64) -> Result<()> {
    let starts: Vec<[f64; 3]> =
        points.iter().map(|&point| (DVec3::from(point) + reach * up).into()).collect();
    let rays = Rays::new(&starts, (-up).to_array());
    let hits =
        geometry.closest(&rays, &[Field::Hit, Field::Point]).progress(progress("placing")).await?;
    for ((point, landed), hit) in points.iter_mut().zip(hits.point.to_f64()).zip(hits.hit) {
        if hit {
            let old = DVec3::from(*point);
            *point = (old + (DVec3::from(landed) - old).project_onto_normalized(up)).into();
        }
    }
    Ok(())
}

/// The least and greatest coordinates of a box along these axes.
fn extent([low, high]: [DVec3; 2], axes: DMat3) -> [DVec3; 2] {
    let centre = axes.transpose() * low.midpoint(high);
    let half = axes.transpose().abs() * (high - low) / 2.0;
    [centre - half, centre + half]
}

fn corners(vertices: &[[f64; 3]], face: [u32; 3]) -> [DVec3; 3] {
    face.map(|corner| vertices[corner as usize].into())
}

/// Along the normal.
fn double_area([a, b, c]: [DVec3; 3]) -> DVec3 {
    (b - a).cross(c - a)
}

fn unit(vector: DVec3) -> [f32; 3] {
    vector.normalize_or_zero().as_vec3().into()
}
