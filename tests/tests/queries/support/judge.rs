//! Holds answers against the reference.

use std::collections::{HashMap, HashSet};

use glam::DVec3;
use raycastd_client::{NO_ID, Ray};
use raycastd_tests::reference::{Crossing, FaceId, Nearness, ROUNDING};

use super::{Answers, Batch, Subject, answers::Row, wide};

const MISS: Row =
    Row { t: f32::INFINITY, face: [NO_ID; 2], uv: [0.0; 2], normal: [0.0; 3], point: [0.0; 3] };

type Verdict = Result<(), String>;

/// Fails the verdict unless the condition holds, which it does not for NaN.
macro_rules! require {
    ($condition:expr, $($complaint:tt)*) => {
        match $condition {
            true => {}
            false => return Err(format!($($complaint)*)),
        }
    };
}

impl Subject {
    /// Asks every question and judges every answer. Some rays must be sure to hit.
    #[track_caller]
    pub fn check(&self, what: &str, batch: &Batch) -> Answers {
        let answers = Answers::ask(self, batch);
        let certain = self.judge(what, batch, &answers);
        let is_empty = self.reference.faces().next().is_none();
        assert!(
            is_empty || certain * 10 >= batch.rays.len(),
            "{what}: only {certain} rays must hit"
        );
        answers
    }

    /// Returns how many rays had to hit.
    #[track_caller]
    pub fn judge(&self, what: &str, batch: &Batch, answers: &Answers) -> usize {
        let (mut complaints, mut certain) = (Vec::new(), 0);
        for (i, ray) in batch.rays.iter().enumerate() {
            let crossings = self.reference.crossings(ray, batch.filter(i));
            certain += usize::from(crossings.iter().any(|crossing| crossing.certain));
            if let Err(complaint) = self.judge_ray(ray, &crossings, answers, i) {
                complaints.push(format!("ray {i}, {ray:?}, {:?}: {complaint}", batch.filter(i)));
            }
        }
        for (i, point) in batch.points.iter().enumerate() {
            if let Err(complaint) = self.judge_point(batch, answers, i) {
                complaints.push(format!("point {i}, {point:?}: {complaint}"));
            }
        }
        let count = complaints.len();
        assert!(
            count == 0,
            "{what}: {count} wrong answers\n{}",
            complaints[..count.min(3)].join("\n")
        );
        certain
    }

    fn judge_ray(&self, ray: &Ray, crossings: &[Crossing], answers: &Answers, i: usize) -> Verdict {
        let (closest, all) = (&answers.closest[i], &answers.all[i]);
        let allowed: HashMap<_, _> =
            crossings.iter().map(|crossing| (crossing.face, crossing)).collect();
        let single = [("closest", closest), ("any", &answers.any[i])];
        for (question, row) in single.into_iter().chain(all.iter().map(|row| ("all hits", row))) {
            if row.is_hit() || question == "all hits" {
                let verdict = self.judge_hit(ray, &allowed, row);
                verdict.map_err(|complaint| format!("{question} gave {row:?}, but {complaint}"))?;
            } else {
                require!(*row == MISS, "{question} missed with {row:?}");
            }
        }

        let listed: HashSet<_> = all.iter().map(|row| row.face).collect();
        require!(listed.len() == all.len(), "all hits names a face twice: {all:?}");
        require!(all.is_sorted_by_key(|row| (row.t, row.face)), "all hits is not sorted: {all:?}");
        for crossing in crossings.iter().filter(|crossing| crossing.certain) {
            let corners = self.reference.corners(crossing.face);
            let in_time = f64::from(closest.t) <= crossing.t + crossing.slack;
            require!(in_time, "closest gave {closest:?} and missed {crossing:?} on {corners:?}");
            require!(
                listed.contains(&crossing.face),
                "all hits missed {crossing:?} on {corners:?}"
            );
        }
        if let Some(first) = all.first() {
            let agree = (closest.t, closest.face) < (first.t, first.face) || closest == first;
            require!(agree, "closest gave {closest:?}, but all hits begins with {first:?}");
        }
        Ok(())
    }

