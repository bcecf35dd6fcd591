//! What the device found as it filled a template.

use std::sync::{Arc, Mutex, PoisonError};

use raycastd_backend::{Result, Summary};
use raycastd_gpu::{Span, Submission};
use raycastd_kernels::layout::{Survey, from_ordered_bits};
use raycastd_model::geometry::Bounds;

use super::shape::{Shape, SharedShape};
use crate::{
    Geometry,
    build::{Builder, MAX_DECAY, cost_of},
    gather::Check,
    geometry::{Built, Kind, Tree},
    gpu::first,
};

enum State {
    Pending(Box<Pending>),
    Known(Result<Summary>),
}

struct Pending {
    submission: Submission,
    findings: Findings,
    /// Host copies of the findings' bounds and extent, and of the survey.
    copies: [Span; 3],
    tree: Option<Tree>,
}

/// A filling whose last passes are in a builder's list.
pub(super) struct Findings {
    pub checks: Vec<Check>,
    /// The bounds to report, and those to choose an origin by, as a survey holds them.
    pub bounds: Span,
    pub extent: Span,
    pub meshes: Vec<Geometry>,
    pub shape: SharedShape,
    pub making: Making,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Making {
    Built,
    Refitted,
}

impl Findings {
    /// Starts the passes that are left. Only a refit goes on after this returns.
    pub fn submit(self, mut builder: Builder, tree: Option<Tree>, kind: Kind) -> Result<Geometry> {
        let mut download = |span| builder.gpu.download(&mut builder.list, span);
        let copies = [download(&self.bounds)?, download(&self.extent)?, download(&builder.survey)?];
        let is_built = self.making == Making::Built;
        let pending =
            Pending { submission: builder.submit()?, findings: self, copies, tree: tree.clone() };
        let state = Mutex::new(State::Pending(Box::new(pending)));
        let verdict =
            Some(Box::new(move || state.lock().unwrap_or_else(PoisonError::into_inner).settle())
                as _);
        let geometry =
            Geometry(Arc::new(Built { verdict, ..Built::new(tree, kind, builder.nanos) }));
        if is_built {
            geometry.settle()?;
        }
        Ok(geometry)
    }
}

impl State {
    fn settle(&mut self) -> Result<Summary> {
        let summary = match std::mem::replace(self, Self::Known(Ok(Summary::default()))) {
            Self::Pending(pending) => pending.finish(),
            Self::Known(summary) => summary,
        };
        *self = Self::Known(summary.clone().map(|summary| Summary { gpu_nanos: 0, ..summary }));
        summary
    }
}

impl Pending {
    fn finish(self) -> Result<Summary> {
        let Self { submission, findings, copies: [bounds, extent, survey], tree } = self;
        let mut gpu_nanos = submission.wait()?;
        for mesh in &findings.meshes {
            gpu_nanos += mesh.settle()?.gpu_nanos;
        }
        findings.checks.iter().try_for_each(Check::verdict)?;

        let [bounds, extent] = [bounds, extent].map(|copy| bounds_of(first(&copy)));
        let mut shape = findings.shape.lock().unwrap_or_else(PoisonError::into_inner);
        if findings.making == Making::Built {
            *shape = tree.map(|tree| Shape { tree, refits: 0, copies: Vec::new() });
        } else {
            let cost = cost_of(&first::<Survey>(&survey));
            shape.take_if(|shape| cost > MAX_DECAY * shape.tree.built_cost);
        }
        Ok(Summary { bounds, suggested_origin: extent.map_or([0.0; 3], Bounds::origin), gpu_nanos })
    }
}

/// `None` if nothing was added to them.
fn bounds_of([low, high]: [[u32; 3]; 2]) -> Option<Bounds> {
    let [min, max] = [low.map(|bits| !bits), high]
        .map(|corner| corner.map(|bits| from_ordered_bits(bits).into()));
    (min[0] <= max[0]).then_some(Bounds { min, max })
}
