//! Where a scene's instances stand.

use std::array;

use serde::{Deserialize, Serialize};

use crate::{
    Element, Instance, Result, Role, Transform, View, check_views, geometry::invert, require,
    view::map_views,
};

/// The transform that moves nothing.
pub const IDENTITY: Transform = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
/// Worlds are numbered below this.
pub const MAX_WORLDS: u32 = 1 << 20;

/// The pose that turns by a quaternion (x, y, z, w) of any length, and then moves to `position`.
pub fn pose(position: [f64; 3], quaternion: [f64; 4]) -> Transform {
    let q = quaternion;
    let s = 2.0 / (q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
    array::from_fn(|a| {
        let (b, c, mut row) = ((a + 1) % 3, (a + 2) % 3, [position[a]; 4]);
        row[a] = 1.0 - s * (q[b] * q[b] + q[c] * q[c]);
        row[b] = s * (q[a] * q[b] - q[c] * q[3]);
        row[c] = s * (q[a] * q[c] + q[b] * q[3]);
        row
    })
}

/// Checks each instance's world. [`NO_ID`](crate::NO_ID) stands for none.
pub fn check_worlds(worlds: &[u32]) -> Result<()> {
    let Some(index) = worlds.iter().position(|world| world.wrapping_add(1) > MAX_WORLDS) else {
        return Ok(());
    };
    let problem = format_args!("{} is not below the limit of {MAX_WORLDS}", worlds[index]);
    require(false, format_args!("worlds[{index}]"), problem)
}

/// What turns transforms between world spaces into ones between stored coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SceneFrame {
    pub origin: [f64; 3],
    pub mesh_origins: Vec<[f64; 3]>,
    /// Whether an instance with an invalid transform is left unseen, rather than refused.
    pub hides_invalid: bool,
}

impl SceneFrame {
    /// The instance of this number with both origins folded in, or `None` if it is hidden.
    pub fn place(&self, index: usize, instance: Instance) -> Result<Option<Instance>> {
        let placed = self.shifted(index, instance)?;
        match invert(&placed.transform) {
            Ok(_) => Ok(Some(placed)),
            Err(problem) => {
                require(self.hides_invalid, format_args!("instances[{index}]"), problem)
                    .map(|()| None)
            }
        }
    }

    fn shifted(&self, index: usize, mut instance: Instance) -> Result<Instance> {
        let count = self.mesh_origins.len();
        let problem = format_args!("mesh {} is out of range for {count} ids", instance.mesh);
        require((instance.mesh as usize) < count, format_args!("instances[{index}]"), problem)?;
        let mesh = self.mesh_origins[instance.mesh as usize];
        // The large terms cancel here, in f64, before anything is rounded to f32.
        for (row, origin) in instance.transform.iter_mut().zip(self.origin) {
            row[3] = (0..3).fold(row[3] - origin, |sum, k| sum + row[k] * mesh[k]);
        }
        Ok(instance)
    }

    /// Every instance as a backend takes it. A hidden one has no mask, and any other invalid one
    /// is left for the backend to refuse.
    pub fn place_all(&self, instances: &[Instance]) -> Result<Vec<Instance>> {
        let mut all = Vec::with_capacity(instances.len());
        for (index, &instance) in instances.iter().enumerate() {
            let placed = self.shifted(index, instance)?;
            let is_hidden = self.hides_invalid && invert(&placed.transform).is_err();
            all.push(if is_hidden {
                Instance { transform: IDENTITY, mask: 0, ..instance }
            } else {
                placed
            });
        }
        Ok(all)
    }
}

/// Fewer instances than this are not worth waking another thread for.
pub const INSTANCES_A_TASK: usize = 2048;

/// Transforms in shared memory, for some of a scene's instances.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement<Memory> {
    pub transforms: Vec<View<Memory>>,
    pub which: Which<Memory>,
}

/// The instance that each transform is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Which<Memory> {
    Run {
        first: u32,
        step: i32,
    },
    /// Each at most once. Negative numbers count from the end.
    Listed(View<Memory>),
}

impl<Memory> Placement<Memory> {
    pub const TRANSFORMS: Role = Role { name: "transforms", element: Element::Pose };
    pub const WHICH: Role = Role { name: "which", element: Element::Id };

    pub fn try_map<Other, E>(
        &self,
        mut convert: impl FnMut(&Memory) -> Result<Other, E>,
    ) -> Result<Placement<Other>, E> {
        let which = match self.which {
            Which::Run { first, step } => Which::Run { first, step },
            Which::Listed(ref view) => Which::Listed(view.with(convert(&view.memory)?)),
        };
        Ok(Placement { transforms: map_views(&self.transforms, convert)?, which })
    }

    pub fn memories(&self) -> impl Iterator<Item = &Memory> {
        let listed = if let Which::Listed(view) = &self.which { Some(view) } else { None };
        self.transforms.iter().chain(listed).map(|view| &view.memory)
    }

    /// Checks it for a scene of `instances`, and gives how many it places.
    pub fn check(&self, instances: u32, bytes: impl Fn(&Memory) -> u64) -> Result<u32> {
        let count = check_views(&self.transforms, Self::TRANSFORMS, &bytes)?;
        let problem = format_args!("{count} are more than the scene's {instances} instances");
        require(count <= instances.into(), "transforms", problem)?;
        match &self.which {
            Which::Listed(view) => {
                let listed = view.check(Self::WHICH, bytes(&view.memory))?;
                require(listed == count, "which", format_args!("{listed} for {count} transforms"))?;
            }
            &Which::Run { first, step } if count > 0 => {
                let last = i64::from(first) + (count as i64 - 1) * i64::from(step);
                let is_within = first < instances && (0..instances.into()).contains(&last);
                let problem = format_args!("{first} to {last} is no run of {instances} instances");
                require(is_within && (step != 0 || count == 1), "which", problem)?;
            }
            Which::Run { .. } => {}
        }
        Ok(count as u32)
    }
}
