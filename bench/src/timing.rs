//! How work is timed.
//!
//! A GPU's clock follows its load. An H100's sinks to a sixth of its top within a fraction of a
//! second of idling, as it does while the host makes rays or checks answers. So every tracer on the
//! device is timed only once the same [`Heater`] has brought the clock back up.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::Result;
use glam::Vec3;
use rand::Rng;
use raycastd_engine::{Engine, Preset};

use crate::ours::Ours;
use crate::rays::{seeded, uniform_direction};
use crate::scene::Mesh;
use crate::tracer::{Tracer, ray};

/// How long a GPU may take to go from idle to its top clock.
const RAMP: Duration = Duration::from_millis(1500);
/// The heater's speed is the median over this long.
const BURST: Duration = Duration::from_millis(20);
/// The clock is up when the heater takes at most this many times its best.
const SETTLED: f64 = 1.03;

#[derive(Clone, Copy)]
pub struct Timing<'a> {
    /// Timed runs, of which the median counts. With none, the warm-up's time does.
    pub runs: u32,
    pub heater: Option<&'a Heater>,
}

impl Timing<'_> {
    /// For work whose time does not matter.
    pub const ONCE: Self = Self { runs: 0, heater: None };

    pub fn at_most(self, runs: u32) -> Self {
        Self { runs: self.runs.min(runs), ..self }
    }

    /// The seconds that `run` reports, when it runs back to back from the warm-up on.
    pub fn kernel(self, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
        if let Some(heater) = self.heater {
            heater.heat()?;
            median_over(heater.warm_up, &mut run)?;
        }
        self.median(run)
    }

    /// The seconds that `run` reports, where runs are too short or far apart to hold the clock up.
    pub fn build(self, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
        self.median(|| self.heater.map_or(Ok(()), Heater::heat).and_then(|()| run()))
    }

    /// The seconds that `run` reports after one warm-up, with no regard to the device.
    pub fn median(self, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
        let warm_up = run()?;
        Ok(middle((0..self.runs).map(|_| run()).collect::<Result<_>>()?).unwrap_or(warm_up))
    }
}

fn middle(mut seconds: Vec<f64>) -> Option<f64> {
    seconds.sort_by(f64::total_cmp);
    seconds.get(seconds.len() / 2).copied()
}

/// The median of what `run` reports when it is repeated for `time`.
fn median_over(time: Duration, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (start, mut seconds) = (Instant::now(), Vec::new());
    while seconds.is_empty() || start.elapsed() < time {
        seconds.push(run()?);
    }
    Ok(middle(seconds).unwrap_or_default())
}

/// A fixed batch on an engine of its own, which both raises the clock and shows where it is.
pub struct Heater {
    ours: RefCell<Ours>,
    ray_count: usize,
    best_seconds: Cell<Option<f64>>,
    /// How long a kernel then runs before it is timed.
    warm_up: Duration,
}

impl Heater {
    pub fn new(engine: Engine, warm_up: Duration) -> Result<Self> {
        const FACES: u32 = 20_000;
        let ray_count = engine.info().full_slice_rays as usize;
        let triangles = seeded(FACES as usize, |_, rng| {
            let centre = Vec3::from(rng.random::<[f32; 3]>());
            [(); 3].map(|()| (centre + 0.02 * uniform_direction(rng)).to_array())
        });
        let faces = (0..FACES).map(|face| [0, 1, 2].map(|corner| 3 * face + corner)).collect();
        let rays = seeded(ray_count, |_, rng| {
            ray(rng.random::<[f32; 3]>().into(), uniform_direction(rng), f32::INFINITY)
        });
        let mut ours = Ours::new(engine, ray_count)?;
        let soup = Mesh { vertices: triangles.into_flattened(), faces };
        ours.build_mesh(&soup, Preset::Default, Timing::ONCE)?;
        ours.trace(&rays, false, Timing::ONCE)?;
        Ok(Self { ours: ours.into(), ray_count, best_seconds: None.into(), warm_up })
    }

    /// Traces until that is as fast as it has been, or else for a whole [`RAMP`], whose end then
    /// sets the mark.
    fn heat(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            let seconds =
                median_over(BURST, || self.ours.borrow_mut().trace_again(self.ray_count))?;
            let best = self.best_seconds.get().filter(|best| seconds <= SETTLED * best);
            if best.is_some() || start.elapsed() >= RAMP {
                self.best_seconds.set(Some(best.map_or(seconds, |best| best.min(seconds))));
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_leaves_out_the_warm_up() {
        let median = |runs| {
            let mut times = [100.0, 3.0, 1.0, 2.0].into_iter();
            Timing { runs, heater: None }.kernel(|| Ok(times.next().unwrap())).unwrap()
        };
        assert_eq!((median(3), median(0)), (2.0, 100.0));
    }
}
