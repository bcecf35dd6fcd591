//! The tree whose shape a template's refits take.

use std::sync::{Arc, Mutex};

use raycastd_backend::Result;
use raycastd_gpu::{Location, Span};

use crate::{geometry::Tree, gpu::Gpu};

/// The idle trees to keep. A loop that drops each step's geometry needs no more.
const MAX_SPARES: usize = 2;

/// `None` if the next filling must build its tree afresh.
pub(super) type SharedShape = Arc<Mutex<Option<Shape>>>;

/// The last tree that was built, and the memory of its refits.
pub(super) struct Shape {
    pub tree: Tree,
    pub refits: u32,
    pub copies: Vec<Span>,
}

impl Shape {
    /// A tree of this shape with undefined content, in memory that an earlier refit had if it can.
    pub fn blank(&mut self, gpu: &mut Gpu) -> Result<Tree> {
        let mut idle = 0;
        self.copies.retain(|copy| !copy.reclaim() || (idle += 1, idle <= MAX_SPARES).1);
        self.refits += 1;
        if let Some(copy) = self.copies.iter().find(|copy| copy.reclaim()) {
            return Ok(self.tree.moved_to(copy.clone()));
        }
        let memory = gpu.allocate(self.tree.whole.size(), Location::Device)?;
        self.copies.push(memory.clone());
        Ok(self.tree.moved_to(memory))
    }
}
