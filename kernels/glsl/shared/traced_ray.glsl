// The ray that a thread is tracing, and its aim in the tree that it is in. The kernel declares
// REFILLS first.

#include "circle.glsl"
#include "scaled_ray.glsl"
#include "triangle_wide.glsl"

// Whether the ray comes back from an instance with the direction that it began with.
const bool KEEPS_INVERSE = IS_SCENE && !CASTS_PROBES;
// On a lone mesh, a lane that refills loads its ray again the few times that it needs it. The
// copies of scattered lanes would crowd the caches.
const bool RELOADS_RAY = REFILLS && !IS_SCENE && !CASTS_PROBES;
const bool IS_EXACT = !IS_SCENE && !IS_PATH;

float t_min;
// In the space of the tree that the walk is in.
Slabs slabs;
Shear shear;

// The ray in the scene's space is seldom needed, so it lies in memory and leaves its registers to
// more threads.
void keep_ray(Scaled given) {
    t_min = given.ray.t_min;
    if (SKIPS_FACE) stack[STACK_SIZE + 4] = given.skipped;
    if (RELOADS_RAY) return;
    stack[STACK_SIZE] = floatBitsToUint(given.ray.origin.xy);
    stack[STACK_SIZE + 1] = floatBitsToUint(vec2(given.ray.origin.z, given.scale));
    stack[STACK_SIZE + 2] = floatBitsToUint(given.ray.direction.xy);
    vec3 inverse = KEEPS_INVERSE ? inverse_of(given.ray.direction) : vec3(0);
    stack[STACK_SIZE + 3] = floatBitsToUint(vec2(given.ray.direction.z, inverse.z));
    if (KEEPS_INVERSE) stack[STACK_SIZE + 5] = floatBitsToUint(inverse.xy);
}

vec2 kept(uint entry) { return uintBitsToFloat(stack[STACK_SIZE + entry]); }

// A tray has no room for the scale.
float kept_scale() { return REFILLS ? unit_scale(given_ray(ray_index).direction) : kept(1).y; }

uvec2 kept_skipped() { return stack[STACK_SIZE + 4]; }

// Directions that cover the sphere evenly, as do the first few, and that keep off the axes.
vec3 enclosing_probe(uint probe) {
    uint place = bitfieldReverse(probe) >> 32 - findMSB(ENCLOSING_PROBES);
    float z = 1 - (2 * float(place) + 0.74) / ENCLOSING_PROBES;
    return scaled_direction(vec3(sqrt(1 - z * z) * on_circle((place + 1) * GOLDEN_TURN), z));
}

vec3 direction_now() {
    if (QUESTION == WALK_ENCLOSED) return enclosing_probe(walk.count);
    if (QUESTION != WALK_PARITY) return vec3(kept(2), kept(3).x);
    uint probe = walk.count / ONE_PROBE % 4;
    vec3 direction = probe == 0 ? PROBES[0] : probe == 1 ? PROBES[1] : PROBES[2];
    return IS_SCENE && is_in_mesh() ? scaled_direction(transform(instance_at(p.tree, walk.instance).v.to_scene, direction)) : direction;
}

Ray scene_ray() {
    if (!RELOADS_RAY) return Ray(vec3(kept(0), kept(1).x), t_min, direction_now(), walk.t);
    Ray given = given_ray(ray_index);
    return Ray(given.origin, t_min, scaled_direction(given.direction), walk.t);
}

LocalRay unmoved(Ray ray) {
    LocalRay local = local_of(ray);
    // A path's origin has a remainder.
    if (IS_PATH) local.error = vec3(largest(abs(local.origin)) * exp2(-23.0));
    return local;
}

// Children that are ordered by the ray's main axis first are more often nearest first.
void order_by(vec3 direction) {
    if (KEEPS_NEAREST) slabs.near_slots = rotated(slabs.near_slots, direction);
}

void aim_along(LocalRay local, float t_min) {
    slabs = slabs_of(local, inverse_of(local.direction), t_min, IS_EXACT);
    order_by(local.direction);
    shear = shear_of(local, IS_EXACT);
}

// The caller often knows whether the walk `is_in_mesh`, where the compiler does not.
void aim(bool is_in_mesh) {
    // Among instances a parity test's ray is just its origin.
    if (QUESTION == WALK_PARITY) walk.t = is_in_mesh ? INFINITY : 0;
    LocalRay local = unmoved(scene_ray());
    if (IS_SCENE && is_in_mesh) local = move_into(instance_at(p.tree, walk.instance), local);
    aim_along(local, t_min);
}

void aim() { aim(is_in_mesh()); }

// The same among instances, where the inverse is kept and no shear is needed. The order by the main
// axis is left out, since it repays its instructions only on the first way down.
void aim_outside() { slabs = slabs_of(unmoved(scene_ray()), vec3(kept(5), kept(3).y), t_min, !IS_PATH); }
