// Traces the any-hit rays of a product.
//
// Neighbouring points mostly have the same face in the way of one direction. So each lane traces
// the middle of a run of them, and tries that face for the rest. The subgroup shares out the rays
// that are left. The results start as hits.

layout(local_size_x = SMALL_GROUP_SIZE) in;
const bool REFILLS = false;

#include "one_ray.glsl"

// Of a product, the workgroup's direction from the point of this number among those of `lane`.
uint place_in_run(uint lane, uint step) {
    uint point = ((gl_WorkGroupID.y * gl_NumSubgroups + gl_SubgroupID) * gl_SubgroupSize + lane) * OCCLUDER_RUN + step;
    return point * p.product.row_length + gl_WorkGroupID.x - p.product.phase;
}

bool is_stopped_by(uvec2 face) {
    if (face.y == NONE) return false;
    walk.instance = face.x;
    current_tree = tree_of(face.x);
    aim();
    Sheared corners = load_sheared(shear, tree(), face.y);
    vec2 t = bounds_of_t(shear, corners);
    return is_surely_touched(corners) && t.x > t_min && t.y < walk.t;
}

// A bit for each point of the lane's run whose ray neither `own` face stops nor a neighbour's.
uint unstopped(uvec2 own) {
    uint lane = gl_SubgroupInvocationID, steps = 0;
    uvec2 before = subgroupShuffle(own, max(lane, 1) - 1), after = subgroupShuffle(own, min(lane + 1, gl_SubgroupSize - 1));
    [[dont_unroll]] for (uint step = 0; step < OCCLUDER_RUN; step++) {
        ray_index = place_in_run(lane, step);
        if (step == OCCLUDER_RUN / 2 || ray_index >= p.count) continue;
        Scaled given = load_scaled(ray_index);
        keep_ray(given);
        walk.t = given.ray.t_max;
        bool is_stopped = is_below_horizon(ray_index);
        uvec2 other = step < OCCLUDER_RUN / 2 ? before : after;
        if (given.is_valid) is_stopped = is_stopped_by(own) || other != own && is_stopped_by(other);
        steps |= uint(!is_stopped) << step;
    }
    return steps;
}

// The ray of this rank among the lanes' `steps`, of which `ends` are the running totals.
uint place_among(uint rank, uint steps, uint ends) {
    uint lane = 0;
    for (uint half_way = gl_SubgroupSize / 2; half_way != 0; half_way /= 2) {
        if (subgroupShuffle(ends, lane + half_way - 1) <= rank) lane += half_way;
    }
    steps = subgroupShuffle(steps, lane);
    uint later = subgroupShuffle(ends, lane) - rank;
    [[unroll]] for (uint i = 1; i < OCCLUDER_RUN; i++) {
        if (bitCount(steps) > later) steps &= steps - 1;
    }
    return place_in_run(lane, findLSB(steps));
}

void main() {
    uint steps = 0, ends = 0, total = 0, position = place_in_run(gl_SubgroupInvocationID, OCCLUDER_RUN / 2);
    [[dont_unroll]] for (uint round = 0; round < OCCLUDER_RUN; round++) {
        trace_ray(position);
        if (round == 0) {
            steps = unstopped(uvec2(walk.hit_instance, walk.hit_triangle));
            ends = subgroupInclusiveAdd(bitCount(steps));
            total = subgroupShuffle(ends, gl_SubgroupSize - 1);
        }
        if (round * gl_SubgroupSize >= total) break;
        uint rank = round * gl_SubgroupSize + gl_SubgroupInvocationID;
        position = place_among(min(rank, total - 1), steps, ends);
        if (rank >= total) position = NONE;
    }
}
