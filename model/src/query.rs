//! A query, and the rules that it must keep.

use std::{convert::Infallible, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{
    Column, Element, Field, InsideRule, Materials, Paths, Question, Result, Role, Source, require,
};

/// Ray numbers stay exact in an f64, and so in JSON. A billion rays a second get here in months.
const MAX_RAY: u64 = 1 << 53;

/// A question about a run of rays. `C` is a column, wherever it lives: in the caller's slice, in a
/// message, in shared memory or on the device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query<C> {
    pub rays: Range<u64>,
    pub source: Source<C>,
    /// Applied to the source's rays.
    pub poses: Option<C>,
    /// A lidar's poses at its last column.
    pub end_poses: Option<C>,
    /// In place of a pinhole's own.
    pub lenses: Option<C>,
    /// 0 by default.
    pub t_min: Option<C>,
    /// +inf by default. For points, the radius of the search.
    pub t_max: Option<C>,
    /// All bits by default.
    pub masks: Option<C>,
    pub ignore: Option<C>,
    pub ignore_instance: Option<C>,
    pub worlds: Option<C>,
    /// Each instance's label for [`Field::Label`], or its first face in [`Field::FaceTally`].
    pub instance_values: Option<C>,
    #[serde(default)]
    pub cull: Cull,
    pub question: Question,
    #[serde(default)]
    pub inside_rule: InsideRule,
    pub materials: Option<Materials<C>>,
    pub paths: Option<Paths<C>>,
    pub fields: Vec<Field>,
    /// What [`Field::Sums`] adds up.
    pub sums: Option<Sums<C>>,
}

/// Which side of the faces a ray passes through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cull {
    /// Both sides are hit.
    #[default]
    None,
    /// Skips faces whose normal opposes the ray.
    Front,
    Back,
}

/// The weights of the rays that hit nothing, added up. Ray `i` is in group `i / group_size`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sums<C> {
    pub group_size: u32,
    pub channels: u32,
    /// An element for each ray of a group; all ones by default.
    pub weights: Option<C>,
    /// Multiplies each weight by the cosine to the source's normal, if that is positive.
    pub cosine: bool,
    /// Divides each sum by the group's size.
    #[serde(default)]
    pub mean: bool,
}

impl<C> Query<C> {
    /// A query with no rays, filters or fields yet.
    pub fn new(source: Source<C>) -> Self {
        Self {
            rays: 0..0,
            source,
            poses: None,
            end_poses: None,
            lenses: None,
            t_min: None,
            t_max: None,
            masks: None,
            ignore: None,
            ignore_instance: None,
            worlds: None,
            instance_values: None,
            cull: Cull::None,
            question: Question::Closest,
            inside_rule: InsideRule::Parity,
            materials: None,
            paths: None,
            fields: Vec::new(),
            sums: None,
        }
    }

