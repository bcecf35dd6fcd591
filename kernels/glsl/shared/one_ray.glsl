// A lane that traces one ray from its start to its result.

#include "trace_result.glsl"
#include "traversal.glsl"

// False if the ray can hit nothing.
bool start_ray(Scaled given) {
    keep_ray(given);
    if (RELOADS_RAY) {
        aim_along(unmoved(given.ray), t_min);
    } else if (KEEPS_INVERSE && !IS_LATER) {
        aim_outside();
        order_by(given.ray.direction);
    } else {
        aim();
    }
    return given.is_valid && ray_mask != 0;
}

void trace_ray(uint position) {
    walk.hit_triangle = walk.hit_instance = NONE;
    if (position >= p.count) return;
    find_ray(position);
    Scaled given = load_scaled(ray_index);
    if (!begin_walk(ROOT, given.ray.t_max, false)) return;
    end_walk(!start_ray(given) || traverse(TURNS, false));
    write_result(ray_index, ending(), scene_ray(), kept_scale());
}
