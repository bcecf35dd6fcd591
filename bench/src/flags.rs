//! The command line.

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};
use raycastd_backend::DeviceChoice;
use raycastd_model::Preset;

use crate::rays::Set;

const EXAMPLES: &str = "\
Examples:
  raycastd-bench --data SCENES                  the 12 workloads and the builds
  raycastd-bench --all --json results.json      every measurement
  raycastd-bench part.stl --sets primary,random
  raycastd-bench sponza --measure trees --rays 16384
  raycastd-bench --device cpu                   the CPU backend's rates and builds, beside Embree

The exit status is 1 if a measurement fails, or if more than 1 answer in 10,000 (1,000 under
instances) differs from a peer's.";

/// Times a backend beside its peers, and checks their answers against each other.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Flags {
    /// Mesh files, or any of sponza, dragon, dragon_x12, sibenik, bunny, fandisk, spot and vast
    /// (the dragon in a void), in place of each measurement's own scenes
    pub scenes: Vec<String>,
    /// The folder with sponza.obj, dragon_871k.obj and so on, plain or as .xz, or with scenes/
    #[arg(long, env = "RAYCASTD_TEST_DATA", value_name = "FOLDER")]
    pub data: Option<PathBuf>,
    /// What to measure
    #[arg(long, short, value_delimiter = ',', default_value = "rates,builds")]
    pub measure: Vec<Measurement>,
    /// Take every measurement
    #[arg(long, conflicts_with = "measure")]
    pub all: bool,
    /// The sets of rays
    #[arg(long, value_delimiter = ',', default_value = "primary,diffuse,random,occlusion")]
    pub sets: Vec<Set>,
    /// The tracers to compare with
    #[arg(long, value_delimiter = ',', default_value = "driver,embree")]
    pub peers: Vec<Peer>,
    /// The Vulkan backend's build presets; `builds` always has both
    #[arg(long, value_delimiter = ',', default_value = "default")]
    pub presets: Vec<PresetName>,
    /// Rays or points in a set, rounded down to a square
    #[arg(long, default_value_t = 2048 * 2048, value_parser = value_parser!(u32).range(1..=1 << 26))]
    pub rays: u32,
    /// Timed runs after the warm-up, of which the median counts; Embree and `scaling` take at most
    /// 3, and with 0 the warm-up counts
    #[arg(long, default_value_t = 9)]
    pub runs: u32,
    /// How long a kernel runs before it is timed, once the device's clock has been brought up; 0
    /// leaves the clock alone [default: 300, or 0 on a software device]
    #[arg(long, value_name = "MS")]
    pub warm_up: Option<u64>,
    /// In place of the 10,000 of `instances` and the 100,000 of `scene-build`
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub instances: Option<u32>,
    /// The mesh sizes of `scaling`
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "1000000,2000000,5000000,10000000,20000000,50000000",
        value_parser = value_parser!(u32).range(1..=1 << 30)
    )]
    pub triangles: Vec<u32>,
    /// auto, gpu, an index or a name for the Vulkan backend; or cpu, which has only `rates` and
    /// `builds`, needs Embree, and counts the best run
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// For `--device cpu` and its peer [default: all cores]
    #[arg(long)]
    pub threads: Option<NonZeroU16>,
    /// What times `--device cpu`
    #[arg(long, default_value = "wall")]
    pub clock: Clock,
    /// Embree 4's library
    #[arg(long, env = "RAYCASTD_BENCH_EMBREE", default_value = "libembree4.so.4")]
    pub embree: PathBuf,
    /// Turn the Vulkan validation layer on, and fail on any of its messages
    #[arg(long)]
    pub validate: bool,
    /// Also write the results as JSON; `-` prints them in place of the tables
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

impl Flags {
    /// The side of the square of rays.
    pub fn side(&self) -> usize {
        self.rays.isqrt() as usize
    }

    pub fn ray_count(&self) -> usize {
        self.side() * self.side()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Measurement {
    /// Rays a second on sponza, dragon and dragon_x12
    Rates,
    /// Their build times under both presets, and bytes a triangle
    Builds,
    /// Rays a second on sibenik, bunny and vast
    General,
    /// Rays a second on 10,000 instances of bunny
    Instances,
    /// The time to build a scene of 100,000 instances of bunny
    SceneBuild,
    /// The time to refit dragon
    Refit,
    /// Closest points a second, within 1% of the diagonal from the surface of dragon
    ClosestPoint,
    /// Build time from 1 to 50 million triangles of dragons
    Scaling,
    /// SAH cost, and nodes and triangles visited a ray, on the scenes of `rates`
    Trees,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Peer {
    /// The Vulkan driver's ray-tracing pipeline, on the same device
    Driver,
    /// Embree 4 on all cores
    Embree,
    /// Leaves the rays' answers unchecked
    None,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Clock {
    Wall,
    /// The process's processor time over the threads, for a host that is busy with other work
    Processor,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PresetName {
    Default,
    Fast,
}

impl From<PresetName> for Preset {
    fn from(name: PresetName) -> Self {
        match name {
            PresetName::Default => Self::Default,
            PresetName::Fast => Self::Fast,
        }
    }
}

/// A flag's value as it is typed.
pub fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
