//! Named arrays of results, and the files that they are written to.

mod npz;
mod ply;
mod text;

use std::io::{self, BufWriter};

use anyhow::Result;
use raycastd_client::Positions;
use tokio::task::spawn_blocking;

use crate::output::Output;

pub const XYZ: &[&str] = &["x", "y", "z"];

#[derive(Default)]
pub struct Table {
    pub columns: Vec<Column>,
    /// Where rays have any number of rows: ray `i` has rows `offsets[i]..offsets[i + 1]`.
    pub offsets: Option<Vec<u64>>,
}

pub struct Column {
    pub name: &'static str,
    /// The names of a row's values, if it has several.
    pub parts: &'static [&'static str],
    pub values: Values,
}

/// A column's values, row by row.
pub enum Values {
    Bool(Vec<bool>),
    U32(Vec<u32>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    Text(Vec<String>),
}

impl From<Positions> for Values {
    fn from(points: Positions) -> Self {
        match points {
            Positions::F32(points) => Self::F32(points.into_flattened()),
            Positions::F64(points) => Self::F64(points.into_flattened()),
        }
    }
}

impl Column {
    fn width(&self) -> usize {
        self.parts.len().max(1)
    }

    fn row_count(&self) -> usize {
        let length = match &self.values {
            Values::Bool(values) => values.len(),
            Values::U32(values) => values.len(),
            Values::F32(values) => values.len(),
            Values::F64(values) => values.len(),
            Values::Text(values) => values.len(),
        };
        length / self.width()
    }

    /// The indices of a row's values.
    fn row(&self, row: usize) -> std::ops::Range<usize> {
        row * self.width()..(row + 1) * self.width()
    }
}

impl Table {
    pub fn push(&mut self, name: &'static str, parts: &'static [&'static str], values: Values) {
        self.columns.push(Column { name, parts, values });
    }

    pub fn row_count(&self) -> usize {
        self.columns.first().map_or(0, Column::row_count)
    }

    /// Writes the format that the output's extension names.
    pub async fn save(self, output: &Output) -> Result<()> {
        let extension = output.extension;
        output
            .write(move |file| match extension {
                "npz" => self.write_npz(file),
                "ply" => self.write_ply(file),
                _ => self.write_csv(file),
            })
            .await
    }

    /// Writes to standard output on another thread, so that Ctrl-C is heard while a pipe is full.
    pub async fn print(self, json: bool) -> Result<()> {
        let print = move || {
            let stdout = BufWriter::new(io::stdout().lock());
            if json { self.write_json(stdout) } else { self.write_csv(stdout) }
        };
        spawn_blocking(print).await?
    }
}
