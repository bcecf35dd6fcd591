// Counts the digits of each tile.

layout(local_size_x = GROUP_SIZE) in;

#include "sort.glsl"

shared uint counts[SORT_RADIX];

void main() {
    uint tile = group_index();
    if (tile >= tile_count()) return;
    counts[local_index()] = 0;
    uint keys[TILE_TURNS];
    load_keys(tile, keys);
    barrier();
    [[unroll]] for (uint turn = 0; turn < TILE_TURNS; turn++) {
        if (tile * SORT_TILE + turn * GROUP_SIZE + local_index() < p.count) atomicAdd(counts[digit_of(keys[turn])], 1);
    }
    barrier();
    tile_counts(local_index())[tile].v = counts[local_index()];
}
