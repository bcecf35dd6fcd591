//! Values laid over points or triangles, and the files that 3D viewers open.

mod ply;
pub mod vtk;

use anyhow::Result;

use crate::{
    output::Output,
    palette::Colour,
    table::{Table, Values, XYZ},
};

/// `colours` and each layer have one element for each face if `on_faces`, else for each point.
pub struct Map {
    pub points: Vec<[f64; 3]>,
    /// Empty for a cloud of points.
    pub faces: Vec<[u32; 3]>,
    pub on_faces: bool,
    /// Named values. The first is the one that the colours show.
    pub layers: Vec<Layer>,
    pub colours: Vec<Colour>,
}

pub type Layer = (&'static str, Vec<f32>);

impl Map {
    pub fn cloud(points: Vec<[f64; 3]>, layers: Vec<Layer>, colours: Vec<Colour>) -> Self {
        Self { points, faces: Vec::new(), on_faces: false, layers, colours }
    }

    /// Writes the format that the output's extension names: PLY, VTK, or one of a table's.
    pub async fn save(self, output: &Output) -> Result<()> {
        match output.extension {
            "ply" => output.write(move |file| Ok(self.write_ply(file)?)).await,
            "vtk" => {
                let write = move |file: &mut _| {
                    vtk::write_shape(file, &self.points, &self.faces)?;
                    Ok(vtk::write_layers(file, self.on_faces, &self.layers, &self.colours)?)
                };
                output.write(write).await
            }
            _ => self.into_table().save(output).await,
        }
    }

    /// A row for each value, which places a face at its centre.
    fn into_table(self) -> Table {
        let centre = |face: &[u32; 3]| {
            let [a, b, c] = face.map(|corner| self.points[corner as usize]);
            [0, 1, 2].map(|axis| (a[axis] + b[axis] + c[axis]) / 3.0)
        };
        let places =
            if self.on_faces { self.faces.iter().map(centre).collect() } else { self.points };
        let mut table = Table::default();
        table.push("point", XYZ, Values::F64(places.into_flattened()));
        for (name, values) in self.layers {
            table.push(name, &[], Values::F32(values));
        }
        table
    }
}
