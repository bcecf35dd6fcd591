//! The compute kernels as SPIR-V, and the structs and constants that they share with the host.

/// A shared struct's name and size, and each field's name and offset.
pub type StructLayout = (&'static str, usize, &'static [(&'static str, usize)]);

macro_rules! shared_structs {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
            #[repr(C)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

            impl Default for $name {
                fn default() -> Self {
                    bytemuck::Zeroable::zeroed()
                }
            }
        )*
        /// The layout of each struct in this module.
        pub const LAYOUTS: &[crate::StructLayout] = &[$((
            stringify!($name),
            size_of::<$name>(),
            &[$((stringify!($field), std::mem::offset_of!($name, $field))),*],
        )),*];
    };
}

pub mod constants;
pub mod layout;
pub mod params;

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
