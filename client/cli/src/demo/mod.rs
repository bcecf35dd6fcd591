//! `raycast demo`.

mod island;
mod shading;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Args;
use glam::Vec3;
use indicatif::HumanCount;
use serde_json::json;

use self::{island::Island, shading::Tracer};
use crate::{
    output::Output,
    parse, picture,
    report::{Report, bar, ray_rate},
    server::Server,
    status,
};

/// Pictures are this many times 16 × 9 pixels.
const PROBE_SCALE: u32 = 8;
const LEAST_SCALE: u32 = 10;
const MOST_SCALE: u32 = 120;
/// A slow device gets a smaller picture rather than fewer passes than this.
const LEAST_PASSES: u32 = 4;
const MOST_PASSES: u32 = 12;

/// Draw a built-in scene with sun shadows and ambient occlusion, and print the rate
#[derive(Args)]
#[command(after_help = "Example:\n  raycast demo -o demo.png")]
pub struct Demo {
    /// The picture to write
    #[arg(short, long, value_name = "FILE.png", default_value = "demo.png")]
    output: PathBuf,
    /// About the longest that tracing may take; the picture's size follows from it
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = parse::duration)]
    time: Duration,
}

impl Demo {
    pub async fn run(self, server: &Server) -> Result<Report> {
        let output = Output::new(&self.output, &["png"], &[])?;
        let client = server.connect().await?;
        let status = client.status().await?;
        let software = status.device.as_ref().is_none_or(|device| device.software);
        let island = Island::upload(&client).await?;
        let tracer = || Tracer::new(&island, if software { 2 } else { 64 });

        // The first pass has the daemon compile its kernels; the second shows their speed.
        tracer().pass([16, 9], 0).await?;
        let mut probe = tracer();
        probe.pass([16 * PROBE_SCALE, 9 * PROBE_SCALE], 0).await?;
        let budget = self.time.saturating_sub(probe.time);
        let affordable =
            budget.div_duration_f64(probe.time * LEAST_PASSES).sqrt() * f64::from(PROBE_SCALE);
        let scale =
            if software { (affordable as u32).clamp(LEAST_SCALE, MOST_SCALE) } else { MOST_SCALE };
        let size @ [width, height] = [16 * scale, 9 * scale];

        let mut tracer = tracer();
        let mut sums = vec![Vec3::ZERO; (width * height) as usize];
        let mut passes = 0;
        let bar = bar("tracing", 1000);
        while passes < MOST_PASSES && tracer.time * (passes + 1) <= budget * passes {
            let colours = tracer.pass(size, passes).await?;
            sums.iter_mut().zip(colours).for_each(|(sum, colour)| *sum += colour);
            passes += 1;
            let done = tracer
                .time
                .div_duration_f64(budget)
                .max(f64::from(passes) / f64::from(MOST_PASSES));
            bar.set_position((1000.0 * done) as u64);
        }
        drop(bar);
        let (rays, seconds) = (tracer.rays, tracer.time.as_secs_f64());
        let (triangles, instances) =
            (island.scene.triangle_count(), island.scene.instances().len());
        island.scene.close().await?;
        let pixels = sums.into_iter().map(|sum| shading::develop(sum / passes as f32));
        picture::write(&output, size, pixels.map(picture::bytes).collect()).await?;

        let (path, device) = (output.path.display().to_string(), status::device(&status));
        Ok(Report {
            text: format!(
                "wrote {path}: {width}x{height}, {} triangles in {} instances\n{} rays in {seconds:.2} s: {} on {device}",
                HumanCount(triangles),
                HumanCount(instances as u64),
                HumanCount(rays),
                ray_rate(rays as f64 / seconds),
            ),
            json: json!({
                "output": path, "width": width, "height": height, "triangles": triangles,
                "instances": instances, "rays": rays, "seconds": seconds, "device": device,
            }),
        })
    }
}
