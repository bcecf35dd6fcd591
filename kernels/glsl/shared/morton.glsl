// The parameters of the passes that read Morton codes.

#include "grid.glsl"

layout(push_constant, scalar) uniform MortonParams {
    uint64_t survey;
    uint64_t leaves;
    uint64_t pairs;
    uint64_t sorted_leaves;
    uint64_t prefixes;
    uint64_t clusters;
    uint count;
    uint word;
    uint is_ordered;
    uint sorted_bits;
    uint has_groups;
} p;

u64vec3 cell_of(Grid grid, Leaf leaf) { return cell_of(grid, centre_of(Box(leaf.low, leaf.high))); }
