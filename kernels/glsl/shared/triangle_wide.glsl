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

// `weights` are those of the corners in the hit.
Meeting meet(Corners corners, Ray ray, out Wide3 weights) {
    Corners c = seen_from(ray.origin, corners);
    uvec3 axes = shear_of(ray.origin, ray.direction).axes;
    float speed = axis_of(ray.direction, axes.z);
    Wide3 x = determinant_of(axis_of(c, axes.x), wide(speed), axis_of(c, axes.z), wide(axis_of(ray.direction, axes.x)));
    Wide3 y = determinant_of(axis_of(c, axes.y), wide(speed), axis_of(c, axes.z), wide(axis_of(ray.direction, axes.y)));
    weights = determinant_of(turned(x), turned_back(y), turned(y), turned_back(x));
    bvec3 above = are_positive(weights), below = are_negative(weights);

    // The side of each edge after a tiny step along x and a far tinier one along y.
    Wide3 fall = minus(turned(y), turned_back(y));
    bvec3 side = mix(mix(are_negative(minus(turned(x), turned_back(x))), bvec3(false), are_negative(fall)), bvec3(true), are_positive(fall));
    side = mix(mix(side, bvec3(false), below), bvec3(true), above);

    uint axis = flattest_axis(c, ray.direction, axes.z);
    Wide3 t = over(total_of(times(weights, axis_of(c, axis))), times(total_of(weights), wide(axis_of(ray.direction, axis))));
    return Meeting(any(above) != any(below), side == bvec3(any(above)), any(above) != speed > 0, narrow(t).x);
}

// In an instance, the snapped corners decide whether the ray meets the face, and the exact ones
// where, if it meets those too.
Meeting meet_exactly(Face face, Ray ray, out Wide3 weights) {
    if (!face.is_placed) return meet(corners_of(face, false), ray, weights);
    Meeting meeting;
    [[dont_unroll]] for (uint turn = 0; turn < 2; turn++) {
        Wide3 own_weights;
        Meeting own = meet(corners_of(face, turn == 0), ray, own_weights);
        if (turn == 0) meeting = own;
        if (!own.touches) break;
        meeting.t = own.t;
        weights = own_weights;
    }
    meeting.is_front = meeting.is_front != ((Instances(face.instance).v.traits & IS_MIRRORED) != 0);
    return meeting;
}

// The weights that `meet_exactly` gives, for a ray that is known to touch the face.
Wide3 weights_of_hit(Face face, Ray ray) {
    Wide3 weights;
    [[dont_unroll]] for (uint turn = 0; turn < 2; turn++) {
        if (meet(corners_of(face, turn == 1), ray, weights).touches || !face.is_placed) break;
    }
    return weights;
}
