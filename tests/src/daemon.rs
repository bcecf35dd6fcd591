//! Runs the real `raycastd` for a test, and fails the test if its log shows a fault.
//!
//! The binary comes from `RAYCASTD_TEST_BIN_DIR`, or else from beside the test executable or its
//! parent folder. `RAYCASTD_TEST_VALIDATE=0` turns the validation layer off. Daemons inherit
//! `RAYCASTD_DEVICE`, which picks the backend that a suite runs on.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{self, Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// How long anything may take before a test gives up. Generous, for overloaded machines.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Whether soaks run at full length (`RAYCASTD_TEST_FULL=1`).
pub fn full() -> bool {
    env::var_os("RAYCASTD_TEST_FULL").is_some_and(|value| value == "1")
}

/// The device for a test that needs Vulkan: the suite's own, or lavapipe if that is the CPU.
pub fn vulkan_device() -> String {
    let chosen = env::var("RAYCASTD_DEVICE").ok().filter(|name| name != "cpu" && name != "auto");
    chosen.unwrap_or("llvmpipe".into())
}

/// The path of one of the workspace's binaries.
pub fn binary(name: &str) -> PathBuf {
    if let Some(folder) = env::var_os("RAYCASTD_TEST_BIN_DIR") {
        return Path::new(&folder).join(name);
    }
    let test = env::current_exe().expect("the test has a path");
    let found = test.ancestors().skip(1).take(2).map(|dir| dir.join(name)).find(|p| p.is_file());
    found
        .unwrap_or_else(|| panic!("no {name} near {test:?}: build it or set RAYCASTD_TEST_BIN_DIR"))
}

/// The flags and environment of a daemon that is yet to start.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    flags: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
}

/// A daemon that exited before it listened.
#[derive(Debug)]
pub struct StartFailure {
    pub status: ExitStatus,
    pub log: String,
}

impl Launch {
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn start(self) -> Daemon {
        self.try_start().unwrap_or_else(|failure| {
            panic!("raycastd did not start ({}):\n{}", failure.status, failure.log)
        })
    }

    pub fn try_start(self) -> Result<Daemon, StartFailure> {
        let folder = tempfile::Builder::new().prefix("raycastd").tempdir().expect("a folder");
        let mut daemon = Daemon {
            launch: self,
            tcp: "127.0.0.1:0".into(),
            unix: format!("unix:{}", folder.path().join("socket").display()),
            metrics: None,
            folder,
            child: None,
        };
        daemon.spawn()?;
        Ok(daemon)
    }
}

/// A daemon on a loopback port and a Unix socket. Dropping it stops it and checks its log.
#[derive(Debug)]
pub struct Daemon {
    launch: Launch,
    folder: TempDir,
    tcp: String,
    unix: String,
    metrics: Option<String>,
    child: Option<Child>,
}

impl Daemon {
    pub fn start() -> Self {
        Launch::default().start()
    }

    pub fn with_flags(flags: &[&str]) -> Self {
        Launch::default().flags(flags).start()
    }

    /// `127.0.0.1:PORT`.
    pub fn tcp(&self) -> &str {
        &self.tcp
    }

    /// `unix:PATH`.
    pub fn unix(&self) -> &str {
        &self.unix
    }

    pub fn socket_path(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// `HOST:PORT` of the metrics listener, given `--metrics 127.0.0.1:0`.
    pub fn metrics(&self) -> &str {
        self.metrics.as_deref().expect("the daemon was started with --metrics")
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the daemon runs").id()
    }

    /// The current worker, waiting for one during a recovery.
    pub fn worker_pid(&self) -> u32 {
        self.child_named("raycastd-worker")
    }

    /// A worker that has not taken over, waiting for one.
    pub fn standby_pid(&self) -> u32 {
        self.child_named("standby-worker")
    }

    fn child_named(&self, name: &str) -> u32 {
        let has_name = |pid| {
            fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|comm| comm.trim() == name)
        };
        wait_for(name, || {
            let entries = fs::read_dir("/proc").expect("/proc is mounted").flatten();
            let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            pids.find(|&pid| parent_of_live(pid) == Some(self.pid()) && has_name(pid))
        })
    }

