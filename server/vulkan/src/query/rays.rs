//! A slice's rays, where kernels read them.

use raycastd_gpu::Span;
use raycastd_kernels::layout::{Product, RAY_BYTES};

#[derive(Clone)]
pub(super) struct Rays {
    pub span: Span,
    pub count: u32,
    pub product: Product,
}

impl Rays {
    pub fn is_product(&self) -> bool {
        self.product.row_length != 0
    }
}

/// Whole rays, one after another.
impl From<Span> for Rays {
    fn from(span: Span) -> Self {
        Self { count: (span.size() / RAY_BYTES) as u32, span, product: Product::default() }
    }
}
