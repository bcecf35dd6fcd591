//! `raycast render`.

mod frame;
mod labels;
mod shading;

use std::{collections::BTreeMap, path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use glam::{DVec3, Vec3};
use raycastd_client::{Field, Geometry, Hits, Rays};
use serde_json::json;

use self::{
    frame::{Frame, Values, seen},
    labels::Part,
};
use crate::{
    camera::Camera,
    model::{self, Uploaded},
    output::Output,
    palette,
    parse::{self, Misuse},
    report::{Report, progress, ray_rate},
    server::Server,
};

/// The text of a report lists this many labels, and its JSON all.
const LISTED_LABELS: usize = 20;

/// Draw a model as a picture, or as an array of depths, normals or labels
#[derive(Args)]
#[command(after_help = "Examples:
  raycast render part.stl -o part.png
  raycast render site.glb -o labels.npy --mode segmentation
  raycast render hall.obj -o hall.png --mode ao --size 1920x1080 --eye -7,1.5,0 --target 9,3,0")]
pub struct Render {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file
    mesh: PathBuf,
    /// A .png picture, an .npy array, or the points that are seen as .ply or .vtk
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What the pixels show
    #[arg(long, default_value = "normals")]
    mode: Mode,
    /// What segmentation tells apart [default: object]
    #[arg(long, value_name = "PART")]
    by: Option<Part>,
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// The normal of the side that is seen, as a colour
    Normals,
    /// The distance, from white (near) to dark grey (far); as numbers, along the camera's axis
    Depth,
    /// Ambient occlusion, in a picture under a soft lamp
    Ao,
    /// A number and a colour for each object or material
    Segmentation,
}

impl Render {
    pub async fn run(self, server: &Server) -> Result<Report> {
        let output = Output::new(&self.output, &["png", "npy", "ply", "vtk"], &[&self.mesh])?;
        ensure!(
            self.by.is_none() || self.mode == Mode::Segmentation,
            Misuse("--by is for --mode segmentation".into())
        );
        let model = Uploaded::new(server, &self.mesh).await?;
        let geometry = model.geometry();
        let view =
            self.camera.view(self.size, model::bounds(geometry), model::usual_up(&self.mesh))?;

        let started = Instant::now();
        let fields = self.fields(&output);
        let hits = geometry.closest(&view.rays, &fields).progress(progress("tracing")).await?;
        let hit_count = hits.hit.iter().filter(|&&hit| hit).count() as u64;
        let mut ray_count = hits.hit.len() as u64;
        let mut legend = Legend::new();
        let frame = match self.mode {
            Mode::Depth => Frame {
                colours: shading::ranges(&seen(&hits.t, &hits.hit)),
                values: Values::Depths(seen(&hits.depth, &hits.hit)),
            },
            Mode::Normals => {
                let normals = surface(&hits, view.eye).1;
                Frame { colours: shading::normals(&normals), values: Values::Normals(normals) }
            }
            Mode::Ao => {
                let (samples, surface) = (self.samples(geometry).await?, surface(&hits, view.eye));
                ray_count += hit_count * u64::from(samples);
                let open = self.openness(geometry, &surface, samples).await?;
                let colours = shading::occlusion(&open, &surface.1, view.pose);
                Frame { colours, values: Values::Openness(open) }
            }
            Mode::Segmentation => {
                let labels = self.by.unwrap_or_default().labels(&model.file, &hits);
                for &(label, name) in &labels {
                    legend.entry(label).or_insert_with(|| (name.to_owned(), 0)).1 += 1;
                }
                let labels: Vec<_> = labels.into_iter().map(|(label, _)| label).collect();
                let colours = labels.iter().copied().map(palette::distinct).collect();
                Frame { colours, values: Values::Labels(labels) }
            }
        };
        let seconds = started.elapsed().as_secs_f64();
        model.close().await?;

        frame.save(&hits, self.size, &output).await?;
        if hit_count == 0 {
            eprintln!("raycast: the camera sees nothing of the model");
        }
        let ([width, height], path) = (self.size, output.path.display().to_string());
        let mut report = Report {
            text: format!(
                "wrote {path}: {width}x{height}, {ray_count} rays at {}",
                ray_rate(ray_count as f64 / seconds)
            ),
            json: json!({
                "output": path, "width": width, "height": height, "eye": view.eye.to_array(),
                "rays": ray_count, "hits": hit_count, "seconds": seconds, "pose": view.pose,
                "focal": view.lens.focal, "centre": view.lens.centre,
            }),
        };
        if self.mode == Mode::Segmentation {
            add_legend(&mut report, &legend);
        }
        Ok(report)
    }

    fn fields(&self, output: &Output) -> Vec<Field> {
        let mut fields = match self.mode {
            Mode::Depth if output.extension == "png" => vec![Field::Hit, Field::T],
            Mode::Depth => vec![Field::Hit, Field::T, Field::Depth],
            Mode::Normals | Mode::Ao => return vec![Field::Hit, Field::Point, Field::Normal],
            Mode::Segmentation => vec![Field::Hit, Field::Instance, Field::Primitive],
        };
        fields.extend(matches!(output.extension, "ply" | "vtk").then_some(Field::Point));
        fields
    }

    async fn samples(&self, geometry: &Geometry) -> Result<u32> {
        let software =
            geometry.client().status().await?.device.is_none_or(|device| device.software);
        Ok(self.samples.unwrap_or(if software { 16 } else { 128 }))
    }

    async fn openness(
        &self,
        geometry: &Geometry,
        (points, normals): &Surface,
        samples: u32,
    ) -> Result<Vec<f32>> {
        let [low, high] = model::bounds(geometry);
        let radius = self.radius.unwrap_or(0.1 * low.distance(high));
        let rays = Rays::hemispheres(points, normals, samples, 0).t_max(radius as f32);
        let open = geometry.ambient_occlusion(&rays).progress(progress("occlusion")).await?;
        Ok(open.into_iter().map(|open| open as f32).collect())
    }
}

/// The name and the pixel count of each label that is seen.
type Legend = BTreeMap<i32, (String, u64)>;

fn add_legend(report: &mut Report, legend: &Legend) {
    for (label, (name, pixels)) in legend.iter().take(LISTED_LABELS) {
        report.text += &format!("\n{label:>4}  {name:?}, {pixels} pixels");
    }
    if legend.len() > LISTED_LABELS {
        report.text += &format!("\n--json lists all {} labels", legend.len());
    }
    let entry = |(&label, (name, pixels)): (&i32, &(String, u64))| {
        let colour = palette::distinct(label);
        json!({ "label": label, "name": name, "pixels": pixels, "colour": colour })
    };
    report.json["labels"] = legend.iter().map(entry).collect();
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
