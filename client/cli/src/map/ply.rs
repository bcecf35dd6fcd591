//! A map as binary PLY.
//!
//! Colours and values are on vertices, the one place where every viewer looks, so a face with a
//! value of its own gets three vertices of its own. CloudCompare loads the properties named
//! `scalar_*`, and MeshLab the one named `quality`.

use std::io::{self, Write};

use bytemuck::bytes_of;

use super::Map;

impl Map {
    pub(super) fn write_ply(&self, file: &mut impl Write) -> io::Result<()> {
        let vertex_count = if self.on_faces { 3 * self.faces.len() } else { self.points.len() };
        writeln!(file, "ply\nformat binary_little_endian 1.0\nelement vertex {vertex_count}")?;
        writeln!(file, "property double x\nproperty double y\nproperty double z")?;
        writeln!(file, "property uchar red\nproperty uchar green\nproperty uchar blue")?;
        writeln!(file, "property float quality")?;
        for (name, _) in &self.layers {
            writeln!(file, "property float scalar_{name}")?;
        }
        if !self.faces.is_empty() {
            writeln!(file, "element face {}", self.faces.len())?;
            writeln!(file, "property list uchar int vertex_indices")?;
        }
        writeln!(file, "end_header")?;

        for vertex in 0..vertex_count {
            let (point, row) = match self.on_faces {
                true => (self.faces.as_flattened()[vertex] as usize, vertex / 3),
                false => (vertex, vertex),
            };
            file.write_all(bytes_of(&self.points[point]))?;
            file.write_all(&self.colours[row])?;
            for (_, values) in self.layers.iter().take(1).chain(&self.layers) {
                file.write_all(&values[row].to_le_bytes())?;
            }
        }
        for (&shared, number) in self.faces.iter().zip(0u32..) {
            let own = [0, 1, 2].map(|corner| 3 * number + corner);
            file.write_all(&[3])?;
            file.write_all(bytes_of(if self.on_faces { &own } else { &shared }))?;
        }
        Ok(())
    }
}
