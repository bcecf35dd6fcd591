//! The flags of `raycast load`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, value_parser};

use crate::{camera::Camera, parse};

/// Load a daemon, check every answer, and report rates and latencies
///
/// Fails if any answer is wrong or any request fails. Ctrl-C ends the run early, with a report.
#[derive(Args, Clone)]
#[command(after_help = "Examples:
  raycast load --server gpu-host:50151 --clients 64 --batch 1024
  raycast load hall.obj --eye -7,1.5,0 --target 9,3,0 --batch 4M --transport in-place
  raycast load --server gpu-host:50151 --clients 8 --rate 2000 --duration 1m --json
  raycast load --clients 4 --query mixed --fault lost,kill --duration 10m")]
pub struct Load {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file [default: a generated knot]
    pub mesh: Option<PathBuf>,
    /// The size of the generated knot
    #[arg(long, value_name = "N", default_value = "5000", value_parser = parse::count, conflicts_with = "mesh")]
    pub triangles: usize,
    /// Clients, each with its own id and connections
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=4096))]
    pub clients: u16,
    /// Rays in a request, such as 1024, 10k or 4M
    #[arg(long, value_name = "RAYS", default_value = "1024", value_parser = parse::count)]
    pub batch: usize,
    /// What to ask; several, joined by commas, take turns
    #[arg(long, default_value = "closest", value_delimiter = ',')]
    pub query: Vec<Query>,
    /// How arrays travel
    #[arg(long, default_value = "auto")]
    pub transport: Transport,
    /// The most connections of each client [default: 8 to 16, or one for each address]
    #[arg(long, value_name = "N")]
    pub connections: Option<usize>,
    /// How long to run
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse::duration)]
    pub duration: Duration,
    /// Send this many requests in all, however long that takes
    #[arg(long, value_name = "N", value_parser = parse::count, conflicts_with = "duration")]
    pub count: Option<usize>,
    /// Send untimed requests for this long first, to raise a GPU's clock [default: one of each]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    pub warm_up: Option<Duration>,
    /// Requests a second in all, each timed from when it was due [default: back to back]
    #[arg(long, value_name = "N", value_parser = parse::positive)]
    pub rate: Option<f64>,
    /// A request that takes longer has failed
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse::duration)]
    pub timeout: Duration,
    /// Faults to inject in turn, such as lost,kill,stop,fence; needs raycastd --allow-faults
    #[arg(long, value_name = "FAULTS", value_delimiter = ',')]
    pub fault: Vec<String>,
    /// The time from each recovery to the next fault
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse::duration, requires = "fault")]
    pub fault_every: Duration,
    /// End the run after this many faults, if --duration has not passed
    #[arg(long, value_name = "N", value_parser = parse::count, requires = "fault")]
    pub fault_count: Option<usize>,
    /// Before the run, time a new worker's first and second request of each kind, for this many
    /// workers; needs raycastd --allow-faults
    #[arg(long, value_name = "N", value_parser = parse::count)]
    pub first_calls: Option<usize>,
    #[command(flatten)]
    pub camera: Camera,
}

impl Load {
    pub fn queries(&self) -> Vec<Query> {
        let every = Query::value_variants().iter().filter(|&&query| query != Query::Mixed);
        if self.query.contains(&Query::Mixed) {
            every.copied().collect()
        } else {
            self.query.clone()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Query {
    /// The camera's rays, 32 bytes in and a 16-byte record out
    Closest,
    /// The same rays, one bit out
    Any,
    /// Their crossings, counted
    Count,
    /// All their hits
    All,
    /// The nearest surface point to points near the surface
    ClosestPoint,
    /// Surface points times 145 sky directions, summed for each point
    Visibility,
    /// Upload the mesh as new content, ask closest, release it
    Upload,
    /// The same with a refit
    Refit,
    /// The same with a new scene of the mesh
    Scene,
    /// All of these
    Mixed,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Transport {
    /// As any client: large batches through shared memory if the address is a Unix socket
    Auto,
    /// Everything through the connection
    Stream,
    /// Rays and records in buffers that the GPU uses in place; needs a Unix socket
    InPlace,
}

pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
