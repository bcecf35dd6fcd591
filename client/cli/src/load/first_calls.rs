//! What a worker's first request of each kind costs, against its second.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use raycastd_client::Client;

use super::{
    caller::Caller,
    flags::{Load, Query, name},
    workload::Workload,
};

/// Long enough for the last worker's teardown, which slows the driver.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// Medians over several workers.
pub struct FirstCall {
    pub query: Query,
    pub first: Duration,
    pub second: Duration,
}

impl FirstCall {
    pub fn ratio(&self) -> f64 {
        self.first.div_duration_f64(self.second)
    }
}

pub fn measure(load: &Load, workload: &Workload, client: &Client) -> Result<Vec<FirstCall>> {
    let Some(workers) = load.first_calls else { return Ok(Vec::new()) };
    let mut times: Vec<_> =
        load.queries().into_iter().map(|query| (query, [vec![], vec![]])).collect();
    for _ in 0..workers {
        client
            .inject_fault("kill")
            .timeout(load.timeout)
            .wait()
            .context("cannot replace the worker")?;
        thread::sleep(SETTLING_TIME);
        // Its upload returns once the new worker has built the mesh.
        let mut caller = Caller::new(workload, client, load.transport)?;
        for (query, both) in &mut times {
            for (number, times) in both.iter_mut().enumerate() {
                let (window, began) = (workload.window(*query, number), Instant::now());
                let answer = caller.ask(*query, window.clone())?;
                let is_right = *answer.words == *workload.expected(*query, window);
                ensure!(is_right, "a new worker gave a wrong answer to {}", name(*query));
                times.push(answer.at - began);
            }
        }
        caller.close()?;
    }
    let summary = |(query, both): (Query, [Vec<Duration>; 2])| {
        let [first, second] = both.map(|mut times| {
            times.sort();
            times.get(times.len() / 2).copied().unwrap_or_default()
        });
        FirstCall { query, first, second }
    };
    Ok(times.into_iter().map(summary).collect())
}
