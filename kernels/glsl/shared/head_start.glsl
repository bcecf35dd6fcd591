// The first nodes of a walk on a lone mesh, which a whole tray of rays visits at once. Few lanes are
// idle then, and none waits for the others' triangles.

#include "traversal.glsl"

const bool HAS_HEAD_START = RELOADS_RAY;
// Deeper down, too many rays have ended or met leaves. Shared memory is too scarce for three nodes
// and a skipped face.
const uint HEAD_NODES = SKIPS_FACE ? 2 : 3;

// The bottom of each place's stack, in packed groups. The root leaves nothing there.
shared uint head_stack[HAS_HEAD_START ? HEAD_NODES - 1 : 1][SMALL_GROUP_SIZE];

// A group in one word, which is zero if it has nothing pending. The top of a tree lies first, so
// the quad fits between the slots.
uint packed(uvec2 group) { return group.y >= PENDING ? group.y | group.x << 8 : 0; }

uvec2 unpacked(uint word) { return uvec2(word >> 8 & 0xffffu, word & 0xff0000ffu); }

// Gives the packed group that the walk goes on with, and changes the aim. A node where the ray meets
// leaves is left to the walk.
uint head_start(uint place, Scaled given) {
    uvec2 group = given.is_valid ? ROOT : uvec2(0);
    if (!HAS_HEAD_START) return packed(group);
    aim_along(unmoved(given.ray), given.ray.t_min);
    uint depth = 0;
    [[dont_unroll]] for (uint i = 0; i < HEAD_NODES && group.y >= PENDING; i++) {
        uvec2 rest = group, nodes, leaves;
        open_node(take(rest, next_of(rest), NODE_QUADS), given.ray.t_max - given.ray.t_min, nodes, leaves);
        if (leaves.y >= PENDING) break;
        if (nodes.y >= PENDING && rest.y >= PENDING) head_stack[depth++][place] = packed(rest);
        group = nodes.y >= PENDING ? nodes : rest;
    }
    if (group.y < PENDING && depth != 0) group = unpacked(head_stack[--depth][place]);
    [[unroll]] for (uint i = 0; i < HEAD_NODES - 1; i++) {
        if (i >= depth) head_stack[i][place] = 0;
    }
    return packed(group);
}

void start_walk_from(uint place, uint group, float t_max) {
    restart_walk(HAS_HEAD_START ? unpacked(group) : ROOT, t_max, 0, false);
    [[unroll]] for (uint i = 0; HAS_HEAD_START && i < HEAD_NODES - 1; i++) {
        if (head_stack[i][place] != 0) push(unpacked(head_stack[i][place]));
    }
}
