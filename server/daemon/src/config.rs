//! The settings. Each is a flag and a `RAYCASTD_*` variable.

use std::{env, num::NonZeroU16, path::PathBuf, time::Duration};

use clap::{Args, builder::BoolishValueParser, value_parser};
use raycastd_backend::{DeviceChoice, Options};
use raycastd_proto::DEFAULT_ADDRESS;

use crate::{
    address::Address,
    fault::Fault,
    logging::Logging,
    units::{size, time, time_or_zero},
};

/// Half of what the shipped health checks allow for a start.
const WARM_UP: Duration = Duration::from_secs(60);

/// The addresses of a daemon, which the health probe needs too.
#[derive(Args, Debug)]
pub struct Endpoints {
    /// Where to serve: HOST:PORT or unix:PATH. Repeatable
    #[arg(long, env = "RAYCASTD_LISTEN", value_name = "ADDRESS")]
    #[arg(value_delimiter = ',', default_value = DEFAULT_ADDRESS)]
    pub listen: Vec<Address>,
    /// Where to serve /metrics, /livez and /readyz over HTTP
    #[arg(long, env = "RAYCASTD_METRICS", value_name = "HOST:PORT")]
    pub metrics: Option<String>,
}

#[derive(Args, Debug)]
pub struct Config {
    #[command(flatten)]
    pub endpoints: Endpoints,
    /// auto (a GPU, or else the CPU), gpu, cpu, or an index or name from `raycastd devices`
    #[arg(long, env = "RAYCASTD_DEVICE", default_value = "auto")]
    pub device: DeviceChoice,
    /// The threads that trace on the CPU [default: the cores that the cgroup allows]
    #[arg(long, env = "RAYCASTD_THREADS", value_name = "COUNT")]
    pub threads: Option<NonZeroU16>,
    /// How long a submission may run, or the worker be silent, before the worker is replaced
    #[arg(long, env = "RAYCASTD_GPU_TIMEOUT", value_name = "TIME", value_parser = time)]
    #[arg(default_value = "5s")]
    pub gpu_timeout: Duration,
    /// Spare workers that wait with a device of their own, to take over at a loss [default: 1, or
    /// 0 with --parent-pid]
    #[arg(long, env = "RAYCASTD_STANDBY_WORKERS", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u8).range(..=16))]
    pub standby_workers: Option<u8>,
    /// A folder for compiled pipelines [default: ~/.cache/raycastd]
    #[arg(long, env = "RAYCASTD_PIPELINE_CACHE", value_name = "FOLDER")]
    pub pipeline_cache: Option<PathBuf>,
    /// How long a GPU may compile kernels before it is ready; the rest are compiled on first use
    /// [default: 1m, or 0s with --parent-pid]
    #[arg(long, env = "RAYCASTD_WARM_UP", value_name = "TIME", value_parser = time_or_zero)]
    pub warm_up: Option<Duration>,
    /// Exit when this process ends
    #[arg(long, env = "RAYCASTD_PARENT_PID", value_name = "PID")]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    pub parent_pid: Option<i32>,
    #[command(flatten)]
    pub logging: Logging,
    #[command(flatten)]
    pub limits: LimitFlags,
    #[command(flatten)]
    pub security: Security,
    #[command(flatten)]
    pub testing: Testing,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// Device memory for trees and scratch [default: 90% of a discrete GPU, at most a quarter of the
    /// host's on an integrated one, half of the host's for the CPU, 4GiB on lavapipe]
    #[arg(long, env = "RAYCASTD_DEVICE_MEMORY", value_name = "SIZE", value_parser = size::<1>)]
    pub device_memory: Option<u64>,
    /// Host memory for geometry, tallies and shared regions [default: half of what there is]
    #[arg(long, env = "RAYCASTD_HOST_MEMORY", value_name = "SIZE", value_parser = size::<1>)]
    pub host_memory: Option<u64>,
    /// Device memory of clients' own that they may attach [default: half of the device's]
    #[arg(long, env = "RAYCASTD_IMPORTED_MEMORY", value_name = "SIZE", value_parser = size::<0>)]
    pub imported_memory: Option<u64>,
    /// Host memory for requests and unsent results. One client may use half
    #[arg(long, env = "RAYCASTD_QUEUE_MEMORY", value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = size::<{ 1 << 20 }>)]
    pub queue_memory: u64,
    /// The largest request message, up to a quarter of --queue-memory
    #[arg(long, env = "RAYCASTD_MAX_REQUEST", value_name = "SIZE", default_value = "16MiB")]
    #[arg(value_parser = size::<4096>)]
    pub max_request: u64,
    /// The most triangles in a mesh [default: what the device can address]
    #[arg(long, env = "RAYCASTD_MAX_TRIANGLES", value_name = "COUNT")]
    pub max_triangles: Option<u32>,
    /// The most instances in a scene [default: what the device can address]
    #[arg(long, env = "RAYCASTD_MAX_INSTANCES", value_name = "COUNT")]
    pub max_instances: Option<u32>,
    /// The most connections, and apart from those the most shared regions
    #[arg(long, env = "RAYCASTD_MAX_CONNECTIONS", value_name = "COUNT", default_value_t = 4096)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_connections: u32,
    /// How long an unused hold keeps its geometry
    #[arg(long, env = "RAYCASTD_HOLD_TIME", value_name = "TIME", value_parser = time)]
    #[arg(default_value = "10m")]
    pub hold_time: Duration,
    /// How long a connection may go without a call, or a request without a byte
    #[arg(long, env = "RAYCASTD_IDLE_TIMEOUT", value_name = "TIME", value_parser = time)]
    #[arg(default_value = "5m")]
    pub idle_timeout: Duration,
    /// How long calls may go on after SIGTERM or SIGINT
    #[arg(long, env = "RAYCASTD_DRAIN_TIME", value_name = "TIME", value_parser = time)]
    #[arg(default_value = "20s")]
    pub drain_time: Duration,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Security")]
pub struct Security {
    /// A file with the bearer token that everything but health checks must present
    #[arg(long, env = "RAYCASTD_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Serve TLS on TCP with this PEM certificate chain
    #[arg(long, env = "RAYCASTD_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "RAYCASTD_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Accept only client certificates signed by these PEM authorities
    #[arg(long, env = "RAYCASTD_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback with neither a token nor client certificates
    #[arg(long, env = "RAYCASTD_ALLOW_UNAUTHENTICATED", value_parser = BoolishValueParser::new())]
    pub allow_unauthenticated: bool,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Testing")]
pub struct Testing {
    /// Let clients break the worker with InjectFault
    #[arg(long, env = "RAYCASTD_ALLOW_FAULTS", value_parser = BoolishValueParser::new())]
    pub allow_faults: bool,
    /// Break the first worker. Repeatable: lost, lost-all, kill, stop, fence, spin, import,
    /// exclusive, call:N:RESULT, lost-on:ID, away:TIME or stuck:TIME
    #[arg(long, env = "RAYCASTD_INJECT", value_name = "FAULT", value_delimiter = ',')]
    #[arg(requires = "allow_faults")]
    pub inject: Vec<Fault>,
    /// Run the Vulkan validation layer
    #[arg(long, env = "RAYCASTD_VALIDATE", value_parser = BoolishValueParser::new())]
    pub validate: bool,
    /// Fill fresh and freed device memory with junk
    #[arg(long, env = "RAYCASTD_POISON", value_parser = BoolishValueParser::new())]
    pub poison: bool,
    /// Copy shared memory through staging buffers instead of importing it
    #[arg(long, env = "RAYCASTD_NO_IMPORT", value_parser = BoolishValueParser::new())]
    pub no_import: bool,
    /// Use the kernels for devices without f64
    #[arg(long, env = "RAYCASTD_NO_F64", value_parser = BoolishValueParser::new())]
    pub no_f64: bool,
    /// The lanes of a subgroup, on a device that has a choice
    #[arg(long, env = "RAYCASTD_SUBGROUP_SIZE", value_name = "LANES")]
    pub subgroup_size: Option<u32>,
    /// Give a software device a discrete GPU's slices and warm-up, and poll its fences
    #[arg(long, env = "RAYCASTD_ACT_AS_GPU", value_parser = BoolishValueParser::new())]
    pub act_as_gpu: bool,
    /// The most rays in a slice, rounded down to a multiple of 32
    #[arg(long, env = "RAYCASTD_SLICE_RAYS", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub slice_rays: Option<u32>,
}

impl Config {
    /// A private daemon has none unless it asks: a host may run many, each for a short time.
    pub fn standby_count(&self) -> usize {
        self.standby_workers.unwrap_or(self.parent_pid.is_none().into()).into()
    }

    /// The options of every worker, without faults.
    pub fn backend_options(&self) -> Options {
        let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        Options {
            device: self.device.clone(),
            threads: self.threads,
            timeout: self.gpu_timeout,
            memory_budget: self.limits.device_memory,
            pipeline_cache: self.pipeline_cache.clone().or(cache.map(|path| path.join("raycastd"))),
            warm_up: self.warm_up.or(self.parent_pid.map(|_| Duration::ZERO)).unwrap_or(WARM_UP),
            validate: self.testing.validate,
            poison: self.testing.poison,
            import_memory: !self.testing.no_import,
            use_f64: !self.testing.no_f64,
            subgroup_size: self.testing.subgroup_size,
            act_as_gpu: self.testing.act_as_gpu,
            faults: Vec::new(),
        }
    }
}
