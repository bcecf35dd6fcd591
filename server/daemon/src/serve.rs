//! The daemon's life: start, serve, drain, stop.

use std::{
    future::pending,
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, retry_on_intr},
    process::{self, Pid, PidfdFlags, Resource, Rlimit},
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
    task,
    time::sleep,
};
use tracing::info;

use crate::{
    config::Config,
    device::Device,
    health::Health,
    metrics::Metrics,
    net::{Listeners, Server, Threads, one_thread},
    state::State,
    token::Token,
};

pub fn run(config: Config) -> Result<()> {
    config.logging.start()?;
    // Each connection, shared region and large mesh takes a descriptor.
    let Rlimit { maximum, .. } = process::getrlimit(Resource::Nofile);
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let (runtime, threads) = (one_thread("scheduler")?, Arc::new(Threads::new()?));
    let result = runtime.block_on(serve(config, &threads));
    runtime.shutdown_background();
    result
}

async fn serve(config: Config, threads: &Arc<Threads>) -> Result<()> {
    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let mut orphaned = Box::pin(process_ended(config.parent_pid.and_then(Pid::from_raw)));
    let token = Token::read(config.security.token_file.as_deref())?;
    let listeners = Listeners::bind(&config).await?;

    let (metrics, health) = (Arc::new(Metrics::new()), watch::Sender::new(Health::default()));
    let (device, supervisor) = tokio::select! {
        started = Device::start(&config, metrics.clone(), health.clone()) => started?,
        () = signalled(&mut signals) => return Ok(()),
        () = &mut orphaned => return Ok(()),
    };
    let state = State::new(config, token, device, metrics, health);
    tokio::spawn(free_idle_memory(state.clone()));

    let announcement = listeners.announcement();
    let mut server = Server::start(&state, listeners, threads)?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        device = state.device.capabilities.device.name,
        "serving"
    );
    // Whoever started the daemon may have closed its output.
    let _ = io::stdout().write_all(announcement.as_bytes());

    let drain = async {
        signalled(&mut signals).await;
        info!("draining");
        state.health.send_modify(|health| health.draining = true);
        tokio::select! {
            () = server.drain() => {}
            () = sleep(state.config.limits.drain_time) => info!("calls outlasted --drain-time"),
            () = signalled(&mut signals) => {}
        }
    };
    tokio::select! {
        () = drain => {}
        () = orphaned => info!("the parent process has ended"),
        () = state.device.ended() => {}
    }
    drop(server);
    supervisor.stop().await?;
    info!("stopped");
    Ok(())
}

async fn signalled([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}

async fn process_ended(pid: Option<Pid>) {
    let Some(pid) = pid else { return pending().await };
    let wait = move || {
        let pidfd = process::pidfd_open(pid, PidfdFlags::empty())?;
        retry_on_intr(|| poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], None))
    };
    if let Ok(Ok(_)) = task::spawn_blocking(wait).await {
        return;
    }
    // Some sandboxes have no pidfds. A parent's end shows even before it is reaped.
    let parent = process::getppid().filter(|&parent| parent == pid);
    while process::test_kill_process(pid) != Err(Errno::SRCH)
        && (parent.is_none() || process::getppid() == parent)
    {
        sleep(Duration::from_millis(200)).await;
    }
}

async fn free_idle_memory(state: Arc<State>) {
    let hold_time = state.config.limits.hold_time;
    loop {
        sleep((hold_time / 4).min(Duration::from_secs(10))).await;
        // Unmapping large meshes would hold up the scheduler, whose thread this is.
        let state = state.clone();
        let _ = task::spawn_blocking(move || {
            state.store.expire(hold_time);
            state.device.arena.shrink();
        })
        .await;
    }
}