    /// Everything logged so far, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }

    /// Waits for the daemon to exit.
    pub fn wait(&mut self) -> ExitStatus {
        let child = self.child.as_mut().expect("the daemon runs");
        let status = wait_for("the daemon to exit", || child.try_wait().expect("a child"));
        self.child = None;
        status
    }

    /// Sends SIGTERM and waits.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// Kills the daemon if it runs, and starts a new one on the same addresses.
    pub fn restart(&mut self) {
        if self.child.is_some() {
            self.kill();
        }
        if let Err(failure) = self.spawn() {
            panic!("raycastd did not restart ({}):\n{}", failure.status, failure.log);
        }
    }

    fn log_path(&self) -> PathBuf {
        self.folder.path().join("log")
    }

    fn spawn(&mut self) -> Result<(), StartFailure> {
        let log = File::options().create(true).append(true).open(self.log_path()).expect("a log");
        let mut command = Command::new(binary("raycastd"));
        command.args(["--listen", &self.tcp, "--listen", &self.unix]);
        command.args(["--parent-pid", &process::id().to_string()]);
        if env::var_os("RAYCASTD_TEST_VALIDATE").is_none_or(|value| value != "0") {
            command.arg("--validate");
        }
        // A test that ends with a call open should not wait long for it.
        command.env("RAYCASTD_DRAIN_TIME", "2s");
        command.args(&self.launch.flags).envs(self.launch.env.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.spawn().expect("raycastd can be run");
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        self.child = Some(child);

        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
        });
        let mut addresses = Vec::new();
        while addresses.len() < 2 {
            let Ok(line) = lines.recv_timeout(PATIENCE) else {
                return Err(StartFailure { status: self.wait(), log: self.log() });
            };
            addresses.extend(line.strip_prefix("listening on ").map(String::from));
            if let Some(address) = line.strip_prefix("metrics on ") {
                self.metrics = Some(address.into());
            }
        }
        self.tcp = addresses.swap_remove(0);
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // An orderly exit lets the validation layer report leaked objects.
            if !thread::panicking() {
                send(child.id(), Signal::TERM);
                poll(PATIENCE, || child.try_wait().ok().flatten());
            }
            let _ = child.kill();
            let _ = child.wait();
        }
        let log = self.log();
        if thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "the daemon's log ends:\n{}",
                lines[lines.len().saturating_sub(60)..].join("\n")
            );
            return;
        }
        for sign in ["vulkan validation:", "panicked at", "leaked driver objects"] {
            assert!(!log.contains(sign), "the daemon logged {sign:?}:\n{log}");
        }
    }
}

/// Signals a process that the test started. SIGSTOP has taken effect when this returns.
pub fn send(pid: u32, signal: Signal) {
    let process = Pid::from_raw(pid as i32).expect("a positive pid");
    kill_process(process, signal).expect("the process exists");
    if signal == Signal::STOP {
        wait_for("every thread to stop", || {
            let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
            let mut states = threads.filter_map(|thread| state_and_parent(&thread.path()));
            states.all(|(state, _)| "TZX".contains(state)).then_some(())
        });
    }
}

/// The parent of a process, or `None` if it has ended.
pub fn parent_of_live(pid: u32) -> Option<u32> {
    let (state, parent) = state_and_parent(format!("/proc/{pid}").as_ref())?;
    (state != 'Z').then_some(parent)
}

/// Of the process or thread with this folder in `/proc`.
fn state_and_parent(folder: &Path) -> Option<(char, u32)> {
    let stat = fs::read_to_string(folder.join("stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// Polls `probe` until it gives a value, and panics after [`PATIENCE`].
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(PATIENCE, probe).unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(value) = probe() {
            return Some(value);
        }
        thread::sleep(Duration::from_millis(20));
    }
    None
}
