//! Sending the worker the geometry and regions that it lacks.

use std::{collections::HashSet, sync::Arc};

use raycastd_backend::Key;
use raycastd_worker::message::{Load, Request};

use super::{
    link::{Link, transfer},
    work::Work,
};
use crate::store::{Geometry, Shape};

/// Sends what `work` needs and is not `loaded`. The work follows at once, so nothing can push that
/// out before it has run. Gives the seconds that a slow device may need for it.
pub fn load(work: &Work, loaded: &mut HashSet<Key>, link: &mut Link) -> u64 {
    let parts = parts_of(&work.geometry);
    link.send(&Request::Keep(keys(parts.iter().copied())));
    let built_from = work.geometry.regions.iter();
    let built_from = built_from.map(|region| (region.key.get(), &region.file, region.device));
    for (key, file, device) in built_from.chain(work.memories()) {
        if loaded.insert(key) {
            link.send_files(&Request::Load(key, Load::Region(device)), vec![file.clone()]);
        }
    }
    let missing = parts.into_iter().filter(|part| loaded.insert(part.key.get()));
    missing.map(|part| send_geometry(part, Request::Load, link)).sum()
}

/// An unfinished job needs nothing loaded, since it keeps what it uses alive.
pub fn is_loaded(loaded: &HashSet<Key>, work: &Work) -> bool {
    loaded.contains(&work.job)
        || (loaded.contains(&work.geometry.key.get())
            && work.memories().all(|(key, ..)| loaded.contains(&key)))
}

/// Whether it lacks at most blocks of slots, which take nothing from the work beside it.
pub fn can_share_round(loaded: &HashSet<Key>, work: &Work) -> bool {
    let regions = work.payload.regions.iter().map(|region| region.key.get());
    let mut needed = regions.chain([work.geometry.key.get()]);
    !work.suspect && (loaded.contains(&work.job) || needed.all(|key| loaded.contains(&key)))
}

/// The geometry and all that it is built from. Each comes after its own parts.
pub fn parts_of(geometry: &Arc<Geometry>) -> Vec<&Arc<Geometry>> {
    geometry.shape.parts().iter().flat_map(parts_of).chain([geometry]).collect()
}

fn keys<'a>(parts: impl IntoIterator<Item = &'a Arc<Geometry>>) -> Vec<Key> {
    parts.into_iter().map(|part| part.key.get()).collect()
}

/// Has the worker build a geometry, and gives the seconds that a slow device may need for it.
pub fn send_geometry(
    geometry: &Geometry,
    request: fn(Key, Load) -> Request,
    link: &mut Link,
) -> u64 {
    let (load, arrays) = match &geometry.shape {
        &Shape::Mesh { ref vertices, ref faces, ref materials, preset, base } => {
            let load = Load::Mesh {
                vertices: transfer(vertices),
                faces: transfer(faces),
                materials: transfer(&materials.ids),
                preset,
                base,
            };
            (load, vec![vertices, faces, &materials.ids])
        }
        Shape::Scene { meshes, instances, worlds, frame } => {
            let (meshes, frame) = (keys(meshes), frame.clone());
            let load = Load::Scene {
                meshes,
                instances: transfer(instances),
                worlds: transfer(worlds),
                frame,
            };
            (load, vec![instances, worlds])
        }
        &Shape::MeshTemplate { ref faces, ref materials, ref view, vertex_count, preset } => (
            Load::MeshTemplate {
                faces: transfer(faces),
                materials: transfer(&materials.ids),
                view: view.clone(),
                vertex_count,
                preset,
            },
            vec![faces, &materials.ids],
        ),
        Shape::SceneTemplate { instances, worlds, .. } => (
            Load::SceneTemplate { instances: transfer(instances), worlds: transfer(worlds) },
            vec![instances, worlds],
        ),
        Shape::Filled { parts, filling } => {
            (Load::Filled { parts: keys(parts), filling: filling.clone() }, Vec::new())
        }
    };
    link.send_arrays(&request(geometry.key.get(), load), &arrays);
    let viewed = if geometry.is_shared() && geometry.shape.is_mesh() {
        18 * geometry.triangle_count
    } else {
        0
    };
    1 + ((arrays.iter().map(|array| array.bytes().len() as u64).sum::<u64>() + viewed) >> 20)
}
