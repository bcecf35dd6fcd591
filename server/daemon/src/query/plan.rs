//! A query that has passed every check. Nothing else reaches the GPU.

use std::{ops::Range, sync::Arc};

use raycastd_engine::{Cull, Question};
use raycastd_proto::v1::{self, InsideRule, QueryRequest, SharedRange};

use super::{column::Column, output::Output, source::Source};
use crate::{
    clients::Client,
    error::{Error, Result, known, require},
    state::State,
    store::Geometry,
};

/// Ray numbers stay exact in an f64, and so in JSON. A billion rays a second get here in months.
const MAX_RAY: u64 = 1 << 53;

pub struct Plan {
    pub rays: Range<u64>,
    pub source: Source,
    pub poses: Option<Column>,
    pub t_min: Option<Column>,
    pub t_max: Option<Column>,
    pub masks: Option<Column>,
    pub ignore: Option<Column>,
    pub cull: Cull,
    /// Each slice fills in the page of [`Question::All`].
    pub question: Question,
    pub output: Output,
}

impl Plan {
    pub fn check(
        state: &State,
        client: &Client,
        mut request: QueryRequest,
    ) -> Result<(Arc<Geometry>, Self)> {
        require(!request.geometry_id.is_empty(), "geometry_id", "missing")?;
        let question = known(request.question, "question")?;
        let InsideRule::Parity = known(request.inside_rule, "inside_rule")?;
        let source = Source::check(request.source.take())?;
        let poses = request
            .poses
            .take()
            .map(|poses| Column::check_repeating("poses", Some(poses), 48, source.ray_count()))
            .transpose()?;
        let rays = checked_rays(&request, &source, poses.as_ref())?;
        let plan = Self {
            output: Output::check(&mut request, question, &rays, state.limits.sum_channels)?,
            t_min: Column::optional("t_min", request.t_min, 4)?,
            t_max: Column::optional("t_max", request.t_max, 4)?,
            masks: Column::optional("masks", request.masks, 4)?,
            ignore: Column::optional("ignore", request.ignore, 8)?,
            cull: match known(request.cull, "cull")? {
                v1::Cull::None => Cull::None,
                v1::Cull::Front => Cull::Front,
                v1::Cull::Back => Cull::Back,
            },
            question: engine_question(question),
            rays,
            source,
            poses,
        };
        plan.check_combination()?;
        for column in plan.columns() {
            require(column.length > 0 || plan.rays.is_empty(), column.field, "empty")?;
        }
        let geometry = state.store.get(&client.id, &request.geometry_id)?;
        plan.check_shared(state, client)?;
        Ok((geometry, plan))
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        let filters = [&self.poses, &self.t_min, &self.t_max, &self.masks, &self.ignore];
        let weights =
            if let Output::Sums(sums) = &self.output { Some(&sums.weights) } else { None };
        self.source.columns().chain(filters.into_iter().flatten()).chain(weights)
    }

    /// The bytes of its arrays that travel in messages, both ways.
    pub fn copied_bytes(&self) -> u64 {
        let inline = self.columns().filter(|column| column.shared().is_none());
        let inputs = inline.map(|column| column.length * column.element_bytes);
        inputs.fold(self.output.streamed_bytes(&self.rays, 0), u64::saturating_add)
    }

    /// Refuses options that the source or the question has no use for.
    fn check_combination(&self) -> Result<()> {
        let points = matches!(self.source, Source::Points(_));
        let about_points = matches!(
            self.question,
            Question::ClosestPoint | Question::Contains | Question::SignedDistance
        );
        require(points == about_points, "question", "point questions and points need each other")?;
        let (normals, own_interval) = (
            self.source.normals().is_some(),
            matches!(self.source, Source::Packed(_) | Source::Targets { .. }),
        );
        let cosine = matches!(&self.output, Output::Sums(sums) if sums.cosine);
        let conflicts = [
            (
                self.poses.is_some() && (points || normals),
                "poses",
                "not for points, hemispheres or normals",
            ),
            (
                self.t_min.is_some() && (points || own_interval),
                "t_min",
                "not for packed rays, targets or points",
            ),
            (self.t_max.is_some() && own_interval, "t_max", "not for packed rays or targets"),
            (self.ignore.is_some() && points, "ignore", "not for points"),
            (self.cull != Cull::None && points, "cull", "not for points"),
            (cosine && !normals, "sums.cosine", "needs a source with normals"),
        ];
        conflicts.into_iter().try_for_each(|(bad, field, problem)| require(!bad, field, problem))
    }

    /// Checks each shared range against its region, and that no output covers anything else: a
    /// slice has to find its input unchanged when it runs again.
    fn check_shared(&self, state: &State, client: &Client) -> Result<()> {
        let inputs = self.columns().filter_map(|column| Some((column.field, column.shared()?)));
        let mut ranges: Vec<(&str, &SharedRange)> = inputs.collect();
        let input_count = ranges.len();
        let outputs = self.output.fields().iter().filter_map(|output| output.shared.as_ref());
        ranges.extend(outputs.map(|range| ("shared_outputs", range)));

        let mut missing = Vec::new();
        for &(field, SharedRange { region, offset, length }) in &ranges {
            let problem = format_args!("offset {offset} is not a multiple of 16");
            require(offset.is_multiple_of(16), field, problem)?;
            match state.regions.get(&client.id, region).map(|region| region.length) {
                Ok(size) => require(
                    offset.checked_add(*length).is_some_and(|end| end <= size),
                    field,
                    format_args!("{length} bytes at {offset} pass the end of a region of {size}"),
                )?,
                Err(_) if missing.contains(region) => {}
                Err(_) => missing.push(region.clone()),
            }
        }
        if !missing.is_empty() {
            return Err(Error::MissingRegion(missing));
        }
        for (index, (field, output)) in ranges.iter().enumerate().skip(input_count) {
            for (name, other) in &ranges[..index] {
                let end = (output.offset + output.length).min(other.offset + other.length);
                let apart = output.region != other.region || end <= output.offset.max(other.offset);
                require(apart, field, format_args!("overlaps a range of {name}"))?;
            }
        }
        Ok(())
    }
}

fn checked_rays(
    request: &QueryRequest,
    source: &Source,
    poses: Option<&Column>,
) -> Result<Range<u64>> {
    let spelled = match (source.ray_count(), poses.map(Column::span)) {
        (0, _) | (_, Some(0)) => 0,
        (rays, posed) => rays.max(posed.unwrap_or(0)),
    };
    let (first, count) = (request.first_ray, request.ray_count.unwrap_or(spelled));
    let no_pixels = source.ray_count() == 0 && source.columns().next().is_none();
    require(count == 0 || !no_pixels, "ray_count", "the camera has no pixels")?;
    let problem = format_args!("{count} rays from ray {first} go beyond ray 2^53");
    require(first.saturating_add(count) <= MAX_RAY, "ray_count", problem)?;
    Ok(first..first + count)
}

fn engine_question(question: v1::Question) -> Question {
    match question {
        v1::Question::Closest => Question::Closest,
        v1::Question::Any => Question::Any,
        v1::Question::Count => Question::Count,
        v1::Question::All => Question::All { capacity: 0, resume: None },
        v1::Question::ClosestPoint => Question::ClosestPoint,
        v1::Question::Contains => Question::Contains,
        v1::Question::SignedDistance => Question::SignedDistance,
        v1::Question::Rays => Question::Rays,
    }
}
