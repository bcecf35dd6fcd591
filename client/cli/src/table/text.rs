//! CSV and JSON. Floats have the fewest digits that read back to the same value.

use std::io::{self, Write};

use anyhow::Result;
use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{Column, Table, Values};

impl Table {
    /// One line a row. Where rays have any number of rows, the first column is the ray's number.
    pub(super) fn write_csv(&self, file: impl Write) -> Result<()> {
        let mut writer = csv::Writer::from_writer(file);
        let names = self.columns.iter().flat_map(|Column { name, parts, .. }| match parts {
            [] => vec![name.to_string()],
            parts => parts.iter().map(|part| format!("{name}_{part}")).collect(),
        });
        let ray = self.offsets.iter().map(|_| "ray".to_owned());
        writer.write_record(ray.chain(names)).map_err(io_error)?;
        for row in 0..self.row_count() {
            let ray = self.offsets.iter().map(|offsets| {
                (offsets.partition_point(|&offset| offset <= row as u64) - 1).to_string()
            });
            let cells = self
                .columns
                .iter()
                .flat_map(|column| column.row(row).map(|index| cell(&column.values, index)));
            writer.write_record(ray.chain(cells)).map_err(io_error)?;
        }
        Ok(writer.flush()?)
    }

    /// An object of arrays, in which an infinite t is null.
    pub(super) fn write_json(&self, mut file: impl Write) -> Result<()> {
        serde_json::to_writer(&mut file, self).map_err(io::Error::from)?;
        writeln!(file)?;
        Ok(file.flush()?)
    }
}

fn cell(values: &Values, index: usize) -> String {
    match values {
        Values::Bool(values) => u8::from(values[index]).to_string(),
        Values::U32(values) => values[index].to_string(),
        Values::F32(values) => format!("{:?}", values[index]),
        Values::F64(values) => format!("{:?}", values[index]),
        Values::Text(values) => inert(&values[index]),
    }
}

/// A name from a file, made safe for a terminal and for a spreadsheet, which would run a cell that
/// looks like a formula and in many locales begins a new cell at a semicolon.
fn inert(name: &str) -> String {
    let name = name.replace(char::is_control, " ");
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    name.split_inclusive(';').map(guard).collect()
}

fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), cause.to_string()),
        _ => error.into(),
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for column in &self.columns {
            map.serialize_entry(column.name, column)?;
        }
        if let Some(offsets) = &self.offsets {
            map.serialize_entry("offsets", offsets)?;
        }
        map.end()
    }
}

impl Serialize for Column {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn rows<S: Serializer>(
            values: &[impl Serialize],
            width: usize,
            serializer: S,
        ) -> Result<S::Ok, S::Error> {
            if width == 1 {
                serializer.collect_seq(values)
            } else {
                serializer.collect_seq(values.chunks(width))
            }
        }
        match &self.values {
            Values::Bool(values) => rows(values, self.width(), serializer),
            Values::U32(values) => rows(values, self.width(), serializer),
            Values::F32(values) => rows(values, self.width(), serializer),
            Values::F64(values) => rows(values, self.width(), serializer),
            Values::Text(values) => rows(values, self.width(), serializer),
        }
    }
}
