//! The Vulkan loader and instance, with the validation layer on request.

use std::{
    ffi::{CStr, c_void},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use ash::{ext::debug_utils, khr::portability_enumeration, vk};

use crate::{
    Error, Fault, Result, device_nodes,
    fault::{Faults, call_error},
    object::Live,
};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";
pub(crate) const INSTALL_DRIVER: &str = "install your GPU's Vulkan driver (for AMD and Intel on \
    Debian and Ubuntu: apt install mesa-vulkan-drivers); in a container with an NVIDIA \
    GPU, NVIDIA_DRIVER_CAPABILITIES must include graphics";

static MESSAGES: AtomicU64 = AtomicU64::new(0);

/// How many messages the validation layer has sent in this process.
pub fn validation_messages() -> u64 {
    MESSAGES.load(Ordering::Relaxed)
}

pub(crate) struct Instance {
    pub raw: ash::Instance,
    pub faults: Faults,
    messenger: Option<(debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    _live: Live,
}

/// The loader, which stays loaded: drivers leave threads and exit handlers behind.
fn entry() -> Result<&'static ash::Entry> {
    static ENTRY: OnceLock<Result<ash::Entry>> = OnceLock::new();
    let load = || {
        // SAFETY: the system's Vulkan loader has no preconditions, and is never unloaded.
        unsafe { ash::Entry::load() }.map_err(|error| {
            Error::NoDevice(format!(
                "cannot load Vulkan ({error}): install the loader (Debian and Ubuntu: apt install \
                 libvulkan1; macOS: MoltenVK), then {INSTALL_DRIVER}"
            ))
        })
    };
    ENTRY.get_or_init(load).as_ref().map_err(Clone::clone)
}

impl Instance {
    pub fn new(validate: bool, faults: &[Fault]) -> Result<Self> {
        let (entry, faults) = (entry()?, Faults(faults.to_vec().into()));
        let available = faults.call("vkEnumerateInstanceExtensionProperties", || {
            // SAFETY: no preconditions.
            unsafe { entry.enumerate_instance_extension_properties(None) }
        })?;
        let application = vk::ApplicationInfo::default()
            .application_name(c"raycastd")
            .api_version(vk::API_VERSION_1_2);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let mut extensions = Vec::new();
        if has_extension(&available, portability_enumeration::NAME) {
            extensions.push(portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let layers = [VALIDATION_LAYER.as_ptr()];
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        if validate {
            extensions.push(debug_utils::NAME.as_ptr());
            extensions.push(ash::ext::validation_features::NAME.as_ptr());
            info = info.enabled_layer_names(&layers).push_next(&mut checks);
        }
        let info = info.enabled_extension_names(&extensions);

        faults.count_call("vkCreateInstance")?;
        // SAFETY: `info` and all that it points to outlive the call.
        let raw = unsafe { entry.create_instance(&info, None) }.map_err(|result| match result {
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => {
                let hint = device_nodes::hint();
                Error::NoDevice(format!("no Vulkan driver was found: {INSTALL_DRIVER}{hint}"))
            }
            vk::Result::ERROR_LAYER_NOT_PRESENT => Error::NoDevice(
                "the Vulkan validation layer is not installed (Debian and Ubuntu: apt install \
                 vulkan-validationlayers)"
                    .into(),
            ),
            _ => call_error("vkCreateInstance", result),
        })?;
        let mut instance = Self { raw, faults, messenger: None, _live: Live::new() };
        if validate {
            instance.log_validation(entry)?;
        }
        Ok(instance)
    }

    fn log_validation(&mut self, entry: &ash::Entry) -> Result<()> {
        type Severity = vk::DebugUtilsMessageSeverityFlagsEXT;
        let utils = debug_utils::Instance::new(entry, &self.raw);
        let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::WARNING | Severity::ERROR)
            .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
            .pfn_user_callback(Some(log_message));
        let messenger = self.faults.call("vkCreateDebugUtilsMessengerEXT", || {
            // SAFETY: the instance has the extension enabled.
            unsafe { utils.create_debug_utils_messenger(&info, None) }
        })?;
        self.messenger = Some((utils, messenger));
        Ok(())
    }
}

pub(crate) fn has_extension(available: &[vk::ExtensionProperties], name: &CStr) -> bool {
    available.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

unsafe extern "system" fn log_message(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, whose message is null or terminated.
    let message = unsafe { (*data).message_as_c_str() }.unwrap_or_default();
    MESSAGES.fetch_add(1, Ordering::Relaxed);
    tracing::error!("vulkan validation: {}", message.to_string_lossy());
    vk::FALSE
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: a device owns its instance, so no child is left.
        unsafe {
            if let Some((utils, messenger)) = &self.messenger {
                utils.destroy_debug_utils_messenger(*messenger, None);
            }
            self.raw.destroy_instance(None);
        }
    }
}
