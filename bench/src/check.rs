//! Whether two tracers gave the same answers.

use rayon::prelude::*;

use crate::scene::Scene;
use crate::tracer::Record;

/// How many of `ray_count` answers may differ. Correct tracers round differently, and so disagree
/// about rays that graze an edge: more often under instances, where each transforms rays in f32.
pub fn allowed_differences(scene: &Scene, ray_count: usize) -> usize {
    2 + ray_count / if scene.instances.is_empty() { 10_000 } else { 1_000 }
}

/// Counts the rays that only one tracer hit with or, unless `any`, that hit at different places.
/// Places are compared, not ids, because a shared edge or a doubled face has several right ids.
pub fn differences(scene: &Scene, ours: &[Record], theirs: &[Record], any: bool) -> usize {
    let tolerance = 1e-4 * f64::from(scene.bounds.diagonal());
    let agree = |a: &Record, b: &Record| {
        if [a, b].iter().any(|record| record.primitive == Record::UNWRITTEN.primitive) {
            return false;
        }
        if any || !a.is_hit() || !b.is_hit() {
            return a.is_hit() == b.is_hit();
        }
        // A NaN fails the comparison.
        a.locate(scene).zip(b.locate(scene)).is_some_and(|(a, b)| a.0.distance(b.0) <= tolerance)
    };
    ours.par_iter().zip_eq(theirs).filter(|(a, b)| !agree(a, b)).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::tests::squares;

    #[test]
    fn answers_differ_by_place_and_not_by_id() {
        let hit = |primitive, u| Record { uv: [u, 0.25], instance: 0, primitive };
        // Each record, and whether it differs from the first as closest-hit and as any-hit.
        for (record, closest, any) in [
            (hit(0, 0.5), 0, 0),
            (hit(2, 0.5), 0, 0),
            (hit(4, 0.5), 1, 0),
            (hit(0, 0.51), 1, 0),
            (hit(0, f32::NAN), 1, 0),
            (hit(6, 0.5), 1, 0),
            (Record::MISS, 1, 1),
            (Record::UNWRITTEN, 1, 1),
        ] {
            let count = |any| differences(&squares(), &[hit(0, 0.5)], &[record], any);
            assert_eq!((count(false), count(true)), (closest, any), "{record:?}");
        }
    }
}
