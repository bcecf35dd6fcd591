//! A query that has passed every check, and what its slices share. Nothing else reaches the device.

use std::{ops::Range, sync::Arc, time::Duration};

use bytemuck::{cast_slice, pod_collect_to_vec};
use bytes::Bytes;
use raycastd_backend::SLICE_STEP;
use raycastd_model::{Column, Deposit, Element, Field, Query, Role, all_finite};
use raycastd_proto::{
    convert::{Storage, take_query},
    wire::{QueryRequest, SharedOutput, SharedRange},
};
use raycastd_transport::polling;

use super::{materials, sums};
use crate::{
    clients::Client,
    error::{Error, Result, require},
    state::State,
    store::Geometry,
};

pub struct Plan {
    pub state: Arc<State>,
    pub client: Arc<Client>,
    pub geometry: Arc<Geometry>,
    /// With its tables as backends take them.
    pub query: Query<Column<Storage>>,
    /// Where each field goes, if not into the stream.
    pub shared_outputs: Vec<Option<SharedRange>>,
    pub view_origin: [f64; 3],
    /// What each channel of its sums is to be divided by.
    pub scales: Vec<f64>,
    pub band_sets: Vec<u32>,
    /// How long its threads poll for it.
    pub polling: Duration,
}

impl Plan {
    pub fn new(
        state: Arc<State>,
        client: Arc<Client>,
        mut request: QueryRequest,
        open_calls: usize,
    ) -> Result<Self> {
        require(!request.geometry_id.is_empty(), "geometry_id", "missing")?;
        let query = take_query(&mut request)?;
        query.check(state.limits.sum_channels)?;
        let view_origin: [f64; 3] = request.view_origin.unwrap_or_default().into();
        all_finite("view_origin", &view_origin)?;
        let is_inline =
            matches!(query.instance_values, Some(Column { data: Storage::Data(_), .. }));
        require(!is_inline, "instance_values", "must lie in shared memory")?;
        let mut query = query.try_map(with_cosines_and_sines)?;
        let mut scales =
            query.sums.as_mut().map(sums::scale_weights).transpose()?.unwrap_or_default();
        let shared_outputs = by_field(&query, request.shared_outputs)?;
        let geometry = state.store.get(&client.id, &request.geometry_id)?;
        let needed = query.materials.as_ref().map_or(1, |_| geometry.shape.material_count());
        let band_sets = materials::check(&query, needed)?;
        materials::weigh_lights(&mut query, &mut scales)?;
        let mut plan = Self {
            scales,
            band_sets,
            shared_outputs,
            geometry,
            polling: Duration::ZERO,
            view_origin,
            state,
            client,
            query,
        };
        plan.check_shared()?;
        let (size, most) = (plan.slice_step(), plan.state.limits.shared_group_rays);
        let problem = format_args!("{size} is over the limit of {most} for a shared output");
        require(size <= most.into(), "sums.group_size", problem)?;
        if plan.state.device.capabilities.allows_polling && polling::has_cores(open_calls) {
            plan.polling = polling::time_for(plan.query.walk_count(), plan.copied_bytes());
        }
        Ok(plan)
    }

    /// Whether the device finishes its sums, in shared memory.
    pub fn has_shared_sums(&self) -> bool {
        self.query.sums.is_some() && self.shared_outputs[0].is_some()
    }

    /// Slices start a multiple of this many rays apart.
    pub fn slice_step(&self) -> u64 {
        let sums = self.query.sums.as_ref().filter(|_| self.has_shared_sums());
        sums.map_or(SLICE_STEP, |sums| sums.group_size.into())
    }

    /// Whether every slice adds to the same output, so that none can be run twice.
    pub fn accumulates(&self) -> bool {
        self.query.fields == [Field::FaceTally]
    }

    /// The most entries in the tally of paths that have so many `hits` in all.
    pub fn most_deposits(&self, hits: u64) -> u64 {
        let groups = match self.query.paths.as_ref().map(|paths| paths.by) {
            Some(Deposit::Material) => self.geometry.shape.material_count().into(),
            Some(Deposit::Instance) => self.geometry.shape.instance_count(),
            _ => self.geometry.triangle_count,
        };
        self.query.most_deposits(groups.min(hits))
    }

