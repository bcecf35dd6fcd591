// Drafts one level of the wide tree from the forks' plans, with eight lanes for each node.

layout(local_size_x = GROUP_SIZE) in;

#include "encode.glsl"
#include "plan.glsl"
#include "reserve.glsl"

layout(push_constant, scalar) uniform CollapseParams {
    uint64_t leaves;
    uint64_t forks;
    uint64_t shares;
    uint64_t root;
    uint64_t levels;
    uint64_t drafts;
    uint level;
} p;

const uint LEVEL_NODE_COUNT = 16, LEVEL_LEAF_COUNT = 20;

// Follows the plan down to this lane's child, if it has one.
uint find_child(uint id) {
    uint index = own_slot(), slots = WIDTH;
    for (uint turn = 1; turn < WIDTH && id < LEAF_BIT && slots > 1; turn++) {
        Forks fork = Forks(p.forks) + id;
        uint left = fork.v.left, right = fork.v.right, share = left_share(Words(p.shares)[id].v, slots);
        if (share == 0) break;
        bool goes_left = index < share;
        id = goes_left ? left : right;
        slots = goes_left ? share : slots - share;
        index = goes_left ? index : index - share;
    }
    return index == 0 ? id : NONE;
}

Box box_of(uint id) {
    Leaf bounds = load_leaf(child_address(p.leaves, p.forks, id));
    return Box(bounds.low, bounds.high);
}

// Towards the corner that a child asks for. More rays meet a large child, so its place counts for more.
vec3 pull_of(Box child, Box parent) { return (centre_of(child) - centre_of(parent)) * sqrt(share_of(child, parent)); }

vec3 corner_of(uint slot) { return vec3(uvec3(slot, slot >> 1, slot >> 2) & 1u); }

// Swaps slots in pairs while that moves children towards their slots' corners. Both lanes of a
// pair compute the same gain, so they agree.
uint choose_slot(vec3 pull) {
    uint slot = own_slot();
    for (uint sweep = 0; sweep < 2; sweep++) {
        [[unroll]] for (uint step = WIDTH - 1; step > 0; step--) {
            uint other = subgroupShuffleXor(slot, step);
            vec3 gain = (pull - subgroupShuffleXor(pull, step)) * (corner_of(other) - corner_of(slot));
            float total = gain.x + gain.y + gain.z;
            if (total > 0) slot = other;
        }
    }
    return slot;
}

void main() {
    Levels level = Levels(p.levels) + p.level, next = level + 1;
    uint first = level.v.first_node, count = p.level == 0 ? 1 : level.v.node_count;
    bool exists = thread_index() / WIDTH < count;
    Drafts draft = Drafts(p.drafts) + (first + thread_index() / WIDTH);

    uint child = NONE;
    vec3 pull = vec3(0);
    if (exists) {
        uint id = p.level == 0 ? Clusters(p.root).v.id : draft.v.fork;
        if (p.level == 0 && own_slot() == 0) draft.v.fork = id;
        child = find_child(id);
        if (child != NONE) pull = pull_of(box_of(child), box_of(id));
    }
    uint slot = choose_slot(is_finite(pull) ? pull : vec3(0));
    uint nodes = or_over_slots(uint(child < LEAF_BIT) << slot);
    uint leaves = or_over_slots(uint(child >= LEAF_BIT && child != NONE) << slot);

    uvec2 totals, amounts = own_slot() == 0 ? uvec2(bitCount(nodes), bitCount(leaves)) : uvec2(0);
    uvec2 firsts = reserve(uint64_t(next) + LEVEL_NODE_COUNT, p.levels + LEVEL_LEAF_COUNT, amounts, totals);
    firsts = subgroupShuffle(firsts, gl_SubgroupInvocationID - own_slot()) + uvec2(first + count, 0);
    if (exists) {
        draft.v.children[slot] = child;
        if (child < LEAF_BIT) Drafts(p.drafts)[firsts.x + rank_of(slot, nodes)].v.fork = child;
        if (own_slot() == 0) {
            draft.v.first_node = firsts.x;
            draft.v.first_leaf = firsts.y;
        }
    }

    if (thread_index() == 0) next.v.first_node = first + count;
    if (totals.x != 0) {
        uint groups = (totals.x + GROUP_SIZE / WIDTH - 1) / (GROUP_SIZE / WIDTH);
        Words grid = Words(uint64_t(next));
        raise_to(grid, min(groups, GRID_WIDTH));
        // All workgroups' atomics wait for each other, so most skip these.
        if (groups > GRID_WIDTH || totals.x <= GROUP_SIZE) {
            raise_to(grid + 1, (groups + GRID_WIDTH - 1) / GRID_WIDTH);
            raise_to(grid + 2, 1);
        }
    }
}
