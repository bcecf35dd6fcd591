// One round of building the binary tree by locally-ordered clustering (Meister and Bittner 2018).
// A workgroup takes a run of clusters in Morton order, and merges mutual nearest neighbours in shared
// memory until `kept` are left. The first round's clusters are the leaves.
//
// In a scene with worlds, the instances of each group become one subtree, whose top is a wide node.

layout(local_size_x = GROUP_SIZE) in;

#include "grid.glsl"
#include "plan.glsl"

layout(push_constant, scalar) uniform ClusterParams {
    uint64_t survey;
    uint64_t leaves;
    uint64_t from;
    uint64_t to;
    uint64_t forks;
    uint64_t shares;
    uint64_t tops;
    uint count;
    uint kept;
    uint first_fork;
    uint radius;
} p;

// Each cluster's box and id, in order. The last word is its tag, and in the low byte its place in
// `plans`. Only clusters with the same tag merge: their group plus one, or WHOLE.
shared uvec4 lows[GROUP_SIZE], highs[GROUP_SIZE];
shared Plan plans[GROUP_SIZE];
const uint PLACE = GROUP_SIZE - 1, ONE_TAG = GROUP_SIZE, WHOLE = 0;

// The least key of each cluster's pairs; and where each cluster has moved to.
shared uint nearest[GROUP_SIZE], moved[GROUP_SIZE];
// Of each merge, where its left cluster was, with ENDS_GROUP if it leaves its group in one piece.
shared uint partners[GROUP_SIZE / 2];
const uint ENDS_GROUP = GROUP_SIZE;
shared uint subgroup_merges[GROUP_SIZE / 8];

bool is_first_round() { return p.first_fork == 0; }

uint tag_in_memory(uint index) {
    if (p.tops == 0 || index >= p.count) return WHOLE;
    if (!is_first_round()) return Clusters(p.from)[index].v.tag;
    return (load_leaf(leaf_address(p.leaves, Pairs(p.from)[index].v.y)).piece + 1) * ONE_TAG;
}

void load_cluster(uint index) {
    uint i = local_index(), tag = tag_in_memory(index);
    uint leaf = is_first_round() ? Pairs(p.from)[index].v.y : 0;
    FixedQuads at = FixedQuads(is_first_round() ? leaf_address(p.leaves, leaf) : uint64_t(Clusters(p.from) + index));
    uvec4 low = at[0].v, high = at[1].v;
    if (is_first_round()) {
        low.w = LEAF_BIT | leaf;
        plans[i] = Plan(uvec4(0), uvec4(0));
    } else {
        plans[i] = Plan(at[2].v, at[3].v);
    }
    if (is_first_round() && tag != WHOLE && tag != tag_in_memory(index - 1) && tag != tag_in_memory(index + 1)) {
        top_of(p.tops, low.w).v = tag / ONE_TAG - 1;
        tag = WHOLE;
    }
    lows[i] = low;
    highs[i] = uvec4(high.xyz, tag | i);
}

Box box_from(uvec4 low, uvec4 high) { return Box(uintBitsToFloat(low.xyz), uintBitsToFloat(high.xyz)); }

// Areas within about a tenth count as equal. Otherwise a row of boxes that grow slowly, as a fan's
// do, merges one pair at a time into a deep tree.
const uint AREA_BITS = 0x7ff00000;

// A pair's key is the area of its box, and then the XOR of its places. That is symmetric, so some
// pair always chooses each other, and equal boxes pair up evenly.
void search(Box own, uint tag, uint count, float scale) {
    uint i = local_index(), best = NONE;
    for (uint first = i + 1; first <= i + p.radius; first += RADIUS_STEP) {
        [[unroll]] for (uint step = 0; step < RADIUS_STEP; step++) {
            uint other = min(first + step, count - 1);
            uvec4 high = highs[other];
            float area = area_of(join(own, box_from(lows[other], high)), scale);
            if (first + step >= count || (high.w ^ tag) >= ONE_TAG) continue;
            uint key = floatBitsToUint(area) & AREA_BITS | i ^ other;
            best = min(best, key);
            atomicMin(nearest[other], key);
        }
    }
    atomicMin(nearest[i], best);
}

