//! The owner of one Vulkan handle, and the count of all of them.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU64, Ordering},
};

use ash::{prelude::VkResult, vk};

use crate::{Result, device::Context};

static LIVE: AtomicU64 = AtomicU64::new(0);

/// How many Vulkan objects and allocations this process holds.
pub fn live_objects() -> u64 {
    LIVE.load(Ordering::Relaxed)
}

/// Counts as one of the [`live_objects`] until it is dropped.
pub(crate) struct Live(());

impl Live {
    pub fn new() -> Self {
        LIVE.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Locks state that stays consistent even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) trait Handle: Copy {
    /// # Safety
    /// The handle came from `device`, and neither the host nor the GPU uses it any more.
    unsafe fn destroy(self, device: &ash::Device);
}

macro_rules! handles {
    ($($handle:ident: $destroy:ident,)*) => {$(
        impl Handle for vk::$handle {
            unsafe fn destroy(self, device: &ash::Device) {
                // SAFETY: this function's own contract.
                unsafe { device.$destroy(self, None) }
            }
        }
    )*};
}

handles! {
    Buffer: destroy_buffer,
    CommandPool: destroy_command_pool,
    DeviceMemory: free_memory,
    Fence: destroy_fence,
    Pipeline: destroy_pipeline,
    PipelineCache: destroy_pipeline_cache,
    PipelineLayout: destroy_pipeline_layout,
    QueryPool: destroy_query_pool,
    ShaderModule: destroy_shader_module,
}

/// A child of the device, destroyed on drop.
pub(crate) struct Owned<H: Handle> {
    pub handle: H,
    pub context: Arc<Context>,
    _live: Live,
}

impl<H: Handle> Owned<H> {
    pub fn create(
        context: &Arc<Context>,
        name: &str,
        create: impl FnOnce(&ash::Device) -> VkResult<H>,
    ) -> Result<Self> {
        let handle = context.call(name, create)?;
        Ok(Self { handle, context: context.clone(), _live: Live::new() })
    }
}

impl<H: Handle> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and a submission holds every owner that it uses until
        // its fence has signalled.
        unsafe { self.handle.destroy(&self.context.raw) }
    }
}
