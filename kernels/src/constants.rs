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
    INSTANCE_QUADS = 7;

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
    /// The fixed-point unit of a tree's cost, as a power of two.
    COST_FRACTION_BITS = 30;

    /// Turns that a ray gets in its first dispatch, and in each later one. Mesa 22.3 ends all
    /// loops of a subgroup after 65,535 turns in all; a subgroup there takes few enough rays.
    FIRST_TURNS = 1024;
    LATER_TURNS = 4096;
    /// Words of a paused walk, before its stack.
    PAUSED_WORDS = 12;
    /// Rays in one run of the sums pass, and the lanes that share it.
    SUM_RUN = 256;
    SUM_LANES = 8;

    WALK_CLOSEST = 0;
    WALK_ANY = 1;
    WALK_COUNT = 2;
    WALK_INSIDE = 3;

    /// Flags of a walk.
    CULL_FRONT = 1;
    CULL_BACK = 2;
    /// The result is the 16-byte record rather than a `Hit`.
    WRITE_RECORD = 4;
    /// The paused walks have not begun.
    START_OVER = 8;
    /// The dispatch is the one that `find_tiles` chose.
    IN_TILES = 16;
    /// The result is a u32, which is 1 for a hit.
    WRITE_WORD = 32;
    /// Rays that point behind their point's normal would get no weight, and need not be traced. It
    /// is for the pass that makes the rays, or for the walk if they are kept as a product.
    SKIP_BELOW_HORIZON = 64;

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
}
