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
    uint64_t subtrees;
    uint first_node;
    uint node_count;
} p;

// Its cost is the area of all boxes in it over its own. It is stored as a leaf: a box and two words.
struct Subtree { Box box; float cost; uint live_faces; };

Subtree load_subtree(uint node) {
    Leaf stored = load_leaf(leaf_address(p.subtrees, node));
    return Subtree(Box(stored.low, stored.high), uintBitsToFloat(stored.item), stored.piece);
}

void store_subtree(uint node, Subtree subtree) {
    store_leaf(leaf_address(p.subtrees, node), Leaf(subtree.box.low, floatBitsToUint(subtree.cost), subtree.box.high, subtree.live_faces));
}

Subtree refit_instance(uint quad) {
    uint item = instance_at(p.old_tree, quad).v.index;
    store_instance(quad_address(p.tree, quad), p.items, item);
    Leaf leaf = load_leaf(leaf_address(p.faces, item));
    return Subtree(Box(leaf.low, leaf.high), 1, 0);
}

Subtree refit_triangle(uint quad) {
    Triangles was = Triangles(quad_address(p.old_tree, quad));
    uvec3 tags = uvec3(was.v.primitive, was.v.cell, was.v.marks);
    mat3 corners = face_corners(p.items, p.faces, tags.x);
    store_triangle(quad_address(p.tree, quad), corners, tags);
    // A cell is two quads, as a leaf is.
    if (tags.y != NONE) store_leaf(quad_address(p.tree, tags.y), load_leaf(quad_address(p.old_tree, tags.y)));
    return Subtree(box_of(corners), 1, uint((tags.z & 1u) != 0 && is_live(corners)));
}

// The header's bounds include those of the survey, if it has any, for the faces that the tree left out.
void report(Subtree root) {
    Words header = Words(p.tree - HEADER_BYTES), surveyed = Words(p.survey);
    [[unroll]] for (uint axis = 0; axis < 3; axis++) {
        header[axis].v = max(~ordered_bits(root.box.low[axis]), surveyed[axis].v);
        header[axis + 3].v = max(ordered_bits(root.box.high[axis]), surveyed[axis + 3].v);
    }
    Surveys(p.survey).v.cost = unpackUint2x32(fixed_cost(root.cost - 1));
    Surveys(p.survey).v.refitted_faces = root.live_faces;
}

void main() {
    bool exists = thread_index() / WIDTH < p.node_count;
    uint index = p.first_node + (exists ? thread_index() / WIDTH : 0), slot = own_slot();
    Node old = Nodes(p.old_tree)[index].v;
    uvec2 slots = exists ? uvec2(node_slots(old), leaf_slots(old)) : uvec2(0);

    Subtree child = Subtree(no_box(), 0, 0);
    if ((slots.x >> slot & 1u) != 0) {
        child = load_subtree(old.first_node / NODE_QUADS + rank_of(slot, slots.x));
    } else if ((slots.y >> slot & 1u) != 0) {
        uint rank = rank_of(slot, slots.y);
        child = IS_SCENE ? refit_instance(old.first_leaf + rank * INSTANCE_QUADS) : refit_triangle(old.first_leaf + rank * TRIANGLE_QUADS);
    }

    uint64_t address = quad_address(p.tree, index * NODE_QUADS);
    Box box = encode_node(exists, address, child.box, slots, uvec2(old.first_node, old.first_leaf));
    Subtree whole = Subtree(box, share_of(child.box, box) * child.cost, child.live_faces);
    [[unroll]] for (uint step = 1; step < WIDTH; step *= 2) {
        whole.cost += subgroupShuffleXor(whole.cost, step);
        whole.live_faces += subgroupShuffleXor(whole.live_faces, step);
    }
    whole.cost += 1;
    if (!exists || slot != 0) return;
    if (index == 0) report(whole);
    else store_subtree(index, whole);
}
