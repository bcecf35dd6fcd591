//! A batch as `raycastd._batch.Batch` spells it out.

use bytemuck::Pod;
use numpy::{Element, PyReadonlyArray1};
use pyo3::{exceptions::PyValueError, prelude::*};
use raycastd_client::{Column, Cull, Orthographic, Pinhole, Points, Rays, Transform};

use crate::array::{Reals, rows, with_vectors};

/// Flat elements, and how many rays in a row take each.
type Repeated<Elements> = Option<(Elements, u64)>;

#[derive(FromPyObject)]
pub struct Batch<'py> {
    source: String,
    origins: Repeated<Reals<'py>>,
    /// Directions or targets; for hemispheres, their normals.
    aims: Repeated<Reals<'py>>,
    normals: Repeated<Reals<'py>>,
    poses: Option<PyReadonlyArray1<'py, f64>>,
    t_min: Repeated<PyReadonlyArray1<'py, f32>>,
    t_max: Repeated<PyReadonlyArray1<'py, f32>>,
    mask: Repeated<PyReadonlyArray1<'py, u32>>,
    ignore: Repeated<PyReadonlyArray1<'py, u32>>,
    cull: Option<String>,
    offset: Option<f32>,
    margin: Option<f32>,
    /// A camera's width and height, or the samples and seed of hemispheres.
    integers: [u32; 2],
    /// fx, fy, cx and cy, or a window's width and height and two zeros.
    lens: [f64; 4],
    /// A lidar's elevations and azimuths.
    angles: (Vec<f64>, Vec<f64>),
}

impl Batch<'_> {
    pub fn rays(&self) -> PyResult<Rays<'_>> {
        let mut rays = self.source()?;
        if let Some((normals, repeat)) = &self.normals {
            rays =
                with_vectors!(normals, |normals| rays.normals(Column::repeated(normals, *repeat)));
        }
        rays = column(&self.t_min)?.into_iter().fold(rays, Rays::t_min);
        rays = column(&self.t_max)?.into_iter().fold(rays, Rays::t_max);
        rays = column(&self.mask)?.into_iter().fold(rays, Rays::mask);
        rays = column(&self.ignore)?.into_iter().fold(rays, Rays::ignore);
        rays = self.offset.into_iter().fold(rays, Rays::offset);
        rays = self.margin.into_iter().fold(rays, Rays::margin);
        Ok(rays.cull(match self.cull.as_deref() {
            None => Cull::None,
            Some("front") => Cull::Front,
            Some("back") => Cull::Back,
            Some(other) => return Err(unknown("cull", other)),
        }))
    }

    pub fn points(&self) -> PyResult<Points<'_>> {
        let (origins, repeat) = self.origins.as_ref().ok_or_else(|| self.incomplete())?;
        let mut points =
            with_vectors!(origins, |origins| Points::new(Column::repeated(origins, *repeat)));
        points = column(&self.t_max)?.into_iter().fold(points, Points::radius);
        Ok(column(&self.mask)?.into_iter().fold(points, Points::mask))
    }

    fn source(&self) -> PyResult<Rays<'_>> {
        let poses: Option<&[Transform]> = self.poses.as_ref().map(rows).transpose()?;
        let ([width, height], [a, b, c, d]) = (self.integers, self.lens);
        Ok(match (self.source.as_str(), poses) {
            ("pinhole", Some(poses)) => {
                Rays::pinhole(Pinhole::new(width, height, [a, b], [c, d]), poses)
            }
            ("orthographic", Some(poses)) => {
                Rays::orthographic(Orthographic::new(width, height, [a, b]), poses)
            }
            ("lidar", Some(poses)) => Rays::lidar(&self.angles.0, &self.angles.1, poses),
            _ => poses.into_iter().fold(self.source_of_arrays()?, Rays::poses),
        })
    }

    fn source_of_arrays(&self) -> PyResult<Rays<'_>> {
        let (Some((origins, per_origin)), Some((aims, per_aim))) = (&self.origins, &self.aims)
        else {
            return Err(self.incomplete());
        };
        let [samples, seed] = self.integers;
        Ok(with_vectors!(origins, |origins| with_vectors!(aims, |aims| {
            let columns =
                (Column::repeated(origins, *per_origin), Column::repeated(aims, *per_aim));
            match self.source.as_str() {
                "directions" => Rays::new(columns.0, columns.1),
                "targets" => Rays::between(columns.0, columns.1),
                "product" => Rays::new(origins, aims).product(),
                "hemispheres" => Rays::hemispheres(origins, aims, samples, seed),
                other => return Err(unknown("source", other)),
            }
        })))
    }

    fn incomplete(&self) -> PyErr {
        PyValueError::new_err(format!("a batch of {} lacks an array", self.source))
    }
}

fn column<'a, T: Element + Pod, Row: Pod>(
    flat: &'a Repeated<PyReadonlyArray1<'_, T>>,
) -> PyResult<Option<Column<'a, Row>>> {
    flat.as_ref().map(|(flat, repeat)| Ok(Column::repeated(rows(flat)?, *repeat))).transpose()
}

pub fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("no {what} is called {name:?}"))
}
