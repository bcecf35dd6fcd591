//! What a command tells its user: results on standard output, progress on standard error.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

/// One result, for people and for programs.
pub struct Report {
    pub text: String,
    pub json: Value,
}

impl Report {
    pub fn print(&self, json: bool) -> Result<()> {
        let text = if json { &serde_json::to_string_pretty(&self.json)? } else { &self.text };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }
}

/// Lines of a name and a value, with the values aligned.
pub fn listing(rows: &[(&str, String)]) -> String {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.iter().map(|(name, value)| format!("{name:width$}  {value}\n")).collect()
}

/// A rate in rays a second, in the unit that benchmarks use.
pub fn ray_rate(rays_per_second: f64) -> String {
    let millions = rays_per_second / 1e6;
    let decimals = (2.0 - millions.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{millions:.decimals$} Mrays/s")
}

/// A bar that shows only on a terminal, and goes when it is dropped.
pub fn bar(label: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}% {eta} {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length)
        .with_style(style)
        .with_prefix(label)
        .with_finish(ProgressFinish::AndClear)
}

/// Shows a query's progress on a bar.
pub fn progress(label: &'static str) -> impl FnMut(u64, u64) + Send {
    let bar = bar(label, 1);
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }
}
