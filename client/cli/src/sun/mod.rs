//! `raycast sun`.

mod calendar;
mod clear_sky;
mod compass;
mod epw;
mod exposure;
mod position;
mod sensors;
mod sky;

use std::{path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use glam::{DMat3, DVec3};
use serde_json::json;
use tokio::task::spawn_blocking;

use self::{
    calendar::{Calendar, Schedule},
    compass::Compass,
    exposure::{Exposure, Quantity},
    sensors::Sensors,
    sky::Sky,
};
use crate::{
    map::Map,
    model::{self, Uploaded},
    output::Output,
    palette,
    parse::{self, Misuse},
    picture,
    report::{Report, listing},
    server::Server,
};

/// Map the hours of direct sun, or the solar energy, on a model or on a grid
#[derive(Args)]
#[command(after_help = "Examples:
  raycast sun house.obj --place 48.2,16.4 --date 2026-03-21 --cell 0.5 -o hours.ply
  raycast sun site.stl --place -33.9,151.2 --date 2026-06-21 --between 9-15 --on grid -o plan.png
  raycast sun roofs.glb --epw vienna.epw --north 12 -o energy.vtk")]
pub struct Sun {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file
    mesh: PathBuf,
    /// A coloured .ply or .vtk file, a .csv or .npz table, or for a grid a .png plan
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What to measure [default: energy with --epw, else hours]
    #[arg(long)]
    quantity: Option<Quantity>,
    /// Where to measure
    #[arg(long, default_value = "faces")]
    on: Place,
    /// Cut faces until no edge is longer than this; or a grid's spacing [default: faces stay whole,
    /// and a grid has 128 cells on its longer side]
    #[arg(long, value_name = "SIZE", value_parser = parse::positive)]
    cell: Option<f64>,
    /// Make the grid level, at this coordinate along --up [default: it lies on top of the model]
    #[arg(long, value_name = "LEVEL", value_parser = parse::number, allow_hyphen_values = true)]
    height: Option<f64>,
    /// Two opposite corners of the ground that the grid covers [default: the model's]
    #[arg(long, value_name = "X,Y,Z,X,Y,Z", value_parser = parse::bounds, allow_hyphen_values = true)]
    bounds: Option<[DVec3; 2]>,
    /// Measure the sunnier side of each face, for models whose faces point any way
    #[arg(long)]
    two_sided: bool,
    /// Count the daytime records of --epw whose radiation is missing as dark
    #[arg(long, conflicts_with = "place")]
    skip_missing: bool,
    /// The values of the darkest and the brightest colour [default: 0 and the greatest value]
    #[arg(long, value_name = "LOW,HIGH", value_parser = parse::interval, allow_hyphen_values = true)]
    scale: Option<[f64; 2]>,
    #[command(flatten)]
    calendar: Calendar,
    #[command(flatten)]
    compass: Compass,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Place {
    /// The centre of each triangle, on its front
    Faces,
    /// Each vertex
    Vertices,
    /// A grid of points that face up
    Grid,
}

impl Sun {
    pub async fn run(self, server: &Server) -> Result<Report> {
        let inputs: Vec<_> =
            self.calendar.epw.as_deref().into_iter().chain([&*self.mesh]).collect();
        let output = Output::new(&self.output, &["ply", "vtk", "csv", "npz", "png"], &inputs)?;
        self.check_flags(&output)?;
        let axes = self.compass.axes(&self.mesh)?;
        let (schedule, sky) = self.sky().await?;
        let model = Uploaded::new(server, &self.mesh).await?;
        let geometry = model.geometry();
        self.compass.warn_if_on_its_side(axes.z_axis, model::bounds(geometry));
        let Sensors { points, normals, vertices, faces, size } =
            self.sensors(&model, axes.z_axis).await?;

        let started = Instant::now();
        let quantity = self.quantity();
        let exposure = Exposure { geometry, axes, sky: &sky, quantity, points: &points };
        let layers = match self.two_sided {
            true => exposure.of_sunnier_sides(&normals).await?,
            false => exposure.of_fronts(&normals).await?,
        };
        let seconds = started.elapsed().as_secs_f64();
        model.close().await?;

        let values = &layers[0].1;
        let greatest = palette::range(values)[1];
        let scale = self.scale.unwrap_or([0.0, greatest]);
        let colours = palette::rising(values, scale);
        let mut report = self.report(values, scale, axes, &schedule, &sky);
        report.json["seconds"] = json!(seconds);
        report.json["size"] = json!(size);
        match size.filter(|_| output.extension == "png") {
            Some(size) => picture::write(&output, size, colours).await?,
            None => {
                let on_faces = self.on == Place::Faces;
                Map { points: vertices, faces, on_faces, layers, colours }.save(&output).await?;
            }
        }
        if sky.hours.is_empty() {
            eprintln!("raycast: the sun is under the horizon for all of that time");
        } else if greatest == 0.0 {
            let flag = if self.on == Place::Grid { "--height" } else { "--two-sided" };
            eprintln!("raycast: no sunlight reaches any point; see --up and {flag}");
        }
        Ok(report)
    }

    fn quantity(&self) -> Quantity {
        let usual = if self.calendar.epw.is_some() { Quantity::Energy } else { Quantity::Hours };
        self.quantity.unwrap_or(usual)
    }

    fn check_flags(&self, output: &Output) -> Result<(), Misuse> {
        let message = match self.on {
            Place::Grid if self.two_sided => "--two-sided is for faces and vertices, not a grid",
            Place::Grid => return Ok(()),
            _ if self.height.is_some() || self.bounds.is_some() => {
                "--height and --bounds are for --on grid"
            }
            _ if output.extension == "png" => "a .png plan needs --on grid",
            _ => return Ok(()),
        };
        Err(Misuse(message.into()))
    }

    async fn sky(&self) -> Result<(Schedule, Sky)> {
        let calendar = self.calendar.clone();
        let work = move || {
            let schedule = calendar.schedule()?;
            Sky::new(&schedule).map(|sky| (schedule, sky))
        };
        let (schedule, sky) = spawn_blocking(work).await??;
        let Some(path) = self.calendar.epw.as_deref() else { return Ok((schedule, sky)) };
        let name = path.display();
        if let (Some(line), Quantity::Energy) = (sky.missing.first(), self.quantity()) {
            let gaps = format!(
                "{name}: line {line}: the radiation is missing (9999, negative or empty); \
                 daytime records without it: {}",
                sky.missing.len()
            );
            ensure!(self.skip_missing, "{gaps}; --skip-missing counts them as dark");
            eprintln!("raycast: {gaps}; they count as dark");
        }
        // Steps that just miss a sunrise lose far less than this.
        if sky.direct_at_night > 0.03 * sky::total(&sky.direct) {
            eprintln!(
                "raycast: {name} has direct sun at night, which is left out; \
                 check the longitude and time zone on its first line"
            );
        }
        Ok((schedule, sky))
    }

    async fn sensors(&self, model: &Uploaded, up: DVec3) -> Result<Sensors> {
        let (geometry, on, cell) = (model.geometry(), self.on, self.cell);
        if on == Place::Grid {
            return Sensors::on_grid(geometry, up, self.bounds, cell, self.height).await;
        }
        sensors::check_count(geometry.triangle_count() as f64, "try --on grid")?;
        let (file, two_sided) = (model.file.clone(), self.two_sided);
        let work = move || {
            if !two_sided && !file.summary().oriented {
                eprintln!(
                    "raycast: the model's faces disagree which side is out, and those that \
                     point inwards stay dark; try --two-sided"
                );
            }
            let mut mesh = file.flatten()?;
            if let Some(cell) = cell {
                mesh = sensors::subdivide(mesh, cell)?;
            }
            Ok(if on == Place::Faces {
                Sensors::on_faces(mesh)
            } else {
                Sensors::on_vertices(mesh)
            })
        };
        spawn_blocking(work).await?
    }

    /// It repeats each convention, since a wrong one gives a map that looks right.
    fn report(
        &self,
        values: &[f32],
        scale: [f64; 2],
        axes: DMat3,
        schedule: &Schedule,
        sky: &Sky,
    ) -> Report {
        let (unit, source) = match (self.quantity(), &self.calendar.epw) {
            (Quantity::Hours, _) => ("hours", "of direct sun"),
            (Quantity::Energy, Some(_)) => ("kWh/m²", "by the weather file"),
            (Quantity::Energy, None) => ("kWh/m²", "under a cloudless sky"),
        };
        let (path, count) = (self.output.display().to_string(), values.len());
        let ([least, greatest], daylight) = (palette::range(values), sky::total(&sky.hours));
        let Schedule { place, clock, day_count, step, .. } = schedule;
        let (latitude, longitude) = (place.latitude, place.longitude);
        let (north, up) = (compass::name(axes.y_axis), compass::name(axes.z_axis));
        let angle = |degrees: f64, [plus, minus]: [char; 2]| {
            format!("{}° {}", degrees.abs(), if degrees < 0.0 { minus } else { plus })
        };
        let site = [angle(latitude, ['N', 'S']), angle(longitude, ['E', 'W'])].join(", ");
        let rows = listing(&[
            ("values", format!("{least:.2} to {greatest:.2} {unit} {source}")),
            ("colours", format!("violet at {:.2} to yellow at {:.2}", scale[0], scale[1])),
            ("place", format!("{site}, on the clock of {clock}")),
            ("days", format!("{day_count}, with the sun up for {daylight:.2} hours")),
            ("model", format!("up is {up}, north is {north}")),
        ]);
        Report {
            text: format!("wrote {path}: {count} points\n{rows}"),
            json: json!({
                "output": path, "points": count, "unit": unit, "min": least, "max": greatest,
                "scale": scale, "latitude": latitude, "longitude": longitude, "time_zone": clock,
                "days": day_count, "step_seconds": step, "daylight_hours": daylight,
                "up": axes.z_axis.to_array(), "north": axes.y_axis.to_array(),
            }),
        }
    }
}
