//! What a query about materials or paths must satisfy, and how large its answer can be.

use crate::paths::{
    MAX_BANDS, MAX_BOUNCES, MAX_ENTRIES, MAX_PASSES, MAX_RECEIVERS, MAX_RECORDED_BOUNCES,
    MAX_TABLE_BYTES,
};
use crate::{Column, Element, Field, Paths, Query, Question, Result, require};

impl<C> Query<C> {
    /// The most faces that one of its paths hits, and the most reflections that it goes on from.
    pub fn path_limits(&self) -> [u32; 2] {
        let bounces = self.paths.as_ref().map_or(0, |paths| paths.bounces);
        let passes = if self.materials.is_some() { MAX_PASSES } else { 0 };
        match self.fields[..] {
            [Field::Tally] => [bounces + 1 + passes, bounces],
            [Field::Sums] => [bounces + passes, bounces.saturating_sub(1)],
            _ => [bounces, bounces],
        }
    }

    /// About how many times it walks a tree: once for each ray, or for each bounce of a path.
    pub fn walk_count(&self) -> u64 {
        let bounces = self.paths.as_ref().map_or(0, |paths| paths.bounces);
        self.ray_count().saturating_mul(bounces.max(1).into())
    }
}

impl<Storage> Query<Column<Storage>> {
    /// The most entries in the tally of paths that hit so many `groups` of faces.
    pub fn most_deposits(&self, groups: u64) -> u64 {
        let each = match &self.paths {
            Some(Paths { receivers: Some(receivers), edges: Some(edges), .. }) => {
                receivers.length * edges.length.saturating_sub(1)
            }
            _ => groups + 2,
        };
        each * u64::from(self.bands())
    }

    pub(crate) fn check_paths(&self) -> Result<()> {
        let (is_path, is_filter) =
            (self.question == Question::Paths, self.question == Question::Transmittance);
        require(self.paths.is_some() == is_path, "paths", "it and QUESTION_PATHS need each other")?;
        let fits = if self.materials.is_some() { is_path || is_filter } else { !is_filter };
        require(fits, "materials", "a transmittance needs them, and only paths take them too")?;
        require(
            (1..=MAX_BANDS).contains(&self.bands()),
            "materials.bands",
            format_args!("must be from 1 to {MAX_BANDS}"),
        )?;
        for (role, column) in
            self.columns().into_iter().filter(|(role, _)| matches!(role.element, Element::Row(_)))
        {
            let bytes = column.length.saturating_mul(role.element.bytes());
            require(
                bytes <= MAX_TABLE_BYTES,
                role.name,
                format_args!("{bytes} bytes is over the limit of {MAX_TABLE_BYTES}"),
            )?;
        }
        if let Some(sums) = &self.sums {
            require(
                [1, sums.channels].contains(&self.bands()),
                "sums.channels",
                "the materials have one band, or one for each channel",
            )?;
        }
        let Some(paths) = &self.paths else { return Ok(()) };
        let is_tally = self.fields == [Field::Tally];
        let most = if self.fields.iter().any(|&field| self.is_by_bounce(field)) {
            MAX_RECORDED_BOUNCES
        } else {
            MAX_BOUNCES
        };
        let least = u32::from(!is_tally);
        require(
            (least..=most).contains(&paths.bounces),
            "paths.bounces",
            format_args!("{} is not from {least} to {most}", paths.bounces),
        )?;
        require((-126..=126).contains(&paths.scale), "paths.scale", "must be from -126 to 126")?;
        require(paths.weights.is_none() || is_tally, "paths.weights", "only for a tally")?;
        require(
            paths.lights.is_some() == self.sums.is_some(),
            "paths.lights",
            "they and sums need each other",
        )?;
        require(self.materials.is_some() || self.sums.is_none(), "materials", "lights need them")?;
        let Some(receivers) = &paths.receivers else {
            return require(
                paths.edges.is_none() || paths.lights.is_some(),
                "paths.edges",
                "only for receivers",
            );
        };
        require(is_tally, "paths.receivers", "only for a tally")?;
        require(
            receivers.length <= MAX_RECEIVERS,
            "paths.receivers",
            format_args!("over {MAX_RECEIVERS}"),
        )?;
        require(
            paths.edges.as_ref().is_some_and(|edges| edges.length >= 2),
            "paths.edges",
            "receivers need two or more",
        )?;
        let entries = self.most_deposits(0);
        require(
            entries <= MAX_ENTRIES,
            "paths.edges",
            format_args!("receivers × bins × bands is {entries}, over the limit of {MAX_ENTRIES}"),
        )
    }
}
