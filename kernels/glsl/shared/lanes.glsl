// Barriers that only the lanes of one subgroup reach. The kernel declares IS_SOFTWARE first.

#include "base.glsl"

// A software device runs a subgroup as one vector and its atomics are sequentially consistent, so
// it needs neither barrier. It must not get them: Mesa 22.3 takes even a memory barrier for the
// workgroup's, and drops the other subgroups when one of them ends.

// Orders the subgroup's own use of memory.
void sync_lanes() {
    if (!IS_SOFTWARE) subgroupBarrier();
}

// Also orders its use of coherent buffers against its atomics, for the whole device.
void sync_device() {
    if (!IS_SOFTWARE) memoryBarrierBuffer();
    sync_lanes();
}
