// Takes room from two global counters with one atomic each for the whole workgroup.

#include "base.glsl"

shared uint reserved[2];

// Every thread of the workgroup calls this once. `totals` is the pair of counters after it, and is
// set for thread 0 only.
uvec2 reserve(uint64_t first_counter, uint64_t second_counter, uvec2 amounts, out uvec2 totals) {
    if (local_index() < 2) reserved[local_index()] = 0;
    barrier();
    uvec2 offsets = subgroupInclusiveAdd(amounts), starts = uvec2(0);
    if (gl_SubgroupInvocationID == gl_SubgroupSize - 1) {
        starts = uvec2(atomicAdd(reserved[0], offsets.x), atomicAdd(reserved[1], offsets.y));
    }
    offsets += subgroupShuffle(starts, gl_SubgroupSize - 1) - amounts;
    barrier();
    totals = uvec2(0);
    if (local_index() == 0) {
        totals = uvec2(reserved[0], reserved[1]);
        if (totals.x != 0) reserved[0] = add_to(Words(first_counter), totals.x);
        if (totals.y != 0) reserved[1] = add_to(Words(second_counter), totals.y);
        totals += uvec2(reserved[0], reserved[1]);
    }
    barrier();
    return offsets + uvec2(reserved[0], reserved[1]);
}
