//! Sunlight under a cloudless sky at sea level: Ineichen and Perez, "A new airmass independent
//! formulation for the Linke turbidity coefficient", 2002.

use super::position::Position;

/// W/m² at one astronomical unit.
const SOLAR_CONSTANT: f64 = 1366.1;
/// Linke's measure of haze; 3 is usual for the countryside in middle latitudes.
const TURBIDITY: f64 = 3.0;

/// The direct normal and the diffuse horizontal irradiance, in W/m².
pub fn irradiance(sun: &Position) -> [f64; 2] {
    let (cosine, in_space) = (sun.direction.z, SOLAR_CONSTANT / sun.distance.powi(2));
    // Kasten and Young, 1989.
    let elevation = cosine.asin().to_degrees();
    let air_mass = 1.0 / (cosine + 0.50572 * (6.07995 + elevation).powf(-1.6364));

    let global = 0.868 * in_space * cosine * (-0.0387 * air_mass * TURBIDITY).exp();
    let beam = 0.827 * in_space * (-0.09 * air_mass * (TURBIDITY - 1.0)).exp();
    let most_direct_share = 1.0 - (0.1 - 0.2 * (-TURBIDITY).exp()) / 0.982;
    let direct = beam.min(global * most_direct_share / cosine);
    [direct, global - direct * cosine]
}
