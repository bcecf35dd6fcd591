// The watertight ray-triangle test (Woop, Benthin and Wald 2013), with exact edge signs.
//
// Each corner is moved and sheared, alone, so that the ray runs along z through (0, 0). Faces that
// share a corner get the same rounded point for it, and all signs after that are exact: so no ray
// passes between them. `precise` keeps compilers from fusing or reordering that arithmetic.

#include "exact.glsl"
#include "tree.glsl"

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
    precise vec2 slope = turned.xy / turned.z;
    return Shear(mix(mix(uvec3(0, 1, 2), uvec3(2, 0, 1), bvec3(is_y)), uvec3(1, 2, 0), bvec3(is_x)),
                 mix(mix(origin, origin.zxy, bvec3(is_y)), origin.yzx, bvec3(is_x)), slope, turned.z);
}

// The three corners on each sheared axis.
struct Sheared { vec3 x; vec3 y; vec3 z; };

Sheared load_sheared(Shear ray, uint64_t tree, uint quad) {
    uvec3 quads = quad + ray.axes;
    precise vec3 x = load_vector(tree, quads.x) - ray.origin.x;
    precise vec3 y = load_vector(tree, quads.y) - ray.origin.y;
    precise vec3 z = load_vector(tree, quads.z) - ray.origin.z;
    x = fma(z, -ray.slope.xxx, x);
    y = fma(z, -ray.slope.yyy, y);
    return Sheared(x, y, z);
}

// Rounding is monotonic, so an edge function in f32 has the right sign or is zero.
bool is_surely_missed(Sheared s) {
    precise vec3 edges = s.x.yzx * s.y.zxy - s.y.yzx * s.x.zxy;
    return max(smallest(edges), -largest(edges)) < 0;
}

// The edge function opposite each corner, which is that corner's weight in the hit.
Wide3 edges_of(Sheared s) { return product_differences(s.x.yzx, s.y.zxy, s.y.yzx, s.x.zxy); }

Wide total_of(Wide3 edges) {
    precise Wide total = edges.x + edges.y + edges.z;
    return total;
}

// Edges and corners included. False if the ray lies in the triangle's plane, or for NaN.
bool touches(Wide3 edges) {
    bool any_below = edges.x < 0 || edges.y < 0 || edges.z < 0;
    bool any_above = edges.x > 0 || edges.y > 0 || edges.z > 0;
    return any_below != any_above;
}

// Whether a ray that touches the triangle still does after a tiny step along x and a far tinier one
// along y. Of the faces around an edge or a corner, just those that it then crosses count.
bool crosses(Sheared s, Wide3 edges) {
    bool positive = total_of(edges) > 0, inside = true;
    [[unroll]] for (uint i = 0; i < 3; i++) {
        uint a = (i + 1) % 3, b = (i + 2) % 3;
        bool side = s.y[a] != s.y[b] ? s.y[a] > s.y[b] : s.x[b] > s.x[a];
        inside = inside && (edges[i] != 0 || side == positive);
    }
    return inside;
}

// Whether the normal opposes the ray.
bool is_front(Shear ray, Wide3 edges) { return total_of(edges) > 0 != ray.speed > 0; }

float distance_of(Shear ray, Sheared s, Wide3 edges) {
    return weighted_mean(edges, total_of(edges), s.z, ray.speed);
}

vec2 uv_of(Wide3 edges) {
    precise Wide inverse = 1 / total_of(edges);
    precise vec2 uv = vec2(edges.yz * inverse);
    return min(abs(uv), 1.0);
}

vec3 point_at(mat3 corners, vec2 uv) {
    precise vec3 point = corners[0] + (uv.x * (corners[1] - corners[0]) + uv.y * (corners[2] - corners[0]));
    return point;
}

// A walk scales the direction by a power of two, so that no length of it overflows a box test.
vec3 scaled_direction(vec3 direction) { return direction * unit_scale(direction); }

void move_into(Instances instance, inout vec3 origin, inout vec3 direction) {
    FixedQuads at = FixedQuads(uint64_t(instance));
    vec4 a = uintBitsToFloat(at[0].v), b = uintBitsToFloat(at[1].v), c = uintBitsToFloat(at[2].v);
    mat3 to_mesh = mat3(a.xyz, vec3(a.w, b.xy), vec3(b.zw, c.x));
    precise vec3 offset = origin - c.yzw;
    origin = transform(to_mesh, offset);
    direction = transform(to_mesh, direction);
}
