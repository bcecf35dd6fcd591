// Puts the leaves in sorted order, makes each a cluster, and finds how many leading bits its code
// shares with the next one's. A code starts with its group. Equal codes are told apart by their positions.

layout(local_size_x = GROUP_SIZE) in;

#include "morton.glsl"

void main() {
    uint i = thread_index();
    if (i >= p.count) return;
    Leaf leaf = load_leaf(leaf_address(p.leaves, Pairs(p.pairs)[i].v.y));
    store_leaf(leaf_address(p.sorted_leaves, i), leaf);
    Pairs(p.clusters)[i].v = uvec2(LEAF_BIT | i, i);
    if (i + 1 == p.count) return;

    Grid grid = load_grid(p.survey);
    Leaf next = load_leaf(leaf_address(p.leaves, Pairs(p.pairs)[i + 1].v.y));
    uint axis;
    int bit = first_difference(cell_of(grid, leaf), cell_of(grid, next), axis);
    uint prefix = 3 * uint(int(GRID_BITS) - 1 - bit) + axis;
    prefix = GROUP_BITS + (prefix < p.sorted_bits ? prefix : p.sorted_bits + 31 - findMSB(i ^ i + 1));
    if (p.has_groups != 0 && leaf.piece != next.piece) prefix = GROUP_BITS - 1 - findMSB(leaf.piece ^ next.piece);
    Words(p.prefixes)[i].v = prefix;
}
