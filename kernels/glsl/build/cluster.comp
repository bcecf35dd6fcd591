// Builds the binary tree with H-PLOC (Benthin, Meister, Barczak, Mehalwal, Tsakok and Kensler
// 2024). A thread climbs the radix tree of the Morton codes from each leaf; the first to reach a
// node stops, so none waits. Where a range of leaves has more than half a subgroup of clusters, the
// subgroup merges nearest neighbours until it has not.
//
// Each merge also plans the collapse to a wide tree (Ylitie, Karras and Laine 2017).
//
// In a scene with worlds, the instances of each group become one subtree, whose top is a wide node.

layout(local_size_x = SMALL_GROUP_SIZE) in;
layout(constant_id = 0) const bool IS_SOFTWARE = false;

#include "grid.glsl"
#include "lanes.glsl"

layout(push_constant, scalar) uniform ClusterParams {
    uint64_t survey;
    uint64_t leaves;
    uint64_t prefixes;
    uint64_t clusters;
    uint64_t meetings;
    uint64_t forks;
    uint64_t tops;
    uint count;
} p;

// For what other workgroups write during the dispatch.
layout(buffer_reference, scalar, buffer_reference_align = 8) coherent buffer LivePairs { uvec2 v; };
layout(buffer_reference, scalar, buffer_reference_align = 16) coherent buffer LiveQuads { uvec4 v; };

const uint SEARCH_RADIUS = 8;

// A range keeps its clusters at its start, as (id, spare). Each cluster brings the index of one
// unused fork, and a merge uses one of its two: so no counter is needed.
struct Cluster {
    vec3 low;
    uint id;
    vec3 high;
    uint spare;
    vec4 few_costs;
    vec4 many_costs;
};

// One for each lane, and room to read past the last.
shared vec4 lows[SMALL_GROUP_SIZE + SEARCH_RADIUS], highs[SMALL_GROUP_SIZE + SEARCH_RADIUS];
shared vec4 few_costs[SMALL_GROUP_SIZE], many_costs[SMALL_GROUP_SIZE];
shared uvec2 ids[SMALL_GROUP_SIZE];

void put(uint at, Cluster cluster) {
    lows[at] = vec4(cluster.low, 0);
    highs[at] = vec4(cluster.high, 0);
    few_costs[at] = cluster.few_costs;
    many_costs[at] = cluster.many_costs;
    ids[at] = uvec2(cluster.id, cluster.spare);
}

Cluster get(uint at) {
    return Cluster(lows[at].xyz, ids[at].x, highs[at].xyz, ids[at].y, few_costs[at], many_costs[at]);
}

Cluster load_cluster(uvec2 entry) {
    LiveQuads at = LiveQuads(child_address(p.leaves, p.forks, entry.x));
    vec3 low = uintBitsToFloat(at[0].v.xyz), high = uintBitsToFloat(at[1].v.xyz);
    if (entry.x >= LEAF_BIT) return Cluster(low, entry.x, high, entry.y, vec4(0), vec4(0));
    return Cluster(low, entry.x, high, entry.y, uintBitsToFloat(at[2].v), uintBitsToFloat(at[3].v));
}

float cost_with(Cluster cluster, uint slots) {
    return slots <= 4 ? cluster.few_costs[(slots - 1) % 4] : cluster.many_costs[(slots - 1) % 4];
}

// Writes the fork of two clusters.
Cluster merge(Cluster left, Cluster right, float scale) {
    Box box = join(Box(left.low, left.high), Box(right.low, right.high));

    // The cheapest way to share out each number of slots. Costs are not negative, so they compare
    // as integers, whose low bits can carry the left child's share.
    uint best[WIDTH + 1];
    [[unroll]] for (uint slots = 2; slots <= WIDTH; slots++) {
        best[slots] = NONE;
        [[unroll]] for (uint share = 1; share < slots; share++) {
            float cost = cost_with(left, share) + cost_with(right, slots - share);
            best[slots] = min(best[slots], floatBitsToUint(cost) & ~7u | share);
        }
    }
    best[1] = floatBitsToUint(uintBitsToFloat(best[WIDTH]) + area_of(box, scale) + 1e-30) + 8 & ~7u;
    uint shares = (best[WIDTH] & 7u) << 3 * (WIDTH - 2);
    [[unroll]] for (uint slots = 2; slots < WIDTH; slots++) {
        best[slots] = min(best[slots], best[1]);
        shares |= (best[slots] & 7u) << 3 * (slots - 2);
    }

    uvec4 few = uvec4(best[1], best[2], best[3], best[4]), many = uvec4(best[5], best[6], best[7], shares);
    LiveQuads at = LiveQuads(uint64_t(Forks(p.forks) + right.spare));
    at[0].v = uvec4(floatBitsToUint(box.low), left.id);
    at[1].v = uvec4(floatBitsToUint(box.high), right.id);
    at[2].v = few;
    at[3].v = many;
    return Cluster(box.low, right.spare, box.high, left.spare, uintBitsToFloat(few), uintBitsToFloat(many));
}

