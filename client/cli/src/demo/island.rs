//! The demo's scene: an island of basalt columns with trees and a round temple, in a calm sea.

use std::f64::consts::{FRAC_PI_2, TAU};

use anyhow::Result;
use glam::{DMat4, DQuat, DVec2, DVec3, Vec3};
use rand::{Rng, SeedableRng, rngs::StdRng};
use raycastd_client::{Client, Instance, Mesh, Scene};

use crate::shapes::lathe;

/// The sea's number in the scene. It is the plane y = 0.
pub const SEA: u32 = 0;
/// The mask of everything but the sea.
pub const LAND: u32 = 1;

const TEMPLE: DVec2 = DVec2::new(6.0, -4.0);
const TEMPLE_FLOOR: f64 = 10.0;
const MARBLE: Vec3 = Vec3::new(0.86, 0.82, 0.74);

pub struct Island {
    pub scene: Scene,
    /// Each instance's colour.
    pub colours: Vec<Vec3>,
}

impl Island {
    pub async fn upload(client: &Client) -> Result<Self> {
        let mut builder = Builder { client, instances: Vec::new(), colours: Vec::new() };
        let sea = builder.turn(4, &[(3000.0, 0.0), (0.0, 0.0)]).await?;
        builder.place(&sea, DVec3::ZERO, 1.0, Vec3::new(0.02, 0.20, 0.24));
        builder.instances[SEA as usize].mask = !LAND;
        builder.land().await?;
        builder.temple().await?;
        Ok(Self { scene: client.scene(&builder.instances).await?, colours: builder.colours })
    }
}

/// The height of the ground: three hills and some rocks out at sea, roughened by waves.
fn ground(at: DVec2) -> f64 {
    let hill = |x, z, radius: f64, height: f64| {
        height * (-at.distance_squared(DVec2::new(x, z)) / (radius * radius)).exp()
    };
    let hills = hill(TEMPLE.x, TEMPLE.y, 15.0, 13.0)
        + hill(-18.0, -6.0, 10.0, 7.5)
        + hill(-4.0, 13.0, 11.0, 3.0);
    let rocks =
        hill(31.0, 9.0, 4.0, 6.0) + hill(-33.0, 12.0, 3.5, 5.0) + hill(24.0, 20.0, 2.5, 3.5);
    let waves =
        (0.31 * at.x + 1.0).sin() * (0.27 * at.y).cos() + 0.5 * (0.6 * at.x - 0.5 * at.y).sin();
    hills + rocks + 0.6 * waves - 1.7
}

struct Builder<'a> {
    client: &'a Client,
    instances: Vec<Instance>,
    colours: Vec<Vec3>,
}

