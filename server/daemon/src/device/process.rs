//! One worker process, from the daemon's side.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net,
    },
    pin::Pin,
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use raycastd_backend::Options;
use raycastd_worker::message::{Readiness, Reply, Request, silence_limit};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    net::UnixStream,
    process::{Child, Command},
    time::{Instant, Sleep, sleep, timeout},
};

use super::{link::Link, watchdog::DRIVER_PATIENCE};
use crate::{
    logging::Logging,
    loss::{Cause, Loss},
};

static COUNT: AtomicUsize = AtomicUsize::new(0);

pub struct Worker {
    pub link: Link,
    child: Child,
    /// Set once it has started.
    readiness: Option<Readiness>,
    silence_limit: Duration,
    warm_up: Duration,
    heard: Instant,
    /// Set anew only when it fires, to keep timers off the path of each reply.
    silence: Pin<Box<Sleep>>,
}

impl Worker {
    pub fn spawn(options: Options, logging: &Logging, arena: Arc<OwnedFd>) -> io::Result<Self> {
        let (ours, theirs) = net::UnixStream::pair()?;
        // This path stays the same program if an upgrade replaces the file.
        let child = Command::new("/proc/self/exe")
            .arg0("raycastd")
            .arg("worker")
            .args(logging.flags())
            .stdin(OwnedFd::from(theirs))
            .stdout(io::stderr().as_fd().try_clone_to_owned()?)
            // Ctrl-C at a terminal drains the daemon, which needs its worker for that.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        ours.set_nonblocking(true)?;
        let mut link = Link::new(UnixStream::from_std(ours)?);
        let (silence_limit, warm_up) = (silence_limit(&options), options.warm_up);
        link.send_files(&Request::Start(options), vec![arena]);
        let silence = Box::pin(sleep(silence_limit));
        COUNT.fetch_add(1, Relaxed);
        // Loading the program is not silence, however slow the disk is.
        let heard = Instant::now() + DRIVER_PATIENCE;
        Ok(Self { link, child, readiness: None, silence_limit, warm_up, heard, silence })
    }

    /// How many there are, in whatever role.
    pub fn count() -> usize {
        COUNT.load(Relaxed)
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap_or_default()
    }

    /// Waits until the worker has a device that passed the self-test. Cancelling this loses nothing.
    pub async fn ready(&mut self) -> Result<Readiness, Loss> {
        let readiness = match self.readiness.take() {
            Some(readiness) => readiness,
            None => self.next_readiness(DRIVER_PATIENCE + self.warm_up).await?,
        };
        Ok(self.readiness.insert(readiness).clone())
    }

    /// Has a worker that is ready test its device once more, and expect work.
    pub async fn take_over(&mut self) -> Result<Readiness, Loss> {
        self.link.send(&Request::TakeOver);
        self.next_readiness(DRIVER_PATIENCE).await
    }

    async fn next_readiness(&mut self, patience: Duration) -> Result<Readiness, Loss> {
        match timeout(patience, self.reply()).await {
            Ok(Ok(Reply::Ready(readiness))) => Ok(*readiness),
            Ok(Ok(_)) => Err(Loss::new(Cause::Error, "the worker spoke out of turn")),
            Ok(Err(loss)) => Err(loss),
            Err(_) => Err(Loss::new(Cause::Silence, "the worker did not start in time")),
        }
    }

    /// The next reply other than a heartbeat. Cancelling this loses nothing.
    pub async fn reply(&mut self) -> Result<Reply, Loss> {
        loop {
            let reply = tokio::select! {
                biased;
                reply = self.link.reply() => reply,
                () = &mut self.silence => {
                    self.check_silence()?;
                    continue;
                }
            };
            self.heard = Instant::now();
            match reply {
                Ok(Reply::Heartbeat) => {}
                Ok(Reply::Failed(error)) => return Err(error.into()),
                Ok(reply) => return Ok(reply),
                Err(error) => {
                    return Err(Loss::new(Cause::Crash, format!("the worker ended ({error})")));
                }
            }
        }
    }

    fn check_silence(&mut self) -> Result<(), Loss> {
        let (now, limit) = (Instant::now(), self.silence_limit);
        // If this process was suspended too, the worker deserves time to be heard.
        if now > self.silence.deadline() + limit / 2 {
            self.heard = self.heard.max(now - limit / 2);
        }
        if now >= self.heard + limit {
            return Err(Loss::new(Cause::Silence, format!("the worker was silent for {limit:?}")));
        }
        self.silence.as_mut().reset(self.heard.min(now) + limit);
        Ok(())
    }

    pub fn signal(&self, signal: Signal) {
        // A child that has been reaped has no id, so this never reaches another process.
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(pid, signal);
        }
    }

    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// Lets the worker finish its rounds and free the device, within limits.
    pub async fn stop(&mut self) {
        self.link.close();
        let limit = 2 * self.silence_limit;
        if timeout(limit, self.exited()).await.is_err() {
            self.signal(Signal::KILL);
            let _ = timeout(limit, self.exited()).await;
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Relaxed);
    }
}
