//! `raycastd`: the daemon, joined to its backend.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    raycastd_daemon::main::<raycastd_vulkan::Vulkan>()
}
