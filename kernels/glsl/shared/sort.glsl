// One pass of a stable radix sort of (key, value) pairs: count, scan, scatter. A workgroup has a
// thread for each value of a digit.

#include "base.glsl"

layout(push_constant, scalar) uniform SortParams {
    uint64_t from;
    uint64_t to;
    uint64_t counts;
    uint count;
    uint shift;
} p;

uint tile_count() { return (p.count + SORT_TILE - 1) / SORT_TILE; }
uint digit_of(uint key) { return key >> p.shift & SORT_RADIX - 1; }
Words tile_counts(uint digit) { return Words(p.counts) + digit * tile_count(); }
Words digit_totals() { return tile_counts(SORT_RADIX); }

const uint TILE_TURNS = SORT_TILE / GROUP_SIZE;

// The thread's keys in a tile. With no branch between the loads, they do not wait for each other.
void load_keys(uint tile, out uint keys[TILE_TURNS]) {
    [[unroll]] for (uint turn = 0; turn < TILE_TURNS; turn++) {
        keys[turn] = Pairs(p.from)[min(tile * SORT_TILE + turn * GROUP_SIZE + local_index(), p.count - 1)].v.x;
    }
}

shared uint subgroup_totals[GROUP_SIZE / 8];

// The sum over the threads before this one. Every thread calls it, with a barrier between two calls.
uint sum_before(uint value) {
    uint sum = subgroupInclusiveAdd(value);
    if (gl_SubgroupInvocationID == gl_SubgroupSize - 1) subgroup_totals[gl_SubgroupID] = sum;
    barrier();
    for (uint other = 0; other < gl_SubgroupID; other++) sum += subgroup_totals[other];
    return sum - value;
}
