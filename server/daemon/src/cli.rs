//! The command line.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Parser, Subcommand};
use raycastd_backend::DeviceListing;
use raycastd_check::Check;
use raycastd_worker::Worker;

use crate::{config::Config, logging::Logging, probe::Probe, serve};

/// Answers ray queries against triangle meshes on a GPU, over gRPC.
#[derive(Parser)]
#[command(name = "raycastd", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    config: Config,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices
    Devices,
    /// Test a device for about a minute, and print a report for a bug's description
    Check(Check),
    /// Ask a daemon on this host whether it is ready, and exit with 0 if so
    Health(Probe),
    #[command(hide = true)]
    Worker(Logging),
}

/// `serve` runs in the worker process, and opens the backend that the options ask for.
pub fn main(
    devices: fn() -> raycastd_backend::Result<Vec<DeviceListing>>,
    serve: fn(Worker) -> Result<()>,
) -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        None => serve::run(cli.config),
        Some(Command::Devices) => devices().map_err(Into::into).and_then(list_devices),
        Some(Command::Check(check)) => check.run(),
        Some(Command::Health(probe)) => probe.run(),
        Some(Command::Worker(logging)) => {
            logging.start().and_then(|()| Worker::start()).and_then(serve)
        }
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("raycastd: {error:#}");
    ExitCode::FAILURE
}

fn list_devices(devices: Vec<DeviceListing>) -> Result<()> {
    let mut out = io::stdout().lock();
    for device in devices {
        let memory = ByteSize(device.memory_bytes);
        let (index, name, kind, driver) = (device.index, device.name, device.kind, device.driver);
        let verdict = device.missing.map(|why| format!("; unusable: {why}")).unwrap_or_default();
        writeln!(out, "{index}: {name} ({kind}, {memory}, {driver}){verdict}")?;
    }
    Ok(())
}
