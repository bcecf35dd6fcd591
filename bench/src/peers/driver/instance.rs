//! The Vulkan instance, with the validation layer if asked for.

use std::ffi::c_void;

use anyhow::{Context, Result};
use ash::{ext::debug_utils, vk};

pub struct Instance {
    pub raw: ash::Instance,
    messenger: Option<(debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    /// Keeps the loader in memory.
    entry: ash::Entry,
}

impl Instance {
    pub fn new(validate: bool) -> Result<Self> {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let layers = [c"VK_LAYER_KHRONOS_validation".as_ptr()];
        let extensions = [debug_utils::NAME.as_ptr()];
        if validate {
            info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions);
        }
        // SAFETY: this is the system's loader, which the instance keeps for as long as it lives.
        let entry = unsafe { ash::Entry::load() }?;
        // SAFETY: all that `info` points to outlives the call.
        let raw = unsafe { entry.create_instance(&info, None) }.context("vkCreateInstance")?;
        let mut instance = Self { raw, messenger: None, entry };
        if validate {
            use vk::DebugUtilsMessageSeverityFlagsEXT as Severity;
            let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
                .message_severity(Severity::WARNING | Severity::ERROR)
                .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
                .pfn_user_callback(Some(log));
            let utils = debug_utils::Instance::new(&instance.entry, &instance.raw);
            // SAFETY: the extension is enabled, and the callback needs no state.
            let messenger = unsafe { utils.create_debug_utils_messenger(&info, None) }?;
            instance.messenger = Some((utils, messenger));
        }
        Ok(instance)
    }

    pub fn find(&self, uuid: [u8; 16]) -> Result<vk::PhysicalDevice> {
        // SAFETY: the instance is live.
        let devices = unsafe { self.raw.enumerate_physical_devices() }?;
        let has_uuid = |&device: &vk::PhysicalDevice| {
            let mut ids = vk::PhysicalDeviceIDProperties::default();
            let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
            // SAFETY: the device is this instance's.
            unsafe { self.raw.get_physical_device_properties2(device, &mut properties) };
            ids.device_uuid == uuid
        };
        devices.into_iter().find(has_uuid).context("no device has the UUID of the Vulkan backend's")
    }
}

unsafe extern "system" fn log(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan passes data that is valid during the call.
    let message = unsafe { (*data).message_as_c_str() }.unwrap_or_default();
    tracing::error!("vulkan validation of the driver's tracer: {}", message.to_string_lossy());
    vk::FALSE
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the one device owns this instance, and is destroyed first.
        unsafe {
            if let Some((utils, messenger)) = &self.messenger {
                utils.destroy_debug_utils_messenger(*messenger, None);
            }
            self.raw.destroy_instance(None);
        }
    }
}
