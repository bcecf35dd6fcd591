//! `raycast load`: clients that send a daemon one kind of request or many, and check each answer.

mod audit;
mod caller;
mod run;
mod summary;
mod workload;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use glam::DVec3;

use self::{run::Run, workload::Workload};
use crate::{camera::Camera, interrupted, model, parse, server::Server, shapes};

/// How long Ctrl-C waits for the requests in flight.
const WIND_DOWN: Duration = Duration::from_secs(5);

/// Load a daemon, check every answer, and report rates and latencies
///
/// Fails if any answer is wrong or any request fails. Ctrl-C ends the run early, with a report.
#[derive(Args)]
#[command(after_help = "Examples:
  raycast load --server gpu-host:50151 --clients 64 --batch 1024
  raycast load hall.obj --eye -7,1.5,0 --target 9,3,0 --batch 4M --transport in-place
  raycast load --server gpu-host:50151 --clients 8 --rate 2000 --duration 1m --json
  raycast load --clients 4 --query mixed --fault lost,kill --duration 10m")]
pub struct Load {
    /// An OBJ, PLY, STL, glTF or GLB file [default: a generated knot]
    mesh: Option<PathBuf>,
    /// The size of the generated knot
    #[arg(long, value_name = "N", default_value = "5000", value_parser = parse::count, conflicts_with = "mesh")]
    triangles: usize,
    /// Clients, each with its own id and connections
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=4096))]
    clients: u16,
    /// Rays in a request, such as 1024, 10k or 4M
    #[arg(long, value_name = "RAYS", default_value = "1024", value_parser = parse::count)]
    batch: usize,
    /// What to ask; several, joined by commas, take turns
    #[arg(long, default_value = "closest", value_delimiter = ',')]
    query: Vec<Query>,
    /// How arrays travel
    #[arg(long, default_value = "auto")]
    transport: Transport,
    /// The most connections of each client [default: 8 to 16, or one for each address]
    #[arg(long, value_name = "N")]
    connections: Option<usize>,
    /// How long to run
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse::duration)]
    duration: Duration,
    /// Send this many requests in all, however long that takes
    #[arg(long, value_name = "N", value_parser = parse::count, conflicts_with = "duration")]
    count: Option<usize>,
    /// Send untimed requests for this long first, to raise a GPU's clock [default: one of each]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    warm_up: Option<Duration>,
    /// Requests a second in all, each timed from when it was due [default: back to back]
    #[arg(long, value_name = "N", value_parser = parse::positive)]
    rate: Option<f64>,
    /// A request that takes longer has failed
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse::duration)]
    timeout: Duration,
    /// Faults to inject in turn, such as lost,kill,stop,fence; needs raycastd --allow-faults
    #[arg(long, value_name = "FAULTS", value_delimiter = ',')]
    fault: Vec<String>,
    /// The time from each recovery to the next fault
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse::duration, requires = "fault")]
    fault_every: Duration,
    #[command(flatten)]
    camera: Camera,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Query {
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
enum Transport {
    /// As any client: large batches through shared memory if the address is a Unix socket
    Auto,
    /// Everything through the connection
    Stream,
    /// Rays and records in buffers that the GPU uses in place; needs a Unix socket
    InPlace,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

impl Load {
    pub async fn run(self, server: Server, json: bool) -> Result<()> {
        let stop = Arc::new(AtomicBool::new(false));
        let give_up = async {
            interrupted().await;
            stop.store(true, Ordering::Relaxed);
            tokio::time::sleep(WIND_DOWN).await;
        };
        let summary = tokio::select! {
            summary = self.measure(&server, stop.clone()) => summary?,
            () = give_up => bail!("interrupted"),
        };
        let printed = summary.report().print(json);
        summary.verdict().and(printed)
    }

    async fn measure(self, server: &Server, stop: Arc<AtomicBool>) -> Result<summary::Summary> {
        ensure!(self.rate.is_none_or(|rate| rate >= 1e-3), "--rate must be at least 0.001");
        ensure!(self.triangles <= 1 << 30, "--triangles is too large");
        let (mesh, up) = match &self.mesh {
            Some(path) => {
                (model::read(path, raycastd_mesh::read_mesh).await?, model::usual_up(path))
            }
            None => (shapes::knot(self.triangles), DVec3::Y),
        };
        let mut options = server
            .options()?
            .shared_memory(self.transport != Transport::Stream)
            .patience(self.timeout);
        if let Some(count) = self.connections {
            options = options.connections(count);
        }
        let flags: &[&str] = if self.fault.is_empty() { &[] } else { &["--allow-faults"] };
        let client = server.connect_with(options.clone(), flags).await?;
        // Clients are threads that block, as most callers are: a timer of theirs is also finer
        // than an executor's.
        tokio::task::spawn_blocking(move || {
            let (mut workload, mesh) = Workload::new(&self, &client, mesh, up)?;
            workload.expected = audit::expected_answers(&self, &workload, &mesh)?;
            // The daemon would count its holder as one more client, and schedule for company.
            mesh.close().wait()?;
            Run::new(&self, &workload, &stop).measure(&client, &options)
        })
        .await?
    }

    fn queries(&self) -> Vec<Query> {
        let every = Query::value_variants().iter().filter(|&&query| query != Query::Mixed);
        if self.query.contains(&Query::Mixed) {
            every.copied().collect()
        } else {
            self.query.clone()
        }
    }
}
