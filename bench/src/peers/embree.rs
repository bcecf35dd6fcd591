//! Embree 4, loaded at run time. As a [`Tracer`] it takes one ray at a time on all cores.

use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use raycastd_model::Preset;
use rayon::prelude::*;

use super::packet::{Grouping, Packet};
use crate::scene::{Mesh, Transform};
use crate::timing::Timing;
use crate::tracer::{Built, NO_ID, Ray, Record, Traced, Tracer};

/// A run takes tens of times as long as on a GPU, and its noise does not fall with more of them.
const MAX_RUNS: u32 = 3;

const PROPERTY_VERSION: u32 = 0;
const GEOMETRY_TRIANGLE: u32 = 0;
const GEOMETRY_INSTANCE: u32 = 121;
const BUFFER_INDEX: u32 = 0;
const BUFFER_VERTEX: u32 = 1;
const FORMAT_UINT3: u32 = 0x5003;
const FORMAT_FLOAT3: u32 = 0x9003;
const FORMAT_FLOAT3X4_ROW_MAJOR: u32 = 0x9134;
const SCENE_ROBUST: u32 = 1 << 2;
const QUERY_COHERENT: u32 = 1 << 16;
/// The rays that a thread takes at a time.
const RUN: usize = 2048;

/// A scene's build quality and flags.
#[derive(Clone, Copy)]
pub struct Mode {
    quality: u32,
    flags: u32,
}

impl Mode {
    const FAST: Self = Self { quality: 0, flags: 0 };
    pub const DEFAULT: Self = Self { quality: 1, flags: 0 };
    pub const ROBUST_BEST: Self = Self { quality: 2, flags: SCENE_ROBUST };
}

/// `RTCIntersectArguments` or `RTCOccludedArguments`, with no context and no callbacks.
#[repr(C)]
struct Arguments {
    flags: u32,
    features: u32,
    rest: [usize; 4],
}

type PacketFunction = unsafe extern "C" fn(*const i32, Handle, *mut c_void, *mut Arguments);

/// A device, scene or geometry.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Handle(*mut c_void);

// SAFETY: the only handle that threads share is a committed scene, which any number may trace.
unsafe impl Sync for Handle {}

/// `RTCRayHit`, whose start is an `RTCRay`.
#[derive(Default)]
#[repr(C, align(16))]
struct RayHit {
    origin_and_t_min: [f32; 4],
    direction_and_time: [f32; 4],
    t_max: f32,
    mask: u32,
    id_and_flags: [u32; 2],
    normal: [f32; 3],
    uv: [f32; 2],
    primitive: u32,
    geometry: u32,
    /// The first is the outermost instance. How many follow depends on how Embree was built.
    instances: [u32; 17],
}

