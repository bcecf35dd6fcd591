//! A private daemon, which lives as long as its client.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{self, Child, Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use raycastd_transport::lock;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::{Error, Result};

const PROGRAM: &str = "raycastd";
/// Settings meant for a shared daemon, which a private one must not inherit.
const PUBLIC_SETTINGS: [&str; 6] = [
    "RAYCASTD_LISTEN",
    "RAYCASTD_METRICS",
    "RAYCASTD_TLS_CERT",
    "RAYCASTD_TLS_CLIENT_CA",
    "RAYCASTD_TLS_KEY",
    "RAYCASTD_TOKEN_FILE",
];
/// A socket's path holds 107 bytes, and ours adds 28 to the temporary folder's.
const MAX_TEMP_DIR_BYTES: usize = 75;
const STOP_TIME: Duration = Duration::from_secs(2);

/// The command that [`Client::local`](crate::Client::local) runs: the `raycastd` beside this
/// program or, failing that, on the `PATH`.
pub fn daemon_command() -> Command {
    let beside = env::current_exe().map(|program| program.with_file_name(PROGRAM));
    Command::new(beside.ok().filter(|path| path.is_file()).unwrap_or(PROGRAM.into()))
}

pub(crate) struct PrivateDaemon {
    pub address: String,
    /// Set once the daemon has closed its standard output, which it does only by ending.
    pub ended: Arc<AtomicBool>,
    child: Child,
    parent: u32,
    folder: TempDir,
}

impl PrivateDaemon {
    /// Starts the daemon and waits until it serves. Its log goes to our standard error, or into
    /// the error if it does not start.
    pub async fn start(mut command: Command) -> Result<Self> {
        let folder = socket_folder()?;
        let address = format!("unix:{}", folder.path().join("socket").display());
        for setting in PUBLIC_SETTINGS {
            command.env_remove(setting);
        }
        let level = "RAYCASTD_LOG_LEVEL";
        if env::var_os(level).is_none() && command.get_envs().all(|(name, _)| name != level) {
            command.env(level, "warn");
        }
        command.args(["--listen", &address, "--parent-pid", &process::id().to_string()]);
        // Its own process group keeps the terminal's Ctrl-C from it.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().map_err(|error| {
            Error::Start(format!(
                "cannot run {}: {error}; install it beside this program or on the PATH, or \
                 connect to a running daemon",
                Path::new(command.get_program()).display()
            ))
        })?;
        let mut daemon =
            Self { address, ended: Arc::default(), child, parent: process::id(), folder };

        let held_log = Arc::new(Mutex::new(Some(String::new())));
        let log_ended = daemon.forward_log(held_log.clone());
        let listening = daemon.watch_output().await.is_ok();
        if !listening {
            let _ = log_ended.await;
        }
        let log = lock(&held_log).take().unwrap_or_default();
        if !listening {
            return Err(Error::Start(format!("the private daemon did not start: {}", log.trim())));
        }
        print_log(&log);
        Ok(daemon)
    }

    /// Resolves when the daemon listens, and fails if it ends first.
    fn watch_output(&mut self) -> oneshot::Receiver<()> {
        let (listening, receiver) = oneshot::channel();
        let (output, ended) = (self.child.stdout.take(), self.ended.clone());
        thread::spawn(move || {
            let mut lines = output.into_iter().flat_map(text_lines);
            if lines.any(|line| line.starts_with("listening on ")) {
                let _ = listening.send(());
            }
            lines.for_each(drop);
            ended.store(true, Ordering::Relaxed);
        });
        receiver
    }

    /// Adds the log to `held` while that is `Some`, and prints it after that. Resolves at its end.
    fn forward_log(&mut self, held: Arc<Mutex<Option<String>>>) -> oneshot::Receiver<()> {
        let (ended, receiver) = oneshot::channel();
        let log = self.child.stderr.take();
        thread::spawn(move || {
            for line in log.into_iter().flat_map(text_lines) {
                match &mut *lock(&held) {
                    Some(held) => held.push_str(&line),
                    None => print_log(&line),
                }
            }
            let _ = ended.send(());
        });
        receiver
    }
}

impl Drop for PrivateDaemon {
    fn drop(&mut self) {
        if self.parent != process::id() {
            self.folder.disable_cleanup(true);
            return;
        }
        let mut running = || matches!(self.child.try_wait(), Ok(None));
        if running() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        let asked = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) {
            if asked.elapsed() > STOP_TIME {
                let _ = self.child.kill();
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}

fn socket_folder() -> Result<TempDir> {
    let usable = |path: &Path| {
        path.to_str().is_some_and(|path| path.len() <= MAX_TEMP_DIR_BYTES && !path.contains(','))
    };
    let parent = Some(env::temp_dir()).filter(|path| usable(path)).unwrap_or("/tmp".into());
    let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new()
        .prefix("raycastd-")
        .permissions(owner_only)
        .tempdir_in(parent)
        .map_err(|error| Error::Start(format!("cannot make a folder for the socket: {error}")))
}

fn text_lines(pipe: impl std::io::Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    lines.map(|line| format!("{}\n", String::from_utf8_lossy(&line)))
}

fn print_log(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
