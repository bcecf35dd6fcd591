//! `raycastd`: a daemon that answers ray queries on a GPU over gRPC.
//!
//! A call passes through [`net`] (connections, authentication, admission) to the [`service`].
//! Geometry goes to the [`store`]. A [`query`] is cut into slices, which [`device`] schedules onto
//! a [`worker`]: a child process, and the only one that touches Vulkan.

mod address;
mod budget;
mod clients;
mod config;
mod device;
mod error;
mod health;
mod limits;
mod logging;
mod memory;
mod metrics;
mod net;
mod probe;
mod query;
mod regions;
mod serve;
mod service;
mod state;
mod store;
mod sync;
mod worker;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use bytesize::ByteSize;
use clap::Parser;

use crate::config::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("raycastd: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    match cli.command {
        None => serve::run(cli.config),
        Some(Command::Devices) => list_devices(),
        Some(Command::Health(probe)) => probe.run(),
        Some(Command::Worker(logging)) => worker::run(&logging),
    }
}

fn list_devices() -> Result<()> {
    let mut out = io::stdout().lock();
    for device in raycastd_engine::devices()? {
        let memory = ByteSize(device.memory_bytes);
        let (index, name, kind, driver) = (device.index, device.name, device.kind, device.driver);
        let verdict = device.missing.map(|why| format!("; unusable: {why}")).unwrap_or_default();
        writeln!(out, "{index}: {name} ({kind}, {memory}, {driver}){verdict}")?;
    }
    Ok(())
}
