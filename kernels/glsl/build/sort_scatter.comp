// Moves each pair of a tile to its place. The tile is cut into runs, and one subgroup goes through
// each in order, which keeps the sort stable.

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const bool IS_SOFTWARE = false;

#include "lanes.glsl"
#include "sort.glsl"

const uint MAX_RUNS = 8;

shared uint places[MAX_RUNS][SORT_RADIX];

// The lanes that are `present` and have this digit.
uvec4 lanes_with(uint digit, bool present) {
    uvec4 lanes = subgroupBallot(present);
    [[unroll]] for (uint bit = 1; bit < SORT_RADIX; bit *= 2) {
        uvec4 set = subgroupBallot((digit & bit) != 0);
        lanes &= (digit & bit) != 0 ? set : ~set;
    }
    return lanes;
}

void main() {
    uint tile = group_index(), own_digit = local_index();
    if (tile >= tile_count()) return;
    uint run_size = SORT_TILE / min(gl_NumSubgroups, MAX_RUNS);
    [[unroll]] for (uint run = 0; run < MAX_RUNS; run++) places[run][own_digit] = 0;
    uint place = sum_before(digit_totals()[own_digit].v) + tile_counts(own_digit)[tile].v;

    [[unroll]] for (uint offset = 0; offset < SORT_TILE; offset += GROUP_SIZE) {
        uint i = tile * SORT_TILE + offset + local_index();
        uint run = offset + local_index() >> findMSB(run_size);
        if (i < p.count) atomicAdd(places[run][digit_of(Pairs(p.from)[i].v.x)], 1);
    }
    barrier();
    [[unroll]] for (uint run = 0; run < MAX_RUNS; run++) {
        uint count = places[run][own_digit];
        places[run][own_digit] = place;
        place += count;
    }
    barrier();

    uint run = gl_SubgroupID;
    if (run >= MAX_RUNS) return;
    for (uint offset = 0; offset < run_size; offset += gl_SubgroupSize) {
        uint i = tile * SORT_TILE + run * run_size + offset + gl_SubgroupInvocationID;
        bool present = i < p.count;
        uvec2 pair = present ? Pairs(p.from)[i].v : uvec2(0);
        uint digit = digit_of(pair.x);
        uvec4 peers = lanes_with(digit, present);
        uint rank = subgroupBallotExclusiveBitCount(peers), count = subgroupBallotBitCount(peers);
        uint first = places[run][digit];
        sync_lanes();
        if (present) {
            Pairs(p.to)[first + rank].v = pair;
            if (rank == 0) places[run][digit] = first + count;
        }
        sync_lanes();
    }
}
