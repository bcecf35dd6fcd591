//! Trees of boxes with eight children a node, over any kind of item.

mod binary;
mod bounds;
mod collapse;
mod node;
mod partition;

pub use binary::Costs;
pub use bounds::{Bounds, Item};
pub use collapse::{Leaves, Outline};
pub use node::{Child, Node, Tree, WIDTH};
