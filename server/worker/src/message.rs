//! What the daemon and its worker say to each other.
//!
//! The link is a stream socket. A frame is a u32 length and a postcard message. A request's
//! arrays follow its frame as bytes, or come with it as descriptors.

use std::{io, time::Duration};

use raycastd_backend::{
    Capabilities, DeviceMemory, Error, Fault, Filling, Key, MemoryRange, Options, Report, Slice,
    Summary,
};
use raycastd_model::{Preset, SceneFrame, View};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The memory key of the slots that every worker starts with.
pub const ARENA: Key = 0;

/// How long a worker may be silent before it counts as lost.
pub fn silence_limit(options: &Options) -> Duration {
    options.timeout.max(Duration::from_secs(1))
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes first, with the descriptor of [`ARENA`]. Answered by `Ready`.
    Start(Options),
    /// Comes before any work, however long after `Start`. Answered by `Ready`, once the device has
    /// shown that it still works.
    TakeOver,
    /// Geometry that the loads up to the next round must not push out.
    Keep(Vec<Key>),
    /// Builds or attaches something for the next round, which fails if this does.
    Load(Key, Load),
    /// Builds a mesh or a scene while rounds go on. Answered by `BuildEnded`, before which no other
    /// may be asked for, nor its key be loaded or freed.
    Build(Key, Load),
    /// Answered by `Round`, in order.
    Round(Vec<Item>),
    /// Forgets a geometry, a region or an unfinished job.
    Free(Key),
    Inject(Fault),
}

#[derive(Serialize, Deserialize)]
pub enum Load {
    Mesh {
        vertices: Transfer,
        faces: Transfer,
        /// Empty if all are zero.
        materials: Transfer,
        preset: Preset,
        base: Option<Key>,
    },
    Scene {
        meshes: Vec<Key>,
        instances: Transfer,
        worlds: Transfer,
        frame: SceneFrame,
    },
    MeshTemplate {
        /// Empty if there is a view.
        faces: Transfer,
        materials: Transfer,
        view: Option<View<MemoryRange>>,
        vertex_count: u32,
        preset: Preset,
    },
    SceneTemplate {
        instances: Transfer,
        worlds: Transfer,
    },
    Filled {
        /// The template, and then a scene's meshes.
        parts: Vec<Key>,
        filling: Filling,
    },
    /// Comes with its descriptor.
    Region(Option<DeviceMemory>),
}

/// How an array travels.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Transfer {
    Bytes(usize),
    Descriptor,
}

#[derive(Serialize, Deserialize)]
pub struct Item {
    /// If an unfinished job has this key, it goes on.
    pub job: Key,
    pub geometry: Key,
    pub regions: Vec<Key>,
    /// `None` asks only that the geometry be built.
    pub slice: Option<Slice>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ready(Box<Readiness>),
    /// The worker's process is running, whatever its main thread is doing.
    Heartbeat,
    /// One outcome for each item.
    Round(Vec<Outcome>),
    /// The worker does not have something that it was asked to load.
    Unloaded {
        key: Key,
        evicted: bool,
    },
    Built {
        gpu_nanos: u64,
    },
    /// If it is not loaded, a `Load` of the same will tell why.
    BuildEnded {
        is_loaded: bool,
    },
    MemoryUsed(u64),
    /// The worker's last word. After `DeviceLost`, its device touches no memory any more.
    Failed(Error),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Readiness {
    pub capabilities: Capabilities,
    /// Whether it takes `Build`.
    pub builds_in_background: bool,
    /// What the process takes of the device's memory.
    pub device_bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Outcome {
    Done(Report),
    /// Of an item without a slice.
    Built(Summary),
    /// The job keeps its state until it is sent again or freed.
    Unfinished,
    /// Something that the item needs was unloaded while it was on its way.
    Missing,
    /// Other jobs hold the device memory that this one needs.
    Crowded,
    /// The slice's scratch does not fit beside its geometry.
    SliceTooLarge(String),
    /// What had to be loaded does not fit the device.
    LoadTooLarge(String),
    Invalid(String),
}

/// Appends a frame.
pub fn encode(message: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend([0; 4]);
    postcard::to_io(message, &mut *buffer)
        .expect("messages are plain data, and a Vec takes any bytes");
    let length = (buffer.len() - start - 4) as u32;
    buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Takes the first frame of `buffer`, if all of it is there.
pub fn decode<T: DeserializeOwned>(buffer: &mut bytes::BytesMut) -> io::Result<Option<T>> {
    let Some(&length) = buffer.first_chunk() else { return Ok(None) };
    let end = 4 + u32::from_le_bytes(length) as usize;
    if buffer.len() < end {
        return Ok(None);
    }
    postcard::from_bytes(&buffer.split_to(end)[4..]).map(Some).map_err(io::Error::other)
}