// The lane whose cluster makes the smallest box with this one. Ties go to the smallest XOR of the
// lanes, which is symmetric, so some pair always chooses each other, and equal boxes pair up evenly.
uint nearest_lane(Cluster own, uint count, float scale) {
    uint lane = gl_SubgroupInvocationID, best = NONE;
    [[unroll]] for (uint gap = 1; gap <= SEARCH_RADIUS; gap++) {
        Box other = Box(lows[local_index() + gap].xyz, highs[local_index() + gap].xyz);
        uint area = floatBitsToUint(area_of(join(Box(own.low, own.high), other), scale));
        uint key = lane + gap < count ? area & 0x7fffffc0u | lane ^ lane + gap : NONE;
        uint behind = subgroupShuffle(key, lane - gap & gl_SubgroupSize - 1);
        best = min(best, min(key, lane >= gap ? behind : NONE));
    }
    return lane ^ best & gl_SubgroupSize - 1;
}

// Whether leaves first..end, which part at `middle`, are all of one group and no others.
bool is_group(uint first, uint middle, uint end) {
    if (p.tops == 0) return false;
    Words prefixes = Words(p.prefixes);
    bool is_apart = (first == 0 || prefixes[first - 1].v < GROUP_BITS) && (end == p.count || prefixes[end - 1].v < GROUP_BITS);
    return is_apart && (end == first + 1 || prefixes[middle - 1].v >= GROUP_BITS);
}

void mark_top(uint id, uint first) { top_of(p.tops, id).v = load_leaf(leaf_address(p.leaves, first)).piece; }

// Changes a fork's plan so that it stays one node, however many slots it is offered.
void seal(Cluster fork) {
    uint cost = floatBitsToUint(fork.few_costs.x), shares = floatBitsToUint(fork.many_costs.w);
    LiveQuads at = LiveQuads(uint64_t(Forks(p.forks) + fork.id));
    at[2].v = uvec4(cost);
    at[3].v = uvec4(cost, cost, cost, shares & 7u << 3 * (WIDTH - 2));
}

// Joins the clusters of leaves first..middle and middle..end, and merges them down to one if they
// are a whole tree or group, or else to half a subgroup.
void reduce(uint first, uint middle, uint end, float scale) {
    bool ends_group = is_group(first, middle, end);
    uint target = ends_group || end - first == p.count ? 1 : gl_SubgroupSize / 2;
    uint lane = gl_SubgroupInvocationID, base = local_index() - lane, half_size = gl_SubgroupSize / 2;
    uint index = lane < half_size ? first + lane : middle + lane - half_size;
    uvec2 entry = index < (lane < half_size ? middle : end) ? LivePairs(p.clusters)[index].v : uvec2(NONE);
    bool alive = entry.x != NONE;
    Cluster own = Cluster(vec3(0), NONE, vec3(0), NONE, vec4(0), vec4(0));
    if (alive) own = load_cluster(entry);

    uint count = 0;
    for (uint turn = 0; turn < gl_SubgroupSize; turn++) {
        uvec4 living = subgroupBallot(alive);
        count = subgroupBallotBitCount(living);
        uint place = base + subgroupBallotExclusiveBitCount(living);
        sync_lanes();
        if (alive) put(place, own);
        sync_lanes();
        own = get(local_index());
        if (count <= target) break;

        uint partner = nearest_lane(own, count, scale);
        bool mutual = subgroupShuffle(partner, partner) == lane;
        alive = lane < count && !(mutual && partner < lane);
        if (alive && mutual) own = merge(own, get(base + partner), scale);
    }
    if (ends_group && lane == 0) {
        seal(own);
        mark_top(own.id, first);
    }
    if (lane < half_size && first + lane < end) {
        LivePairs(p.clusters)[first + lane].v = lane < count ? uvec2(own.id, own.spare) : uvec2(NONE);
    }
}

// Reduces the range of each of `lanes`. The barriers order the clusters against the meetings.
void reduce_ranges(uvec2 lanes, uvec3 own_range, float scale) {
    sync_device();
    while (lanes != uvec2(0)) {
        uint lane = lanes.x != 0 ? findLSB(lanes.x) : findLSB(lanes.y) + 32;
        lanes = lanes.x != 0 ? uvec2(lanes.x & lanes.x - 1, lanes.y) : uvec2(0, lanes.y & lanes.y - 1);
        uvec3 range = subgroupShuffle(own_range, lane);
        reduce(range.x, range.y, range.z, scale);
    }
    sync_device();
}

void main() {
    float scale = load_grid(p.survey).scale;
    uint first = thread_index(), last = first, middle = 0;
    bool climbing = first < p.count && p.count > 1;
    Words prefixes = Words(p.prefixes);
    if (first < p.count && is_group(first, first, first + 1)) mark_top(LEAF_BIT | first, first);
    for (uint height = 0; height <= GROUP_BITS + 3 * GRID_BITS + 32; height++) {
        if (subgroupBallot(climbing).xy == uvec2(0)) break;
        if (climbing) {
            bool is_left = first == 0 || last + 1 < p.count && prefixes[last].v > prefixes[first - 1].v;
            middle = is_left ? last + 1 : first;
            Words meeting = Words(p.meetings) + (middle - 1);
            uint other = atomicExchange(meeting.v, is_left ? first : last);
            climbing = other != NONE;
            if (climbing && is_left) last = other;
            if (climbing && !is_left) first = other;
        }
        bool is_root = climbing && last - first + 1 == p.count;
        uvec2 full = subgroupBallot(is_root || climbing && (last - first >= gl_SubgroupSize / 2 || is_group(first, middle, last + 1))).xy;
        if (full != uvec2(0)) reduce_ranges(full, uvec3(first, middle, last + 1), scale);
        climbing = climbing && !is_root;
    }
}
