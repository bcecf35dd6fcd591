// Gives each leaf one word of its Morton code as a sort key. Long codes are sorted a word at a
// time, from the least significant. A word ends with the first two bits of the next. The last key,
// word NONE, is an instance's group.

layout(local_size_x = GROUP_SIZE) in;

#include "grid.glsl"

layout(push_constant, scalar) uniform MortonParams {
    uint64_t survey;
    uint64_t leaves;
    uint64_t pairs;
    uint count;
    uint word;
    uint is_ordered;
} p;

// Puts two zeros after each of ten bits.
uvec3 spread(uvec3 x) {
    x = (x | x << 16) & 0x030000ffu;
    x = (x | x << 8) & 0x0300f00fu;
    x = (x | x << 4) & 0x030c30c3u;
    return (x | x << 2) & 0x09249249u;
}

void main() {
    uint i = thread_index();
    if (i >= p.count) return;
    uint leaf = p.is_ordered != 0 ? Pairs(p.pairs)[i].v.y : i;
    Leaf own = load_leaf(leaf_address(p.leaves, leaf));
    if (p.word == NONE) {
        Pairs(p.pairs)[i].v = uvec2(own.piece, leaf);
        return;
    }
    u64vec3 cell = cell_of(load_grid(p.survey), centre_of(Box(own.low, own.high)));
    uvec3 digits = uvec3(cell << 1 >> GRID_BITS - WORD_AXIS_BITS * (p.word + 1));
    uvec3 bits = spread(digits >> 1 & (1u << WORD_AXIS_BITS) - 1);
    Pairs(p.pairs)[i].v = uvec2(bits.x << 4 | bits.y << 3 | bits.z << 2 | (digits.x & 1u) << 1 | digits.y & 1u, leaf);
}
