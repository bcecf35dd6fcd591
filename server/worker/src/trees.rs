//! The geometry on the device, and which of it to push out.

use std::collections::HashMap;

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
    /// Whether freeing it takes long enough to hold up rounds.
    is_large: bool,
}

impl<Geometry: Clone> Trees<Geometry> {
    pub fn new() -> Self {
        Self { trees: HashMap::new(), clock: 0 }
    }

    pub fn insert(&mut self, key: Key, geometry: Geometry, meshes: Vec<Key>, is_large: bool) {
        for mesh in &meshes {
            self.trees.entry(*mesh).and_modify(|mesh| mesh.listings += 1);
        }
        self.clock += 1;
        let tree = Tree { geometry, last_used: self.clock, meshes, listings: 0, is_large };
        self.trees.insert(key, tree);
    }

    /// Finds a tree and marks it as used.
    pub fn get(&mut self, key: Key) -> Option<Geometry> {
        let tree = self.trees.get_mut(&key)?;
        self.clock += 1;
        tree.last_used = self.clock;
        Some(tree.geometry.clone())
    }

    /// Frees a small tree, and gives a large one to the caller to free.
    pub fn remove(&mut self, key: Key) -> Option<Geometry> {
        let tree = self.trees.remove(&key)?;
        for mesh in tree.meshes {
            self.trees.entry(mesh).and_modify(|mesh| {
                mesh.listings -= 1;
                mesh.last_used = mesh.last_used.max(tree.last_used);
            });
        }
        tree.is_large.then_some(tree.geometry)
    }

    /// Removes the least recently used tree that is not kept.
    pub fn evict(&mut self, is_kept: impl Fn(&Key) -> bool) -> Option<Key> {
        let free = self.trees.iter().filter(|(key, tree)| tree.listings == 0 && !is_kept(key));
        let (&key, _) = free.min_by_key(|(_, tree)| tree.last_used)?;
        self.remove(key);
        Some(key)
    }
}