    /// The same query, with each column as `convert` gives it.
    pub fn try_map<'a, D, E>(
        &'a self,
        mut convert: impl FnMut(Role, &'a C) -> Result<D, E>,
    ) -> Result<Query<D>, E> {
        let source = self.source.try_map(&mut convert)?;
        let materials = self.materials.as_ref().map(|one| one.try_map(&mut convert)).transpose()?;
        let channels = self.sums.as_ref().map_or(1, |sums| sums.channels);
        let paths =
            self.paths.as_ref().map(|one| one.try_map(channels, &mut convert)).transpose()?;
        let mut column = |name, element, column: &'a Option<C>| {
            column.as_ref().map(|column| convert(Role { name, element }, column)).transpose()
        };
        Ok(Query {
            rays: self.rays.clone(),
            source,
            poses: column("poses", Element::Pose, &self.poses)?,
            end_poses: column("end_poses", Element::Pose, &self.end_poses)?,
            lenses: column("lenses", Element::Lens, &self.lenses)?,
            t_min: column("t_min", Element::Distance, &self.t_min)?,
            t_max: column("t_max", Element::Distance, &self.t_max)?,
            masks: column("masks", Element::Id, &self.masks)?,
            ignore: column("ignore", Element::Face, &self.ignore)?,
            ignore_instance: column("ignore_instance", Element::Id, &self.ignore_instance)?,
            worlds: column("worlds", Element::Id, &self.worlds)?,
            instance_values: column("instance_values", Element::OfInstance, &self.instance_values)?,
            cull: self.cull,
            question: self.question,
            inside_rule: self.inside_rule,
            materials,
            paths,
            fields: self.fields.clone(),
            sums: match self.sums {
                None => None,
                Some(Sums { group_size, channels, ref weights, cosine, mean }) => {
                    let weights = column("sums.weights", Element::Weights(channels), weights)?;
                    Some(Sums { group_size, channels, weights, cosine, mean })
                }
            },
        })
    }

    /// As [`try_map`](Self::try_map), where nothing can fail.
    pub fn map<'a, D>(&'a self, mut convert: impl FnMut(Role, &'a C) -> D) -> Query<D> {
        let Ok(query) = self.try_map(|role, column| Ok::<_, Infallible>(convert(role, column)));
        query
    }

    /// In the order in which [`map`](Self::map) takes them.
    pub fn columns(&self) -> Vec<(Role, &C)> {
        let mut columns = Vec::new();
        self.map(|role, column| columns.push((role, column)));
        columns
    }

    pub fn ray_count(&self) -> u64 {
        self.rays.end - self.rays.start
    }

    /// Whether `field` has an element for each entry that the rays find: a hit, or a face of a
    /// tally.
    pub fn has_entries(&self, field: Field) -> bool {
        match field {
            Field::Tally | Field::FaceTally => true,
            Field::Count | Field::End => false,
            _ => self.question == Question::All,
        }
    }

    /// Whether columns of `element` hold positions in the geometry's space, not a sensor's own.
    pub fn is_in_world(&self, element: Element) -> bool {
        let is_position = matches!(element, Element::Position | Element::Ray);
        element == Element::Pose || (is_position && self.poses.is_none())
    }

    pub fn bands(&self) -> u32 {
        self.materials.as_ref().map_or(1, |materials| materials.bands)
    }

    /// Whether `field` has an element for each bounce of a path.
    pub fn is_by_bounce(&self, field: Field) -> bool {
        self.paths.is_some()
            && !field.is_reduction()
            && !matches!(field, Field::Length | Field::Energy | Field::Count)
    }

    /// The most numbers that a backend keeps for each ray in one array.
    pub fn width(&self) -> u64 {
        let channels =
            self.sums.as_ref().filter(|_| self.paths.is_some()).map_or(1, |sums| sums.channels);
        self.fields
            .iter()
            .map(|&field| self.elements_per_ray(field))
            .fold(channels.max(self.bands()).into(), u64::max)
    }

    /// Of a field that has neither entries nor sums.
    pub fn elements_per_ray(&self, field: Field) -> u64 {
        match &self.paths {
            Some(paths) if self.is_by_bounce(field) => paths.bounces.into(),
            _ if field == Field::Transmittance => self.bands().into(),
            _ => 1,
        }
    }

    /// The bytes of `field` for `rays` that find `entries`.
    pub fn output_bytes(&self, field: Field, rays: &Range<u64>, entries: u64) -> u64 {
        field.bytes(match &self.sums {
            Some(sums) => sums.group_count(rays).saturating_mul(sums.channels.into()),
            None if self.has_entries(field) => entries,
            None => (rays.end - rays.start).saturating_mul(self.elements_per_ray(field)),
        })
    }
}

impl<C> Sums<C> {
    /// How many groups have a ray among `rays`.
    pub fn group_count(&self, rays: &Range<u64>) -> u64 {
        let size = u64::from(self.group_size.max(1));
        rays.end.div_ceil(size) - rays.start / size
    }
}

impl<Storage> Query<Column<Storage>> {
    /// How many rays the source and its poses spell out.
    pub fn natural_ray_count(&self) -> u64 {
        match (self.source.ray_count(), self.poses.as_ref().map(Column::span)) {
            (0, _) | (_, Some(0)) => 0,
            (rays, posed) => rays.max(posed.unwrap_or(0)),
        }
    }

    /// Checks a query as callers send it, to a daemon that sums up to `max_channels`.
    pub fn check(&self, max_channels: u32) -> Result<()> {
        self.check_part()?;
        let Some(Sums { group_size, channels, weights, .. }) = &self.sums else { return Ok(()) };
        let (size, rays) = (u64::from(*group_size), &self.rays);
        let whole = rays.start.is_multiple_of(size) && rays.end.is_multiple_of(size);
        let problem = format_args!("rays {rays:?} are not whole groups of {size}");
        require(whole, "sums.group_size", problem)?;
        let problem = format_args!("{channels} is over the limit of {max_channels}");
        require(*channels <= max_channels, "sums.channels", problem)?;
        let rows = weights.as_ref().map_or(size, |weights| weights.length);
        require(rows == size, "sums.weights", format_args!("{rows} rows for groups of {size}"))
    }

