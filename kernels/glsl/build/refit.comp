// Writes one level of a tree with the shape of an old one and new items, with eight lanes for
// each node. Levels go from the bottom up. Each piece of a split face gets the whole face's box,
// and keeps its cell.

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const bool IS_SCENE = false;

#include "encode.glsl"

layout(push_constant, scalar) uniform RefitParams {
    uint64_t survey;
    uint64_t items;
    uint64_t faces;
    uint64_t old_tree;
    uint64_t tree;
    uint64_t boxes;
    uint first_node;
    uint node_count;
} p;

shared uint subgroup_faces[GROUP_SIZE / 8];

void main() {
    bool exists = thread_index() / WIDTH < p.node_count;
    uint index = p.first_node + (exists ? thread_index() / WIDTH : 0), slot = own_slot();
    Node old = Nodes(p.old_tree)[index].v;
    uvec2 slots = exists ? uvec2(node_slots(old), leaf_slots(old)) : uvec2(0);

    Box box = no_box();
    bool is_live_face = false;
    if ((slots.x >> slot & 1u) != 0) {
        box = Boxes(p.boxes)[old.first_node / NODE_QUADS + rank_of(slot, slots.x)].v;
    } else if ((slots.y >> slot & 1u) != 0 && IS_SCENE) {
        uint quad = old.first_leaf + rank_of(slot, slots.y) * INSTANCE_QUADS, item = instance_at(p.old_tree, quad).v.index;
        store_instance(quad_address(p.tree, quad), p.items, item);
        Leaf leaf = load_leaf(leaf_address(p.faces, item));
        box = Box(leaf.low, leaf.high);
    } else if ((slots.y >> slot & 1u) != 0) {
        uint quad = old.first_leaf + rank_of(slot, slots.y) * TRIANGLE_QUADS;
        Triangles was = Triangles(quad_address(p.old_tree, quad));
        uvec3 tags = uvec3(was.v.primitive, was.v.cell, was.v.marks);
        mat3 corners = face_corners(p.items, p.faces, tags.x);
        store_triangle(quad_address(p.tree, quad), corners, tags);
        box = box_of(corners);
        is_live_face = (tags.z & 1u) != 0 && is_live(corners);
    }
    uint live = subgroupBallotBitCount(subgroupBallot(is_live_face));
    if (subgroupElect()) subgroup_faces[gl_SubgroupID] = live;

    uint64_t address = quad_address(p.tree, index * NODE_QUADS);
    Box whole = encode_node(exists, address, box, slots, uvec2(old.first_node, old.first_leaf));
    if (exists && slot == 0) Boxes(p.boxes)[index].v = whole;
    if (exists && index == 0 && slot < 3) {
        Words header = Words(p.tree - HEADER_BYTES) + slot;
        header[0].v = ~ordered_bits(whole.low[slot]);
        header[3].v = ordered_bits(whole.high[slot]);
    }
    add_cost(p.survey, ((slots.x | slots.y) >> slot & 1u) != 0, box);
    // That had a barrier. One atomic for each subgroup would take a fifth of a refit's time.
    if (local_index() != 0) return;
    for (uint other = 1; other < gl_NumSubgroups; other++) live += subgroup_faces[other];
    Surveys survey = Surveys(p.survey);
    if (live != 0) atomicAdd(survey.v.refitted_faces, live);
}
