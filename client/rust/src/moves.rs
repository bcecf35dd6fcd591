//! Refitting a scene.

use std::sync::Arc;

use raycastd_model::{Element, Instance, Number, Part, Placement, Transform, View, Which};

use crate::{
    Build, Call, Column, DeviceArray, Error, Geometry, Mesh, Result, Scene,
    net::{Content, SceneData, Shape},
    scene::upload,
    shared::Span,
};

/// What a [`Scene::refit`] changes: by default nothing.
#[derive(Clone, Debug, Default)]
pub struct Moves<'a> {
    transforms: Option<Column<'a, Transform>>,
    /// The first instance and the step.
    run: Option<(u32, i32)>,
    listed: Option<Column<'a, u32>>,
    replaced: Vec<(&'a Mesh, &'a Mesh)>,
    meshes: Option<Vec<Mesh>>,
    hides_invalid: Option<bool>,
}

impl<'a> Moves<'a> {
    /// New transforms for all instances, unless it is said which.
    pub fn transforms(self, transforms: impl Into<Column<'a, Transform>>) -> Self {
        Self { transforms: Some(transforms.into()), ..self }
    }

    /// The transforms are for instance `first` and every `step`th after it.
    pub fn run(self, first: u32, step: i32) -> Self {
        Self { run: Some((first, step)), ..self }
    }

    /// The transforms are for these instances, each at most once. They lie where the transforms do.
    pub fn which(self, instances: impl Into<Column<'a, u32>>) -> Self {
        Self { listed: Some(instances.into()), ..self }
    }

    /// The instances of `old` get `new` instead.
    pub fn mesh(mut self, old: &'a Mesh, new: &'a Mesh) -> Self {
        self.replaced.push((old, new));
        self
    }

    /// Replaces the whole list that the scene was made from.
    #[doc(hidden)]
    pub fn meshes(self, meshes: Vec<Mesh>) -> Self {
        Self { meshes: Some(meshes), ..self }
    }

    /// As [`Build::hide_invalid`]. By default it stays as it was.
    pub fn hide_invalid(self, hides_invalid: bool) -> Self {
        Self { hides_invalid: Some(hides_invalid), ..self }
    }

    fn meshes_after(&self, old: &Arc<[Mesh]>) -> Result<Arc<[Mesh]>> {
        let mut meshes = self
            .meshes
            .clone()
            .filter(|new| new.len() == old.len())
            .unwrap_or_else(|| old.to_vec());
        for (index, (from, to)) in self.replaced.iter().enumerate() {
            let places = old.iter().zip(&mut meshes).filter(|(mesh, _)| mesh.id() == from.id());
            if places.map(|(_, mesh)| *mesh = (*to).clone()).count() == 0 {
                return Err(Error::Invalid(format!("meshes[{index}] is not in the scene")));
            }
        }
        Ok(meshes.into())
    }

    /// Writes transforms that lie on the host.
    fn apply(&self, transforms: &[Transform], instances: &mut [Instance]) -> Result<()> {
        let (count, (first, step)) = (instances.len(), self.run.unwrap_or((0, 1)));
        let listed = self.listed.as_ref().map(|listed| &listed.elements[..]);
        if let Some(listed) = listed.filter(|listed| listed.len() != transforms.len()) {
            return Err(Error::Invalid(format!(
                "which: {} on the host for {} transforms",
                listed.len(),
                transforms.len()
            )));
        }
        let mut is_moved = vec![false; count];
        for (index, transform) in transforms.iter().enumerate() {
            let place = listed
                .map_or(i64::from(first) + index as i64 * i64::from(step), |all| all[index].into())
                as usize;
            if is_moved.get_mut(place).is_none_or(|is_moved| std::mem::replace(is_moved, true)) {
                return Err(Error::Invalid(format!(
                    "which[{index}]: listed twice, or out of range for {count} instances"
                )));
            }
            instances[place].transform = *transform;
        }
        Ok(())
    }