    /// Checks the rules that hold for any run of a query's rays too.
    pub fn check_part(&self) -> Result<()> {
        self.source.check()?;
        let Range { start, end } = self.rays;
        let problem = format_args!("the rays from ray {start} go beyond ray 2^53");
        require(start <= end && end <= MAX_RAY, "ray_count", problem)?;
        let has_no_pixels = self.source.pixels().is_some_and(|grid| grid.size.contains(&0));
        require(start == end || !has_no_pixels, "ray_count", "the camera has no pixels")?;
        let has_no_points = matches!(self.source, Source::Grid(grid) if grid.point_count() == 0);
        require(start == end || !has_no_points, "ray_count", "the grid has no points")?;
        for (role, column) in self.columns() {
            let may_be_empty = start == end || role.element == Element::OfInstance;
            require(may_be_empty || column.span() > 0, role.name, "empty")?;
        }
        self.check_fields()?;
        self.check_paths()?;
        self.check_combination()
    }

    fn check_fields(&self) -> Result<()> {
        let (fields, question) = (&self.fields[..], self.question);
        require(!fields.is_empty(), "fields", "expected at least one field")?;
        for (index, field) in fields.iter().enumerate() {
            let (place, name) = (format_args!("fields[{index}]"), field.info().name);
            let is_given = field.info().questions.contains(&question);
            require(is_given, place, format_args!("the question {question:?} has no {name}"))?;
            let is_first = !fields[..index].contains(field);
            require(is_first, place, format_args!("{name} is listed twice"))?;
            let is_alone = fields.len() == 1 || !field.is_reduction();
            require(is_alone, "fields", format_args!("{name} comes alone"))?;
        }
        let is_counted =
            question != Question::All || fields.iter().any(|&field| !self.has_entries(field));
        require(is_counted, "fields", "all hits need their counts")?;
        let problem = "it and FIELD_SUMS need each other";
        require(self.sums.is_some() == (fields == [Field::Sums]), "sums", problem)?;
        let Some(sums) = &self.sums else { return Ok(()) };
        require(sums.group_size > 0, "sums.group_size", "must be at least 1")?;
        require(sums.channels > 0, "sums.channels", "must be at least 1")
    }

    /// Refuses options that the source or the question has no use for.
    fn check_combination(&self) -> Result<()> {
        let (points, normals) = (self.source.is_points(), self.source.normals().is_some());
        let own_interval = self.source.has_intervals();
        let refuse = |bad: bool, field, problem| require(!bad, field, problem);
        let mismatch = points != self.question.is_about_points();
        refuse(mismatch, "question", "point questions and points need each other")?;
        let posed = self.poses.is_some();
        refuse(posed && (points || normals), "poses", "not for points, hemispheres or normals")?;
        let starts = self.t_min.is_some();
        refuse(
            starts && (points || own_interval),
            "t_min",
            "not for packed rays, targets or points",
        )?;
        refuse(self.t_max.is_some() && own_interval, "t_max", "not for packed rays or targets")?;
        refuse(self.ignore.is_some() && points, "ignore", "not for points")?;
        refuse(self.cull != Cull::None && points, "cull", "not for points")?;
        let has_sides = matches!(self.question, Question::Contains | Question::SignedDistance);
        refuse(
            self.inside_rule != InsideRule::Parity && !has_sides,
            "inside_rule",
            "only for contains and signed distance",
        )?;
        let is_lidar = matches!(self.source, Source::Lidar { .. });
        refuse(
            self.end_poses.is_some() && !(is_lidar && posed),
            "end_poses",
            "only for a posed lidar",
        )?;
        let is_pinhole = matches!(self.source, Source::Pinhole(_));
        refuse(self.lenses.is_some() && !is_pinhole, "lenses", "only for a pinhole")?;
        let lacks_camera = self.source.pixels().is_none() && self.fields.contains(&Field::Depth);
        refuse(lacks_camera, "fields", "depth needs a pinhole or an orthographic camera")?;
        let cosine = self.sums.as_ref().is_some_and(|sums| sums.cosine);
        refuse(cosine && !normals, "sums.cosine", "needs a source with normals")
    }
}
