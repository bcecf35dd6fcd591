//! `raycastd check`: a private daemon on one device, held against the brute-force reference.

mod judge;
mod judge_light;
mod steps;
mod subject;

use std::{
    env,
    io::{self, Write},
    process::Command,
    time::Instant,
};

use anyhow::{Result, ensure};
use clap::Args;
use raycastd_client::{Client, Options};
use sysinfo::System;

#[derive(Args)]
#[command(after_help = "The daemon's RAYCASTD_* variables apply, such as RAYCASTD_VALIDATE=1.")]
pub struct Check {
    /// As the daemon's --device
    #[arg(long, env = "RAYCASTD_DEVICE", default_value = "auto")]
    device: String,
}

impl Check {
    /// Prints the report line by line, so that a step that hangs shows too.
    pub fn run(&self) -> Result<()> {
        let system = [System::long_os_version(), System::kernel_version()];
        print("raycastd", env!("CARGO_PKG_VERSION"))?;
        print(
            "system",
            &format!("{}, {}", system.map(Option::unwrap_or_default).join(", "), env::consts::ARCH),
        )?;
        let mut client = None;
        let has_started = report("start", || {
            let mut command = Command::new(env::current_exe()?);
            command.args(["--device", &self.device, "--allow-faults", "--standby-workers=1"]);
            client = Some(Client::local_with(command, Options::default()).wait()?);
            Ok("a private daemon".into())
        })?;
        let mut failures = usize::from(!has_started);
        if let Some(client) = &client {
            describe(client)?;
            for (name, step) in steps::ALL {
                failures += usize::from(!report(name, || steps::run(client, step))?);
            }
        }
        ensure!(failures == 0, "the check failed");
        print("result", "every step passed")
    }
}

fn describe(client: &Client) -> Result<()> {
    let status = client.status().wait()?;
    let (device, limits) = (status.device.unwrap_or_default(), status.limits.unwrap_or_default());
    print("device", &device.name)?;
    print("driver", &device.driver)?;
    print(
        "budget",
        &format!("{} MiB, {} triangles a mesh", limits.device_bytes >> 20, limits.mesh_triangles),
    )?;
    print(
        "imports",
        &format!(
            "host memory: {}; device memory: {}",
            device.imports_memory, device.imports_device_memory
        ),
    )
}

/// Runs a step, and says whether it passed.
fn report(name: &str, step: impl FnOnce() -> Result<String>) -> Result<bool> {
    let (began, outcome) = (Instant::now(), step());
    let seconds = began.elapsed().as_secs_f64();
    match &outcome {
        Ok(summary) => print(name, &format!("ok in {seconds:.1} s: {summary}"))?,
        Err(error) => print(name, &format!("FAILED in {seconds:.1} s: {error:#}"))?,
    }
    Ok(outcome.is_ok())
}

fn print(name: &str, text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{name:<12} {text}")?)
}
