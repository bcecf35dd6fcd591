//! The walks of a question, and where their results go.

use raycastd_backend::Result;
use raycastd_gpu::Span;
use raycastd_kernels::{
    constants::{WALK_TRANSMIT, WRITE_WORD},
    questions::{WalkKind, walks},
};
use raycastd_model::{Query, Question, winding::Cluster};

use super::{columns::Staged, filter::Filter, rays::Rays, source::horizon_flag, walk::Walk};
use crate::{Geometry, boundary, gpu::Gpu};

/// What the walks found.
pub(super) struct Answers {
    /// Hits or crossings, or words.
    pub results: Span,
    /// Of `results`.
    pub count: u32,
    /// The two parts of each point's winding number.
    pub inside: Option<Span>,
    pub boundary: Option<Span>,
}

impl Answers {
    pub fn of(results: Span, count: u32) -> Self {
        Self { results, count, inside: None, boundary: None }
    }

    pub fn with_walks(
        gpu: &mut Gpu,
        geometry: &Geometry,
        query: &Query<Staged>,
        rays: &Rays,
    ) -> Result<(Self, Vec<Walk>)> {
        let (mut answers, mut all, filter) =
            (Self::of(rays.span.clone(), rays.count), Vec::new(), Filter::of(query));
        for kind in walks(query.question, query.inside_rule) {
            let mut tables = vec![None];
            if kind == WalkKind::Boundary {
                let Some(tree) = boundary::clusters(gpu, geometry)? else { continue };
                tables[0] =
                    Some((tree.clone(), (tree.size() / size_of::<Cluster>() as u64) as u32, 0));
            } else if let (WalkKind::Trace(WALK_TRANSMIT), Some(materials)) =
                (kind, &query.materials)
            {
                // A band's transmitted share is the last of its three.
                let Staged { span, shape } = &materials.table;
                let of_band = |band| {
                    span.as_ref()
                        .map(|span| (after(span, 3 * band + 2), shape.count, materials.bands))
                };
                tables = (0..materials.bands).map(of_band).collect();
            }
            let is_word = query.sums.is_some()
                || (kind == WalkKind::Boundary && query.question != Question::WindingNumber);
            let results = gpu
                .array(rays.count * query.bands(), if is_word { 4 } else { kind.result_bytes() })?;
            if all.is_empty() {
                answers.results = results.clone();
            }
            match kind {
                WalkKind::Boundary => answers.boundary = Some(results.clone()),
                WalkKind::Trace(_) if query.question.is_about_points() => {
                    answers.inside = Some(results.clone())
                }
                _ => {}
            }
            for (band, table) in (0..).zip(tables) {
                let mut walk =
                    Walk::new(gpu, kind, geometry, &filter, rays, after(&results, band))?;
                walk.flags |= if is_word { WRITE_WORD } else { 0 }
                    | if rays.is_product() { horizon_flag(query) } else { 0 };
                walk.table = table;
                all.push(walk);
            }
        }
        Ok((answers, all))
    }
}

fn after(span: &Span, words: u32) -> Span {
    let start = 4 * u64::from(words);
    span.part(start, span.size() - start)
}