macro_rules! api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, reason = "these are the library's names")]
        struct Api {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn find(library: &Library) -> Result<Self> {
                // SAFETY: each signature is that of Embree 4's header, and the library is never
                // unloaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

api! {
    rtcNewDevice(*const c_char) -> Handle;
    rtcReleaseDevice(Handle);
    rtcGetDeviceError(Handle) -> u32;
    rtcGetDeviceProperty(Handle, u32) -> isize;
    rtcSetDeviceMemoryMonitorFunction(Handle, extern "C" fn(&AtomicIsize, isize, bool) -> bool, &AtomicIsize);
    rtcNewScene(Handle) -> Handle;
    rtcSetSceneBuildQuality(Handle, u32);
    rtcSetSceneFlags(Handle, u32);
    rtcCommitScene(Handle);
    rtcReleaseScene(Handle);
    rtcNewGeometry(Handle, u32) -> Handle;
    rtcSetNewGeometryBuffer(Handle, u32, u32, u32, usize, usize) -> *mut u8;
    rtcSetGeometryInstancedScene(Handle, Handle);
    rtcSetGeometryTransform(Handle, u32, u32, *const Transform);
    rtcCommitGeometry(Handle);
    rtcAttachGeometry(Handle, Handle) -> u32;
    rtcReleaseGeometry(Handle);
    rtcIntersect1(Handle, *mut RayHit, *mut c_void);
    rtcOccluded1(Handle, *mut RayHit, *mut c_void);
    rtcIntersect8(*const i32, Handle, *mut c_void, *mut Arguments);
    rtcIntersect16(*const i32, Handle, *mut c_void, *mut Arguments);
    rtcOccluded8(*const i32, Handle, *mut c_void, *mut Arguments);
    rtcOccluded16(*const i32, Handle, *mut c_void, *mut Arguments);
}

extern "C" fn count_bytes(total: &AtomicIsize, bytes: isize, _: bool) -> bool {
    total.fetch_add(bytes, Relaxed);
    true
}

/// `place` gives the position among the rays of each lane of each packet.
fn trace_packets<const N: usize>(
    (function, scene, is_coherent): (PacketFunction, Handle, bool),
    rays: &[Ray],
    records: &mut [Record],
    place: impl Fn(usize, usize) -> usize,
) {
    let flags = if is_coherent { QUERY_COHERENT } else { 0 };
    let (mut packet, mut arguments) =
        (Packet::<N>::new(), Arguments { flags, features: !0, rest: [0; 4] });
    for index in 0..rays.len().div_ceil(N) {
        (0..N).for_each(|lane| packet.set(lane, rays.get(place(index, lane))));
        // SAFETY: the scene is committed, and the function is for packets of this width. The packet
        // is aligned and at least as large as Embree's, which ends before the mask.
        unsafe {
            function(
                (&raw const packet.valid).cast(),
                scene,
                (&raw mut packet).cast(),
                &mut arguments,
            )
        };
        for lane in 0..N {
            if let Some(record) = records.get_mut(place(index, lane)) {
                *record = packet.record(lane);
            }
        }
    }
}

pub struct Embree {
    api: Api,
    device: Handle,
    version: isize,
    /// What the device has allocated.
    bytes: &'static AtomicIsize,
    /// The mesh's scene, then that of its instances if there are any. The last one is traced.
    scenes: Vec<Handle>,
}

impl Embree {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the user names this library as Embree, whose initialisers ask nothing of us. It
        // is leaked because its worker threads outlive the device.
        let api = Api::find(Box::leak(Box::new(unsafe { Library::new(path) }?)))?;
        let threads = rayon::current_num_threads();
        let configuration = CString::new(format!("threads={threads}"))?;
        // SAFETY: the configuration is a terminated string.
        let device = unsafe { (api.rtcNewDevice)(configuration.as_ptr()) };
        ensure!(!device.0.is_null(), "Embree could not make a device");
        // SAFETY: the device is live.
        let version = unsafe { (api.rtcGetDeviceProperty)(device, PROPERTY_VERSION) };
        let bytes = &*Box::leak(Box::default());
        // SAFETY: the device is live, and the counter is never freed.
        unsafe { (api.rtcSetDeviceMemoryMonitorFunction)(device, count_bytes, bytes) };
        let embree = Self { api, device, version, bytes, scenes: Vec::new() };
        ensure!(version / 10_000 == 4, "{} is not Embree 4", path.display());
        Ok(embree)
    }

    fn keep_scenes(&mut self, count: usize) {
        for scene in self.scenes.drain(count..) {
            // SAFETY: the list owned this reference, and no longer holds it.
            unsafe { (self.api.rtcReleaseScene)(scene) };
        }
    }

    /// Makes a new `scenes[level]` with `count` geometries, each set up by `fill`.
    fn set_scene(
        &mut self,
        level: usize,
        mode: Mode,
        (kind, count): (u32, usize),
        fill: impl Fn(&Api, Handle, usize) -> Result<()>,
    ) -> Result<()> {
        self.keep_scenes(level);
        let api = &self.api;
        // SAFETY: every handle is fresh from the live device, and Embree reports a null one as an
        // error. The scene keeps its own reference to each geometry.
        unsafe {
            let scene = (api.rtcNewScene)(self.device);
            self.scenes.push(scene);
            (api.rtcSetSceneBuildQuality)(scene, mode.quality);
            (api.rtcSetSceneFlags)(scene, mode.flags);
            for index in 0..count {
                let geometry = (api.rtcNewGeometry)(self.device, kind);
                fill(api, geometry, index)?;
                (api.rtcCommitGeometry)(geometry);
                (api.rtcAttachGeometry)(scene, geometry);
                (api.rtcReleaseGeometry)(geometry);
            }
        }
        Ok(())
    }

    /// Makes the mesh the geometry, once it is committed.
    pub fn set_mesh(&mut self, mesh: &Mesh, mode: Mode) -> Result<()> {
        self.set_scene(0, mode, (GEOMETRY_TRIANGLE, 1), |api, geometry, _| {
            for (kind, format, bytes) in [
                (BUFFER_VERTEX, FORMAT_FLOAT3, bytemuck::cast_slice::<_, u8>(&mesh.vertices)),
                (BUFFER_INDEX, FORMAT_UINT3, bytemuck::cast_slice(&mesh.faces)),
            ] {
                // SAFETY: the geometry is live, and the new buffer has room for these elements.
                unsafe {
                    let count = bytes.len() / 12;
                    let buffer =
                        (api.rtcSetNewGeometryBuffer)(geometry, kind, 0, format, 12, count);
                    ensure!(!buffer.is_null(), "Embree could not allocate {} bytes", bytes.len());
                    buffer.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                }
            }
            Ok(())
        })
    }

    /// Builds the last scene. Returns the bytes that this adds to those of the vertices and indices.
    pub fn commit(&mut self) -> Result<u64> {
        let (scene, before) =
            (*self.scenes.last().context("nothing was set")?, self.bytes.load(Relaxed));
        // SAFETY: both handles are live.
        let error = unsafe {
            (self.api.rtcCommitScene)(scene);
            (self.api.rtcGetDeviceError)(self.device)
        };
        ensure!(error == 0, "Embree failed with error {error}");
        Ok((self.bytes.load(Relaxed) - before) as u64)
    }

    /// Times the commit of the scene that `set` makes.
    fn build(&mut self, timing: Timing, set: impl Fn(&mut Self) -> Result<()>) -> Result<Built> {
        let seconds = timing.at_most(MAX_RUNS).median(|| {
            set(self)?;
            let start = Instant::now();
            self.commit().map(|_| start.elapsed().as_secs_f64())
        })?;
        Ok(Built { seconds, bytes: None })
    }

    /// Traces on all of rayon's threads. Packets are only for a mesh.
    pub fn trace_into(
        &self,
        rays: &[Ray],
        any: bool,
        grouping: Grouping,
        records: &mut [Record],
    ) -> Result<()> {
        let scene = *self.scenes.last().context("nothing was built")?;
        let api = &self.api;
        let (by_8, by_16) = if any {
            (api.rtcOccluded8, api.rtcOccluded16)
        } else {
            (api.rtcIntersect8, api.rtcIntersect16)
        };
        let run = if let Grouping::Tiles { side } = grouping { 4 * side } else { RUN };
        records.par_chunks_mut(run).zip(rays.par_chunks(run)).with_max_len(1).for_each(
            |(records, rays)| match grouping {
                Grouping::Single => {
                    records
                        .iter_mut()
                        .zip(rays)
                        .for_each(|(record, ray)| *record = self.trace_one(scene, ray, any));
                }
                Grouping::Run { width: 8, is_coherent } => {
                    trace_packets::<8>(
                        (by_8, scene, is_coherent),
                        rays,
                        records,
                        |packet, lane| 8 * packet + lane,
                    );
                }
                Grouping::Run { is_coherent, .. } => {
                    trace_packets::<16>(
                        (by_16, scene, is_coherent),
                        rays,
                        records,
                        |packet, lane| 16 * packet + lane,
                    );
                }
                Grouping::Tiles { side } => {
                    let place = |packet, lane| lane / 4 * side + 4 * packet + lane % 4;
                    trace_packets::<16>((by_16, scene, true), rays, records, place);
                }
            },
        );
        Ok(())
    }

    fn trace_one(&self, scene: Handle, ray: &Ray, any: bool) -> Record {
        let mut hit = RayHit {
            origin_and_t_min: [ray[0], ray[1], ray[2], ray[3]],
            direction_and_time: [ray[4], ray[5], ray[6], 0.0],
            t_max: ray[7],
            mask: !0,
            geometry: NO_ID,
            ..RayHit::default()
        };
        let function = if any { self.api.rtcOccluded1 } else { self.api.rtcIntersect1 };
        // SAFETY: the scene is committed, and `hit` is aligned and at least as large as Embree's.
        unsafe { function(scene, &mut hit, null_mut()) };
        // An occluded ray's t_max becomes -inf.
        if hit.geometry == NO_ID && hit.t_max >= 0.0 {
            return Record::MISS;
        }
        let instance = if hit.instances[0] == NO_ID { 0 } else { hit.instances[0] };
        Record { uv: hit.uv, instance, primitive: hit.primitive }
    }
}

impl Tracer for Embree {
    fn name(&self) -> &'static str {
        "embree"
    }

    fn description(&self) -> String {
        let (minor, patch) = (self.version / 100 % 100, self.version % 100);
        format!("Embree 4.{minor}.{patch}, {} threads", rayon::current_num_threads())
    }

    fn build_mesh(&mut self, mesh: &Mesh, preset: Preset, timing: Timing) -> Result<Built> {
        let mode = if matches!(preset, Preset::Fast) { Mode::FAST } else { Mode::DEFAULT };
        self.build(timing, |embree| embree.set_mesh(mesh, mode))
    }

    fn build_instances(&mut self, transforms: &[Transform], timing: Timing) -> Result<Built> {
        let mesh = *self.scenes.first().context("no mesh was built")?;
        let instances = (GEOMETRY_INSTANCE, transforms.len());
        let place = |api: &Api, geometry, index: usize| {
            let format = FORMAT_FLOAT3X4_ROW_MAJOR;
            // SAFETY: both handles are live, and the transform is 12 floats that Embree copies.
            unsafe {
                (api.rtcSetGeometryInstancedScene)(geometry, mesh);
                (api.rtcSetGeometryTransform)(geometry, 0, format, &transforms[index]);
            }
            Ok(())
        };
        self.build(timing, |embree| embree.set_scene(1, Mode::DEFAULT, instances, place))
    }

    fn trace(&mut self, rays: &[Ray], any: bool, timing: Timing) -> Result<Traced> {
        let mut records = vec![Record::UNWRITTEN; rays.len()];
        let seconds = timing.at_most(MAX_RUNS).median(|| {
            let start = Instant::now();
            self.trace_into(rays, any, Grouping::Single, &mut records)?;
            Ok(start.elapsed().as_secs_f64())
        })?;
        Ok(Traced { seconds, records })
    }
}

impl Drop for Embree {
    fn drop(&mut self) {
        self.keep_scenes(0);
        // SAFETY: this is our one reference to the device.
        unsafe { (self.api.rtcReleaseDevice)(self.device) };
    }
}
