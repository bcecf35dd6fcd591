//! `raycast render`.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use clap::{Args, ValueEnum};
use glam::{DVec3, Vec3};
use raycastd_client::{Field, Geometry, Hits, Rays};
use serde_json::json;

use crate::{
    camera::Camera,
    model::{self, Uploaded},
    output::Output,
    parse, picture,
    report::{Report, progress, ray_rate},
    server::Server,
};

const BACKGROUND: [f32; 3] = [0.09, 0.10, 0.12];

/// Draw a model as a PNG picture
#[derive(Args)]
#[command(after_help = "Examples:
  raycast render part.stl -o part.png
  raycast render hall.obj -o hall.png --mode ao --size 1920x1080 --eye -7,1.5,0 --target 9,3,0")]
pub struct Render {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file
    mesh: PathBuf,
    /// The picture to write
    #[arg(short, long, value_name = "FILE.png")]
    output: PathBuf,
    /// What the pixels show
    #[arg(long, default_value = "normals")]
    mode: Mode,
    /// The picture's size in pixels
    #[arg(long, value_name = "WxH", default_value = "1024x768", value_parser = parse::size)]
    size: [u32; 2],
    /// Rays a pixel for ao [default: 128, or 16 on a software device]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    samples: Option<u32>,
    /// How far ao looks [default: a tenth of the model's diagonal]
    #[arg(long, value_name = "DISTANCE", value_parser = parse::positive)]
    radius: Option<f64>,
    #[command(flatten)]
    camera: Camera,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// The normal of the side that is seen, as a colour
    Normals,
    /// The distance, from white (near) to dark grey (far)
    Depth,
    /// Ambient occlusion
    Ao,
}

impl Render {
    pub async fn run(self, server: &Server) -> Result<Report> {
        let output = Output::new(&self.output, &["png"], &[&self.mesh])?;
        let model = Uploaded::new(server, &self.mesh).await?;
        let geometry = model.geometry();
        let view =
            self.camera.view(self.size, model::bounds(geometry), model::usual_up(&self.mesh))?;

        let started = Instant::now();
        let fields: &[Field] = match self.mode {
            Mode::Depth => &[Field::Hit, Field::T],
            Mode::Normals | Mode::Ao => &[Field::Hit, Field::Point, Field::Normal],
        };
        let hits = geometry.closest(&view.rays, fields).progress(progress("tracing")).await?;
        let hit_count = hits.hit.iter().filter(|&&hit| hit).count() as u64;
        let mut ray_count = hits.hit.len() as u64;
        let colours: Vec<[f32; 3]> = match self.mode {
            Mode::Depth => depths(&hits),
            Mode::Normals => {
                let normals = surface(&hits, view.eye).1.into_iter();
                normals.map(|normal| normal.map(|value| 0.5 + 0.5 * value)).collect()
            }
            Mode::Ao => {
                let samples = self.samples(geometry).await?;
                ray_count += hit_count * u64::from(samples);
                self.occlusion(geometry, surface(&hits, view.eye), samples).await?
            }
        };
        let seconds = started.elapsed().as_secs_f64();
        model.close().await?;

        let mut colours = colours.into_iter();
        let pixel = |&hit: &bool| hit.then(|| colours.next()).flatten().unwrap_or(BACKGROUND);
        picture::write(&output, self.size, hits.hit.iter().map(pixel)).await?;
        if hit_count == 0 {
            eprintln!("raycast: the camera sees nothing of the model");
        }
        let ([width, height], path) = (self.size, output.path.display().to_string());
        Ok(Report {
            text: format!(
                "wrote {path}: {width}x{height}, {ray_count} rays at {}",
                ray_rate(ray_count as f64 / seconds)
            ),
            json: json!({
                "output": path, "width": width, "height": height, "eye": view.eye.to_array(),
                "rays": ray_count, "hits": hit_count, "seconds": seconds,
            }),
        })
    }

    async fn samples(&self, geometry: &Geometry) -> Result<u32> {
        let software =
            geometry.client().status().await?.device.is_none_or(|device| device.software);
        Ok(self.samples.unwrap_or(if software { 16 } else { 128 }))
    }

    async fn occlusion(
        &self,
        geometry: &Geometry,
        (points, normals): Surface,
        samples: u32,
    ) -> Result<Vec<[f32; 3]>> {
        let [low, high] = model::bounds(geometry);
        let radius = self.radius.unwrap_or(0.1 * low.distance(high));
        let rays = Rays::hemispheres(&points, &normals, samples, 0).t_max(radius as f32);
        let open = geometry.ambient_occlusion(&rays).progress(progress("occlusion")).await?;
        Ok(open.into_iter().map(|open| [picture::srgb((open * open) as f32); 3]).collect())
    }
}

/// The points that were hit, and their normals on the side that was seen.
pub type Surface = (Vec<[f64; 3]>, Vec<[f32; 3]>);

pub fn surface(hits: &Hits, eye: DVec3) -> Surface {
    let pixels = hits.point.to_f64().into_iter().zip(&hits.normal).zip(&hits.hit);
    let seen = pixels.filter(|&(_, &hit)| hit);
    seen.map(|((point, &normal), _)| (point, facing(normal, point, eye))).unzip()
}

/// The normal at `point`, on the side of `eye`.
pub fn facing(normal: [f32; 3], point: [f64; 3], eye: DVec3) -> [f32; 3] {
    let faces_away = Vec3::from(normal).as_dvec3().dot(eye - DVec3::from(point)) < 0.0;
    if faces_away { normal.map(|value| -value) } else { normal }
}

fn depths(hits: &Hits) -> Vec<[f32; 3]> {
    let ranges = || hits.t.iter().copied().filter(|t| t.is_finite());
    let (near, far) = (ranges().fold(f32::MAX, f32::min), ranges().fold(0.0, f32::max));
    let grey = |t: f32| 1.0 - 0.8 * (t - near) / (far - near).max(f32::MIN_POSITIVE);
    ranges().map(|t| [grey(t); 3]).collect()
}
