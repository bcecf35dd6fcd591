// What a surface's open boundary adds to the signed crossings of a ray along +z, to make the
// winding number (see the model's `winding`, which describes the tree of caps in `p.table`).
//
// A walk's place is `nodes.x`, its sum `t`, and the estimate of that sum's error `leaves.x`.

layout(local_size_x = SMALL_GROUP_SIZE) in;

#include "triangle_wide.glsl"
#include "walk.glsl"

const float PI = 3.14159265359;
// The largest estimate of a cluster's error in a first, coarse sum, and in the fine one.
const float COARSE = 1e-3, FINE = 1.5e-5;
// A turn here is far shorter than those of other walks.
const uint STEPS = 4 * TURNS;

vec3 point;
uint world, ignored;

// A GPU's own may be off by 2^-11. This halves the angle twice, to where the series is short.
float angle_of(float y, float x) {
    float least = min(abs(x), abs(y)), most = max(abs(x), abs(y)), ratio = most > 0 ? least / most : 0.0;
    ratio /= 1 + sqrt(1 + ratio * ratio);
    ratio /= 1 + sqrt(1 + ratio * ratio);
    float rr = ratio * ratio, angle = 4 * ratio * (1 - rr * (1.0 / 3 - rr * (1.0 / 5 - rr * (1.0 / 7 - rr / 9))));
    if (abs(y) > abs(x)) angle = PI / 2 - angle;
    return x < 0 ? PI - angle : angle;
}

// The stereographic image of a corner from +z, as xy over z. One on the ray lies where the ray's
// tiny step aside puts it (see `meet`).
vec3 image_of(vec3 corner) {
    vec3 offset = corner - point, along = unit(offset), across = unit(vec3(offset.xy, 0));
    if (offset.z <= 0) return vec3(along.xy / (1 - along.z), 1);
    return vec3(across == vec3(0) ? vec2(-1, 0) : across.xy, stable_dot(along, across) / (1 + along.z));
}

// Each edge gives the solid angle between itself and -z, which jumps by a whole turn where the ray
// crosses the edge. The side is found as the ray's walk finds it, so the two jumps cancel.
float of_cap(mat3 corners) {
    mat3 axes = transpose(corners), images = transpose(mat3(image_of(corners[0]), image_of(corners[1]), image_of(corners[2])));
    vec3 sines = images[0].yzx * images[1].zxy - images[1].yzx * images[0].zxy;
    vec3 cosines = images[0].yzx * images[0].zxy + images[1].yzx * images[1].zxy + images[2].yzx * images[2].zxy;
    Wide3 x = minus(wide(axes[0]), wide(point.x)), y = minus(wide(axes[1]), wide(point.y));
    vec3 angles = vec3(angle_of(sines.x, cosines.x), angle_of(sines.y, cosines.y), angle_of(sines.z, cosines.z));
    angles = mix(angles, -angles, sides_after_step(x, y, edge_functions(x, y)));
    return (angles.x + angles.y + angles.z) / (2 * PI);
}

// 1 if the point sees every cap of a cluster, 0 if none, and -1 if it may see some.
int sight_of(uvec4 owners) {
    if ((owners.x & ray_mask) == 0 || world != NONE && owners.y < MIXED_GROUPS && owners.y != 0 && owners.y != world + 1) return 0;
    if (owners.z == ignored && owners.w == ignored) return 0;
    return owners.y == MIXED_GROUPS || ignored >= owners.z && ignored <= owners.w ? -1 : 1;
}

void step_on(float tolerance) {
    FixedQuads at = FixedQuads(quad_address(p.table, 5 * walk.nodes.x));
    vec4 ball = uintBitsToFloat(at[0].v), dipole = uintBitsToFloat(at[1].v);
    uvec4 rest = at[3].v;
    int sight = IS_SCENE && p.filters != 0 ? sight_of(at[4].v) : 1;
    // In radii.
    vec3 offset = (ball.xyz - point) * ball.w;
    float across = fma(offset.x, offset.x, offset.y * offset.y), squared = fma(offset.z, offset.z, across);
    float share = inversesqrt(squared), shares = share * share, error = dipole.w * shares * shares;
    bool is_far = squared > 4 && error < tolerance && (across > 1 || offset.z < -1);
    if (sight != 0 && (sight < 0 || !is_far) && rest.w == 0) {
        walk.nodes.x++;
        return;
    }
    walk.nodes.x = rest.z;
    if (sight == 0 || !(squared < 1e30)) return;
    if (is_far) {
        vec3 u = offset * share;
        vec4 second = uintBitsToFloat(at[2].v);
        float bend = stable_dot(second.xyz, u * u) + stable_dot(vec3(second.w, uintBitsToFloat(rest.xy)), u * u.yzx);
        walk.t = fma(fma(bend, share, stable_dot(dipole.xyz, u)), shares, walk.t);
        walk.leaves.x = floatBitsToUint(uintBitsToFloat(walk.leaves.x) + error);
    } else {
        walk.t += of_cap(mat3(uintBitsToFloat(at[5].v).xyz, uintBitsToFloat(at[6].v).xyz, uintBitsToFloat(at[7].v).xyz));
    }
}

// `walk.count` is 1 during the fine sum. A coarse one that is clear of a half decides the side.
bool traverse() {
    for (uint step = 0; step < STEPS; step++) {
        if (walk.nodes.x >= p.table_length) {
            if (walk.count == 1 || abs(fract(walk.t) - 0.5) > 0.01 + 2 * uintBitsToFloat(walk.leaves.x)) return true;
            walk.nodes.x = 0;
            walk.t = 0;
            walk.count = 1;
        }
        step_on(walk.count == 1 ? FINE : COARSE);
    }
    return false;
}

void main() {
    if (thread_index() >= p.count) return;
    find_ray(thread_index());
    walk = Walk(uvec2(0), uvec2(0), 0, NONE, 0, 0, 0, NONE, NONE, uint((p.flags & WRITE_WORD) == 0), 0);
    if (IS_LATER && (p.flags & START_OVER) == 0) walk = Walks(paused_address()).v;
    if (walk.is_done != 0) return;
    point = load_ray(p.rays, ray_index).origin;
    world = ignored = NONE;
    if (p.filters != 0) {
        world = id_of(FilterSets(p.filters).v.worlds, ray_index);
        ignored = id_of(FilterSets(p.filters).v.ignore_instance, ray_index);
    }
    end_walk(!is_finite(point) || ray_mask == 0 || traverse());
    Floats(p.results)[ray_index].v = walk.t;
}
