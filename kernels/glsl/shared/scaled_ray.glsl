// The question of a traversal, and its rays as it takes them up.

#include "slabs.glsl"
#include "walk.glsl"

layout(constant_id = 2) const uint QUESTION = WALK_CLOSEST;
// Whether the flags cull, or a face is ignored.
layout(constant_id = 3) const bool IS_FILTERED = false;
layout(constant_id = 4) const bool COUNTS_VISITS = false;
layout(constant_id = 5) const bool IS_PRODUCT = false;

const bool COUNTS_CROSSINGS = QUESTION == WALK_COUNT || QUESTION == WALK_PARITY || QUESTION == WALK_WINDING || QUESTION == WALK_TRANSMIT;
const bool IS_PATH = QUESTION == WALK_PATH;
const bool SKIPS_FACE = IS_FILTERED || IS_PATH;
const bool KEEPS_NEAREST = QUESTION == WALK_CLOSEST || IS_PATH;
const bool CASTS_PROBES = QUESTION == WALK_PARITY || QUESTION == WALK_ENCLOSED;

// A parity test counts along these, in the mesh's space. They avoid the axes and diagonals that
// models are drawn along. Its count holds the parity in bit 0, then rays cast and odd rays.
const vec3 PROBES[3] = vec3[](vec3(1, 0.4142135, 0.7320508), vec3(-0.2360679, -1, 0.6457513),
                              vec3(-0.6055512, 0.3166247, -1));
const uint ONE_PROBE = 2, ONE_VOTE = 8;

// A ray whose direction is multiplied by `scale`, and each t divided by it. One that is not valid
// can hit nothing. It passes through the `skipped` instance's primitive.
struct Scaled { Ray ray; float scale; bool is_valid; uvec2 skipped; };

float unscaled(float t, float scale) { return t == 0 ? 0.0 : t * scale; }

// Scales an end of the interval. One that is not zero stays so.
float scaled(float t, float scale) {
    float result = t * power_of_two(-exponent_of(scale));
    return t > 0 ? max(result, 1.175494351e-38) : result;
}

// A t before any hit. Box tests lose precision as t_min grows, so it is not left far behind that.
float earliest_t(Ray ray, Node root) {
    return -2 * (1 + SCENE_PAD) * (largest(abs(root.origin - ray.origin)) + 256 * largest(root.step));
}

// A ray that starts beyond this may overflow box tests, and so pass them all.
const float REMOTE = exp2(80.0);

// A box test for a remote ray, at a scale where it does not overflow.
bool passes_by(Ray ray, Node root) {
    const float SCALE = exp2(-64.0);
    vec3 low = root.origin * SCALE - ray.origin * SCALE, size = root.step * (256 * SCALE);
    float pad = (largest(abs(low)) + largest(size)) * 2 * SCENE_PAD;
    vec3 inverse = inverse_of(ray.direction);
    vec3 a = (low - pad) * inverse, b = (low + size + pad) * inverse;
    return is_finite(vec3(pad)) && max(largest(min(a, b)), ray.t_min * SCALE) > smallest(max(a, b));
}

// A question about a point casts a ray of its own from there.
Ray given_ray(uint index) {
    Ray ray = IS_PRODUCT ? join_ray(p.rays, p.product, index) : load_ray(p.rays, index);
    if (CASTS_PROBES) return Ray(ray.origin, 0, PROBES[0], INFINITY);
    return QUESTION == WALK_WINDING ? Ray(ray.origin, 0, vec3(0, 0, 1), INFINITY) : ray;
}

bool is_below_horizon(uint index) {
    if (!IS_PRODUCT || (p.flags & SKIP_BELOW_HORIZON) == 0) return false;
    return clamped_cosine(given_ray(index).direction, load_point(p.rays, p.product, index).direction) == 0;
}

// The face that the ray ignores, or that a path has just left.
uvec2 skipped_by(uint index) {
    if (IS_PATH) return Paths(p.page)[index].v.face;
    if (!IS_FILTERED || (p.flags & IGNORES_FACE) == 0) return uvec2(NONE);
    Words ids = Words(element(FilterSets(p.filters).v.ignore, index, 8));
    return uvec2(ids[0].v, ids[1].v);
}

Scaled load_scaled(uint index) {
    Ray ray = given_ray(index);
    bool is_valid = is_finite(ray.origin) && is_finite(ray.direction) && !is_nan(ray.t_min) && !is_nan(ray.t_max) &&
                    exponent_of(largest(abs(ray.direction))) > -127 && ray.t_min < ray.t_max && p.tree != 0;
    if (is_below_horizon(index)) is_valid = false;
    float scale = unit_scale(ray.direction);
    ray = Ray(ray.origin, scaled(ray.t_min, scale), scaled_direction(ray.direction), scaled(ray.t_max, scale));
    bool is_remote = max(largest(abs(ray.origin)), ray.t_min) > REMOTE;
    if (is_valid && (ray.t_min < 0 || is_remote)) {
        Node root = load_node(p.tree, 0);
        float earliest = earliest_t(ray, root);
        if (earliest > ray.t_min) ray.t_min = earliest;
        is_valid = !(is_remote && passes_by(ray, root));
    }
    return Scaled(ray, scale, is_valid, skipped_by(index));
}
