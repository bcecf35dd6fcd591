//! A point cloud as binary PLY, with a vertex for each row.

use std::io::Write;

use anyhow::{Result, bail};
use bytemuck::cast_slice;

use super::{Column, Table, Values};

impl Table {
    pub(super) fn write_ply(&self, mut file: impl Write) -> Result<()> {
        writeln!(
            file,
            "ply\nformat binary_little_endian 1.0\nelement vertex {}",
            self.row_count()
        )?;
        let mut arrays = Vec::new();
        for column in &self.columns {
            let (kind, bytes): (_, &[u8]) = match &column.values {
                Values::U32(values) => ("uint", cast_slice(values)),
                Values::F32(values) => ("float", cast_slice(values)),
                Values::F64(values) => ("double", cast_slice(values)),
                Values::Bool(_) | Values::Text(_) => bail!("PLY cannot hold {}", column.name),
            };
            for name in property_names(column) {
                writeln!(file, "property {kind} {name}")?;
            }
            arrays.push(bytes);
        }
        writeln!(file, "end_header")?;
        let row_count = self.row_count();
        for row in 0..row_count {
            for bytes in &arrays {
                let size = bytes.len() / row_count;
                file.write_all(&bytes[row * size..][..size])?;
            }
        }
        Ok(())
    }
}

/// The names that point-cloud programs look for.
fn property_names(column: &Column) -> &[&str] {
    match column.name {
        "point" => &["x", "y", "z"],
        "normal" => &["nx", "ny", "nz"],
        _ => std::slice::from_ref(&column.name),
    }
}
