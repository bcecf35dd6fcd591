//! CUDA arrays: taking other libraries', handing out ours, and the memory that a daemon shares.
//!
//! All copies go on the legacy default stream, which is what producers are asked to make wait.

#![expect(unsafe_code, reason = "this module is the boundary to CUDA and DLPack")]

mod arena;
mod dlpack;
mod driver;
mod segment;
mod tensor;

pub use arena::Arena;
pub use tensor::Tensor;
