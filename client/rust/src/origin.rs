//! The f64 origin that a geometry's f32 coordinates are relative to.

use bytemuck::Pod;
use raycastd_model::geometry::Bounds;

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

/// A coordinate: `f32` or `f64`.
pub trait Real: sealed::Sealed + Pod + Into<f64> + Send + Sync {}
impl Real for f32 {}
impl Real for f64 {}

pub(crate) fn choose(bounds: Option<Bounds>) -> [f64; 3] {
    bounds.map_or([0.0; 3], Bounds::origin)
}

/// `point - origin`, rounded once.
#[inline]
pub(crate) fn relative<R: Real>(point: [R; 3], origin: [f64; 3]) -> [f32; 3] {
    std::array::from_fn(|axis| (point[axis].into() - origin[axis]) as f32)
}

/// `point + origin`.
#[inline]
pub(crate) fn absolute<R: Real>(point: [R; 3], origin: [f64; 3]) -> [f64; 3] {
    std::array::from_fn(|axis| point[axis].into() + origin[axis])
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn each_axis_gets_an_origin_only_when_far_from_zero() {
        let bounds = [[500_000.0, -30.0, 1.0], [500_100.0, -20.0, 2.5]];
        assert_eq!(choose(Bounds::of(bounds)), [500_050.0, -25.0, 0.0]);
        assert_eq!(choose(Bounds::of([[-1.0, 0.0, 1e300], [1.0, 0.0, 1e300]])), [0.0; 3]);
        assert_eq!(choose(Bounds::of([[f64::NAN; 3], [f64::INFINITY; 3]])), [0.0; 3]);
        assert_eq!(choose(None), [0.0; 3]);
    }

    #[test]
    fn f32_vertices_never_move() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..10_000 {
            let scale = random.random_range(-1.0..1.0) * 2f32.powi(random.random_range(-20..30));
            let points: [[f32; 3]; 4] =
                [(); 4].map(|()| [(); 3].map(|()| scale * random.random_range(1.0..2.5)));
            let origin = choose(Bounds::of(points.iter().map(|point| point.map(f64::from))));
            for point in points {
                assert_eq!(absolute(relative(point, origin), origin), point.map(f64::from));
            }
        }
    }
}
