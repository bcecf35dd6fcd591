//! `raycast inspect`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::{
    model,
    report::{Report, listing},
};

/// Show a model's triangles, area, bounds and whether it is closed; needs no daemon
#[derive(Args)]
#[command(after_help = "Example:\n  raycast inspect part.stl --json")]
pub struct Inspect {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file
    mesh: PathBuf,
}

impl Inspect {
    pub async fn run(self) -> Result<Report> {
        let summarise = |path| raycastd_mesh::read_model(path).map(|model| model.summary());
        let summary = model::read(&self.mesh, summarise).await?;
        let [low, high] = summary.bounds;
        let closed = match (summary.open_edges, summary.duplicate_faces) {
            (0, 0) => "yes".into(),
            (edges, 0) => format!("no: {edges} open edges"),
            (0, faces) => format!("no: {faces} duplicate faces"),
            (edges, faces) => format!("no: {edges} open edges and {faces} duplicate faces"),
        };
        let text = listing(&[
            ("triangles", summary.triangles.to_string()),
            ("area", format!("{:?}", summary.area as f32)),
            ("bounds", format!("{low:?} to {high:?}")),
            ("closed", closed),
            ("oriented", if summary.oriented { "yes" } else { "no" }.into()),
        ]);
        let json = json!({
            "triangles": summary.triangles, "area": summary.area, "bounds": summary.bounds,
            "closed": summary.closed, "open_edges": summary.open_edges,
            "duplicate_faces": summary.duplicate_faces, "oriented": summary.oriented,
        });
        Ok(Report { text, json })
    }
}
