// Writes the nodes and leaves of the tree from the drafts, with eight lanes for each node.

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const bool IS_SCENE = false;

#include "encode.glsl"

layout(push_constant, scalar) uniform EncodeParams {
    uint64_t survey;
    uint64_t leaves;
    uint64_t forks;
    uint64_t drafts;
    uint64_t items;
    uint64_t faces;
    uint64_t tops;
    uint64_t tree;
    uint node_count;
    uint first_cell;
} p;

void write_leaf(uint64_t address, Leaf leaf) {
    if (IS_SCENE) {
        store_instance(address, p.items, leaf.item);
        return;
    }
    uint face = leaf.item & ~LATER_PIECE;
    uint cell = leaf.piece == NONE ? NONE : p.first_cell + leaf.piece * CELL_QUADS;
    store_triangle(address, face_corners(p.items, p.faces, face), uvec3(face, cell, face == leaf.item));
}

// If `child` is the top of a group, notes where that group's walks start.
void note_root(uint child, uvec4 root) {
    uint group = top_of(p.tops, child).v;
    if (group != NONE) Quads(quad_address(p.tree, p.first_cell + group)).v = root;
}

shared float subgroup_costs[GROUP_SIZE / 8];

// Adds the areas of the workgroup's children to the tree's cost. Every thread calls it once.
void add_cost(bool exists, Box child) {
    Leaf root = load_leaf(child_address(p.leaves, p.forks, Drafts(p.drafts).v.fork));
    float cost = subgroupAdd(exists ? share_of(child, Box(root.low, root.high)) : 0.0);
    if (subgroupElect()) subgroup_costs[gl_SubgroupID] = cost;
    barrier();
    if (local_index() != 0) return;
    for (uint other = 1; other < gl_NumSubgroups; other++) cost += subgroup_costs[other];
    add_wide(p.survey + SURVEY_COST, fixed_cost(cost));
}

void main() {
    uint node = thread_index() / WIDTH, leaf_quads = IS_SCENE ? INSTANCE_QUADS : TRIANGLE_QUADS;
    bool exists = node < p.node_count;
    Drafts draft = Drafts(p.drafts) + (exists ? node : 0);
    uint child = exists ? draft.v.children[own_slot()] : NONE;
    bool is_leaf = child >= LEAF_BIT && child != NONE;
    uvec2 slots = uvec2(or_over_slots(uint(child < LEAF_BIT) << own_slot()),
                        or_over_slots(uint(is_leaf) << own_slot()));
    uvec2 firsts = uvec2(draft.v.first_node * NODE_QUADS,
                         p.node_count * NODE_QUADS + draft.v.first_leaf * leaf_quads);

    Box box = no_box();
    if (child != NONE) {
        Leaf leaf = load_leaf(child_address(p.leaves, p.forks, child));
        box = Box(leaf.low, leaf.high);
        uint quad = firsts.y + rank_of(own_slot(), slots.y) * leaf_quads;
        if (is_leaf) write_leaf(quad_address(p.tree, quad), leaf);
        if (IS_SCENE && is_leaf && p.tops != 0) note_root(child, uvec4(quad, PENDING | ARE_LEAVES, node * NODE_QUADS, 1u << own_slot()));
    }
    if (IS_SCENE && p.tops != 0 && exists && own_slot() == 0 && draft.v.fork < LEAF_BIT) {
        note_root(draft.v.fork, uvec4(node * NODE_QUADS, PENDING, node * NODE_QUADS, 255));
    }
    encode_node(exists, quad_address(p.tree, node * NODE_QUADS), box, slots, firsts);
    add_cost(child != NONE, box);
}
