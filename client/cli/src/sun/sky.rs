//! All that a schedule's sky sends down, as weighted directions (east, north, up).

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use glam::DVec3;

use super::{
    calendar::{Schedule, Stretch},
    clear_sky,
    position::{self, Position},
};
use crate::parse::Misuse;

/// Nearly two years of minutes.
const MAX_STEPS: f64 = 1e6;
const DOME_DIRECTIONS: u32 = 1024;
/// Watt-seconds.
const KILOWATT_HOUR: f64 = 3.6e6;

#[derive(Default)]
pub struct Sky {
    /// The positions of the sun, with the hours that each stands for.
    pub hours: Vec<Beam>,
    /// The positions of the sun, with the kWh/m² that each brings to a surface that faces it.
    pub direct: Vec<Beam>,
    /// The diffuse kWh/m² on open, level ground.
    diffuse: f64,
    /// The direct kWh/m² that weather records give while the sun is down.
    pub direct_at_night: f64,
    /// The lines of the daytime records that have no radiation.
    pub missing: Vec<usize>,
}

pub type Beam = (DVec3, f64);

impl Sky {
    pub fn new(schedule: &Schedule) -> Result<Self> {
        let steps: f64 = schedule.stretches.iter().map(|one| step_count(one.span, schedule)).sum();
        ensure!(
            steps <= MAX_STEPS,
            Misuse(format!(
                "{steps} steps are over the limit of {MAX_STEPS}; give a longer --step or fewer days"
            ))
        );
        let mut sky = Self::default();
        for stretch in &schedule.stretches {
            sky.add(stretch, schedule)?;
        }
        Ok(sky)
    }

    fn add(&mut self, Stretch { span, record }: &Stretch, schedule: &Schedule) -> Result<()> {
        let (suns, seconds) = daylight(*span, schedule)?;
        self.hours.extend(suns.iter().map(|sun| (sun.direction, seconds / 3600.0)));
        let Some((record, whole)) = record else {
            for sun in suns {
                let [direct, diffuse] = clear_sky::irradiance(&sun);
                self.direct.push((sun.direction, direct * seconds / KILOWATT_HOUR));
                self.diffuse += diffuse * seconds / KILOWATT_HOUR;
            }
            return Ok(());
        };
        let Some([direct, diffuse]) = record.irradiance else {
            self.missing.extend((!suns.is_empty()).then_some(record.line));
            return Ok(());
        };
        self.diffuse += diffuse * length(*span) / KILOWATT_HOUR;

        // A record's direct light all arrives in the part of it that has the sun up.
        let mut lit_seconds = suns.len() as f64 * seconds;
        for rest in [[whole[0], span[0]], [span[1], whole[1]]] {
            let (suns, seconds) = daylight(rest, schedule)?;
            lit_seconds += suns.len() as f64 * seconds;
        }
        let energy = direct * length(*whole) / KILOWATT_HOUR;
        if lit_seconds == 0.0 {
            self.direct_at_night += energy;
        } else if energy > 0.0 {
            self.direct
                .extend(suns.iter().map(|sun| (sun.direction, energy * seconds / lit_seconds)));
        }
        Ok(())
    }

    /// The diffuse light as a dome of even brightness, on a Fibonacci spiral. The mean height of
    /// its directions is one half, so that level ground gets the whole.
    pub fn dome(&self) -> Vec<Beam> {
        let count = f64::from(DOME_DIRECTIONS);
        let beam = |number: f64| {
            let up = (number + 0.5) / count;
            let (east, north) = (number * PI * (3.0 - 5f64.sqrt())).sin_cos();
            let level = (1.0 - up * up).sqrt();
            (DVec3::new(level * east, level * north, up), 2.0 * self.diffuse / count)
        };
        (0..DOME_DIRECTIONS).map(f64::from).map(beam).filter(|beam| beam.1 > 0.0).collect()
    }
}

pub fn total(beams: &[Beam]) -> f64 {
    beams.iter().fold(0.0, |sum, beam| sum + beam.1)
}

fn length([start, end]: [i64; 2]) -> f64 {
    (end - start) as f64
}

fn step_count(span: [i64; 2], schedule: &Schedule) -> f64 {
    (length(span) / schedule.step).ceil()
}

/// Cuts a span into equal steps, and gives the sun in the middle of each that has it up, and a
/// step's seconds.
fn daylight(span: [i64; 2], schedule: &Schedule) -> Result<(Vec<Position>, f64)> {
    let count = step_count(span, schedule);
    let seconds = length(span) / count.max(1.0);
    let middles = (0..count as u32).map(|step| span[0] as f64 + (f64::from(step) + 0.5) * seconds);
    let suns = middles.filter_map(|time| position::above_horizon(schedule.place, time).transpose());
    Ok((suns.collect::<Result<_>>()?, seconds))
}
