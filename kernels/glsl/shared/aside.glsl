// A walk's state, which waits in memory while wide numbers take its registers. They are seldom
// needed, but the most registers that a kernel ever takes decide how many of its threads run.

#include "traced_ray.glsl"

// The entries of the stack after the kept ray.
const uint ASIDE = STACK_SIZE + 6;

void set_aside(uint quad) {
    stack[ASIDE] = walk.nodes;
    stack[ASIDE + 1] = walk.leaves;
    stack[ASIDE + 2] = uvec2(walk.depth, walk.instance_depth);
    stack[ASIDE + 3] = uvec2(ray_index, ray_mask);
    stack[ASIDE + 4] = floatBitsToUint(vec2(walk.t, walk.least_t));
    stack[ASIDE + 5] = uvec2(walk.hit_instance, walk.hit_triangle);
    stack[ASIDE + 6] = uvec2(walk.instance, floatBitsToUint(t_min));
    stack[ASIDE + 7].x = quad;
}

// Gives the quad.
uint take_back() {
    // No flag has this bit. A compiler that knew so would keep the values in their registers.
    uint at = ASIDE + (p.flags >> 31) * 2;
    walk.nodes = stack[at];
    walk.leaves = stack[at + 1];
    walk.depth = stack[at + 2].x, walk.instance_depth = stack[at + 2].y;
    ray_index = stack[at + 3].x, ray_mask = stack[at + 3].y;
    walk.t = uintBitsToFloat(stack[at + 4].x), walk.least_t = uintBitsToFloat(stack[at + 4].y);
    walk.hit_instance = stack[at + 5].x, walk.hit_triangle = stack[at + 5].y;
    walk.instance = stack[at + 6].x, t_min = uintBitsToFloat(stack[at + 6].y);
    current_tree = tree_of(walk.instance);
    return stack[at + 7].x;
}
