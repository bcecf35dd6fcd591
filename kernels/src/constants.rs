//! Numbers that the host and the kernels share. The build script passes each to GLSL as a macro.

macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: u32 = $value;)*
        /// Every constant with its name.
        pub const ALL: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    /// No index: an empty slot, or the id of a miss.
    NONE = u32::MAX;
    /// Threads in a workgroup of most passes.
    GROUP_SIZE = 256;
    /// Threads in a workgroup of the passes whose subgroups finish at different times.
    SMALL_GROUP_SIZE = 64;
    /// The most workgroups in a row of a dispatch.
    GRID_WIDTH = 1 << 15;

    /// Children of a node.
    WIDTH = 8;
    /// Sizes in quads, the 16-byte units that a tree is addressed in.
    NODE_QUADS = 5;
    TRIANGLE_QUADS = 3;
    CELL_QUADS = 2;
    INSTANCE_QUADS = 11;
    /// What lies before a tree's root: its bounds as a survey has them, and padding to a cache
    /// line.
    HEADER_BYTES = 128;
    /// In a group of children that a ray's walk has yet to visit: the lowest bit of the pending
    /// slots, and the mark of a group of instances.
    PENDING = 1 << 24;
    ARE_LEAVES = 1 << 8;
    /// Traits of an instance. It is even if the norms of its matrix and the inverse multiply to no
    /// more than the limit, which a rotation keeps.
    IS_EVEN = 1;
    IS_MIRRORED = 2;
    MAX_EVEN_CONDITION = 4;
    /// Its transform is the identity, so nothing is rounded on the way to its mesh.
    IS_IN_PLACE = 4;
    /// Its group is in the traits from this bit on.
    GROUP_SHIFT = 8;

    /// Faces that one thread of the bounds pass reads.
    FACES_PER_THREAD = 4;
    /// The most pieces that a triangle is split into.
    MAX_PIECES = 256;
    /// Bits of the Morton grid on each axis, and how many of them go into one word of a key.
    GRID_BITS = 40;
    WORD_AXIS_BITS = 10;
    /// Keys that one workgroup of the sort handles, and the values of one digit.
    SORT_TILE = 2048;
    SORT_RADIX = 256;
    /// The neighbours that a cluster measures in one turn of its search.
    RADIUS_STEP = 2;
    /// The fixed-point units of a tree's cost and of thin faces' area, as powers of two.
    COST_FRACTION_BITS = 30;
    THIN_FRACTION_BITS = 22;

    /// Turns that a ray gets in its first dispatch, and in each later one. Mesa 22.3 ends all
    /// loops of a subgroup after 65,535 turns in all; a subgroup there takes few enough rays.
    FIRST_TURNS = 1024;
    LATER_TURNS = 4096;
    /// Words of a paused walk, before its stack.
    PAUSED_WORDS = 14;
    /// Rays in one run of the sums pass, and the lanes that share it.
    SUM_RUN = 256;
    SUM_LANES = 8;

    /// How `find_tiles` shapes a dispatch: a ray for each thread; a run of `NEAREST_RUN` tiles of
    /// points; or, of a product, one direction from a run of `OCCLUDER_RUN` points.
    TILE_RAYS = 0;
    TILE_POINTS = 1;
    TILE_RUNS = 2;
    NEAREST_RUN = 8;
    OCCLUDER_RUN = 8;

    /// What a path is for: its hits, a tally, an echogram, or the light that it gathers.
    PATH_RECORD = 0;
    PATH_TALLY = 1;
    PATH_ECHO = 2;
    PATH_GATHER = 3;

    /// These are the model's.
    BY_PRIMITIVE = raycastd_model::Deposit::Primitive as u32;
    BY_MATERIAL = raycastd_model::Deposit::Material as u32;
    BAND_SHIFT = raycastd_model::paths::BAND_SHIFT;
    ESCAPED = raycastd_model::paths::ESCAPED;
    CARRIED = raycastd_model::paths::CARRIED;
    MAX_PASSES = raycastd_model::paths::MAX_PASSES;
    MIXED_GROUPS = raycastd_model::winding::MIXED_GROUPS;
    ENCLOSING_PROBES = raycastd_model::winding::ENCLOSING_PROBES;

    WALK_CLOSEST = 0;
    WALK_ANY = 1;
    WALK_COUNT = 2;
    WALK_PARITY = 3;
    /// The signed crossings along +z.
    WALK_WINDING = 4;
    WALK_ENCLOSED = 5;
    WALK_TRANSMIT = 6;
    /// The closest hit of a path's ray.
    WALK_PATH = 7;

    /// Flags of a walk.
    CULL_FRONT = 1;
    CULL_BACK = 2;
    /// The result is the 16-byte record rather than a `Hit`.
    WRITE_RECORD = 4;
    /// The paused walks have not begun.
    START_OVER = 8;
    /// The dispatch is the one that `find_tiles` chose.
    IN_TILES = 16;
    /// The result is a u32, which is 1 for a hit. Of a boundary, only the side matters.
    WRITE_WORD = 32;
    /// Rays that point behind their point's normal would get no weight, and need not be traced. It
    /// is for the pass that makes the rays, or for the walk if they are kept as a product.
    SKIP_BELOW_HORIZON = 64;

    /// The filters have an instance, or a face, that each ray passes through.
    IGNORES_INSTANCE = 128;
    IGNORES_FACE = 256;
    /// Flags of the passes that make rays.
    AIM_AT_TARGETS = 1;
    ORTHOGRAPHIC = 2;

    /// Flags of the fields pass: the hits answer points, or are a page of all hits.
    OF_POINTS = 1;
    OF_PAGE = 2;
    /// The results are counts.
    OF_COUNTS = 4;
    /// The tree's leaves are instances.
    OF_SCENE = 8;
    /// Nothing was traced: the fields describe the rays.
    OF_RAYS = 16;

    /// The most axes that index a view's elements.
    VIEW_RANK = 5;
    /// Types of number in a view.
    NUMBER_FLOAT = 0;
    NUMBER_BRAIN_FLOAT = 1;
    NUMBER_SIGNED = 2;
    NUMBER_UNSIGNED = 3;
    /// What the gather pass makes of an element, and what its `limit` then is. Reals: a float for
    /// each word.
    GATHER_REALS = 0;
    /// Three finite floats.
    GATHER_VERTEX = 1;
    /// `limit` words, from signed or unsigned numbers.
    GATHER_IDS = 2;
    /// Three indices below `limit`.
    GATHER_CORNERS = 3;
    GATHER_LABEL = 4;
    /// From a matrix of `limit` rows.
    GATHER_POSE = 5;
    GATHER_TRANSLATION = 6;
    /// From a quaternion that has w at index `limit`, 0 or 3.
    GATHER_ROTATION = 7;
    GATHER_LENS = 8;
    /// One of `limit` instances, each at most once.
    GATHER_PLACE = 9;
}
