// The ray-triangle test in f32 (after Woop, Benthin and Wald 2013), which settles most cases and
// leaves the rest to triangle_wide.glsl.
//
// The corners are moved and sheared so that the ray runs along z through (0, 0).
#include "tree.glsl"
#include "wide.glsl"

// A ray in the space of one tree. Its origin lies at `start` on the scene's ray, and it may pass
// `error` from where it should, on each axis.
struct LocalRay { vec3 origin; vec3 direction; float start; vec3 error; };

// The components of `v`, rotated so that the last is on the axis where `direction` is largest.
#define ROTATED(v) mix(mix(v, v.zxy, bvec3(abs(direction.y) >= abs(direction.z))), v.yzx, \
                       bvec3(abs(direction.x) >= max(abs(direction.y), abs(direction.z))))

vec3 rotated(vec3 v, vec3 direction) { return ROTATED(v); }

uvec3 rotated(uvec3 v, vec3 direction) { return ROTATED(v); }

uvec3 axes_of(vec3 direction) { return rotated(uvec3(0, 1, 2), direction); }

// A local ray on its rotated axes. An `is_exact` one has no error.
struct Shear {
    uvec3 axes;
    vec3 origin;
    vec2 slope;
    float speed;
    float start;
    float error;
};

Shear shear_of(LocalRay ray, bool is_exact) {
    vec3 direction = rotated(ray.direction, ray.direction);
    vec3 error = rotated(ray.error, ray.direction);
    vec2 slope = direction.xy / direction.z, across = fma(abs(slope), error.zz, error.xy);
    return Shear(axes_of(ray.direction), rotated(ray.origin, ray.direction), slope, direction.z, ray.start,
                 is_exact ? 0.0 : max(max(across.x, across.y), error.z / 2));
}

// A sheared corner is off by under this share of width + depth. In units of 2^-24 that is 2 for the
// subtractions, 1 for the shear, and 5 for the slope's division.
const float CORNER_ERROR = exp2(-21.0);

struct Sheared {
    vec3 x;
    vec3 y;
    vec3 z;
    // The edge function opposite each corner, which is that corner's weight in the hit.
    vec3 edges;
    // The most that a corner is off by, and an edge function.
    float off;
    float error;
};

float width_of(Sheared s) { return max(largest(abs(s.x)), largest(abs(s.y))); }

Sheared load_sheared(Shear ray, uint64_t tree, uint quad) {
    uvec3 quads = quad + ray.axes;
    vec3 x = load_vector(tree, quads.x) - ray.origin.x;
    vec3 y = load_vector(tree, quads.y) - ray.origin.y;
    vec3 z = load_vector(tree, quads.z) - ray.origin.z;
    x = fma(z, -ray.slope.xxx, x);
    y = fma(z, -ray.slope.yyy, y);
    vec3 edges = x.yzx * y.zxy - y.yzx * x.zxy, sizes = abs(x) + abs(y);
    float across = sizes.x + sizes.y + sizes.z, off = fma(across + largest(abs(z)), CORNER_ERROR, ray.error);
    // The last term is for products that underflow.
    return Sheared(x, y, z, edges, off, fma(off, fma(off, 4, across), 1e-37));
}

// Positive inside the triangle. Comparisons with NaN, which comes of overflow, settle nothing.
float clearance_of(Sheared s) { return max(smallest(s.edges), -largest(s.edges)); }

bool is_surely_missed(Sheared s) { return clearance_of(s) < -s.error; }

bool is_surely_touched(Sheared s) { return clearance_of(s) > s.error; }

// Whether the normal of a face that is surely touched opposes the ray.
bool is_front(Shear ray, Sheared s) { return s.edges.x > 0 != ray.speed > 0; }

