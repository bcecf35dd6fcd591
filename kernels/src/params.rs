//! The push constants of each pass. A `u64` is a device address.

use crate::layout::{Column, Product};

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
    }

    InstanceParams {
        instances: u64,
        survey: u64,
        leaves: u64,
        count: u32,
        padding: u32,
    }

    /// Of the passes that read Morton codes.
    MortonParams {
        survey: u64,
        leaves: u64,
        /// (key, leaf) pairs.
        pairs: u64,
        sorted_leaves: u64,
        prefixes: u64,
        clusters: u64,
        count: u32,
        /// Which word of the code to take, from the most significant.
        word: u32,
        /// Whether `pairs` already holds an order.
        is_ordered: u32,
        sorted_bits: u32,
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
        prefixes: u64,
        clusters: u64,
        /// `NONE` at the start.
        meetings: u64,
        forks: u64,
        count: u32,
        padding: u32,
    }

    CollapseParams {
        leaves: u64,
        forks: u64,
        clusters: u64,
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
        tree: u64,
        node_count: u32,
        first_cell: u32,
    }

    RefitParams {
        survey: u64,
        vertices: u64,
        faces: u64,
        old_tree: u64,
        tree: u64,
        boxes: u64,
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

    /// Of the passes that fill or change rays from one column.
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
        page: u64,
        masks: Column,
        ignore: Column,
        product: Product,
        count: u32,
        flags: u32,
        /// Entries in the stack of a paused walk.
        stack_size: u32,
        /// The largest condition number of a scene's transforms, which scales rounding errors.
        condition: f32,
        /// A subgroup that refills takes rays until it has had this many for each lane.
        quota: u32,
        padding: u32,
    }

    FieldParams {
        tree: u64,
        rays: u64,
        hits: u64,
        /// A u32 a point, not zero where it is inside; or no address.
        inside: u64,
        values: u64,
        /// Of the rays' sensors.
        poses: Column,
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

    SpinParams {
        /// A word that stays zero.
        flag: u64,
    }
}
