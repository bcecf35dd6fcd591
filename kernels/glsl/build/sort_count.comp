// Counts the digits of each tile.

layout(local_size_x = GROUP_SIZE) in;

#include "sort.glsl"

shared uint counts[SORT_RADIX];

void main() {
    uint tile = group_index();
    if (tile >= tile_count()) return;
    counts[local_index()] = 0;
    barrier();
    [[unroll]] for (uint offset = 0; offset < SORT_TILE; offset += GROUP_SIZE) {
        uint i = tile * SORT_TILE + offset + local_index();
        if (i < p.count) atomicAdd(counts[digit_of(Pairs(p.from)[i].v.x)], 1);
    }
    barrier();
    tile_counts(local_index())[tile].v = counts[local_index()];
}
