//! `raycastd`: the daemon, joined to its backends.

mod choice;
mod hardware;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    raycastd_daemon::main(choice::devices, choice::serve)
}
