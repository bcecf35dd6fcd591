//! Light for the demo: a low sun, the sky through ambient occlusion, and reflections in the sea.

use std::time::{Duration, Instant};

use anyhow::Result;
use glam::{DVec3, Vec3};
use raycastd_client::{Call, Field, Hits, NO_ID, Pinhole, Rays, look_at};

use super::island::{Island, LAND, SEA};
use crate::picture::srgb;

const EYE: Vec3 = Vec3::new(10.0, 19.0, 74.0);
const TARGET: Vec3 = Vec3::new(-1.0, 5.5, 0.0);
const FOV_DEGREES: f64 = 31.0;
const SUN: Vec3 = Vec3::new(-0.78, 0.46, 0.42);
const SUNLIGHT: Vec3 = Vec3::new(2.9, 2.2, 1.45);
const SKYLIGHT: Vec3 = Vec3::new(0.42, 0.54, 0.78);
const OCCLUSION_RANGE: f32 = 7.0;
const FIELDS: &[Field] = &[Field::T, Field::Instance, Field::Normal];

/// Traces passes, and keeps count of their rays and of the time spent waiting for them.
pub struct Tracer<'a> {
    island: &'a Island,
    samples: u32,
    pub rays: u64,
    pub time: Duration,
}

/// What one pixel sees.
struct Spot {
    pixel: usize,
    instance: u32,
    point: Vec3,
    normal: Vec3,
}

impl<'a> Tracer<'a> {
    /// `samples` is the number of occlusion rays for each pixel in a pass.
    pub fn new(island: &'a Island, samples: u32) -> Self {
        Self { island, samples, rays: 0, time: Duration::ZERO }
    }

    /// One sample of each pixel, as linear light. Each pass moves the pixels and the sun a little,
    /// which smooths edges and softens shadows.
    pub async fn pass(&mut self, [width, height]: [u32; 2], number: u32) -> Result<Vec<Vec3>> {
        let scene = &self.island.scene;
        // The steps of the plastic number spread any count of points evenly over a square.
        let [dx, dy] = [0.754_877_666, 0.569_840_291]
            .map(|step| (0.5 + step * f64::from(number)).fract() - 0.5);
        let mut camera = Pinhole::with_fov(width, height, FOV_DEGREES.to_radians());
        camera.centre = [camera.centre[0] + dx, camera.centre[1] + dy];
        let pose = look_at(EYE.as_dvec3().into(), TARGET.as_dvec3().into(), DVec3::Y.into())?;
        let sun = (SUN + 0.03 * Vec3::new(0.0, dy as f32, dx as f32)).normalize();
        let direction = |pixel: usize| {
            let x = ((pixel % width as usize) as f64 - camera.centre[0]) / camera.focal[0];
            let y = ((pixel / width as usize) as f64 - camera.centre[1]) / camera.focal[1];
            Vec3::from(pose.map(|row| (row[0] * x + row[1] * y + row[2]) as f32)).normalize()
        };

        let rays = Rays::pinhole(camera, pose);
        let hits = self.timed(&rays, scene.closest(&rays, FIELDS)).await?;
        let directions: Vec<Vec3> = (0..hits.t.len()).map(direction).collect();
        let (sea, land): (Vec<_>, Vec<_>) =
            spots(&hits, |pixel| (EYE, directions[pixel])).partition(|spot| spot.instance == SEA);

        let mut colours: Vec<Vec3> = directions.iter().map(|&direction| sky(direction)).collect();
        let sunlight = self.sunlight(&land, sun).await?;
        let openness = self.openness(&land, width as usize, number).await?;
        for ((spot, sunlight), open) in land.iter().zip(sunlight).zip(openness) {
            colours[spot.pixel] =
                self.colour(spot) * (sunlight + skylight(spot.normal) * open * open);
        }
        let sunlight = self.sunlight(&sea, sun).await?;
        let reflections = self.reflections(&sea, &directions, sun).await?;
        for ((spot, sunlight), reflection) in sea.iter().zip(sunlight).zip(reflections) {
            let direction = directions[spot.pixel];
            let mirror = 0.12 + 0.88 * (1.0 + direction.y).powi(5);
            let water = (self.colour(spot) * (0.6 * sunlight + SKYLIGHT)).lerp(reflection, mirror);
            let haze = 1.0 - (-(spot.point.distance(EYE) / 600.0).powi(2)).exp();
            colours[spot.pixel] = water.lerp(sky(direction), haze);
        }
        Ok(colours)
    }

    async fn sunlight(&mut self, spots: &[Spot], sun: Vec3) -> Result<Vec<Vec3>> {
        let facing = |spot: &&Spot| spot.normal.dot(sun) > 0.0;
        let points: Vec<_> = spots.iter().filter(facing).map(Spot::lifted).collect();
        let rays = Rays::new(&points, sun.to_array()).mask(LAND);
        let mut shadows = self.timed(&rays, self.island.scene.occluded(&rays)).await?.into_iter();
        let light = |spot| match facing(&spot) && shadows.next() == Some(false) {
            true => SUNLIGHT * spot.normal.dot(sun),
            false => Vec3::ZERO,
        };
        Ok(spots.iter().map(light).collect())
    }

