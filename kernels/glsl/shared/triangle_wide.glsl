// The ray-triangle test in wide numbers, in the scene's space, for what f32 cannot settle: a ray
// near an edge, and a face that is far larger than its distance.
//
// Each corner is moved and sheared alone. Faces that share it, in one mesh or in two instances, get
// the same point for it and opposite functions for a shared edge: so no ray passes between them.
#include "corners.glsl"
#include "ray.glsl"
#include "triangle.glsl"

Wide3 axis_of(Corners c, uint axis) { return either(either(c.x, c.y, bvec3(axis == 1)), c.z, bvec3(axis == 2)); }

// The axis on which the corners' depths along the ray differ least. There t cancels least, and not
// at all for a face that lies square to an axis.
uint flattest_axis(Corners c, vec3 direction, uint longest) {
    vec3 x = narrow(c.x), y = narrow(c.y), z = narrow(c.z);
    vec3 spreads = vec3(largest(x) - smallest(x), largest(y) - smallest(y), largest(z) - smallest(z));
    uint best = longest;
    [[unroll]] for (uint axis = 0; axis < 3; axis++) {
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

// `weights` are those of the corners in the hit.
Meeting meet(Corners corners, Ray ray, out Wide3 weights) {
    Corners c = seen_from(ray.origin, corners);
    uvec3 axes = shear_of(ray.origin, ray.direction).axes;
    float speed = axis_of(ray.direction, axes.z);
    Wide3 x = determinant_of(axis_of(c, axes.x), wide(speed), axis_of(c, axes.z), wide(axis_of(ray.direction, axes.x)));
    Wide3 y = determinant_of(axis_of(c, axes.y), wide(speed), axis_of(c, axes.z), wide(axis_of(ray.direction, axes.y)));
    weights = edge_functions(x, y);
    bvec3 above = are_positive(weights), below = are_negative(weights), side = sides_after_step(x, y, weights);

    uint axis = flattest_axis(c, ray.direction, axes.z);
    Wide3 t = over(total_of(times(weights, axis_of(c, axis))), times(total_of(weights), wide(axis_of(ray.direction, axis))));
    return Meeting(any(above) != any(below), side == bvec3(any(above)), any(above) != speed > 0, narrow(t).x);
}

// Where a ray meets the plane of a face that it surely touches.
float meet_plane(Corners c, Ray ray) {
    Wide3 normal = normal_of(c), offset = minus(gathered(c.x, c.y, c.z), wide(ray.origin));
    return narrow(over(total_of(times(normal, offset)), total_of(times(normal, wide(ray.direction))))).x;
}

bool is_mirrored(Face face) { return face.is_placed && (Instances(face.instance).v.traits & IS_MIRRORED) != 0; }

// In an instance, the snapped corners decide whether the ray meets the face. Unless the face
// `is_small`, the exact ones then say where, if it meets those too.
Meeting meet_exactly(Face face, Ray ray, bool is_small, out Wide3 weights) {
    if (!face.is_placed) return meet(corners_of(face, false), ray, weights);
    Meeting meeting;
    [[dont_unroll]] for (uint turn = 0; turn < 2; turn++) {
        Wide3 own_weights;
        Meeting own = meet(corners_of(face, turn == 0), ray, own_weights);
        if (turn == 0) meeting = own;
        if (!own.touches) break;
        meeting.t = own.t;
        weights = own_weights;
        if (is_small) break;
    }
    meeting.is_front = meeting.is_front != is_mirrored(face);
    return meeting;
}

// The corners' weights, for a ray that is known to touch the face.
Wide3 weights_of_hit(Face face, Ray ray) {
    Wide3 weights;
    [[dont_unroll]] for (uint turn = 0; turn < 2; turn++) {
        if (meet(corners_of(face, turn == 1), ray, weights).touches || !face.is_placed) break;
    }
    return weights;
}

// The same as u and v, for which the corners in f32 will do unless the face is seen edge on.
// `shear` is the ray in the mesh's space.
vec2 uv_of_hit(Face face, Ray ray, Shear shear, float ray_error) {
    Sheared s = load_sheared(shear, face.tree, face.quad, ray_error);
    vec3 edges = narrow(edge_functions(wide(s.x), wide(s.y)));
    float total = edges.x + edges.y + edges.z;
    if (!(clearance_of(s) > s.error && abs(total) < 1e37)) return uv_of(weights_of_hit(face, ray));
    vec2 guess = edges.yz / total;
    return min(fma(fma(-guess, vec2(total), edges.yz), vec2(1 / total), guess), 1.0);
}

vec2 uv_of_hit(Face face, Ray ray) {
    if (!face.is_placed) return uv_of_hit(face, ray, shear_of(ray.origin, ray.direction), 0.0);
    Moved moved = move_into(Instances(face.instance), ray.origin, ray.direction);
    return uv_of_hit(face, ray, shear_of(moved.near_origin, moved.direction), moved.near_error);
}
