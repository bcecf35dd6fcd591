//! `raycast scan`.

use std::{f64::consts::TAU, path::PathBuf, time::Instant};

use anyhow::Result;
use clap::{Args, value_parser};
use glam::{DMat3, DQuat, DVec3};
use raycastd_client::{Field, Hits, Positions, Rays, Transform};
use serde_json::json;

use crate::{
    model::{self, Uploaded},
    output::Output,
    parse,
    render::facing,
    report::{Report, progress},
    server::Server,
    table::{Table, Values, XYZ},
};

/// Scan a model with a spinning lidar, and write the point cloud
#[derive(Args)]
#[command(after_help = "Examples:
  raycast scan room.obj --at 0,1.5,0 -o cloud.ply
  raycast scan street.ply --up z --at 0,0,2 --at 10,0,2 --beams 32 --elevation -25,15 -o cloud.ply")]
pub struct Scan {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file
    mesh: PathBuf,
    /// Where the lidar is; give it again for more scans in one cloud
    #[arg(long, required = true, value_name = "X,Y,Z", value_parser = parse::point, allow_hyphen_values = true)]
    at: Vec<DVec3>,
    /// A .ply, .npz or .csv file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The axis that it spins about: x, y, z or X,Y,Z [default: z for STL files, else y]
    #[arg(long, value_name = "AXIS", value_parser = parse::direction, allow_hyphen_values = true)]
    up: Option<DVec3>,
    /// Beams, spread evenly over --elevation
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=65_536))]
    beams: u32,
    /// The lowest and the highest beam, in degrees
    #[arg(long, value_name = "LOW,HIGH", default_value = "-45,45", value_parser = parse::elevations, allow_hyphen_values = true)]
    elevation: [f64; 2],
    /// Rays of each beam in a turn
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(1..=65_536))]
    columns: u32,
    /// How far it sees [default: no limit]
    #[arg(long, value_name = "DISTANCE", value_parser = parse::positive)]
    range: Option<f64>,
}

impl Scan {
    pub async fn run(self, server: &Server) -> Result<Report> {
        let output = Output::new(&self.output, &["ply", "npz", "csv"], &[&self.mesh])?;
        let model = Uploaded::new(server, &self.mesh).await?;
        let started = Instant::now();
        let fields =
            [Field::Hit, Field::T, Field::Point, Field::Normal, Field::Primitive, Field::Instance];
        let hits =
            model.geometry().closest(&self.rays(), &fields).progress(progress("scanning")).await?;
        let seconds = started.elapsed().as_secs_f64();
        model.close().await?;

        let ray_count = hits.hit.len();
        let cloud = self.cloud(hits);
        let (path, point_count) = (output.path.display().to_string(), cloud.row_count());
        cloud.save(&output).await?;
        if point_count == 0 {
            eprintln!("raycast: the lidar sees nothing of the model; check --at and --up");
        }
        Ok(Report {
            text: format!("wrote {path}: {point_count} points from {ray_count} rays"),
            json: json!({ "output": path, "rays": ray_count, "points": point_count, "seconds": seconds }),
        })
    }

    fn rays(&self) -> Rays<'static> {
        let [low, high] = self.elevation.map(f64::to_radians);
        let share =
            |beam| if self.beams > 1 { f64::from(beam) / f64::from(self.beams - 1) } else { 0.5 };
        let elevations: Vec<_> =
            (0..self.beams).map(|beam| low + (high - low) * share(beam)).collect();
        let azimuths: Vec<_> = (0..self.columns)
            .map(|column| TAU * f64::from(column) / f64::from(self.columns))
            .collect();
        let up = self.up.unwrap_or(model::usual_up(&self.mesh));
        let rotation = DMat3::from_quat(DQuat::from_rotation_arc(DVec3::Z, up));
        let pose =
            |at: &DVec3| [0, 1, 2].map(|axis| rotation.row(axis).extend(at[axis]).to_array());
        let poses: Vec<Transform> = self.at.iter().map(pose).collect();
        Rays::lidar(&elevations, &azimuths, poses).t_max(self.range.unwrap_or(f64::INFINITY) as f32)
    }

    /// The hits alone, with normals that face the lidar, as surface reconstruction wants them.
    fn cloud(&self, mut hits: Hits) -> Table {
        let rays_per_scan = hits.hit.len() / self.at.len();
        for (ray, (normal, point)) in hits.normal.iter_mut().zip(hits.point.to_f64()).enumerate() {
            *normal = facing(*normal, point, self.at[ray / rays_per_scan]);
        }
        let points = match hits.point {
            Positions::F32(points) => Positions::F32(keep(points, &hits.hit)),
            Positions::F64(points) => Positions::F64(keep(points, &hits.hit)),
        };
        let mut cloud = Table::default();
        cloud.push("point", XYZ, points.into());
        cloud.push("normal", XYZ, Values::F32(keep(hits.normal, &hits.hit).into_flattened()));
        cloud.push("t", &[], Values::F32(keep(hits.t, &hits.hit)));
        cloud.push("primitive", &[], Values::U32(keep(hits.primitive, &hits.hit)));
        cloud.push("instance", &[], Values::U32(keep(hits.instance, &hits.hit)));
        cloud
    }
}

fn keep<T>(values: Vec<T>, wanted: &[bool]) -> Vec<T> {
    values.into_iter().zip(wanted).filter_map(|(value, &wanted)| wanted.then_some(value)).collect()
}
