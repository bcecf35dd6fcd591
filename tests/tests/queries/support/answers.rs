//! The daemon's answers to every question about one batch.

use std::{fmt::Debug, ops::Range};

use raycastd_client::{Field, Geometry, Hits, Record};

use super::Batch;

/// The fields of one hit or miss.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub t: f32,
    pub face: [u32; 2],
    pub uv: [f32; 2],
    pub normal: [f32; 3],
    /// In world space.
    pub point: [f64; 3],
}

impl Row {
    pub fn is_hit(&self) -> bool {
        self.t != f32::INFINITY
    }

    fn bits(&self) -> impl PartialEq {
        let Self { t, face, uv, normal, point } = *self;
        (t.to_bits(), face, uv.map(f32::to_bits), normal.map(f32::to_bits), point.map(f64::to_bits))
    }
}

/// Rows are equal when their bits are.
impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

/// Takes apart an answer that has [`Field::ALL`].
pub fn rows_of(hits: Hits) -> Vec<Row> {
    let row = |(i, point)| Row {
        t: hits.t[i],
        face: [hits.instance[i], hits.primitive[i]],
        uv: hits.uv[i],
        normal: hits.normal[i],
        point,
    };
    let rows: Vec<_> = hits.point.to_f64().into_iter().enumerate().map(row).collect();
    if hits.offsets.is_empty() {
        assert_same_rows(
            "hit against t",
            &hits.hit,
            &rows.iter().map(Row::is_hit).collect::<Vec<_>>(),
        );
    }
    rows
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub fn assert_same_rows<T: PartialEq + Debug>(what: &str, found: &[T], expected: &[T]) {
    assert_eq!(found.len(), expected.len(), "{what}: lengths");
    if let Some(at) = found.iter().zip(expected).position(|(found, expected)| found != expected) {
        panic!("{what}: element {at} is\n{:?} and not\n{:?}", found[at], expected[at]);
    }
}

pub struct Answers {
    pub closest: Vec<Row>,
    pub any: Vec<Row>,
    pub all: Vec<Vec<Row>>,
    pub nearest: Vec<Row>,
    pub inside: Vec<bool>,
    pub signed: Vec<f32>,
}

impl Answers {
    /// Asks everything, and checks that questions which repeat others agree with them exactly.
    pub fn ask(geometry: &Geometry, batch: &Batch) -> Self {
        let (rays, points) = (batch.as_rays(), batch.as_points());
        let closest = rows_of(geometry.closest(&rays, Field::ALL).wait().unwrap());
        let record =
            |row: &Row| Record { uv: row.uv, instance: row.face[0], primitive: row.face[1] };
        let records = geometry.closest(&rays, &[Field::Record]).wait().unwrap().record;
        assert_same_rows("records", &records, &closest.iter().map(record).collect::<Vec<_>>());

        let any = rows_of(geometry.any(&rays, Field::ALL).wait().unwrap());
        let hit: Vec<_> = closest.iter().map(Row::is_hit).collect();
        assert_same_rows("any", &any.iter().map(Row::is_hit).collect::<Vec<_>>(), &hit);
        assert_same_rows("occluded", &geometry.occluded(&rays).wait().unwrap(), &hit);

        let hits = geometry.all_hits(&rays, Field::ALL).wait().unwrap();
        let spans: Vec<_> =
            hits.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect();
        let lengths: Vec<_> = spans.iter().map(|span| span.len() as u32).collect();
        assert_same_rows(
            "count against all hits",
            &geometry.count(&rays).wait().unwrap(),
            &lengths,
        );
        let rows = rows_of(hits);

        let nearest =
            geometry.closest_point(&batch.as_points_with_radii(), Field::ALL).wait().unwrap();
        let answers = Self {
            closest,
            any,
            all: spans.into_iter().map(|span| rows[span].to_vec()).collect(),
            nearest: rows_of(nearest),
            inside: geometry.contains(&points).wait().unwrap(),
            signed: geometry.signed_distance(&points).wait().unwrap(),
        };
        assert_eq!([answers.closest.len(), answers.all.len()], [batch.rays.len(); 2]);
        assert_eq!(
            [answers.nearest.len(), answers.inside.len(), answers.signed.len()],
            [batch.points.len(); 3]
        );
        answers
    }

    /// Compares every bit, except which hit `any` found.
    #[track_caller]
    pub fn assert_same(&self, what: &str, expected: &Self) {
        self.assert_part_of(what, expected, 0..expected.closest.len());
    }

    /// The same, for the answers to a part of `whole`'s batch.
    #[track_caller]
    pub fn assert_part_of(&self, what: &str, whole: &Self, part: Range<usize>) {
        let bits = |values: &[f32]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        assert_same_rows(&format!("{what}: closest"), &self.closest, &whole.closest[part.clone()]);
        assert_same_rows(&format!("{what}: all hits"), &self.all, &whole.all[part.clone()]);
        assert_same_rows(
            &format!("{what}: closest point"),
            &self.nearest,
            &whole.nearest[part.clone()],
        );
        assert_same_rows(&format!("{what}: contains"), &self.inside, &whole.inside[part.clone()]);
        assert_same_rows(
            &format!("{what}: signed distance"),
            &bits(&self.signed),
            &bits(&whole.signed[part]),
        );
    }
}
