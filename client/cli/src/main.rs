//! `raycast`, the command line of raycastd.

mod camera;
mod cast;
mod demo;
mod inside;
mod inspect;
mod load;
mod map;
mod model;
mod npy;
mod output;
mod palette;
mod parse;
mod picture;
mod render;
mod report;
mod scan;
mod sdf;
mod server;
mod shapes;
mod status;
mod sun;
mod table;

use std::{io, process};

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit status of a shell's command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Casts rays at triangle meshes on a GPU.
///
/// Models are OBJ, PLY, STL, OFF, 3MF or glTF files. With no --server, a private daemon runs for as
/// long as the command does.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  raycast render model.glb -o model.png --mode ao
  raycast sun house.obj --place 48.2,16.4 --date 2026-03-21 -o hours.ply
  raycast cast part.stl --rays rays.csv -o hits.csv
  raycast --server gpu-host:50151 status"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    server: server::Server,
}

#[derive(Subcommand)]
enum Command {
    Render(render::Render),
    Sun(sun::Sun),
    Sdf(sdf::Sdf),
    Cast(cast::Cast),
    Scan(scan::Scan),
    Inspect(inspect::Inspect),
    Demo(demo::Demo),
    Load(load::Load),
    /// Show a daemon's device, memory and counters; fails if it is not ready
    #[command(after_help = "Example:\n  raycast status --server 127.0.0.1:50151")]
    Status,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let cli = Cli::parse();
    // Dropping a command cancels its calls and stops its private daemon.
    let stops_by_itself = matches!(cli.command, Command::Load(_));
    let status = tokio::select! {
        result = run(cli) => result.map_or_else(complain, |()| 0),
        () = interrupted(), if !stops_by_itself => INTERRUPTED,
    };
    // Returning would wait for a file that is still being read or written.
    process::exit(status);
}

async fn run(Cli { command, json, server }: Cli) -> Result<()> {
    match command {
        Command::Render(render) => render.run(&server).await?.print(json),
        Command::Sun(sun) => sun.run(&server).await?.print(json),
        Command::Sdf(sdf) => sdf.run(&server).await?.print(json),
        Command::Cast(cast) => cast.run(&server, json).await,
        Command::Scan(scan) => scan.run(&server).await?.print(json),
        Command::Inspect(inspect) => inspect.run().await?.print(json),
        Command::Demo(demo) => demo.run(&server).await?.print(json),
        Command::Load(load) => load.run(server, json, interrupted()).await,
        Command::Status => status::run(&server, json).await,
    }
}

/// Resolves at Ctrl-C or SIGTERM.
async fn interrupted() {
    match (signal(SignalKind::interrupt()), signal(SignalKind::terminate())) {
        (Ok(mut interrupt), Ok(mut terminate)) => tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        },
        _ => std::future::pending().await,
    }
}

/// Prints an error, and returns the exit status.
fn complain(error: anyhow::Error) -> i32 {
    let io_error = error.downcast_ref::<io::Error>();
    if io_error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        // Whoever reads our output, such as `head`, has had enough.
        return 0;
    }
    eprintln!("raycast: {error:#}");
    if error.is::<parse::Misuse>() { 2 } else { 1 }
}