    fn judge_hit(&self, ray: &Ray, allowed: &HashMap<FaceId, &Crossing>, row: &Row) -> Verdict {
        let crossing = allowed.get(&row.face).ok_or("the ray does not meet that face")?;
        let t = f64::from(row.t);
        require!((ray.t_min..ray.t_max).contains(&row.t), "t is outside the interval");
        require!((t - crossing.t).abs() <= crossing.slack, "the reference has {crossing:?}");
        let blur = 2.0 * crossing.blur + self.reference.blur(row.face);
        let on_ray = wide(ray.origin) + t * wide(ray.direction);
        let gap = on_ray.distance(self.reference.point(row.face, row.uv));
        let most = blur + crossing.slack * wide(ray.direction).length();
        require!(gap <= most, "uv and t give points {gap:e} apart, over {most:e}");
        require!((wide(row.normal).length() - 1.0).abs() < 1e-5, "the normal is not a unit");
        self.judge_surface(row, blur)
    }

    /// Whether the uv, point and normal are those of the face.
    fn judge_surface(&self, row: &Row, blur: f64) -> Verdict {
        let corners = self.reference.corners(row.face);
        let [u, v] = row.uv.map(f64::from);
        require!(u >= 0.0 && v >= 0.0 && u + v <= 1.0 + ROUNDING, "uv is outside {corners:?}");
        let point = self.reference.point(row.face, row.uv) + DVec3::from(self.origin());
        require!(point.distance(row.point.into()) <= blur, "uv gives {point} on {corners:?}");
        let (normal, slack) = self.reference.normal(row.face);
        let has_no_area = normal == DVec3::ZERO;
        require!(
            has_no_area || normal.distance(wide(row.normal)) <= slack,
            "{corners:?} has the normal {normal}"
        );
        Ok(())
    }

    fn judge_point(&self, batch: &Batch, answers: &Answers, i: usize) -> Verdict {
        let (point, mask) = (wide(batch.points[i]), batch.filter(i).mask);
        let (row, inside, signed) = (&answers.nearest[i], answers.inside[i], answers.signed[i]);
        let faces = self.reference.nearness(point, mask).filter(|_| point.is_finite());
        let faces: Vec<Nearness> = faces.collect();
        let least =
            |bound: fn(&Nearness) -> f64| faces.iter().map(bound).fold(f64::INFINITY, f64::min);
        let at_least = least(|face| face.distance - face.slack);
        let at_most = least(|face| face.distance + face.slack);
        let radius = batch.radii.get(i).copied().unwrap_or(f32::INFINITY);

        let distance = f64::from(signed.abs());
        require!(
            (at_least..=at_most).contains(&distance),
            "signed distance {signed} is not within {at_least}..{at_most}"
        );
        require!(
            signed == 0.0 || (signed < 0.0) == inside,
            "signed distance {signed}, but contains {inside}"
        );
        if self.closed && at_least > 0.0 {
            require!(
                inside == self.reference.contains(point, mask),
                "contains gave {inside} at a distance of {distance}"
            );
        }

        if signed.abs() >= radius {
            require!(*row == MISS, "closest point gave {row:?} with the radius {radius}");
            return Ok(());
        }
        require!(
            row.t == signed.abs(),
            "closest point gave {row:?} and signed distance {signed}, with the radius {radius}"
        );
        let face = faces.iter().find(|face| face.face == row.face);
        let face = face.ok_or_else(|| format!("closest point gave {row:?}, which is masked"))?;
        let reached = point.distance(self.reference.point(row.face, row.uv));
        let agree = (distance - face.distance).abs().max((distance - reached).abs()) <= face.slack;
        require!(
            agree,
            "closest point gave {row:?}, whose uv is {reached} away; the reference has {face:?}"
        );
        self.judge_surface(row, face.slack)
            .map_err(|complaint| format!("closest point gave {row:?}, but {complaint}"))
    }
}
