//! Owned Vulkan objects, command lists and the fence pool.
