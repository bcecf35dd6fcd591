//! The SPIR-V of each pass.

/// One pass, compiled.
pub struct Kernel {
    pub name: &'static str,
    with_f64: &'static [u32],
    without_f64: &'static [u32],
}

impl Kernel {
    pub fn spirv(&self, use_f64: bool) -> &'static [u32] {
        if use_f64 { self.with_f64 } else { self.without_f64 }
    }
}

// A `Kernel` for each `glsl/*/NAME.comp`, and `ALL` of them.
include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
