// A face's corners in wide numbers, in the scene's space.
#include "tree.glsl"
#include "wide.glsl"

// The three corners on each axis.
struct Corners { Wide3 x; Wide3 y; Wide3 z; };

// A leaf, and in a scene the instance that places it.
struct Face { uint64_t tree; uint quad; bool is_placed; uint64_t instance; };

float axis_of(vec3 v, uint axis) { return axis == 0 ? v.x : axis == 1 ? v.y : v.z; }

// What an instance's transform leaves of a zero, such as the cosine of a right angle, as a share of
// the instance's extent.
const float TRANSFORM_NOISE = exp2(-44.0);

// One axis of the placed corners. If it `snaps`, they are rounded to f32, so that two instances
// whose corners fall together in f32 have the very same edge.
Wide3 placed_axis(Instances instance, uint axis, Corners own, bool snaps) {
    // Mesa 22.3 misreads one component of a vector in memory, once the whole has been read.
    vec3 row = instance.v.to_scene[axis], position = instance.v.position;
    vec4 rest = instance.v.remainders[axis];
    Wide3 sum = plus(wide(axis_of(position, axis)), wide(rest.w));
    sum = plus(sum, times(plus(wide(row.x), wide(rest.x)), own.x));
    sum = plus(sum, times(plus(wide(row.y), wide(rest.y)), own.y));
    sum = plus(sum, times(plus(wide(row.z), wide(rest.z)), own.z));
    if (!snaps) return sum;
    vec3 rounded = clamp(narrow(sum), -LARGEST, LARGEST);
    vec3 limits = mix(vec3(largest(instance.v.extent) * TRANSFORM_NOISE), vec3(0), equal(narrow(minus(sum, wide(rounded))), vec3(0)));
    return wide(mix(rounded, vec3(0), lessThan(abs(rounded), limits)));
}

Corners corners_of(Face face, bool snaps) {
    Corners own = Corners(wide(load_vector(face.tree, face.quad)), wide(load_vector(face.tree, face.quad + 1)),
                          wide(load_vector(face.tree, face.quad + 2)));
    if (!face.is_placed) return own;
    Instances instance = Instances(face.instance);
    return Corners(placed_axis(instance, 0, own, snaps), placed_axis(instance, 1, own, snaps),
                   placed_axis(instance, 2, own, snaps));
}

Corners seen_from(vec3 point, Corners c) {
    return Corners(minus(c.x, wide(point.x)), minus(c.y, wide(point.y)), minus(c.z, wide(point.z)));
}

// The mean of the corners under `weights`, which share a sign and are not all zero.
vec3 point_at(Corners c, Wide3 weights) {
    Wide3 sums = either(total_of(times(weights, c.x)), total_of(times(weights, c.y)), bvec3(false, true, false));
    sums = either(sums, total_of(times(weights, c.z)), bvec3(false, false, true));
    return without_negative_zero(narrow(over(sums, total_of(weights))));
}

vec2 uv_of(Wide3 weights) {
    return min(abs(narrow(times(weights, over(wide(1.0), total_of(weights)))).yz), 1.0);
}

// The direction of the triangle's normal, or zero if its corners are collinear.
vec3 normal_direction(mat3 corners) {
    Wide3 a = minus(wide(corners[1]), wide(corners[0])), b = minus(wide(corners[2]), wide(corners[0]));
    return in_range(determinant_of(turned(a), turned_back(b), turned_back(a), turned(b)));
}
