// The ray-triangle test in wide numbers, in the scene's space, for what f32 cannot settle: a ray
// near an edge, and a face that is far larger than its distance.
//
// Each corner is moved and sheared alone. Faces that share it, in one mesh or in two instances, get
// the same point for it and opposite functions for a shared edge: so no ray passes between them.
#include "corners.glsl"
#include "ray.glsl"
#include "triangle.glsl"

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

LocalRay local_of(Ray ray) { return LocalRay(ray.origin, ray.direction, 0, vec3(0)); }

Shear shear_for(Face face, Ray ray) {
    return shear_of(face.is_placed ? move_into(Instances(face.instance), local_of(ray)) : local_of(ray), !face.is_placed);
}

Wide3 axis_of(Corners c, uint axis) { return either(either(c.x, c.y, bvec3(axis == 1)), c.z, bvec3(axis == 2)); }

float spread_of(Wide3 axis) { return largest(narrow(axis)) - smallest(narrow(axis)); }

// The axis on which the corners' depths along the ray differ least. There t cancels least, and not
// at all for a face that lies square to an axis.
uint flattest_axis(Corners c, vec3 direction) {
    vec3 spreads = vec3(spread_of(c.x), spread_of(c.y), spread_of(c.z));
    uint best = 2;
    [[unroll]] for (uint axis = 0; axis < 2; axis++) {
        float own = spreads[axis] * abs(axis_of(direction, best)), other = axis_of(spreads, best) * abs(direction[axis]);
        if (own < other) best = axis;
    }
    return best;
}

Wide3 edge_functions(Wide3 x, Wide3 y) { return determinant_of(turned(x), turned_back(y), turned(y), turned_back(x)); }

// Whether each edge function is positive after a tiny step along x and a far tinier one along y.
bvec3 sides_after_step(Wide3 x, Wide3 y, Wide3 edges) {
    Wide3 fall = minus(turned(y), turned_back(y));
    bvec3 side = mix(mix(are_negative(minus(turned(x), turned_back(x))), bvec3(false), are_negative(fall)), bvec3(true), are_positive(fall));
    return mix(mix(side, bvec3(false), are_negative(edges)), bvec3(true), are_positive(edges));
}

// The ray on its own axes, where the corners that it is to `meet` must be too.
Ray rotated(Ray ray) { return Ray(rotated(ray.origin, ray.direction), 0, rotated(ray.direction, ray.direction), 0); }

// `weights` are those of the corners in the hit.
Meeting meet(Corners corners, Ray ray, out Wide3 weights) {
    Corners c = seen_from(ray.origin, corners);
    uint axis = flattest_axis(c, ray.direction);
    Wide3 depths = axis_of(c, axis), speed = wide(ray.direction.z);
    Wide3 x = determinant_of(c.x, speed, c.z, wide(ray.direction.x)), y = determinant_of(c.y, speed, c.z, wide(ray.direction.y));
    weights = edge_functions(x, y);
    bvec3 above = are_positive(weights), below = are_negative(weights), side = sides_after_step(x, y, weights);
    Wide3 t = over(total_of(times(weights, depths)), times(total_of(weights), wide(axis_of(ray.direction, axis))));
    return Meeting(any(above) != any(below), side == bvec3(any(above)), any(above) != ray.direction.z > 0, narrow(t).x);
}

// Where a ray meets the plane of a face that it surely touches.
float meet_plane(Corners c, Ray ray) {
    Wide3 normal = normal_of(c), offset = minus(gathered(c.x, c.y, c.z), wide(ray.origin));
    return narrow(over(total_of(times(normal, offset)), total_of(times(normal, wide(ray.direction))))).x;
}

bool is_mirrored(Face face) { return face.is_placed && (Instances(face.instance).v.traits & IS_MIRRORED) != 0; }

// An uneven stretch magnifies the errors of the mesh's space.
bool is_even(Face face) { return !face.is_placed || (Instances(face.instance).v.traits & IS_EVEN) != 0; }

// In an instance, the snapped corners decide whether the ray meets the face. Unless the face
// `is_small`, the exact ones then say where, if it meets those too.
Meeting meet_exactly(Face face, Ray ray, bool is_small, out Wide3 weights) {
    Corners exact = corners_of(face, axes_of(ray.direction));
    Corners near = snapped(face, exact);
    Meeting own = Meeting(false, false, false, 0);
    Wide3 own_weights;
    if (face.is_placed && !is_small) own = meet(exact, rotated(ray), own_weights);
    Meeting meeting = meet(near, rotated(ray), weights);
    if (own.touches) weights = own_weights;
    return Meeting(meeting.touches, meeting.crosses, meeting.is_front != is_mirrored(face), own.touches ? own.t : meeting.t);
}

// The one verdict on a ray and a face, which is the same in any tree. `is_sure` says that the f32
// test is known to find it touched. With `needs_weights`, those are set too.
Meeting meet_face(Face face, Ray ray, bool is_sure, bool needs_weights, out Wide3 weights) {
    Shear shear = shear_for(face, ray);
    Sheared s = load_sheared(shear, face.tree, face.quad);
    float origin_size = largest(abs(ray.origin));
    Estimate rough = estimate(shear, s, face.is_placed ? origin_size * abs(shear.speed) / largest(abs(ray.direction)) : origin_size);
    is_sure = is_sure || is_surely_touched(s);
    Meeting meeting = Meeting(true, true, is_front(shear, s), rough.t);
    if (is_sure && !(rough.is_precise && is_even(face))) meeting.t = meet_plane(corners_of(face), ray);
    if (is_sure && !needs_weights) return meeting;
    Meeting exact = meet_exactly(face, ray, rough.is_small && is_even(face), weights);
    return is_sure && exact.touches ? meeting : exact;
}

// A path's ray starts within a rounding of the face that it left, and must find any other that is
// as near. So its origin has a `remainder`, and its hits are ordered by the snapped corners.
Meeting meet_on_path(Face face, Ray ray, vec3 remainder) {
    Wide3 weights;
    Corners corners = snapped(face, corners_of(face, axes_of(ray.direction)));
    return meet(seen_from(rotated(remainder, ray.direction), corners), rotated(ray), weights);
}

// The corners' weights, for a ray that is known to touch the face.
Wide3 weights_of_hit(Face face, Ray ray) {
    Wide3 weights;
    Corners exact = corners_of(face, axes_of(ray.direction));
    if (!meet(exact, rotated(ray), weights).touches && face.is_placed) meet(snapped(face, exact), rotated(ray), weights);
    return weights;
}

// A face's tilt from the ray magnifies the corners' rounding by this much at most.
const float MOST_TILT = 8;

// The same as u and v, for which the corners in f32 will do unless the face is seen edge on.
vec2 uv_of_hit(Face face, Ray ray) {
    Sheared s = load_sheared(shear_for(face, ray), face.tree, face.quad);
    vec3 edges = narrow(edge_functions(wide(s.x), wide(s.y)));
    float total = edges.x + edges.y + edges.z;
    vec2 rises = s.z.yz - s.z.x, xs = s.x.yz - s.x.x, ys = s.y.yz - s.y.x;
    float tilt = max(abs(ys.x * rises.y - ys.y * rises.x), abs(xs.x * rises.y - xs.y * rises.x));
    bool is_facing = is_even(face) && tilt <= MOST_TILT * abs(total);
    if (!(is_facing && is_surely_touched(s) && abs(total) < 1e37)) return uv_of(weights_of_hit(face, ray));
    vec2 guess = edges.yz / total;
    return min(fma(fma(-guess, vec2(total), edges.yz), vec2(1 / total), guess), 1.0);
}