impl Builder<'_> {
    async fn turn(&self, sides: u32, profile: &[(f64, f64)]) -> Result<Mesh> {
        let mesh = lathe(sides, profile);
        Ok(self.client.mesh(&mesh.vertices, &mesh.faces).await?)
    }

    fn place(&mut self, mesh: &Mesh, at: DVec3, scale: f64, colour: Vec3) {
        self.stretch(mesh, at, DVec3::splat(scale), colour);
    }

    fn stretch(&mut self, mesh: &Mesh, at: DVec3, scale: DVec3, colour: Vec3) {
        let matrix = DMat4::from_scale_rotation_translation(scale, DQuat::IDENTITY, at);
        let transform = [0, 1, 2].map(|row| matrix.row(row).to_array());
        self.instances.push(Instance::new(mesh, transform).mask(LAND));
        self.colours.push(colour);
    }

    async fn land(&mut self) -> Result<()> {
        let column = self.turn(6, &[(0.97, 0.0), (0.97, 1.0), (0.0, 1.0)]).await?;
        let cap = self.turn(6, &[(0.99, -0.25), (0.99, 0.05), (0.86, 0.16), (0.0, 0.16)]).await?;
        let tiers = [
            (0.14, 0.0),
            (0.14, 0.6),
            (1.0, 0.6),
            (0.4, 1.7),
            (0.78, 1.7),
            (0.25, 2.7),
            (0.52, 2.7),
            (0.0, 3.9),
        ];
        let tree = self.turn(7, &tiers).await?;
        let mut random = StdRng::seed_from_u64(7);
        for (q, r) in (-26..=26).flat_map(|q| (-16..=16).map(move |r| (q, r))) {
            let at = DVec2::new(
                1.5 * f64::from(q),
                3f64.sqrt() * (f64::from(r) + 0.5 * f64::from(q & 1)),
            );
            let by_temple = at.distance(TEMPLE) < 7.0;
            let rough = (ground(at) + random.random_range(-0.5..0.5)).min(TEMPLE_FLOOR);
            let height = if at.distance(TEMPLE) < 5.6 { TEMPLE_FLOOR } else { rough };
            if height < 0.1 {
                continue;
            }
            let shade = random.random_range(0.8..1.15);
            let grassy = height > random.random_range(1.2..2.4) && at.length() < 28.0;
            let top = if grassy {
                Vec3::new(0.16, 0.36, 0.07)
                    .lerp(Vec3::new(0.42, 0.46, 0.10), (height / TEMPLE_FLOOR) as f32)
            } else {
                Vec3::new(0.72, 0.58, 0.36)
            };
            let (foot, head) = (DVec3::new(at.x, 0.0, at.y), DVec3::new(at.x, height, at.y));
            self.stretch(
                &column,
                foot,
                DVec3::new(1.0, height, 1.0),
                shade * Vec3::new(0.40, 0.29, 0.23),
            );
            self.place(&cap, head, 1.0, shade * top);
            if grassy && !by_temple && random.random_bool(if at.x < -8.0 { 0.42 } else { 0.09 }) {
                let autumn = random.random_bool(0.25);
                let leaves =
                    if autumn { Vec3::new(0.72, 0.24, 0.04) } else { Vec3::new(0.05, 0.22, 0.09) };
                self.place(&tree, head, random.random_range(0.7..1.15), shade * leaves);
            }
        }
        Ok(())
    }

    async fn temple(&mut self) -> Result<()> {
        let steps =
            [(5.2, 0.0), (5.2, 0.5), (4.7, 0.5), (4.7, 0.9), (4.2, 0.9), (4.2, 1.3), (0.0, 1.3)];
        let pillar =
            [(0.48, 1.3), (0.48, 1.55), (0.33, 1.7), (0.27, 5.7), (0.46, 5.95), (0.46, 6.2)];
        let cornice = [
            (0.0, 6.2),
            (3.95, 6.2),
            (3.95, 6.9),
            (4.3, 7.05),
            (4.3, 7.3),
            (3.6, 7.4),
            (3.6, 7.8),
            (0.0, 7.8),
        ];
        let arc = |from: f64, radius: f64, centre: f64| -> Vec<_> {
            let angles = (0..=24).map(|step| from + (FRAC_PI_2 - from) * f64::from(step) / 24.0);
            angles.map(|angle| (radius * angle.cos(), centre + radius * angle.sin())).collect()
        };
        let centre = DVec3::new(TEMPLE.x, TEMPLE_FLOOR, TEMPLE.y);
        let (copper, gold) = (Vec3::new(0.16, 0.52, 0.46), Vec3::new(0.95, 0.62, 0.12));
        for (profile, colour) in [
            (&steps[..], MARBLE),
            (&cornice, MARBLE),
            (&arc(0.0, 3.4, 7.6), copper),
            (&arc(-FRAC_PI_2, 0.45, 11.35), gold),
            (&arc(-FRAC_PI_2, 1.3, 2.6), gold),
        ] {
            let mesh = self.turn(96, profile).await?;
            self.place(&mesh, centre, 1.0, colour);
        }
        let pillar = self.turn(20, &pillar).await?;
        for angle in (0..12).map(|number| TAU * f64::from(number) / 12.0) {
            self.place(
                &pillar,
                centre + 3.5 * DVec3::new(angle.cos(), 0.0, angle.sin()),
                1.0,
                MARBLE,
            );
        }
        Ok(())
    }
}