    /// The most hits that its shared outputs hold.
    pub fn room_for_hits(&self) -> u64 {
        let outputs = self.query.fields.iter().zip(&self.shared_outputs);
        let outputs = outputs.filter(|(field, _)| self.query.has_entries(**field));
        let room =
            outputs.filter_map(|(field, range)| Some(range.as_ref()?.length / field.bytes(1)));
        room.min().unwrap_or(u64::MAX)
    }

    pub fn streamed_fields(&self) -> impl Iterator<Item = Field> {
        let fields = self.query.fields.iter().zip(&self.shared_outputs);
        fields.filter(|(_, shared)| shared.is_none()).map(|(field, _)| *field)
    }

    /// The bytes that these rays leave in the daemon, if they find `entries`.
    pub fn streamed_bytes(&self, rays: &Range<u64>, entries: u64) -> u64 {
        let bytes =
            self.streamed_fields().map(|field| self.query.output_bytes(field, rays, entries));
        bytes.fold(0, u64::saturating_add)
    }

    /// The bytes of its arrays that travel in messages, both ways.
    fn copied_bytes(&self) -> u64 {
        let inputs = self.query.columns().into_iter().map(|(_, column)| match &column.data {
            Storage::Data(data) => data.len() as u64,
            Storage::Shared(_) => 0,
        });
        inputs.fold(
            self.streamed_bytes(&self.query.rays, self.query.ray_count()),
            u64::saturating_add,
        )
    }

    /// Checks each shared range against its region, and that no output covers anything else: a
    /// slice has to find its input unchanged when it runs again.
    fn check_shared(&self) -> Result<()> {
        let Self { state, client, query, .. } = self;
        let mut ranges = Vec::new();
        for (role, column) in query.columns() {
            if let Storage::Shared(shared) = &column.data {
                ranges.extend(shared.memories().into_iter().map(|range| (role.name, range)));
            }
        }
        let input_count = ranges.len();
        ranges.extend(self.shared_outputs.iter().flatten().map(|range| ("shared_outputs", range)));

        let mut missing = Vec::new();
        for &(field, range) in &ranges {
            match state.regions.resolve(&client.id, field, range) {
                Err(Error::MissingRegion(_)) if missing.contains(&range.region) => {}
                Err(Error::MissingRegion(_)) => missing.push(range.region.clone()),
                resolved => drop(resolved?),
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

fn with_cosines_and_sines(role: Role, column: &Column<Storage>) -> Result<Column<Storage>> {
    let (Element::Angle, Storage::Data(data)) = (role.element, &column.data) else {
        return Ok(column.clone());
    };
    let angles: Vec<f64> = pod_collect_to_vec(data);
    all_finite(role.name, &angles)?;
    let pairs: Vec<_> =
        angles.iter().map(|angle| [angle.cos() as f32, angle.sin() as f32]).collect();
    Ok(column.with(Storage::Data(Bytes::copy_from_slice(cast_slice(&pairs)))))
}

fn by_field<C>(query: &Query<C>, outputs: Vec<SharedOutput>) -> Result<Vec<Option<SharedRange>>> {
    require(
        query.fields != [Field::Tally] || outputs.is_empty(),
        "shared_outputs",
        "not for FIELD_TALLY",
    )?;
    let mut ranges = vec![None; query.fields.len()];
    for (index, output) in outputs.into_iter().enumerate() {
        let refuse = |problem: &str| Error::invalid(format!("shared_outputs[{index}]"), problem);
        let place = query.fields.iter().position(|field| field.info().number == output.field);
        let place = place.ok_or_else(|| refuse("its field is not among the query's fields"))?;
        let range = output.range.ok_or_else(|| refuse("it has no range"))?;
        let needed = query.output_bytes(query.fields[place], &query.rays, 0);
        if range.length < needed {
            return Err(refuse(&format!("{} bytes cannot hold {needed}", range.length)));
        }
        if ranges[place].replace(range).is_some() {
            return Err(refuse("its field has a range already"));
        }
    }
    let of_entries =
        query.fields.iter().zip(&ranges).filter(|(field, _)| query.has_entries(**field));
    let streamed: Vec<_> = of_entries.map(|(_, range)| range.is_none()).collect();
    let is_mixed = streamed.contains(&true) && streamed.contains(&false);
    require(!is_mixed, "shared_outputs", "for all fields of the hits, or for none")?;
    let is_lost = query.fields == [Field::FaceTally] && ranges[0].is_none();
    require(!is_lost, "shared_outputs", "FIELD_FACE_TALLY needs one")?;
    Ok(ranges)
}
