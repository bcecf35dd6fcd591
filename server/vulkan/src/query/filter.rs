//! Which instances and faces a slice's rays see.

use raycastd_gpu::Access;
use raycastd_kernels::{
    constants::{CULL_BACK, CULL_FRONT, IGNORES_FACE, IGNORES_INSTANCE},
    layout::Filters,
};
use raycastd_model::{Cull, Query};

use super::columns::Staged;
use crate::Geometry;

#[derive(Clone, Default)]
pub(super) struct Filter {
    /// The masks, the faces and the instances to ignore, and the worlds.
    columns: [Staged; 4],
    /// For the walk.
    pub flags: u32,
}

impl Filter {
    pub fn of(query: &Query<Staged>) -> Self {
        let columns = [&query.masks, &query.ignore, &query.ignore_instance, &query.worlds];
        let flags = [
            (query.cull == Cull::Front, CULL_FRONT),
            (query.cull == Cull::Back, CULL_BACK),
            (query.ignore.is_some(), IGNORES_FACE),
            (query.ignore_instance.is_some(), IGNORES_INSTANCE),
        ];
        Self {
            columns: columns.map(|column| Staged::of(column.as_ref())),
            flags: flags.into_iter().map(|(is_set, flag)| u32::from(is_set) * flag).sum(),
        }
    }

    pub fn has_columns(&self) -> bool {
        self.columns.iter().any(|column| column.span.is_some())
    }

    /// How many consecutive rays are sure to be in one world.
    pub fn rays_a_world(&self) -> u32 {
        let [.., Staged { shape, .. }] = self.columns;
        if shape.count > 1 { shape.repeat } else { u32::MAX }
    }

    pub fn skips_faces(&self) -> bool {
        self.flags & !IGNORES_INSTANCE != 0
    }

    pub fn read(&self, access: &mut Access, geometry: &Geometry) -> Filters {
        let [masks, ignore, ignore_instance, worlds] =
            self.columns.each_ref().map(|column| column.read(access));
        let (roots, group_count) = geometry.groups();
        Filters { masks, ignore, ignore_instance, worlds, roots, group_count }
    }
}
