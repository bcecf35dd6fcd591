//! The push constants of each pass. A `u64` is a device address.

use crate::{
    constants::VIEW_RANK,
    layout::{Column, Product},
};

shared_structs! {
    /// Of the passes that turn faces into leaves.
    FaceParams {
        vertices: u64,
        faces: u64,
        survey: u64,
        leaves: u64,
        pieces: u64,
        cells: u64,
        /// Faces, or pieces.
        count: u32,
        /// How many leaves splitting may add.
        budget: u32,
        /// Whether faces with two equal corners get leaves too, since a refit may open them.
        keeps_all: u32,
        padding: u32,
    }

    RecordParams {
        /// The model's `Instance`s, and a `MeshEntry` for each mesh.
        placed: u64,
        meshes: u64,
        instances: u64,
        /// Gets 8 times the first invalid instance plus its problem, inverted; or no address.
        fault: u64,
        /// As in a survey.
        bounds: u64,
        origin: [f64; 3],
        count: u32,
        padding: u32,
    }

    InstanceParams {
        instances: u64,
        /// A u32 for each instance of the scene, or no address.
        worlds: u64,
        survey: u64,
        leaves: u64,
        count: u32,
        padding: u32,
    }

    MortonParams {
        survey: u64,
        leaves: u64,
        /// (key, leaf) pairs.
        pairs: u64,
        count: u32,
        /// Which word of the code to take, from the most significant.
        word: u32,
        /// Whether `pairs` already holds an order.
        is_ordered: u32,
        padding: u32,
    }

    SortParams {
        from: u64,
        to: u64,
        /// For each digit, a count for each tile; then a total for each digit.
        counts: u64,
        count: u32,
        shift: u32,
    }

    ClusterParams {
        survey: u64,
        leaves: u64,
        /// Clusters, or in the first round the sorted pairs.
        from: u64,
        to: u64,
        forks: u64,
        /// A u32 for each fork.
        shares: u64,
        /// Two u32 a leaf, `NONE` at the start; or no address.
        tops: u64,
        count: u32,
        kept: u32,
        /// Zero in the first round alone.
        first_fork: u32,
        /// How many neighbours on each side a cluster looks at; a multiple of `RADIUS_STEP`.
        radius: u32,
    }

    CollapseParams {
        leaves: u64,
        forks: u64,
        shares: u64,
        /// The last cluster.
        root: u64,
        levels: u64,
        drafts: u64,
        level: u32,
        padding: u32,
    }

    EncodeParams {
        survey: u64,
        leaves: u64,
        forks: u64,
        drafts: u64,
        /// The instances, or the vertices.
        items: u64,
        faces: u64,
        tops: u64,
        tree: u64,
        node_count: u32,
        first_cell: u32,
    }

    RefitParams {
        survey: u64,
        /// The vertices and faces, or the instances and their leaves.
        items: u64,
        faces: u64,
        old_tree: u64,
        tree: u64,
        subtrees: u64,
        first_node: u32,
        node_count: u32,
    }

    /// What every pass that makes rays has.
    SourceParams {
        rays: u64,
        t_min: Column,
        t_max: Column,
        count: u32,
        flags: u32,
    }

    VectorParams {
        source: SourceParams,
        origins: Column,
        aims: Column,
        normals: Column,
        /// NaN for the default.
        offset: f32,
        margin: f32,
        padding: u32,
    }

    CameraParams {
        source: SourceParams,
        size: [u32; 2],
        first_pixel: [u32; 2],
        centre: [f32; 2],
        step: [f32; 2],
        lenses: Column,
        padding: u32,
    }

    LidarParams {
        source: SourceParams,
        elevations: Column,
        azimuths: Column,
    }

    HemisphereParams {
        source: SourceParams,
        points: Column,
        normals: Column,
        first_point: u64,
        first_sample: u32,
        samples: u32,
        seed: u32,
        offset: f32,
    }

    PoseParams {
        rays: u64,
        poses: Column,
        end_poses: Column,
        count: u32,
        /// Of the lidar that sweeps from the one pose to the other, and that of the first ray.
        columns: u32,
        first_column: u32,
        padding: u32,
    }

    GatherParams {
        from: u64,
        to: u64,
        /// For each element, where it goes; with no address, to `first_place + i * place_step`.
        places: u64,
        /// Gets the inverted index of the first element that is wrong.
        fault: u64,
        /// What to subtract from positions.
        shift: [f64; 3],
        /// Of the elements, and then of an element's rows and columns. Strides count numbers.
        shape: [u32; VIEW_RANK as usize],
        strides: [i32; VIEW_RANK as usize],
        inner_strides: [i32; 2],
        first: u32,
        count: u32,
        limit: u32,
        /// A byte each: the `NUMBER_*` type; its size, plus 16 to write f64; the `GATHER_*` kind;
        /// and the words from one written element to the next.
        kinds: u32,
        first_place: u32,
        place_step: i32,
    }

    ColumnParams {
        rays: u64,
        column: Column,
        count: u32,
    }

    TileParams {
        tree: u64,
        rays: u64,
        status: u64,
        product: Product,
        count: u32,
        /// The dispatch without tiles.
        groups: u32,
        /// The widest that a tile may be, as a share of the geometry's size.
        widest: f32,
        /// One of the `TILE_*` constants.
        tiling: u32,
        /// Rows are looked for among this many rays.
        run: u32,
        padding: u32,
    }

    WalkParams {
        tree: u64,
        rays: u64,
        results: u64,
        status: u64,
        /// The rays that need more than one dispatch; in a later one, those to work on.
        long_rays: u64,
        paused: u64,
        /// The `Page`, or each ray's `Path`.
        page: u64,
        crossings: u64,
        /// The `Filters`, or no address.
        filters: u64,
        /// The first material's transmitted share in the walk's band, or the tree of caps.
        table: u64,
        product: Product,
        count: u32,
        flags: u32,
        /// Entries in the stack of a paused walk.
        stack_size: u32,
        /// A subgroup that refills takes rays until it has had this many for each lane.
        quota: u32,
        table_length: u32,
        bands: u32,
    }

    FieldParams {
        tree: u64,
        rays: u64,
        hits: u64,
        /// An i32 and an f32 a point, which add up to its winding number; or no address.
        inside: u64,
        boundary: u64,
        values: u64,
        /// The geometry's.
        origin: [f64; 3],
        /// The poses for a depth, or the labels.
        table: Column,
        count: u32,
        flags: u32,
        /// From the table of fields.
        field: u32,
        width: u32,
        miss: [u32; 4],
        padding: u32,
    }

    SumParams {
        rays: u64,
        /// A u32 a ray, zero where it is clear.
        hits: u64,
        sums: u64,
        weights: Column,
        /// None without the cosine.
        normals: Column,
        product: Product,
        count: u32,
        /// The group size, the rays of the first group that are in the slice, and the most runs
        /// of `SUM_RUN` rays that a group has in it.
        group_size: u32,
        first_group_size: u32,
        runs: u32,
        group_count: u32,
        channels: u32,
        /// Unless it is zero, `hits` has this many f32 a ray: one for all channels, or one each.
        factors: u32,
        padding: u32,
    }

    FinishParams {
        sums: u64,
        /// An f64 for each channel.
        divisors: u64,
        values: u64,
        count: u32,
        channels: u32,
    }

    PageParams {
        page: u64,
        from: u64,
        to: u64,
        hits_before: u64,
        count: u32,
        /// The crossings that the page takes, and those that the first ray may have alone.
        capacity: u32,
        first_capacity: u32,
        run: u32,
    }

    FaceTallyParams {
        tree: u64,
        hits: u64,
        counts: u64,
        face_count: u64,
        first_faces: Column,
        count: u32,
        flags: u32,
        padding: u32,
    }

    TallyParams {
        tree: u64,
        hits: u64,
        /// A ray for each slot, `NONE` at the start.
        table: u64,
        /// A count for each ray, zero at the start.
        counts: u64,
        status: u64,
        entries: u64,
        count: u32,
        table_mask: u32,
        flags: u32,
        padding: u32,
    }

    PathParams {
        settings: u64,
        /// For the sink: where it writes which field, and the room for a tally's entries.
        values: u64,
        field: u32,
        capacity: u32,
    }

    MaterialParams {
        leaves: u64,
        materials: u64,
        count: u32,
        padding: u32,
    }

    GridParams {
        source: SourceParams,
        /// Each as an f32 and what that leaves out.
        lower: [[f32; 3]; 2],
        upper: [[f32; 3]; 2],
        shape: [u32; 3],
        first: [u32; 3],
    }

    SpinParams {
        /// A word that stays zero.
        flag: u64,
    }
}
