//! Kernels, compiled ahead or on first use, and kept on disk so that a new worker starts quickly.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use raycastd_backend::{Error, Options, Result};
use raycastd_gpu::{Device, Pipeline, PipelineCache};
use raycastd_kernels::Kernel;

/// A pipeline that took less than this came from a cache.
const COMPILE_TIME: Duration = Duration::from_millis(5);
/// Each thread of a driver's compiler takes its own memory.
const MAX_THREADS: usize = 16;

/// A kernel and its specialization constants.
pub(crate) type Variant = (&'static Kernel, Vec<u32>);

#[derive(Clone)]
pub(crate) struct Pipelines {
    /// While this is `Some`, [`get`](Self::get) lists what is missing here, and gives another
    /// pipeline in its place. What is recorded meanwhile must never be submitted.
    pub missing: Option<Vec<Variant>>,
    device: Device,
    use_f64: bool,
    compiled: HashMap<(&'static str, Vec<u32>), Pipeline>,
    cache: PipelineCache,
    file: Option<PathBuf>,
    /// The size of the cache's data in the file.
    saved_bytes: usize,
}

impl Pipelines {
    pub fn new(device: &Device, options: &Options) -> Result<Self> {
        let uuid = u128::from_be_bytes(device.properties().uuid);
        let name = format!("pipelines-{}-{uuid:032x}", env!("CARGO_PKG_VERSION"));
        let file = options.pipeline_cache.as_ref().map(|folder| folder.join(name));
        let saved = file.as_ref().and_then(|file| fs::read(file).ok()).unwrap_or_default();
        // Drivers trust this data, so it is stored after its hash.
        let intact = saved.split_first_chunk().filter(|(hash, data)| blake3::hash(data) == **hash);
        let data = intact.map_or(&[][..], |(_, data)| data);
        Ok(Self {
            missing: None,
            device: device.clone(),
            use_f64: options.use_f64 && device.properties().has_f64,
            compiled: HashMap::new(),
            cache: PipelineCache::new(device, data)?,
            file,
            saved_bytes: data.len(),
        })
    }

    /// The kernel with these specialization constants.
    pub fn get(&mut self, kernel: &'static Kernel, constants: &[u32]) -> Result<Pipeline> {
        let key = (kernel.name, constants.to_vec());
        if let Some(pipeline) = self.compiled.get(&key) {
            return Ok(pipeline.clone());
        }
        if let (Some(missing), Some(other)) = (&mut self.missing, self.compiled.values().next()) {
            if !missing.iter().any(|(one, its)| one.name == kernel.name && its == constants) {
                missing.push((kernel, key.1));
            }
            return Ok(other.clone());
        }
        let started = Instant::now();
        let pipeline = self.compile(kernel, constants)?;
        let time = started.elapsed();
        tracing::debug!(kernel = kernel.name, ?constants, ?time, "compiled on first use");
        if time > COMPILE_TIME {
            self.save()?;
        }
        self.compiled.insert(key, pipeline.clone());
        Ok(pipeline)
    }

    /// Compiles these side by side, in order, and begins none after the deadline. Gives how many
    /// that left out.
    pub fn compile_all(&mut self, variants: &[Variant], deadline: Instant) -> Result<usize> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            while Instant::now() < deadline
                && let Some((kernel, constants)) = variants.get(next.fetch_add(1, Relaxed))
            {
                done.push(((kernel.name, constants.clone()), self.compile(kernel, constants)?));
            }
            Ok(done)
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let shares: Vec<Result<Vec<_>>> = thread::scope(|scope| {
            // A driver's compiler expects as much stack as a main thread has.
            let spawn = |_| thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work);
            let helpers: Vec<_> = (1..threads).flat_map(spawn).collect();
            let failed = || Err(Error::Driver("a thread that compiles kernels failed".into()));
            let joined = helpers.into_iter().map(|one| one.join().unwrap_or_else(|_| failed()));
            [work()].into_iter().chain(joined).collect()
        });
        for share in shares {
            self.compiled.extend(share?);
        }
        self.save()?;
        Ok(variants.len().saturating_sub(next.into_inner()))
    }

    fn compile(&self, kernel: &Kernel, constants: &[u32]) -> Result<Pipeline> {
        self.device.pipeline(&self.cache, kernel.name, kernel.spirv(self.use_f64), constants)
    }

    fn save(&mut self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let data = self.cache.data()?;
        if std::mem::replace(&mut self.saved_bytes, data.len()) != data.len()
            && let Err(error) = replace(file, &data)
        {
            tracing::warn!("cannot keep compiled kernels in {file:?}: {error}");
            self.file = None;
        }
        Ok(())
    }
}

/// A worker that starts meanwhile reads the old file or the new, whole. Two writers may share a
/// process id, and then the hash tells the next reader.
fn replace(file: &Path, data: &[u8]) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = PathBuf::from(format!("{}.{}", file.display(), process::id()));
    let written = fs::write(&draft, [blake3::hash(data).as_bytes(), data].concat());
    written.and_then(|()| fs::rename(&draft, file)).inspect_err(|_| _ = fs::remove_file(&draft))
}
