// The parameters of the passes that lay out and sort a page of crossings.
#include "ray.glsl"

layout(push_constant, scalar) uniform PageParams {
    uint64_t page;
    uint64_t from;
    uint64_t to;
    uint64_t hits_before;
    uint count;
    uint capacity;
    uint first_capacity;
    uint run;
} p;
