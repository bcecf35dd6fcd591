//! The geometry on the device, and which of it to push out.

use std::collections::{HashMap, HashSet};

use raycastd_backend::Key;

pub struct Trees<Geometry> {
    trees: HashMap<Key, Tree<Geometry>>,
    clock: u64,
}

struct Tree<Geometry> {
    geometry: Geometry,
    last_used: u64,
    /// Of a scene, and the template of shared geometry.
    meshes: Vec<Key>,
    /// How many times scenes list this mesh. Evicting it before them would free nothing.
    listings: usize,
}

impl<Geometry: Clone> Trees<Geometry> {
    pub fn new() -> Self {
        Self { trees: HashMap::new(), clock: 0 }
    }

    pub fn insert(&mut self, key: Key, geometry: Geometry, meshes: Vec<Key>) {
        for mesh in &meshes {
            self.trees.entry(*mesh).and_modify(|mesh| mesh.listings += 1);
        }
        self.clock += 1;
        self.trees.insert(key, Tree { geometry, last_used: self.clock, meshes, listings: 0 });
    }

    /// Finds a tree and marks it as used.
    pub fn get(&mut self, key: Key) -> Option<Geometry> {
        let tree = self.trees.get_mut(&key)?;
        self.clock += 1;
        tree.last_used = self.clock;
        Some(tree.geometry.clone())
    }

    pub fn remove(&mut self, key: Key) {
        let Some(tree) = self.trees.remove(&key) else { return };
        for mesh in tree.meshes {
            self.trees.entry(mesh).and_modify(|mesh| {
                mesh.listings -= 1;
                mesh.last_used = mesh.last_used.max(tree.last_used);
            });
        }
    }

    /// Removes the least recently used tree outside `keep`.
    pub fn evict(&mut self, keep: &HashSet<Key>) -> Option<Key> {
        let free =
            self.trees.iter().filter(|(key, tree)| tree.listings == 0 && !keep.contains(key));
        let (&key, _) = free.min_by_key(|(_, tree)| tree.last_used)?;
        self.remove(key);
        Some(key)
    }
}
