//! VTK's legacy binary format, which is big-endian. A file is a shape or a lattice, then layers.

use std::io::{self, Write};

use glam::DVec3;

const HEADER: &str = "# vtk DataFile Version 3.0\nraycast\nBINARY";

/// Triangles, or with no faces a cloud of points.
pub fn write_shape(
    file: &mut impl Write,
    points: &[[f64; 3]],
    faces: &[[u32; 3]],
) -> io::Result<()> {
    writeln!(file, "{HEADER}\nDATASET POLYDATA\nPOINTS {} double", points.len())?;
    write_block(file, points.as_flattened().iter().map(|value| value.to_be_bytes()))?;
    if faces.is_empty() {
        writeln!(file, "VERTICES {} {}", points.len(), 2 * points.len())?;
        let cells = (0..points.len() as u32).flat_map(|point| [1, point]);
        return write_block(file, cells.map(u32::to_be_bytes));
    }
    writeln!(file, "POLYGONS {} {}", faces.len(), 4 * faces.len())?;
    write_block(file, faces.iter().flat_map(|&[a, b, c]| [3, a, b, c]).map(u32::to_be_bytes))
}

/// Evenly spaced points, whose values follow with x running fastest.
pub fn write_lattice(
    file: &mut impl Write,
    origin: DVec3,
    spacing: f64,
    [x, y, z]: [u32; 3],
) -> io::Result<()> {
    writeln!(file, "{HEADER}\nDATASET STRUCTURED_POINTS\nDIMENSIONS {x} {y} {z}")?;
    writeln!(file, "ORIGIN {:?} {:?} {:?}", origin.x, origin.y, origin.z)?;
    writeln!(file, "SPACING {spacing:?} {spacing:?} {spacing:?}")
}

/// The first layer is the one that a viewer shows. The rest, and the colours if there are any, are
/// a field, since readers skip all scalars but the first.
pub fn write_layers(
    file: &mut impl Write,
    on_faces: bool,
    layers: &[(&str, Vec<f32>)],
    colours: &[[u8; 3]],
) -> io::Result<()> {
    let [(name, shown), others @ ..] = layers else { return Ok(()) };
    let (place, count) = (if on_faces { "CELL" } else { "POINT" }, shown.len());
    writeln!(file, "{place}_DATA {count}\nSCALARS {name} float 1\nLOOKUP_TABLE default")?;
    write_block(file, shown.iter().map(|value| value.to_be_bytes()))?;
    let array_count = others.len() + usize::from(!colours.is_empty());
    if array_count > 0 {
        writeln!(file, "FIELD others {array_count}")?;
    }
    for (name, values) in others {
        writeln!(file, "{name} 1 {count} float")?;
        write_block(file, values.iter().map(|value| value.to_be_bytes()))?;
    }
    if !colours.is_empty() {
        writeln!(file, "colour 3 {count} unsigned_char")?;
        write_block(file, colours.iter().copied())?;
    }
    Ok(())
}

fn write_block<const N: usize>(
    file: &mut impl Write,
    mut values: impl Iterator<Item = [u8; N]>,
) -> io::Result<()> {
    values.try_for_each(|bytes| file.write_all(&bytes))?;
    writeln!(file)
}
