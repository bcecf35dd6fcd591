// What the passes of a build hand to each other.

#include "tree.glsl"

struct Survey {
    uvec3 low;
    uvec3 high;
    uint leaf_count;
    uint piece_count;
    uvec2 priority;
    uvec2 cost;
    uint live_faces;
    uint refitted_faces;
    uvec2 thin_area;
    uvec2 thin_faces;
    uint sizes[256];
};
const uint SURVEY_COUNTS = 24, SURVEY_PRIORITY = 32, SURVEY_COST = 40, SURVEY_THIN_AREA = 56, SURVEY_THIN_FACES = 64;

struct Box { vec3 low; vec3 high; };

// A face, a piece of one, or an instance.
struct Leaf {
    vec3 low;
    uint item; // With LATER_PIECE on all pieces of a face but one.
    vec3 high;
    uint piece; // NONE unless the face is split.
};
const uint LATER_PIECE = 1u << 31;

// Piece `index` of the `count` that `face` is split into.
struct Piece { uint leaf; uint face; uint index; uint count; };

// A node of the binary tree. A child is a fork's index, or a leaf's with LEAF_BIT. It has a
// leaf's layout, and is addressed, loaded and stored as one.
struct Fork { vec3 low; uint left; vec3 high; uint right; };
const uint LEAF_BIT = 1u << 31;

// A fork or a leaf that has no parent yet (see cluster.comp).
struct Cluster { vec3 low; uint id; vec3 high; uint tag; uint plan[8]; };

// A wide node whose children are known, as forks and leaves, but not yet encoded.
struct Draft { uint fork; uint first_node; uint first_leaf; uint children[8]; };

struct Level { uvec3 groups; uint first_node; uint node_count; uint leaf_count; };

POINTER(Surveys, Survey, 8);
POINTER(Leaves, Leaf, 16);
POINTER(Pieces, Piece, 16);
POINTER(Forks, Fork, 16);
POINTER(Clusters, Cluster, 16);
POINTER(Drafts, Draft, 4);
POINTER(Levels, Level, 4);

Box no_box() { return Box(vec3(LARGEST), vec3(-LARGEST)); }
Box join(Box a, Box b) { return Box(min(a.low, b.low), max(a.high, b.high)); }
vec3 centre_of(Box box) { return 0.5 * box.low + 0.5 * box.high; }
vec3 half_size(Box box) { return 0.5 * box.high - 0.5 * box.low; }

Box box_of(mat3 corners) {
    return Box(min(min(corners[0], corners[1]), corners[2]),
               max(max(corners[0], corners[1]), corners[2]));
}

// Half the surface area, after scaling.
float area_of(Box box, float scale) {
    vec3 size = (box.high - box.low) * scale;
    return size.x * (size.y + size.z) + size.y * size.z;
}

// The fields of a leaf or a fork that they have in common, in two loads.
Leaf load_leaf(uint64_t address) {
    uvec4 a = FixedQuads(address)[0].v, b = FixedQuads(address)[1].v;
    return Leaf(uintBitsToFloat(a.xyz), a.w, uintBitsToFloat(b.xyz), b.w);
}

void store_leaf(uint64_t address, Leaf leaf) {
    Quads(address)[0].v = uvec4(floatBitsToUint(leaf.low), leaf.item);
    Quads(address)[1].v = uvec4(floatBitsToUint(leaf.high), leaf.piece);
}

uint64_t leaf_address(uint64_t leaves, uint index) { return uint64_t(Leaves(leaves) + index); }

uint64_t child_address(uint64_t leaves, uint64_t forks, uint child) {
    return leaf_address(child >= LEAF_BIT ? leaves : forks, child & ~LEAF_BIT);
}

mat3 face_corners(uint64_t vertices, uint64_t faces, uint face) {
    uvec3 index = Triples(faces)[face].v;
    Vectors at = Vectors(vertices);
    return mat3(at[index.x].v, at[index.y].v, at[index.z].v);
}

// From the first six words of a survey.
Box surveyed_bounds(uint64_t survey) {
    uvec3 low = ~Triples(survey)[0].v, high = Triples(survey)[1].v;
    return Box(vec3(from_ordered_bits(low.x), from_ordered_bits(low.y), from_ordered_bits(low.z)),
               vec3(from_ordered_bits(high.x), from_ordered_bits(high.y), from_ordered_bits(high.z)));
}

// The bounds of a mesh's faces, which lie just before its root.
Box load_bounds(uint64_t tree) { return surveyed_bounds(tree - HEADER_BYTES); }

// The place of a fork or a leaf in the list that says of which group each is the top.
Words top_of(uint64_t tops, uint child) { return Words(tops) + (2 * (child & ~LEAF_BIT) + uint(child >= LEAF_BIT)); }