    /// Adds transforms that lie on the device, in place of the earlier ones that they cover.
    fn place(&self, transforms: Vec<View<Span>>, data: &mut SceneData) -> Result<()> {
        let (first, step) = self.run.unwrap_or((0, 1));
        let which = match self.listed.as_ref().map(|listed| listed.views().pop()) {
            None => Which::Run { first, step },
            Some(Some(view)) => Which::Listed(view),
            Some(None) => {
                return Err(Error::Invalid(
                    "which: it must be in device memory, as the transforms are".into(),
                ));
            }
        };
        let (new, all) = (Placement { transforms, which }, data.instances.len() as u32);
        let count = new.check(all, |span| span.bytes.len() as u64)?;
        let is_covered = |old: &Placement<Span>| match (&old.which, &new.which) {
            (&Which::Run { first: old_first, step: old_step }, Which::Run { .. })
                if (old_first, old_step) == (first, step) =>
            {
                old.transforms[0].length(Element::Pose) <= count.into()
            }
            _ => count == all,
        };
        data.placements.retain(|old| !is_covered(old));
        data.placements.push(new);
        Ok(())
    }
}

impl Scene {
    /// A new scene with these changes, and this one's origin.
    ///
    /// If the transforms or any mesh lie in device memory, it is built with its first query, which
    /// reports an invalid transform. Such arrays must keep their content until every scene is
    /// dropped in which no later refit has replaced them.
    pub fn refit<'a>(&'a self, moves: Moves<'a>) -> Call<'a, Self> {
        Call::new(move |_| async move {
            let meshes = moves.meshes_after(&self.meshes)?;
            let mut data = SceneData {
                meshes: meshes.iter().map(|mesh| mesh.content().clone()).collect(),
                hides_invalid: moves.hides_invalid.unwrap_or(self.data().hides_invalid),
                like: self.id().to_owned(),
                ..self.data().clone()
            };
            let mut is_lazy =
                !data.placements.is_empty() || data.meshes.iter().any(|mesh| mesh.is_shared);
            if let Some(transforms) = &moves.transforms {
                let (given, all) = (transforms.length(), data.instances.len() as u64);
                if moves.run.is_none() && moves.listed.is_none() && given != all {
                    return Err(Error::Invalid(format!(
                        "transforms: {given} for a scene of {all} instances"
                    )));
                }
                is_lazy = !transforms.parts.is_empty();
                if is_lazy {
                    moves.place(transforms.views(), &mut data)?;
                } else if data.placements.is_empty() || given == all {
                    data.placements.clear();
                    moves.apply(
                        &transforms.elements,
                        Arc::make_mut(&mut data.instances).as_mut_slice(),
                    )?;
                } else {
                    return Err(Error::Invalid(
                        "transforms: the scene's are in device memory, so these must be".into(),
                    ));
                }
            }
            let geometry = match is_lazy {
                true => self.lazily(data),
                false => {
                    upload(self.client(), data, Build::default().origin(self.origin())).await?
                }
            };
            Ok(Self::new(geometry, meshes))
        })
    }

    fn lazily(&self, data: SceneData) -> Geometry {
        let pairs = data.meshes.iter().zip(&self.data().meshes);
        let triangle_count = match pairs
            .clone()
            .all(|(new, old)| new.triangle_count == old.triangle_count)
        {
            true => self.triangle_count(),
            false => {
                data.instances.iter().map(|one| data.meshes[one.mesh as usize].triangle_count).sum()
            }
        };
        self.refitted(Shape::Scene(data), triangle_count)
    }

    /// The arrays of transforms in device memory that the scene reads. Each partial refit adds one.
    pub fn array_count(&self) -> usize {
        self.data().placements.len()
    }

    /// The same scene, with the transforms of all those arrays copied to `room`: 13 f64 an
    /// instance, of which the first 12 are its transform. After an error the daemon may still write
    /// there.
    pub fn merge<'a>(&'a self, room: &'a DeviceArray) -> Call<'a, Self> {
        Call::new(move |_| async move {
            let (memory, count) = (room.view().memory.clone(), self.data().instances.len() as u32);
            let writer = SceneData {
                merged: Some(memory.clone()),
                hides_invalid: true,
                ..self.data().clone()
            };
            let root = self.content().root.as_ref().unwrap_or(self.content()).clone();
            let writer = Content::new(Shape::Scene(writer), self.origin(), Some(root));
            Geometry::upload(self.client(), writer, None, false).await?;
            let (shape, strides) =
                (vec![count, 3, 4], vec![(size_of::<Instance>() / 8) as i32, 4, 1]);
            let view = View {
                memory,
                number: Number::Float64,
                start: 0,
                shape,
                strides,
                part: Part::Whole,
            };
            let placements =
                vec![Placement { transforms: vec![view], which: Which::Run { first: 0, step: 1 } }];
            Ok(Self::new(
                self.lazily(SceneData { placements, ..self.data().clone() }),
                self.meshes.clone(),
            ))
        })
    }
}
