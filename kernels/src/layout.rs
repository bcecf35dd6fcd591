//! Structs in memory that the host and the kernels share. GLSL declares each under the same name
//! in `glsl/shared`, and a test compares their offsets.

use crate::constants::{INSTANCE_QUADS, NODE_QUADS, TRIANGLE_QUADS};

shared_structs! {
    /// A node of the compressed 8-wide tree (after Ylitie, Karras and Laine 2017).
    ///
    /// A tree is one buffer, addressed in quads: nodes level by level from the root, then leaves,
    /// then a mesh's cells or a quad for each group of a scene, which says where its walks start.
    /// The children of a node that are nodes lie together in slot order, and so do
    /// those that are leaves. Bit `k` of a slot says that the child lies on the high side of axis
    /// `k`, which orders the slots for any ray.
    Node {
        origin: [f32; 3],
        first_node: u32,
        /// Plane `q` of an axis lies at `origin + q * step`. The low byte of `step[0]` is also the
        /// mask of the slots that hold nodes, and that of `step[1]` the mask of leaves.
        step: [f32; 3],
        first_leaf: u32,
        /// For slots 0 to 3 and then 4 to 7: low x, y, z and high x, y, z, a byte a slot. An
        /// odd slot's plane has the byte before it as its fraction.
        planes: [u32; 12],
    }

    /// A leaf of a mesh, by axis, so that a ray permutes the axes by where it loads from.
    Triangle {
        x: [f32; 3],
        primitive: u32,
        y: [f32; 3],
        /// For a piece of a split face, the quad of the half-open box of space whose hits it
        /// reports when counting. The cells of a face tile all space. Otherwise `NONE`.
        cell: u32,
        z: [f32; 3],
        /// Twice the material, plus 1 for one piece of each face.
        marks: u32,
    }

    /// A leaf of a scene. Matrices are row-major, and act about `position`.
    Instance {
        to_mesh: [f32; 9],
        position: [f32; 3],
        tree: u64,
        mask: u32,
        index: u32,
        /// On each of the scene's axes, what the rounding of its placed corners is relative to.
        extent: [f32; 3],
        traits: u32,
        to_scene: [f32; 9],
        /// A gap on each of the mesh's axes, times these, is no longer than it is in the scene.
        gap_scale: [f32; 3],
        /// What rounding to f32 left out of each row of `to_scene` and `position`.
        remainders: [[f32; 4]; 3],
    }

    /// What the first passes of a build learn. It starts as zeros.
    Survey {
        /// The bounds, as ordered bits; those of the low corner are inverted.
        low: [u32; 3],
        high: [u32; 3],
        leaf_count: u32,
        piece_count: u32,
        /// 64-bit sums, low word first. The cost is the area of all boxes over the root's.
        priority: [u32; 2],
        cost: [u32; 2],
        /// Faces that can be hit: in all, and of those in a refitted tree.
        live_faces: u32,
        refitted_faces: u32,
        /// 64-bit sums over the faces whose boxes are nearly all empty: the boxes' area over the
        /// root's, and their number.
        thin_area: [u32; 2],
        thin_faces: [u32; 2],
        /// Leaves by the biased exponent of half their longest side.
        sizes: [u32; 256],
    }

    /// One level of the tree while it is collapsed. It starts as zeros.
    Level {
        /// The indirect dispatch that fills it.
        groups: [u32; 3],
        first_node: u32,
        node_count: u32,
        /// Of the first level only: the leaves placed so far, in all levels.
        leaf_count: u32,
    }

    /// The result of a walk.
    Hit {
        t: f32,
        /// Quads in the scene's and the mesh's tree. The triangle of a miss is `NONE`.
        instance: u32,
        triangle: u32,
        primitive: u32,
    }

    /// One of all the hits of a ray.
    Crossing {
        hit: Hit,
        instance_index: u32,
        ray: u32,
        padding: [u32; 2],
    }

    /// The start of a page of crossings. Then come `ray_count + 1` u32, the crossings between which
    /// each ray may write.
    Page {
        /// Ray 0 reports only the crossings with `from <= key < to`, where the key is the ordered
        /// bits of t, the instance and the primitive.
        from: [u32; 3],
        to: [u32; 3],
        /// The rays that fit and their room, the crossings of ray 0, and the most room of any ray.
        rays: u32,
        total: u32,
        found: u32,
        most: u32,
    }

    /// Counters of a walk. They start as zeros.
    Status {
        /// Rays that the first dispatch gave up on.
        long_rays: u32,
        /// Walks that a later dispatch left paused.
        paused: u32,
        /// 64-bit counts, if they are asked for.
        nodes: [u32; 2],
        leaves: [u32; 2],
        /// Of a tally.
        entries: u32,
        /// Rays that subgroups have taken.
        taken: u32,
        /// What `find_tiles` chose: two dispatches, of which one is empty.
        refill_groups: [u32; 3],
        tile_groups: [u32; 3],
        /// 8 times the rays in a row, plus the logarithm of the rows in a tile.
        tiles: u32,
        padding: u32,
    }

    /// How the rays of every point × every direction are kept: a ray for each of `row_length`
    /// directions, and then one for each point, aimed along its normal. Ray `i` of the slice joins
    /// the two halves that `phase + i` gives when divided by that length. With zero, rays are
    /// whole.
    Product {
        row_length: u32,
        phase: u32,
    }

    /// Which instances and faces each ray of a walk sees.
    Filters {
        masks: Column,
        ignore: Column,
        ignore_instance: Column,
        worlds: Column,
        /// The quad of the first group's root. A scene without worlds has no groups.
        roots: u32,
        group_count: u32,
    }

    /// Where a path stands, beside its ray.
    Path {
        /// What the ray's origin leaves out.
        remainder: [f32; 3],
        counts: u32,
        /// The instance and the primitive that it has just left.
        face: [u32; 2],
        /// Up to its last hit.
        travelled: f32,
        /// The light that its shadow ray is cast to.
        light: u32,
    }

    /// What the passes of one slice's paths work on. Arrays that they have no use for have no
    /// address.
    PathSettings {
        tree: u64,
        source: u64,
        rays: u64,
        paths: u64,
        hits: u64,
        /// An f32 for each band and path.
        energies: u64,
        /// `paused` is set if a path goes on, and `taken` if the deposits lack room.
        status: u64,
        /// A ray and a `Hit` for each path and each of its `most_hits`.
        segments: u64,
        records: u64,
        /// The hash table of deposits: `NONE` and zeros at the start.
        keys: u64,
        amounts: u64,
        /// During a shadow ray: the ray and the `Path` to go on with, and the light in each band.
        waiting: u64,
        shadows: u64,
        /// An f32 for each path and channel.
        gathered: u64,
        first_ray: u64,
        materials: Column,
        weights: Column,
        ignore: Column,
        /// The receivers or the lights.
        places: Column,
        edges: Column,
        count: u32,
        seed: u32,
        most_hits: u32,
        most_reflections: u32,
        bands: u32,
        /// A bit for each band that the paths carry.
        band_set: u32,
        channels: u32,
        key_mask: u32,
        by: u32,
        scale: f32,
        padding: u32,
    }

    /// A mesh of a scene whose transforms lie on the device.
    MeshEntry {
        tree: u64,
        origin: [f64; 3],
    }

    /// Ray `i` of a slice takes element `(phase + i) / repeat % count`. A zero count means none.
    Column {
        address: [u32; 2],
        count: u32,
        repeat: u32,
        phase: u32,
    }
}

/// Bytes of the structs that only kernels read (see `glsl/shared/build.glsl`).
pub const LEAF_BYTES: u64 = 32;
pub const FORK_BYTES: u64 = 32;
pub const CLUSTER_BYTES: u64 = 64;
pub const PIECE_BYTES: u64 = 16;
pub const DRAFT_BYTES: u64 = 44;
pub const RAY_BYTES: u64 = 32;
pub const QUAD_BYTES: u64 = 16;

const _: () = assert!(size_of::<Node>() as u64 == NODE_QUADS as u64 * QUAD_BYTES);
const _: () = assert!(size_of::<Triangle>() as u64 == TRIANGLE_QUADS as u64 * QUAD_BYTES);
const _: () = assert!(size_of::<Instance>() as u64 == INSTANCE_QUADS as u64 * QUAD_BYTES);

/// Bits that sort as the floats do.
pub fn ordered_bits(value: f32) -> u32 {
    let bits = value.to_bits();
    if bits >> 31 == 1 { !bits } else { bits | 1 << 31 }
}

pub fn from_ordered_bits(bits: u32) -> f32 {
    f32::from_bits(if bits >> 31 == 1 { bits & !(1 << 31) } else { !bits })
}
