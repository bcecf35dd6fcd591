//! `raycast load`: clients that send a daemon one kind of request or many, and check each answer.

mod audit;
mod caller;
mod first_calls;
mod flags;
mod run;
mod summary;
mod workload;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use glam::DVec3;

pub use self::flags::Load;
use self::{flags::Transport, run::Run, workload::Workload};
use crate::{model, server::Server, shapes};

/// How long Ctrl-C waits for the requests in flight.
const WIND_DOWN: Duration = Duration::from_secs(5);

impl Load {
    pub async fn run(self, server: Server, json: bool, ctrl_c: impl Future) -> Result<()> {
        let stop = Arc::new(AtomicBool::new(false));
        let give_up = async {
            ctrl_c.await;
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
            .patience(self.timeout)
            .wait_to_connect(false);
        if let Some(count) = self.connections {
            options = options.connections(count);
        }
        let flags: &[&str] = match (self.fault.is_empty(), self.first_calls) {
            (true, None) => &[],
            (true, Some(_)) => &["--allow-faults", "--warm-up=1m"],
            (false, _) => &["--allow-faults", "--warm-up=1m", "--standby-workers=1"],
        };
        let client = server.connect_with(options.clone(), flags).await?;
        // Clients are threads that block, as most callers are: a timer of theirs is also finer
        // than an executor's.
        tokio::task::spawn_blocking(move || {
            let (mut workload, mesh) = Workload::new(&self, &client, mesh, up)?;
            workload.expected = audit::expected_answers(&self, &workload, &mesh)?;
            // The daemon would count its holder as one more client, and schedule for company.
            mesh.close().wait()?;
            let first_calls = first_calls::measure(&self, &workload, &client)?;
            let summary = Run::new(&self, &workload, &stop).measure(&client, &options)?;
            Ok(summary::Summary { first_calls, ..summary })
        })
        .await?
    }
}
