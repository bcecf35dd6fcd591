// The point of a triangle that is nearest to the origin, in wide numbers. A `Corners` here is also
// three vectors, which are worked on side by side.
#include "corners.glsl"

Corners turned(Corners c) { return Corners(turned(c.x), turned(c.y), turned(c.z)); }
Wide3 dots(Corners a, Corners b) { return plus(plus(times(a.x, b.x), times(a.y, b.y)), times(a.z, b.z)); }

Corners crosses(Corners a, Corners b) {
    return Corners(determinant_of(a.y, b.z, a.z, b.y), determinant_of(a.z, b.x, a.x, b.z), determinant_of(a.x, b.y, a.y, b.x));
}

// Unlike `length`, safe from overflow and underflow.
float safe_length(vec3 v) {
    float scale = unit_scale(v);
    return sqrt(stable_dot(v * scale, v * scale)) * power_of_two(-exponent_of(scale));
}

// The corners' weights in the nearest point. No two corners are equal.
Wide3 nearest_weights(Corners c) {
    // The nearest point of each edge, which runs from its corner to the next.
    Corners next = turned(c), edges = Corners(minus(next.x, c.x), minus(next.y, c.y), minus(next.z, c.z));
    Wide3 zero = wide(0.0), one = wide(1.0), ahead = minus(zero, dots(c, edges)), whole = dots(edges, edges);
    Wide3 along = either(either(one, over(ahead, whole), are_positive(minus(whole, ahead))), zero, not(are_positive(ahead)));
    Corners feet = Corners(plus(c.x, times(edges.x, along)), plus(c.y, times(edges.y, along)), plus(c.z, times(edges.z, along)));
    Wide3 squares = dots(feet, feet);
    bvec3 beats_next = not(are_positive(minus(squares, turned(squares))));
    bvec3 is_nearest = beats_next.x && !beats_next.z ? bvec3(true, false, false) : bvec3(false, beats_next.y, !beats_next.y);
    Wide3 on_edge = plus(either(zero, minus(one, along), is_nearest), turned_back(either(zero, along, is_nearest)));

    // The foot in the plane, if it lies within. Rounding may say so of a face with no area.
    Corners normals = crosses(edges, turned(edges));
    Wide3 inner = dots(Corners(first_of(normals.x), first_of(normals.y), first_of(normals.z)), crosses(next, turned(next)));
    if (!all(are_positive(inner))) return on_edge;
    return safe_length(point_at(c, inner)) <= safe_length(point_at(c, on_edge)) ? inner : on_edge;
}
