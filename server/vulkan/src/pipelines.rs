//! Kernels, compiled on first use and kept on disk so that a new worker starts quickly.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use raycastd_backend::{Options, Result};
use raycastd_gpu::{Device, Pipeline, PipelineCache};
use raycastd_kernels::Kernel;

/// A pipeline that took less than this came from a cache.
const COMPILE_TIME: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Pipelines {
    device: Device,
    use_f64: bool,
    compiled: HashMap<(&'static str, Vec<u32>), Pipeline>,
    cache: PipelineCache,
    file: Option<PathBuf>,
}

impl Pipelines {
    pub fn new(device: &Device, options: &Options) -> Result<Self> {
        let uuid = u128::from_be_bytes(device.properties().uuid);
        let name = format!("pipelines-{}-{uuid:032x}", env!("CARGO_PKG_VERSION"));
        let file = options.pipeline_cache.as_ref().map(|folder| folder.join(name));
        let saved = file.as_ref().and_then(|file| fs::read(file).ok()).unwrap_or_default();
        // Drivers trust this data, so it is stored after its hash.
        let intact = saved.split_first_chunk().filter(|(hash, data)| blake3::hash(data) == **hash);
        Ok(Self {
            device: device.clone(),
            use_f64: options.use_f64 && device.properties().has_f64,
            compiled: HashMap::new(),
            cache: PipelineCache::new(device, intact.map_or(&[], |(_, data)| data))?,
            file,
        })
    }

    /// The kernel with these specialization constants.
    pub fn get(&mut self, kernel: &Kernel, constants: &[u32]) -> Result<Pipeline> {
        let key = (kernel.name, constants.to_vec());
        if let Some(pipeline) = self.compiled.get(&key) {
            return Ok(pipeline.clone());
        }
        let started = Instant::now();
        let spirv = kernel.spirv(self.use_f64);
        let pipeline = self.device.pipeline(&self.cache, kernel.name, spirv, constants)?;
        if let Some(file) = &self.file
            && started.elapsed() > COMPILE_TIME
            && let Err(error) = save(file, &self.cache.data()?)
        {
            tracing::warn!("cannot keep compiled kernels in {file:?}: {error}");
            self.file = None;
        }
        self.compiled.insert(key, pipeline.clone());
        Ok(pipeline)
    }
}

/// Another daemon may write at the same time; the hash then tells the next reader.
fn save(file: &Path, data: &[u8]) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file, [blake3::hash(data).as_bytes(), data].concat())
}
