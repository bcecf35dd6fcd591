// The finished tree. The host's layout.rs describes each struct.

#include "base.glsl"

struct Node { vec3 origin; uint first_node; vec3 step; uint first_leaf; uint planes[12]; };
struct Triangle { vec3 x; uint primitive; vec3 y; uint cell; vec3 z; uint is_first; };
struct Instance {
    mat3 to_mesh; // These are row-major, so vectors multiply them from the left.
    vec3 position;
    uint64_t tree;
    uint mask;
    uint index;
    mat3 to_scene;
    vec3 gap_scale;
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

uint node_slots(Node node) { return floatBitsToUint(node.step.x) & 255u; }
uint leaf_slots(Node node) { return floatBitsToUint(node.step.y) & 255u; }

vec3 planes_from(Node node, uint word, uint slot) {
    word += slot / 4 * 6;
    uvec3 words = uvec3(node.planes[word], node.planes[word + 1], node.planes[word + 2]);
    return vec3(words >> 8 * (slot % 4) & 255u);
}

vec3 low_planes(Node node, uint slot) { return planes_from(node, 0, slot); }
vec3 high_planes(Node node, uint slot) { return planes_from(node, 3, slot); }

// How many of `slots` come before `slot`.
uint rank_of(uint slot, uint slots) { return bitCount(slots & ((1u << slot) - 1u)); }

// The corners are the columns.
mat3 load_corners(uint64_t tree, uint quad) {
    FixedQuads at = FixedQuads(quad_address(tree, quad));
    return transpose(mat3(uintBitsToFloat(at[0].v.xyz), uintBitsToFloat(at[1].v.xyz),
                          uintBitsToFloat(at[2].v.xyz)));
}

uint primitive_of(uint64_t tree, uint quad) { return Triangles(quad_address(tree, quad)).v.primitive; }

Instances instance_at(uint64_t tree, uint quad) { return Instances(quad_address(tree, quad)); }

// A face with two equal corners is never hit.
bool is_live(mat3 corners) {
    return corners[0] != corners[1] && corners[1] != corners[2] && corners[2] != corners[0];
}

// The same bits wherever it is used.
vec3 transform(mat3 rows, vec3 v) {
    mat3 m = transpose(rows);
    precise vec3 result = fma(m[0], v.xxx, fma(m[1], v.yyy, m[2] * v.z));
    return result;
}
