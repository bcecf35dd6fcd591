//! Answering any query with arrays.

use std::collections::BTreeMap;

use bytemuck::{cast, cast_slice};
use raycastd_model::{Field, Question, Sums, TallyEntry, all_finite};

use super::{
    allocation::zeroed,
    array::{Array, Query},
    pipeline,
    results::{Results, Values, append, expect_full, take_field},
};
use crate::{Call, Geometry, Result, call::Controls};

/// A query, and what to subtract from its positions.
pub(super) type QueryWithOrigin<'a> = (Query<'a>, [f64; 3]);

impl Geometry {
    /// The query's positions are in world space. Fields may come twice. Those that are `given` an
    /// array, of the wire's layout and size, are written there and left out of the results.
    #[doc(hidden)]
    pub fn ask<'a>(
        &'a self,
        query: Query<'a>,
        given: Vec<(Field, &'a mut [u8])>,
    ) -> Call<'a, Results> {
        self.answer_into(Ok((query, self.origin())), given)
    }

    pub(super) fn answer<'a>(&'a self, placed: Result<QueryWithOrigin<'a>>) -> Call<'a, Results> {
        self.answer_into(placed, Vec::new())
    }

    fn answer_into<'a>(
        &'a self,
        placed: Result<QueryWithOrigin<'a>>,
        given: Vec<(Field, &'a mut [u8])>,
    ) -> Call<'a, Results> {
        Call::new(move |mut controls| async move {
            let (mut query, origin) = placed?;
            let wanted = query.fields.clone();
            // A miss stays at zero when the origin is added, so the misses must be known.
            let may_miss = query.question != Question::Rays;
            if wanted.contains(&Field::Point) && self.origin() != [0.0; 3] && may_miss {
                query.fields.push(Field::Hit);
            }
            query.fields.sort_by_key(|field| field.info().number);
            query.fields.dedup();
            let (results, count) = match (query.question, &query.sums) {
                (Question::All, _) => self.all_pages((query, origin), &mut controls).await?,
                (_, Some(sums)) => return self.sum((&query, origin), sums, &mut controls).await,
                _ if wanted == [Field::Tally] => {
                    return self.add_tallies((&query, origin), &mut controls).await;
                }
                _ => {
                    query.fields.retain(|field| given.iter().all(|(other, _)| other != field));
                    let count =
                        |field| query.ray_count().saturating_mul(query.elements_per_ray(field));
                    let (mut results, count) =
                        (Results::zeroed(&query.fields, count)?, count(Field::Hit));
                    let mut outputs = results.outputs();
                    for (field, array) in given {
                        query.fields.push(field);
                        outputs.push(array);
                    }
                    pipeline::run(self, (&query, origin), outputs, &mut controls, drop).await?;
                    (results, count)
                }
            };
            Ok(results.finish(&wanted, count, self.origin()))
        })
    }

    /// Joins the pages of all hits, and counts the hits.
    async fn all_pages(
        &self,
        (mut query, origin): QueryWithOrigin<'_>,
        controls: &mut Controls<'_>,
    ) -> Result<(Results, u64)> {
        query.fields.retain(|&field| field != Field::Hit);
        let (fields, mut pages) = (query.fields.clone(), Vec::new());
        query.fields.push(Field::Count);
        pipeline::run(self, (&query, origin), Vec::new(), controls, |page| pages.push(page))
            .await?;
        // Pages that share a ray are in order.
        pages.retain(|page| page.ray_count > 0);
        pages.sort_by_key(|page| page.first_ray);
        let mut offsets: Vec<u64> = zeroed(query.ray_count().saturating_add(1), query.ray_count())?;
        for page in &mut pages {
            let counts = take_field(page, Field::Count);
            for (total, count) in
                offsets[page.first_ray as usize + 1..].iter_mut().zip(counts.as_chunks().0)
            {
                *total += u64::from(u32::from_le_bytes(*count));
            }
        }
        let mut hit_count = 0;
        for offset in &mut offsets {
            hit_count += *offset;
            *offset = hit_count;
        }

        let mut results = Results::zeroed(&fields, |_| hit_count)?;
        let (mut outputs, mut filled) = (results.outputs(), vec![0; fields.len()]);
        pages
            .into_iter()
            .try_for_each(|mut page| append(&fields, &mut outputs, &mut filled, &mut page))?;
        (0..fields.len()).try_for_each(|i| expect_full(fields[i], outputs[i], filled[i]))?;
        Ok((Results { offsets, ..results }, hit_count))
    }

    async fn add_tallies(
        &self,
        placed: (&Query<'_>, [f64; 3]),
        controls: &mut Controls<'_>,
    ) -> Result<Results> {
        let mut totals = BTreeMap::new();
        let add = |mut response| {
            for bytes in take_field(&mut response, Field::Tally).as_chunks::<16>().0 {
                let entry: TallyEntry = cast(*bytes);
                let total = totals.entry((entry.instance, entry.primitive)).or_insert(0u64);
                *total = total.wrapping_add(entry.rays);
            }
        };
        pipeline::run(self, placed, Vec::new(), controls, add).await?;
        let entry = |((instance, primitive), rays)| cast(TallyEntry { instance, primitive, rays });
        let entries: Vec<[u64; 2]> = totals.into_iter().map(entry).collect();
        Ok(Results {
            fields: vec![(Field::Tally, Values::U64(entries.into_flattened()))],
            ..Results::default()
        })
    }

    /// Takes as many passes as the daemon's limits on channels and on a request's size demand.
    async fn sum(
        &self,
        (query, origin): (&Query<'_>, [f64; 3]),
        sums: &Sums<raycastd_model::Column<Array<'_>>>,
        controls: &mut Controls<'_>,
    ) -> Result<Results> {
        let weights: &[f32] =
            sums.weights.as_ref().map_or(&[], |weights| cast_slice(weights.data.bytes()));
        all_finite("weights", weights)?;
        let limits = self.client().session().daemon().await?.limits.unwrap_or_default();
        let affordable = limits.request_bytes / 2 / (4 * u64::from(sums.group_size.max(1)));
        let per_pass = affordable.min(limits.sum_channels.into()).max(1) as usize;
        let (channels, groups) = (sums.channels as usize, sums.group_count(&query.rays));
        let mut results =
            Results::zeroed(&[Field::Sums], |_| groups.saturating_mul(channels as u64))?;
        if channels <= per_pass || query.paths.is_some() || query.bands() > 1 {
            pipeline::run(self, (query, origin), results.outputs(), controls, drop).await?;
            return Ok(results);
        }
        let all_rays = query.ray_count().saturating_mul(channels.div_ceil(per_pass) as u64);
        for (pass, first) in (0..).zip((0..channels).step_by(per_pass)) {
            let part = first..channels.min(first + per_pass);
            let narrow: Vec<f32> =
                weights.chunks(channels).flat_map(|row| &row[part.clone()]).copied().collect();
            let weights = sums.weights.as_ref().map(|all| all.with(Array::new(narrow.into())));
            let sums = Some(Sums { channels: part.len() as u32, weights, ..*sums });
            let query = Query { sums, ..query.clone() };
            let progress =
                Box::new(|done, _| (controls.progress)(pass * query.ray_count() + done, all_rays));
            let mut values: Vec<u8> = zeroed(groups * 8 * part.len() as u64, groups)?;
            let mut controls = Controls { progress, deadline: None };
            pipeline::run(self, (&query, origin), vec![&mut values[..]], &mut controls, drop)
                .await?;
            for (row, values) in
                results.outputs()[0].chunks_mut(8 * channels).zip(values.chunks(8 * part.len()))
            {
                row[8 * first..][..values.len()].copy_from_slice(values);
            }
        }
        Ok(results)
    }
}
