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

    /// One more than the highest `SpecId` that an `OpDecorate` gives.
    pub fn constant_count(&self) -> usize {
        const DECORATE: u32 = 4 << 16 | 71;
        const SPEC_ID: u32 = 1;
        let words = self.with_f64.windows(4);
        let ids = words.filter(|words| words[0] == DECORATE && words[2] == SPEC_ID);
        ids.map(|words| words[3] as usize + 1).max().unwrap_or(0)
    }
}

// A `Kernel` for each `glsl/*/NAME.comp`, and `ALL` of them.
include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
