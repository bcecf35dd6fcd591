// A barrier that only the lanes of one subgroup reach. The kernel declares IS_SOFTWARE first.

#include "base.glsl"

// A software device runs a subgroup as one vector, so it needs none. It must not get one: Mesa 22.3
// takes even a memory barrier for the workgroup's, and drops the other subgroups when one of them ends.

// Orders the subgroup's own use of memory.
void sync_lanes() {
    if (!IS_SOFTWARE) subgroupBarrier();
}
