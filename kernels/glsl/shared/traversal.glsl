// The one ray traversal, for each of the `WALK_*` questions.

#include "visit_face.glsl"

// A group is some children of a node: the quad of its first node or leaf, and a word whose top
// byte has the slots left to visit and whose low byte has all slots of that kind.
const uvec2 ROOT = uvec2(0, PENDING);

uvec2 visits;

void report_visits() {
    if (!COUNTS_VISITS) return;
    add_wide(p.status + STATUS_NODES, visits.x);
    add_wide(p.status + STATUS_LEAVES, visits.y);
}

// The bit of the child to visit next. Where any hit will do, that is the farthest: most such rays
// leave a surface, and the nodes about their origin are the least likely to stop them.
uint next_of(uvec2 group) {
    const bool TAKES_ANY = QUESTION == WALK_ANY || QUESTION == WALK_ENCLOSED;
    return nearest_of(TAKES_ANY ? slabs.near_slots ^ 255u * PENDING : slabs.near_slots, group.y);
}

// Takes the child with this bit out of a group, and returns its quad.
uint take(inout uvec2 group, uint bit, uint quads) {
    group.y ^= bit;
    return group.x + quads * bitCount(group.y & (bit >> 24) - 1);
}

// The children of a node whose boxes the aim meets within `length`.
void open_node(uint quad, float length, out uvec2 nodes, out uvec2 leaves) {
    Node node = load_node(tree(), quad);
    float pad = is_in_mesh() ? BOX_PAD : SCENE_PAD;
    uint hits = test_boxes(slabs, node, length, pad, !is_in_mesh(), IS_EXACT);
    nodes = uvec2(node.first_node, (hits & node_slots(node)) * PENDING + node_slots(node));
    leaves = uvec2(node.first_leaf, (hits & leaf_slots(node)) * PENDING + (leaf_slots(node) | (IS_SCENE ? ARE_LEAVES : 0)));
    if (COUNTS_VISITS) visits.x++;
}

void visit_node() {
    uint quad = take(walk.nodes, next_of(walk.nodes), NODE_QUADS);
    if (walk.nodes.y >= PENDING) push(walk.nodes);
    open_node(quad, walk.t - t_min, walk.nodes, walk.leaves);
}

void enter_instance(uint quad) {
    if (!is_seen(quad)) return;
    if (walk.nodes.y >= PENDING) push(walk.nodes);
    if (walk.leaves.y >= PENDING) push(walk.leaves);
    walk.nodes = ROOT;
    walk.leaves.y = 0;
    walk.instance = quad;
    walk.instance_depth = walk.depth;
    current_tree = instance_at(p.tree, quad).v.tree;
    aim(true);
}

// Ends the walk of a mesh, or casts its next probe. True if the point is found inside.
bool leave_mesh() {
    if (QUESTION == WALK_PARITY) {
        walk.count = (walk.count & ~1u) + (walk.count & 1u) * ONE_VOTE + ONE_PROBE;
        uint odd = walk.count / ONE_VOTE, even = walk.count / ONE_PROBE % 4 - odd;
        if (odd == 2) return true;
        if (even < 2) {
            walk.nodes = ROOT;
            return false;
        }
        walk.count = 0;
    }
    if (IS_SCENE) {
        walk.instance = walk.instance_depth = NONE;
        current_tree = p.tree;
    }
    return false;
}

// After a hit, casts the next of the probes. True if none is left.
bool is_enclosed() {
    if (++walk.count == ENCLOSING_PROBES) return true;
    restart_walk(ROOT, INFINITY, walk.count, false);
    aim();
    return false;
}

// True if the triangle answers the question. Each is tested whatever the others gave, so their
// order does not matter.
bool visit_leaf() {
    uint lowest = walk.leaves.y & ~(walk.leaves.y - PENDING);
    if (!visit_face(take(walk.leaves, lowest, TRIANGLE_QUADS))) walk.leaves.y |= lowest;
    if (COUNTS_VISITS) visits.y++;
    if (QUESTION == WALK_ANY) return walk.hit_triangle != NONE;
    if (QUESTION == WALK_ENCLOSED) return walk.hit_triangle != NONE && is_enclosed();
    return QUESTION == WALK_TRANSMIT && walk.count == NONE;
}

bool has_pending() { return (walk.nodes.y | walk.leaves.y) >= PENDING; }

bool is_through() { return !has_pending() && walk.depth == 0; }

// For a ray that stays in one tree and keeps its aim. It pops before the triangle's test, which hides
// the wait for the stack.
bool traverse_mesh(uint turns) {
    do {
        if (walk.leaves.y < PENDING) {
            visit_node();
            if (walk.nodes.y < PENDING && walk.depth != 0) walk.nodes = pop();
        }
        if (walk.leaves.y >= PENDING && visit_leaf()) return true;
        turns--;
    } while (!is_through() && turns != 0 && has_room(3));
    return is_through();
}

// With nothing pending, takes up the next group or probe. True if the point is found inside.
bool go_back() {
    if (QUESTION != WALK_PARITY && walk.depth == 0) return false;
    if (walk.depth == walk.instance_depth) {
        if (leave_mesh()) return true;
        if (KEEPS_INVERSE) aim_outside();
        else aim();
    }
    if (QUESTION == WALK_PARITY && (has_pending() || walk.depth == 0)) return false;
    uvec2 group = pop();
    if (IS_SCENE && (group.y & ARE_LEAVES) != 0) walk.leaves = group;
    else walk.nodes = group;
    return false;
}

// True if the walk ends within so many `turns` and its stack. A whole subgroup pays when one lane
// enters an instance or tests a triangle. So rays that are `in_step` do the one on even turns, and
// the other on odd ones.
bool traverse(uint turns, bool in_step) {
    if (!IS_SCENE && QUESTION != WALK_PARITY) return traverse_mesh(turns);
    do {
        if (!is_in_mesh() && walk.leaves.y >= PENDING && !(in_step && turns % 2 == 1)) {
            enter_instance(take(walk.leaves, next_of(walk.leaves), INSTANCE_QUADS));
        }
        if (walk.leaves.y < PENDING && walk.nodes.y >= PENDING) visit_node();
        if (is_in_mesh() && walk.leaves.y >= PENDING && !(in_step && turns % 2 == 0) && visit_leaf()) return true;
        if (!has_pending() && go_back()) return true;
        turns--;
    } while (has_pending() && turns != 0 && has_room(3));
    return !has_pending();
}
