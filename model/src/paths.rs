//! Materials, and the paths that rays take among them. The .proto file says what each answer means.

use serde::{Deserialize, Serialize};

use crate::{Element, Result, Role, require};

/// Materials are numbered below this.
pub const MAX_MATERIALS: u32 = 1 << 24;
pub const MAX_BANDS: u32 = 32;
/// With the passes, a path's hits fit 16 bits.
pub const MAX_BOUNCES: u32 = 60_000;
/// For fields that have an element for each bounce.
pub const MAX_RECORDED_BOUNCES: u32 = 1024;
/// The most faces that a path goes through besides its bounces.
pub const MAX_PASSES: u32 = 1024;
pub const MAX_RECEIVERS: u64 = 256;
/// Receivers × bins × bands.
pub const MAX_ENTRIES: u64 = 1 << 17;
/// Of the tables of materials, of lights and of edges.
pub const MAX_TABLE_BYTES: u64 = 1 << 20;

/// In an entry of a tally, the band is in the instance's word from this bit on.
pub const BAND_SHIFT: u32 = 24;
/// In place of an entry's primitive.
pub const ESCAPED: u32 = u32::MAX - 1;
pub const CARRIED: u32 = u32::MAX - 2;

/// How far rounding to f32 may take a row's sum past 1, or two bands' shares apart.
const SLACK: f32 = 1e-6;

/// The diffuse, the specular and the transmitted share.
pub type Shares = [f32; 3];

/// For each material, the [`Shares`] of each band.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Materials<C> {
    pub bands: u32,
    pub table: C,
}

/// What a tally of paths adds up the absorbed energy by. Each has its number in the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Deposit {
    #[default]
    Primitive,
    Instance,
    Material,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Paths<C> {
    pub bounces: u32,
    #[serde(default)]
    pub seed: u32,
    /// The energy that each ray of a tally sends; 1 by default.
    pub weights: Option<C>,
    #[serde(default)]
    pub by: Deposit,
    /// A tally counts energy in units of 2^-scale.
    #[serde(default)]
    pub scale: i32,
    /// Centres and radii, which make the tally an echogram.
    pub receivers: Option<C>,
    /// Of an echogram's bins. With lights, a backend gets the running total of their chances here.
    pub edges: Option<C>,
    /// For sums: each light's direction, and its weight in each channel.
    pub lights: Option<C>,
}

impl<C> Materials<C> {
    pub(crate) fn try_map<'a, D, E>(
        &'a self,
        mut convert: impl FnMut(Role, &'a C) -> Result<D, E>,
    ) -> Result<Materials<D>, E> {
        let role =
            Role { name: "materials.table", element: Element::Row(self.bands.saturating_mul(3)) };
        Ok(Materials { bands: self.bands, table: convert(role, &self.table)? })
    }
}

impl<C> Paths<C> {
    pub(crate) fn try_map<'a, D, E>(
        &'a self,
        channels: u32,
        mut convert: impl FnMut(Role, &'a C) -> Result<D, E>,
    ) -> Result<Paths<D>, E> {
        let mut column = |name, element, column: &'a Option<C>| {
            column.as_ref().map(|column| convert(Role { name, element }, column)).transpose()
        };
        Ok(Paths {
            bounces: self.bounces,
            seed: self.seed,
            weights: column("paths.weights", Element::Distance, &self.weights)?,
            by: self.by,
            scale: self.scale,
            receivers: column("paths.receivers", Element::Row(4), &self.receivers)?,
            edges: column("paths.edges", Element::Row(1), &self.edges)?,
            lights: column("paths.lights", Element::Row(channels.saturating_add(3)), &self.lights)?,
        })
    }
}

/// Checks each face's material, and gives how many rows a table needs for them.
pub fn check_face_materials(materials: &[u32]) -> Result<u32> {
    let most = materials.iter().copied().max().unwrap_or(0);
    let index = materials.iter().position(|&material| material == most).unwrap_or(0);
    let problem = format_args!("{most} is not below the limit of {MAX_MATERIALS}");
    require(most < MAX_MATERIALS, format_args!("materials[{index}]"), problem).map(|()| most + 1)
}

/// Checks a table of `bands`, at least one.
pub fn check_table(table: &[Shares], bands: usize) -> Result<()> {
    for (index, shares) in table.iter().enumerate() {
        let place = if bands == 1 {
            format!("[{index}]")
        } else {
            format!("[{}, {}]", index / bands, index % bands)
        };
        for (name, share) in ["diffuse", "specular", "transmit"].into_iter().zip(shares) {
            let problem = format_args!(
                "{share} is {}",
                if share.is_finite() { "negative" } else { "not finite" }
            );
            require(
                share.is_finite() && *share >= 0.0,
                format_args!("materials.{name}{place}"),
                problem,
            )?;
        }
        let sum: f32 = shares.iter().sum();
        require(
            sum <= 1.0 + SLACK,
            format_args!("materials{place}"),
            format_args!("diffuse, specular and transmit sum to {sum}, which is over 1"),
        )?;
    }
    Ok(())
}

/// Sets of bands, a bit for each, that every material scatters in the same proportions. One path
/// serves all of a set. The first has band 0.
pub fn band_sets(table: &[Shares], bands: usize) -> Vec<u32> {
    let are_alike = |a: usize, b: usize| {
        table.chunks_exact(bands).all(|row| {
            let [a, b] = [row[a], row[b]]
                .map(|shares| shares.map(|share| share / shares.iter().sum::<f32>()));
            // A band that is wholly absorbed gives NaN, and is like any.
            !a.iter().zip(b).any(|(a, b)| (a - b).abs() > SLACK)
        })
    };
    let mut sets: Vec<u32> = Vec::new();
    for band in 0..bands {
        match sets
            .iter_mut()
            .find(|set| (0..band).all(|other| **set >> other & 1 == 0 || are_alike(other, band)))
        {
            Some(set) => *set |= 1 << band,
            None => sets.push(1 << band),
        }
    }
    sets
}

/// The largest `scale` at which sums of up to `total` energy fit.
pub fn scale_for(total: f64) -> i32 {
    (61.0 - total.log2().ceil()).clamp(-126.0, 126.0) as i32
}