// How many threads before this one `merge`, and how many in all.
uvec2 count_merges(bool merges) {
    uvec4 lanes = subgroupBallot(merges);
    if (subgroupElect()) subgroup_merges[gl_SubgroupID] = subgroupBallotBitCount(lanes);
    barrier();
    uvec2 counts = uvec2(0);
    for (uint other = gl_SubgroupInvocationID; other < gl_NumSubgroups; other += gl_SubgroupSize) {
        counts += uvec2(other < gl_SubgroupID, 1) * subgroup_merges[other];
    }
    return subgroupAdd(counts) + uvec2(subgroupBallotExclusiveBitCount(lanes), 0);
}

void merge(uint left, uint right, uint fork, bool ends_group, float scale) {
    uvec4 left_low = lows[left], left_high = highs[left], right_low = lows[right], right_high = highs[right];
    Box box = join(box_from(left_low, left_high), box_from(right_low, right_high));
    Plan plan = plan_of(plans[left_high.w & PLACE], plans[right_high.w & PLACE], area_of(box, scale));
    if (ends_group) {
        plan = sealed(plan);
        top_of(p.tops, fork).v = left_high.w / ONE_TAG - 1;
    }
    store_leaf(leaf_address(p.forks, fork), Leaf(box.low, left_low.w, box.high, right_low.w));
    Words(p.shares)[fork].v = shares_of(plan);
    plans[left_high.w & PLACE] = plan;
    lows[left] = uvec4(floatBitsToUint(box.low), fork);
    highs[left] = uvec4(floatBitsToUint(box.high), ends_group ? left_high.w & PLACE : left_high.w);
}

void main() {
    uint i = local_index(), first = group_index() * GROUP_SIZE;
    if (first >= p.count) return;
    uint count = min(p.count - first, GROUP_SIZE), fork = p.first_fork + group_index() * (GROUP_SIZE - p.kept);
    uint tag_before = tag_in_memory(first - 1), tag_after = tag_in_memory(first + count);
    float scale = load_grid(p.survey).scale;
    if (i < count) load_cluster(first + i);
    nearest[i] = NONE;
    barrier();

    for (uint turn = 0; turn < GROUP_SIZE && count > p.kept; turn++) {
        uvec4 low = lows[min(i, count - 1)], high = highs[min(i, count - 1)];
        if (i + 1 < count) search(box_from(low, high), high.w, count, scale);
        barrier();

        uint key = nearest[i], partner = i ^ key & PLACE, tag = high.w & ~PLACE;
        bool is_right = key != NONE && partner < i && nearest[partner] == key;
        if (is_right && tag != WHOLE && partner + 1 == i) {
            uint before = i >= 2 ? highs[i - 2].w : tag_before, after = i + 1 < count ? highs[i + 1].w : tag_after;
            if (min(before ^ tag, after ^ tag) >= ONE_TAG) partner |= ENDS_GROUP;
        }
        uvec2 counts = count_merges(is_right);

        // The right clusters of the merges move behind all others.
        uint merges = min(counts.y, count - p.kept), rank = min(counts.x, merges);
        is_right = is_right && rank < merges;
        if (i < count) {
            uint place = is_right ? count - merges + rank : i - rank;
            lows[place] = low;
            highs[place] = high;
            moved[i] = place;
            nearest[i] = NONE;
            if (is_right) partners[rank] = partner;
        }
        barrier();

        count -= merges;
        if (i < merges) merge(moved[partners[i] & PLACE], count + i, fork + i, partners[i] >= ENDS_GROUP, scale);
        fork += merges;
        barrier();
    }

    if (i >= count) return;
    Quads to = Quads(uint64_t(Clusters(p.to) + (group_index() * p.kept + i)));
    Plan plan = plans[highs[i].w & PLACE];
    to[0].v = lows[i];
    to[1].v = uvec4(highs[i].xyz, highs[i].w & ~PLACE);
    to[2].v = plan.few;
    to[3].v = plan.many;
}
