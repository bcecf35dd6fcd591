// Moves each pair of a tile to its place. The tile is cut into runs, and one subgroup goes through
// each in order, which keeps the sort stable. The tile is sorted in shared memory first, so that
// neighbouring lanes write to neighbouring places.

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const bool IS_SOFTWARE = false;

#include "lanes.glsl"
#include "sort.glsl"

const uint MAX_RUNS = 8;

shared uint places[MAX_RUNS][SORT_RADIX];
shared uvec2 sorted[SORT_TILE];
// From a place in the tile to one in the whole, for each digit.
shared uint leaps[SORT_RADIX];

// The lanes that are `present` and have this digit.
uvec4 lanes_with(uint digit, bool present) {
    uvec4 lanes = subgroupBallot(present);
    [[unroll]] for (uint bit = 1; bit < SORT_RADIX; bit *= 2) {
        uvec4 set = subgroupBallot((digit & bit) != 0);
        lanes &= (digit & bit) != 0 ? set : ~set;
    }
    return lanes;
}

void sort_run(uint run, uint run_size, uint tile) {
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
            sorted[first + rank] = pair;
            if (rank == 0) places[run][digit] = first + count;
        }
        sync_lanes();
    }
}

void main() {
    uint tile = group_index(), own_digit = local_index();
    if (tile >= tile_count()) return;
    uint run_size = SORT_TILE / min(gl_NumSubgroups, MAX_RUNS);
    [[unroll]] for (uint run = 0; run < MAX_RUNS; run++) places[run][own_digit] = 0;
    uint in_earlier_tiles = tile_counts(own_digit)[tile].v, keys[TILE_TURNS];
    load_keys(tile, keys);
    uint start = sum_before(digit_totals()[own_digit].v) + in_earlier_tiles;

    [[unroll]] for (uint turn = 0; turn < TILE_TURNS; turn++) {
        uint i = turn * GROUP_SIZE + local_index();
        if (tile * SORT_TILE + i < p.count) atomicAdd(places[i >> findMSB(run_size)][digit_of(keys[turn])], 1);
    }
    barrier();
    uint counts[MAX_RUNS], total = 0;
    [[unroll]] for (uint run = 0; run < MAX_RUNS; run++) {
        counts[run] = total;
        total += places[run][own_digit];
    }
    uint place = sum_before(total);
    leaps[own_digit] = start - place;
    [[unroll]] for (uint run = 0; run < MAX_RUNS; run++) places[run][own_digit] = place + counts[run];
    barrier();

    if (gl_SubgroupID < MAX_RUNS) sort_run(gl_SubgroupID, run_size, tile);
    barrier();
    [[unroll]] for (uint offset = 0; offset < SORT_TILE; offset += GROUP_SIZE) {
        uint i = offset + local_index();
        if (tile * SORT_TILE + i < p.count) Pairs(p.to)[i + leaps[digit_of(sorted[i].x)]].v = sorted[i];
    }
}
