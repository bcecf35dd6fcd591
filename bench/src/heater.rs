//! A fixed batch on an vulkan of its own, which both raises the clock and shows where it is.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::Result;
use glam::Vec3;
use rand::Rng;
use raycastd_backend::Backend;
use raycastd_model::Preset;
use raycastd_vulkan::Vulkan;

use crate::ours::Ours;
use crate::random::{seeded, uniform_direction};
use crate::scene::Mesh;
use crate::timing::{Heater, Timing, median_over};
use crate::tracer::{Tracer, ray};

/// How long a GPU may take to go from idle to its top clock.
const RAMP: Duration = Duration::from_millis(1500);
/// The heater's speed is the median over this long.
const BURST: Duration = Duration::from_millis(20);
/// The clock is up when the heater takes at most this many times its best.
const SETTLED: f64 = 1.03;

/// Each call of the heater traces until that is as fast as it has been, or else for a whole
/// [`RAMP`], whose end then sets the mark.
pub fn new(vulkan: Vulkan) -> Result<Box<Heater>> {
    const FACES: u32 = 20_000;
    let ray_count = vulkan.capabilities().full_slice_rays as usize;
    let triangles = seeded(FACES as usize, |_, rng| {
        let centre = Vec3::from(rng.random::<[f32; 3]>());
        [(); 3].map(|()| (centre + 0.02 * uniform_direction(rng)).to_array())
    });
    let faces = (0..FACES).map(|face| [0, 1, 2].map(|corner| 3 * face + corner)).collect();
    let rays = seeded(ray_count, |_, rng| {
        ray(rng.random::<[f32; 3]>().into(), uniform_direction(rng), f32::INFINITY)
    });
    let mut ours = Ours::new(vulkan, ray_count)?;
    let soup = Mesh { vertices: triangles.into_flattened(), faces };
    ours.build_mesh(&soup, Preset::Default, Timing::ONCE)?;
    ours.trace(&rays, false, Timing::ONCE)?;

    let (ours, best_seconds) = (RefCell::new(ours), Cell::new(None::<f64>));
    Ok(Box::new(move || {
        let start = Instant::now();
        loop {
            let seconds = median_over(BURST, || ours.borrow_mut().trace_again(ray_count))?;
            let best = best_seconds.get().filter(|best| seconds <= SETTLED * best);
            if best.is_some() || start.elapsed() >= RAMP {
                best_seconds.set(Some(best.map_or(seconds, |best| best.min(seconds))));
                return Ok(());
            }
        }
    }))
}
