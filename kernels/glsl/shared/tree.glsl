// The finished tree. The host's layout.rs describes each struct.

#include "base.glsl"

struct Node { vec3 origin; uint first_node; vec3 step; uint first_leaf; uint planes[12]; };
struct Triangle { vec3 x; uint primitive; vec3 y; uint cell; vec3 z; uint marks; };
struct Instance {
    mat3 to_mesh; // These are row-major, so vectors multiply them from the left.
    vec3 position;
    uint64_t tree;
    uint mask;
    uint index;
    vec3 extent;
    uint traits;
    mat3 to_scene;
    vec3 gap_scale;
    vec4 remainders[3];
};

POINTER(Nodes, Node, 16);
POINTER(Triangles, Triangle, 16);
POINTER(Instances, Instance, 16);

uint64_t quad_address(uint64_t tree, uint quad) { return tree + uint64_t(quad) * 16; }

// Whole quads, since compilers split a struct's load into its members.
Node load_node(uint64_t tree, uint quad) {
    FixedQuads at = FixedQuads(quad_address(tree, quad));
    uvec4 a = at[0].v, b = at[1].v, c = at[2].v, d = at[3].v, e = at[4].v;
    return Node(uintBitsToFloat(a.xyz), a.w, uintBitsToFloat(b.xyz), b.w,
                uint[](c.x, c.y, c.z, c.w, d.x, d.y, d.z, d.w, e.x, e.y, e.z, e.w));
}

// The first three words of a quad. Naming only those would make three loads of one.
vec3 load_vector(uint64_t tree, uint quad) {
    uvec4 words = FixedQuads(quad_address(tree, quad)).v;
    return uintBitsToFloat(words.xyz);
}

uint node_slots(Node node) { return floatBitsToUint(node.step.x) & 255u; }
uint leaf_slots(Node node) { return floatBitsToUint(node.step.y) & 255u; }

// The planes of slot 0 to 3 in these words, plus PLANE_BASE. Their bits go under an exponent, in
// one instruction, and an odd slot takes the byte below along as its fraction. Each rounding at
// that size costs 1/512 of a step, and the tree has room for eight.
const float PLANE_BASE = 32768;
const uvec3 BASE_BITS = uvec3(0x47000000);

vec3 planes_of(uvec3 words, uint slot) {
    uvec3 upper = (words >> 16) + BASE_BITS;
    uvec3 even = bitfieldInsert(BASE_BITS, slot == 0 ? words : upper, 8, 8);
    uvec3 odd = slot == 1 ? bitfieldInsert(words, BASE_BITS >> 16, 16, 16) : upper;
    return uintBitsToFloat(slot % 2 == 0 ? even : odd);
}

vec3 planes_from(Node node, uint word, uint slot) {
    word += slot / 4 * 6;
    return planes_of(uvec3(node.planes[word], node.planes[word + 1], node.planes[word + 2]), slot % 4);
}

// These too have PLANE_BASE added.
vec3 low_planes(Node node, uint slot) { return planes_from(node, 0, slot); }
vec3 high_planes(Node node, uint slot) { return planes_from(node, 3, slot); }

// How many of `slots` come before `slot`.
uint rank_of(uint slot, uint slots) { return bitCount(slots & ((1u << slot) - 1u)); }

// The corners are the columns.
mat3 load_corners(uint64_t tree, uint quad) {
    return transpose(mat3(load_vector(tree, quad), load_vector(tree, quad + 1), load_vector(tree, quad + 2)));
}

uint primitive_of(uint64_t tree, uint quad) { return Triangles(quad_address(tree, quad)).v.primitive; }

uint material_of(uint64_t tree, uint quad) { return Triangles(quad_address(tree, quad)).v.marks >> 1; }

Instances instance_at(uint64_t tree, uint quad) { return Instances(quad_address(tree, quad)); }

// A face with two equal corners is never hit.
bool is_live(mat3 corners) {
    return corners[0] != corners[1] && corners[1] != corners[2] && corners[2] != corners[0];
}

// The same bits wherever it is used.
vec3 transform(mat3 rows, vec3 v) {
    mat3 m = transpose(rows);
    return fma(m[0], v.xxx, fma(m[1], v.yyy, m[2] * v.z));
}

vec3 point_at(mat3 corners, vec2 uv) {
    return corners[0] + (uv.x * (corners[1] - corners[0]) + uv.y * (corners[2] - corners[0]));
}
