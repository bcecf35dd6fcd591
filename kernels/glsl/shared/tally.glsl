// The parameters of the two passes that count hits by face.

#include "ray.glsl"
#include "tree.glsl"

layout(push_constant, scalar) uniform TallyParams {
    uint64_t tree;
    uint64_t hits;
    uint64_t table;
    uint64_t counts;
    uint64_t status;
    uint64_t entries;
    uint count;
    uint table_mask;
    uint flags;
} p;
