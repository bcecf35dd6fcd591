// The ray-triangle test in f32 (after Woop, Benthin and Wald 2013), which settles most cases and
// leaves the rest to triangle_wide.glsl.
//
// The corners are moved and sheared so that the ray runs along z through (0, 0).
#include "tree.glsl"
#include "wide.glsl"

// A ray whose axes are rotated so that its direction is largest on the last.
struct Shear {
    uvec3 axes;
    vec3 origin;
    vec2 slope;
    float speed;
};

Shear shear_of(vec3 origin, vec3 direction) {
    vec3 size = abs(direction);
    bool is_x = size.x >= max(size.y, size.z), is_y = size.y >= size.z;
    vec3 turned = mix(mix(direction, direction.zxy, bvec3(is_y)), direction.yzx, bvec3(is_x));
    vec2 slope = turned.xy / turned.z;
    return Shear(mix(mix(uvec3(0, 1, 2), uvec3(2, 0, 1), bvec3(is_y)), uvec3(1, 2, 0), bvec3(is_x)),
                 mix(mix(origin, origin.zxy, bvec3(is_y)), origin.yzx, bvec3(is_x)), slope, turned.z);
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
    // The corners' largest offsets across the ray and along it.
    float width;
    float depth;
};

// `ray_error` is how far the ray may lie from the true one.
Sheared load_sheared(Shear ray, uint64_t tree, uint quad, float ray_error) {
    uvec3 quads = quad + ray.axes;
    vec3 x = load_vector(tree, quads.x) - ray.origin.x;
    vec3 y = load_vector(tree, quads.y) - ray.origin.y;
    vec3 z = load_vector(tree, quads.z) - ray.origin.z;
    x = fma(z, -ray.slope.xxx, x);
    y = fma(z, -ray.slope.yyy, y);
    vec3 edges = x.yzx * y.zxy - y.yzx * x.zxy;
    float width = max(largest(abs(x)), largest(abs(y))), depth = largest(abs(z));
    float off = fma(width + depth, CORNER_ERROR, ray_error);
    // The last term is for products that underflow.
    return Sheared(x, y, z, edges, off, fma(4 * off, width + off, 1e-37), width, depth);
}

// Positive inside the triangle. Comparisons with NaN, which comes of overflow, settle nothing.
float clearance_of(Sheared s) { return max(smallest(s.edges), -largest(s.edges)); }

bool is_surely_missed(Sheared s) { return clearance_of(s) < -s.error; }

// What a ray finds at a face.
struct Meeting {
    // Edges and corners included. False if the ray lies in the face's plane.
    bool touches;
    // Of the faces around an edge or a corner that the ray touches, just those count that it would
    // cross after a tiny step aside.
    bool crosses;
    // Whether the normal opposes the ray.
    bool is_front;
    float t;
};

// A meeting that only `touches` if that is sure.
struct Estimate {
    Meeting meeting;
    // The most that t is off by, if it touches.
    float error;
    // The face is no larger than its distance or than `origin_size`, so its corners' rounding is
    // as good as the ray's.
    bool is_small;
    // So is t.
    bool is_precise;
};

// The ray's origin is at `start` on the scene's ray. The sums start from the corner with the most
// weight, so t is exact where the corners are equally deep, and does not depend on their order.
Estimate estimate(Shear ray, Sheared s, float start, float origin_size) {
    vec3 sizes = abs(s.edges);
    bvec3 is_x = bvec3(sizes.x >= max(sizes.y, sizes.z)), is_y = bvec3(sizes.y >= sizes.z);
    vec3 edges = mix(mix(s.edges.zxy, s.edges.yzx, is_y), s.edges, is_x), z = mix(mix(s.z.zxy, s.z.yzx, is_y), s.z, is_x);
    float total = edges.x + (edges.y + edges.z), inverse = 1 / total;
    vec2 rises = z.yz - z.x, terms = edges.yz * inverse * rises;
    float depth = z.x + (terms.x + terms.y);
    // Vulkan's division may be off by 2.5 ULP. One step on the remainder mends that.
    float pace = 1 / ray.speed, guess = depth * pace, t = start + fma(fma(-guess, ray.speed, depth), pace, guess);

    // Each weight is off by about 2^-23 width^2 / total, which a thin or tilted face turns into depth.
    float steepness = abs(inverse) * max(abs(rises.x), abs(rises.y));
    float size = max(max(s.width, s.depth), largest(abs(ray.origin))), reach = max(abs(t * ray.speed), origin_size);
    bool is_small = size <= 2 * reach && size < 1e18;
    float error = fma(4 * s.error, steepness, 2 * s.off) * abs(pace);
    Meeting meeting = Meeting(clearance_of(s) > s.error, true, total > 0 != ray.speed > 0, t);
    return Estimate(meeting, error, is_small, is_small && s.width * s.width * steepness <= 2 * reach);
}

// A walk scales the direction by a power of two, so that no length of it overflows a box test.
vec3 scaled_direction(vec3 direction) { return direction * unit_scale(direction); }

// A ray in a mesh's space.
struct Moved {
    vec3 origin;
    vec3 direction;
    // How far, on each of the mesh's axes, it may pass from where the scene's ray meets the
    // instance's corners as placed. In units of 2^-24: the origin 4 and the direction 3.
    vec3 error;
    // The same for triangles, from a `start` near the instance, since errors grow with the way.
    vec3 near_origin;
    float near_error;
    float start;
};

// An origin this many times the instance's extent away is brought near.
const float FAR_AWAY = 4;

Moved move_into(Instances instance, vec3 origin, vec3 direction) {
    FixedQuads at = FixedQuads(uint64_t(instance));
    vec4 a = uintBitsToFloat(at[0].v), b = uintBitsToFloat(at[1].v), c = uintBitsToFloat(at[2].v);
    mat3 to_mesh = mat3(a.xyz, vec3(a.w, b.xy), vec3(b.zw, c.x)), spread = absolute(to_mesh);
    vec3 extent = uintBitsToFloat(at[4].v).xyz, offset = origin - c.yzw;
    Moved moved;
    moved.origin = moved.near_origin = transform(to_mesh, offset);
    moved.direction = transform(to_mesh, direction);
    moved.error = transform(spread, (abs(offset) + extent) * exp2(-21.0));
    moved.near_error = 2 * largest(moved.error);
    moved.start = 0;
    float distance = largest(abs(offset));
    if (distance > FAR_AWAY * largest(extent - abs(c.yzw) / 4) && distance < 1e30) {
        moved.start = -stable_dot(offset, direction) / stable_dot(direction, direction);
        offset = narrow(plus(minus(wide(origin), wide(c.yzw)), times(wide(moved.start), wide(direction))));
        moved.near_origin = transform(to_mesh, offset);
        moved.near_error = 2 * largest(transform(spread, (abs(offset) + extent) * exp2(-21.0) + distance * exp2(-50.0)));
    }
    return moved;
}