    /// Ambient occlusion, averaged over neighbouring pixels that show the same side of one thing.
    async fn openness(&mut self, spots: &[Spot], width: usize, seed: u32) -> Result<Vec<f32>> {
        let points: Vec<_> = spots.iter().map(Spot::lifted).collect();
        let normals: Vec<_> = spots.iter().map(|spot| spot.normal.to_array()).collect();
        let rays = Rays::hemispheres(&points, &normals, self.samples, seed)
            .offset(0.0)
            .t_max(OCCLUSION_RANGE);
        let open = self.timed(&rays, self.island.scene.ambient_occlusion(&rays)).await?;

        let mut spot_at = vec![None; spots.last().map_or(0, |spot| spot.pixel + 1)];
        for (index, spot) in spots.iter().enumerate() {
            spot_at[spot.pixel] = Some(index);
        }
        let reach: isize = if self.samples < 16 { 2 } else { 0 };
        let smoothed = spots.iter().map(|spot| {
            let steps = (-reach..=reach)
                .flat_map(|y| (-reach..=reach).map(move |x| y * width as isize + x));
            let (sum, count) = steps
                .filter_map(|step| *spot_at.get(spot.pixel.checked_add_signed(step)?)?)
                .filter(|&other| {
                    spots[other].instance == spot.instance
                        && spots[other].normal.dot(spot.normal) > 0.9
                })
                .fold((0.0, 0.0), |(sum, count), other| (sum + open[other], count + 1.0));
            (sum / count) as f32
        });
        Ok(smoothed.collect())
    }

    /// What the rippled sea mirrors, lit without shadows.
    async fn reflections(
        &mut self,
        sea: &[Spot],
        directions: &[Vec3],
        sun: Vec3,
    ) -> Result<Vec<Vec3>> {
        let points: Vec<_> = sea.iter().map(Spot::lifted).collect();
        let bounce = |spot: &Spot| directions[spot.pixel].reflect(ripple(spot.point)).to_array();
        let bounces: Vec<_> = sea.iter().map(bounce).collect();
        let rays = Rays::new(&points, &bounces).mask(LAND);
        let hits = self.timed(&rays, self.island.scene.closest(&rays, FIELDS)).await?;
        let mut colours: Vec<_> = bounces.iter().map(|&bounce| sky(bounce.into())).collect();
        for spot in spots(&hits, |ray| (points[ray].into(), bounces[ray].into())) {
            let light = SUNLIGHT * spot.normal.dot(sun).max(0.0) + skylight(spot.normal);
            colours[spot.pixel] = 0.7 * self.colour(&spot) * light;
        }
        Ok(colours)
    }

    fn colour(&self, spot: &Spot) -> Vec3 {
        self.island.colours[spot.instance as usize]
    }

    async fn timed<'c, T: Send + 'c>(&mut self, rays: &Rays<'c>, call: Call<'c, T>) -> Result<T> {
        let started = Instant::now();
        let answer = call.await?;
        self.time += started.elapsed();
        self.rays += rays.count()?;
        Ok(answer)
    }
}

impl Spot {
    fn lifted(&self) -> [f32; 3] {
        (self.point + 0.005 * self.normal).to_array()
    }
}

/// The hits of rays whose origin and direction `ray` gives.
fn spots(hits: &Hits, ray: impl Fn(usize) -> (Vec3, Vec3)) -> impl Iterator<Item = Spot> {
    (0..hits.t.len()).filter(|&pixel| hits.instance[pixel] != NO_ID).map(move |pixel| {
        let (origin, direction) = ray(pixel);
        let (point, normal) = (origin + hits.t[pixel] * direction, Vec3::from(hits.normal[pixel]));
        let normal = if normal.dot(direction) > 0.0 { -normal } else { normal };
        Spot { pixel, instance: hits.instance[pixel], point, normal }
    })
}

fn sky(direction: Vec3) -> Vec3 {
    let height = 1.0 - (-7.0 * direction.y.max(0.0)).exp();
    let horizon = Vec3::new(1.25, 0.86, 0.58).lerp(Vec3::new(0.80, 0.76, 0.80), 0.5 + direction.x);
    horizon.lerp(Vec3::new(0.16, 0.38, 0.78), height)
}

/// The sky from above, and a little warm light from the ground.
fn skylight(normal: Vec3) -> Vec3 {
    Vec3::new(0.50, 0.42, 0.36).lerp(SKYLIGHT, 0.5 + 0.5 * normal.y)
}

/// The sea's normal, calmer with distance so that the far waves do not shimmer.
fn ripple(at: Vec3) -> Vec3 {
    let wave = |x: f32, z: f32| {
        (x * at.x + z * at.z + 1.5 * (0.4 * z * at.x - 0.3 * x * at.z).sin()).sin()
    };
    let strength = 0.012 / (1.0 + (at.distance(EYE) / 90.0).powi(4));
    Vec3::new(wave(1.3, 0.9) + wave(-0.7, 2.1), 1.0 / strength, wave(0.3, 2.7) + wave(-0.5, 1.3))
        .normalize()
}

/// Linear light as sRGB, with highlights rolled off.
pub fn develop(light: Vec3) -> [f32; 3] {
    light.to_array().map(|value| srgb(1.0 - (-1.25 * value).exp()))
}
