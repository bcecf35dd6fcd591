//! Memory of the daemon's own GPU, and arrays in it.

use std::{fmt, ops::Range, os::fd::OwnedFd, panic::AssertUnwindSafe, sync::Arc};

use raycastd_model::{Number, Part, View};
use raycastd_proto::wire;

use super::{Memory, Region, Span};

/// An allocation that Vulkan or CUDA exported as an opaque descriptor. It is not a dedicated one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exported {
    pub file: OwnedFd,
    pub device_uuid: [u8; 16],
    pub size: u64,
    /// Its `memoryTypeIndex`, if Vulkan made it.
    pub memory_type: Option<u32>,
}

impl Exported {
    /// An allocation of `size` bytes on the device of that UUID.
    pub fn new(file: OwnedFd, device_uuid: [u8; 16], size: u64, memory_type: Option<u32>) -> Self {
        Self { file, device_uuid, size, memory_type }
    }
}

/// Memory from [`Client::share`](crate::Client::share), which that client's daemon reads and writes
/// in place. It stays shared until it and all its arrays are dropped.
///
/// Finish your own work on it before a call that reads it. The call's results are complete when it
/// returns.
#[derive(Clone)]
pub struct DeviceMemory(pub(crate) Arc<Region>);

impl DeviceMemory {
    pub(crate) fn new(memory: &Memory, exported: Exported) -> Self {
        let Exported { file, device_uuid, size, memory_type } = exported;
        let device =
            wire::DeviceMemory { device_uuid: device_uuid.to_vec().into(), size, memory_type };
        Self(Region::of(memory.endpoint.clone(), Arc::new(file), Some(device)))
    }

    /// A row-major array from byte `offset`, which is a multiple of 16. Its last axes are those of
    /// one element: `[3]` for a vector, `[4, 4]` or `[3, 4]` for a transform, `[3, 3]` for a lens.
    pub fn array(&self, offset: u64, number: Number, shape: &[u32]) -> DeviceArray {
        let (mut strides, mut count) = (vec![0; shape.len()], 1u64);
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            *stride = count.try_into().unwrap_or(i32::MAX);
            count = count.saturating_mul(size.into());
        }
        let end = offset.saturating_add(count.saturating_mul(number.bytes()));
        self.strided(offset..end, number, 0, shape, &strides)
    }

    /// An array within `bytes`, whose first element is number `start` of them. Strides count
    /// numbers.
    pub fn strided(
        &self,
        bytes: Range<u64>,
        number: Number,
        start: u64,
        shape: &[u32],
        strides: &[i32],
    ) -> DeviceArray {
        let memory = Span::new(&self.0, bytes.start as usize..bytes.end as usize);
        let (shape, strides) = (shape.to_vec(), strides.to_vec());
        DeviceArray(Arc::new(AssertUnwindSafe(View {
            memory,
            number,
            start,
            shape,
            strides,
            part: Part::Whole,
        })))
    }
}

/// An array in [`DeviceMemory`]. A reference to one, or its [`vectors`](Self::vectors), serves as a
/// [`Column`](crate::Column) whatever its type of number. Its positions are in world space.
#[derive(Clone)]
pub struct DeviceArray(Arc<AssertUnwindSafe<View<Span>>>);

impl DeviceArray {
    pub(crate) fn view(&self) -> &View<Span> {
        &self.0
    }

    /// The same array as one `part` of each element. It keeps `owner` for as long as it is in use.
    #[doc(hidden)]
    pub fn as_part(&self, part: Part, owner: Option<Arc<dyn Send + Sync>>) -> Self {
        let view = self.view().clone();
        let memory = Span { owner: owner.or(view.memory.owner), ..view.memory };
        Self(Arc::new(AssertUnwindSafe(View { memory, part, ..view })))
    }
}

impl fmt::Debug for DeviceMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("DeviceMemory").finish_non_exhaustive()
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let View { number, shape, .. } = self.view();
        formatter.debug_struct("DeviceArray").field("number", number).field("shape", shape).finish()
    }
}
