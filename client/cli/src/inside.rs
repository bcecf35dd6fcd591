//! The rules for what is inside a model, and the models that each cannot judge.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use raycastd_client::InsideRule;
use raycastd_mesh::Model;
use tokio::task::spawn_blocking;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Rule {
    /// Behind an odd number of surfaces; for closed models
    #[default]
    Parity,
    /// By the winding number; for holes and overlapping parts, if faces agree which side is out
    Winding,
    /// No way out in any of 32 directions; for faces that point any way, and fills cavities
    Enclosed,
}

impl From<Rule> for InsideRule {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::Parity => Self::Parity,
            Rule::Winding => Self::Winding,
            Rule::Enclosed => Self::Enclosed,
        }
    }
}

impl Rule {
    /// Warns if the model lacks what this rule needs.
    pub async fn warn(self, file: Model, path: &Path) -> Result<()> {
        let summary = spawn_blocking(move || file.summary()).await?;
        let flaw = match self {
            Self::Parity if !summary.closed => format!(
                "is not closed ({} open edges, {} duplicate faces)",
                summary.open_edges, summary.duplicate_faces
            ),
            Self::Winding if !summary.oriented => {
                "has faces that disagree which side is out".into()
            }
            Self::Enclosed if summary.open_edges > 0 => {
                format!("has {} open edges, and a way out may lead past them", summary.open_edges)
            }
            _ => return Ok(()),
        };
        let advice = match (summary.oriented, summary.open_edges) {
            (true, _) => "try --rule winding",
            (false, 0) => "try --rule enclosed",
            (false, _) => "no rule suits it until its holes are filled or its faces turned",
        };
        let name = path.display();
        eprintln!("raycast: {name} {flaw}, so what counts as inside may be wrong; {advice}");
        Ok(())
    }
}
