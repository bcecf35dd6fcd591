//! `raycastd-bench`: the backends beside their peers.

mod catalogue;
mod check;
mod cpu;
mod flags;
mod heater;
mod measurements;
mod ours;
mod peers;
mod random;
mod rays;
mod scene;
mod table;
mod timing;
mod tracer;

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use raycastd_backend::{Backend, DeviceChoice, Options};
use raycastd_vulkan::Vulkan;
use serde_json::{Map, json};
use tracing::Level;
use tracing_subscriber::{filter::dynamic_filter_fn, fmt, prelude::*};

use crate::catalogue::Catalogue;
use crate::flags::{Flags, Measurement, name_of};
use crate::measurements::Bench;
use crate::ours::Ours;
use crate::table::Table;
use crate::timing::{GPU_TIMEOUT, Timing};
use crate::tracer::Tracer;

/// The daemon's, since the CPU backend allocates as it works.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Wrong answers, failed measurements and validation messages are all logged as errors, so that
/// the run goes on and still fails in the end.
static ERRORS: AtomicUsize = AtomicUsize::new(0);

fn main() -> Result<()> {
    let flags = Flags::parse();
    log_and_count_errors();
    let json_only = flags.json.as_ref().is_some_and(|path| path.as_os_str() == "-");
    let mut text: Box<dyn Write> =
        if json_only { Box::new(io::sink()) } else { Box::new(io::stdout()) };

    let measure = if flags.device == DeviceChoice::Cpu { cpu::measure } else { measure };
    let mut report = measure(&flags, &mut text)?;
    let errors = ERRORS.load(Ordering::Relaxed);
    report["passed"] = json!(errors == 0);
    if json_only {
        writeln!(io::stdout(), "{report:#}")?;
    } else if let Some(path) = &flags.json {
        std::fs::write(path, format!("{report:#}\n"))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(errors == 0, "the run failed; errors logged: {errors}");
    Ok(())
}

fn log_and_count_errors() {
    let filter = dynamic_filter_fn(|metadata, _| {
        if *metadata.level() == Level::ERROR {
            ERRORS.fetch_add(1, Ordering::Relaxed);
        }
        *metadata.level() <= Level::WARN
    });
    let log = fmt::layer().with_writer(io::stderr).with_ansi(false).with_target(false);
    tracing_subscriber::registry().with(log.without_time().with_filter(filter)).init();
}

/// Writes each table to `text` as soon as it is ready, and returns them all as JSON.
fn measure(flags: &Flags, text: &mut dyn Write) -> Result<serde_json::Value> {
    let options = Options {
        device: flags.device.clone(),
        timeout: GPU_TIMEOUT,
        validate: flags.validate,
        ..Options::default()
    };
    let vulkan = Vulkan::new(&options)?;
    let millis =
        flags.warm_up.unwrap_or(if vulkan.capabilities().device.software { 0 } else { 300 });
    let heater = if millis > 0 { Some(heater::new(Vulkan::new(&options)?)?) } else { None };
    let heater = heater.as_deref().map(|heater| (heater, Duration::from_millis(millis)));
    let timing = Timing { runs: flags.runs, heater };
    let (peers, absent) = peers::open(flags, vulkan.capabilities().uuid);
    let ours = Ours::new(vulkan, flags.ray_count())?;

    let mut tracers = Map::new();
    for tracer in [&ours as &dyn Tracer].into_iter().chain(peers.iter().map(Box::as_ref)) {
        writeln!(text, "{}: {}", tracer.name(), tracer.description())?;
        tracers.insert(tracer.name().into(), json!(tracer.description()));
    }
    for (name, reason) in &absent {
        writeln!(text, "{name}: absent ({reason})")?;
    }
    if peers.is_empty() {
        tracing::warn!("with no peer, the rays' answers go unchecked");
    }
    writeln!(text, "{} rays a set, median of {} runs", flags.ray_count(), flags.runs)?;

    let mut bench =
        Bench { flags, timing, catalogue: Catalogue::new(flags.data.clone()), ours, peers };
    let mut results = Map::new();
    let start = Instant::now();
    for &measurement in if flags.all { Measurement::value_variants() } else { &flags.measure } {
        match measurement.take(&mut bench) {
            Ok(tables) => {
                tables.iter().try_for_each(|table| write!(text, "\n{table}"))?;
                results.insert(name_of(measurement), tables.iter().map(Table::json).collect());
            }
            Err(error) => tracing::error!("{}: {error:#}", name_of(measurement)),
        }
    }
    writeln!(text, "\nMeasured in {:.1} s", start.elapsed().as_secs_f64())?;
    Ok(json!({
        "tracers": tracers,
        "absent": absent,
        "rays": flags.ray_count(),
        "runs": flags.runs,
        "measurements": results,
    }))
}
