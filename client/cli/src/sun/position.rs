//! Where the sun is, by NREL's Solar Position Algorithm (Reda and Andreas, 2004).

use anyhow::Result;
use glam::DVec3;
use solar_positioning::{
    Location, RefractionCorrection, SolarPositions, delta_t, time::JulianDate,
};

const SECONDS_PER_DAY: f64 = 86_400.0;
const JULIAN_DAY_OF_1970: f64 = 2_440_587.5;

pub struct Position {
    /// The unit vector (east, north, up) to the sun's centre, as refraction shows it.
    pub direction: DVec3,
    /// In astronomical units.
    pub distance: f64,
}

/// The sun from sea level at a Unix time, or `None` if its centre is under the horizon.
pub fn above_horizon(place: Location, seconds: f64) -> Result<Option<Position>> {
    let days = seconds / SECONDS_PER_DAY;
    let delta_t = delta_t::estimate(1970.0 + days / 365.2425)?;
    let time = JulianDate::new(JULIAN_DAY_OF_1970 + days, delta_t)?;
    let sun = SolarPositions::new().for_time_from_julian(time)?;
    let seen = sun.at(place, 0.0, Some(RefractionCorrection::standard()))?;
    let (up, level) = seen.elevation_angle().to_radians().sin_cos();
    let (east, north) = seen.azimuth().to_radians().sin_cos();
    Ok((up > 0.0).then(|| Position {
        direction: DVec3::new(level * east, level * north, up),
        distance: sun.earth_radius_vector().unwrap_or(1.0),
    }))
}
