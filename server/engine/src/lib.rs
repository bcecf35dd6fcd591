//! Builds, refits and queries BVHs on one Vulkan device.
