//! `raycast sdf`.

use std::{path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use glam::{DVec3, UVec3};
use raycastd_client::Points;
use serde_json::json;

use crate::{
    inside::Rule,
    map::{Map, vtk},
    model::{self, Uploaded},
    npy,
    output::Output,
    palette,
    parse::{self, Misuse},
    report::{Report, progress},
    server::Server,
};

const NAME: &str = "signed_distance";
const MAX_POINTS: u32 = 512u32.pow(3);
/// For the formats that list each point's position.
const MAX_LISTED_POINTS: u32 = 256u32.pow(3);

/// Write the distance to a model's surface, negative inside, on a 3D grid
#[derive(Args)]
#[command(after_help = "Examples:
  raycast sdf part.stl -o part.vtk
  raycast sdf scan.ply --rule winding --cell 0.5 -o scan.npy")]
pub struct Sdf {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file
    mesh: PathBuf,
    /// A .vtk volume, an .npy array, or points as .ply or .csv
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What counts as inside
    #[arg(long, default_value = "parity")]
    rule: Rule,
    /// Points along the grid's longest side
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(2..))]
    resolution: u32,
    /// The distance between points, in place of --resolution
    #[arg(long, value_name = "SIZE", value_parser = parse::positive, conflicts_with = "resolution")]
    cell: Option<f64>,
    /// Room around the model [default: a twentieth of its longest side]
    #[arg(long, value_name = "DISTANCE", value_parser = parse::not_negative)]
    padding: Option<f64>,
    /// Two opposite corners of the box to cover [default: the model and its padding]
    #[arg(long, value_name = "X,Y,Z,X,Y,Z", value_parser = parse::bounds, allow_hyphen_values = true, conflicts_with = "padding")]
    bounds: Option<[DVec3; 2]>,
}

/// Points at `origin + spacing * index`, numbered with z running fastest.
#[derive(Clone, Copy)]
struct Lattice {
    origin: DVec3,
    spacing: f64,
    shape: [u32; 3],
}

impl Sdf {
    pub async fn run(self, server: &Server) -> Result<Report> {
        let output = Output::new(&self.output, &["vtk", "npy", "ply", "csv"], &[&self.mesh])?;
        let model = Uploaded::new(server, &self.mesh).await?;
        let lattice = self.lattice(model::bounds(model.geometry()), output.extension)?;
        let Lattice { origin, spacing, shape } = lattice;

        let started = Instant::now();
        let last = lattice.point(shape.map(|side| side - 1));
        let points = Points::grid(origin.into(), last, shape).rule(self.rule.into());
        let distances =
            model.geometry().signed_distance(&points).progress(progress("measuring")).await?;
        let seconds = started.elapsed().as_secs_f64();
        self.rule.warn(model.close().await?, &self.mesh).await?;

        let inside = distances.iter().filter(|&&distance| distance < 0.0).count();
        let [least, greatest] = palette::range(&distances);
        lattice.save(distances, &output).await?;
        let (path, [x, y, z]) = (output.path.display().to_string(), shape);
        Ok(Report {
            text: format!(
                "wrote {path}: {x}x{y}x{z} points, {} apart from {origin:.6}\n\
                 {inside} are inside; distances run from {} to {}",
                spacing as f32, least as f32, greatest as f32
            ),
            json: json!({
                "output": path, "shape": shape, "origin": origin.to_array(), "spacing": spacing,
                "inside": inside, "min": least, "max": greatest, "seconds": seconds,
            }),
        })
    }

    /// The least lattice of cubic cells that covers the box and has its centre.
    fn lattice(&self, [low, high]: [DVec3; 2], extension: &str) -> Result<Lattice> {
        let padding = self.padding.unwrap_or((high - low).max_element() / 20.0);
        let [low, high] = self.bounds.unwrap_or([low - padding, high + padding]);
        let longest = (high - low).max_element();
        ensure!(longest > 0.0, Misuse("the box to cover has no size; give wider --bounds".into()));
        let spacing = self.cell.unwrap_or(longest / f64::from(self.resolution - 1));
        // A side that is a whole number of cells, but for rounding, gets no further cell.
        let cells = ((high - low) / spacing - 1e-6).ceil().max(DVec3::ZERO);
        let most = if matches!(extension, "ply" | "csv") { MAX_LISTED_POINTS } else { MAX_POINTS };
        let count = (cells + 1.0).element_product();
        ensure!(
            count <= most.into(),
            Misuse(format!(
                "{count:.3e} points are over the limit of {most} for .{extension}; \
                 give a lower --resolution or a larger --cell"
            ))
        );
        let origin = low.midpoint(high) - cells * spacing / 2.0;
        Ok(Lattice { origin, spacing, shape: (cells.as_uvec3() + 1).into() })
    }
}

impl Lattice {
    fn point(&self, index: [u32; 3]) -> [f64; 3] {
        (self.origin + self.spacing * UVec3::from(index).as_dvec3()).into()
    }

    async fn save(self, distances: Vec<f32>, output: &Output) -> Result<()> {
        let [x, y, z] = self.shape;
        let numbers = 0..x * y * z;
        match output.extension {
            "npy" => npy::write(output, &self.shape, distances).await,
            "vtk" => {
                let write = move |file: &mut _| {
                    let x_fastest = numbers.map(|n| (n % x * y + n / x % y) * z + n / x / y);
                    let values = x_fastest.map(|number| distances[number as usize]).collect();
                    vtk::write_lattice(file, self.origin, self.spacing, self.shape)?;
                    Ok(vtk::write_layers(file, false, &[(NAME, values)], &[])?)
                };
                output.write(write).await
            }
            _ => {
                let points = numbers.map(|n| self.point([n / z / y, n / z % y, n % z])).collect();
                let colours = palette::signed(&distances);
                Map::cloud(points, vec![(NAME, distances)], colours).save(output).await
            }
        }
    }
}