// The least and the most t of a face that is surely touched, by this test or by the wide one. Each
// weight is off by up to error / total, which a thin or tilted face turns into depth.
vec2 bounds_of_t(Shear ray, Sheared s) {
    float inverse = 1 / (s.edges.x + s.edges.y + s.edges.z), pace = 1 / ray.speed;
    float t = fma(stable_dot(s.edges * inverse, s.z), pace, ray.start);
    float slip = fma(8 * s.error * abs(inverse), largest(s.z) - smallest(s.z), 6 * s.off);
    float error = fma(slip, abs(pace), abs(ray.start) * exp2(-21.0));
    return vec2(t - error, t + error);
}

// The t of a face that is surely touched.
struct Estimate {
    float t;
    // The face is no larger than its distance or than `origin_size`, so its corners' rounding is
    // as good as the ray's.
    bool is_small;
    // So is t.
    bool is_precise;
};

// The sums start from the corner with the most weight, so t is exact where the corners are equally
// deep, and does not depend on their order.
Estimate estimate(Shear ray, Sheared s, float origin_size) {
    vec3 sizes = abs(s.edges);
    bvec3 is_x = bvec3(sizes.x >= max(sizes.y, sizes.z)), is_y = bvec3(sizes.y >= sizes.z);
    vec3 edges = mix(mix(s.edges.zxy, s.edges.yzx, is_y), s.edges, is_x), z = mix(mix(s.z.zxy, s.z.yzx, is_y), s.z, is_x);
    float total = edges.x + (edges.y + edges.z), inverse = 1 / total;
    vec2 rises = z.yz - z.x, terms = edges.yz * inverse * rises;
    float depth = z.x + (terms.x + terms.y);
    // Vulkan's division may be off by 2.5 ULP. One step on the remainder mends that.
    float pace = 1 / ray.speed, guess = depth * pace, t = ray.start + fma(fma(-guess, ray.speed, depth), pace, guess);

    // Each weight is rounded by about 2^-23 width^2 / total.
    float steepness = abs(inverse) * max(abs(rises.x), abs(rises.y)), width = width_of(s);
    float size = max(max(width, largest(abs(s.z))), largest(abs(ray.origin))), reach = max(abs(t * ray.speed), origin_size);
    bool is_small = size <= 2 * reach && size < 1e18;
    return Estimate(t, is_small, is_small && width * width * steepness <= 2 * reach);
}

// A walk scales the direction by a power of two, so that no length of it overflows a box test.
vec3 scaled_direction(vec3 direction) { return direction * unit_scale(direction); }

// An origin this many times the instance's extent away is brought near.
const float FAR_AWAY = 4;

// The scene's ray in an instance's mesh. Its error covers the corners' rounding as they are placed.
// Errors grow with the way, so a far origin first moves along the ray. In units of 2^-24, that
// costs 2 of the way, and the transform 10 of what is left of it.
LocalRay move_into(Instances instance, LocalRay ray) {
    FixedQuads at = FixedQuads(uint64_t(instance));
    vec4 a = uintBitsToFloat(at[0].v), b = uintBitsToFloat(at[1].v), c = uintBitsToFloat(at[2].v);
    mat3 to_mesh = mat3(a.xyz, vec3(a.w, b.xy), vec3(b.zw, c.x));
    uvec4 rest = at[4].v;
    bool rounds = (rest.w & IS_IN_PLACE) == 0;
    vec3 extent = uintBitsToFloat(rest.xyz), offset = ray.origin - c.yzw;
    float distance = largest(abs(offset));
    bool is_far = rounds && distance > FAR_AWAY * largest(extent) && distance < 1e30;
    float start = is_far ? -stable_dot(offset, ray.direction) / stable_dot(ray.direction, ray.direction) : 0.0;
    vec3 near = fma(ray.direction, vec3(start), offset);
    vec3 error = fma(fma(abs(offset), vec3(0.25), fma(abs(near), vec3(1.25), extent)), vec3(rounds ? exp2(-21.0) : 0.0), ray.error);
    return LocalRay(transform(to_mesh, near), transform(to_mesh, ray.direction), start, transform(absolute(to_mesh), error));
}
