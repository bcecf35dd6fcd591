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

const uvec3 SCENE_AXES = uvec3(0, 1, 2);

Corners own_corners(Face face, uvec3 axes) {
    uvec3 quads = face.quad + axes;
    return Corners(wide(load_vector(face.tree, quads.x)), wide(load_vector(face.tree, quads.y)), wide(load_vector(face.tree, quads.z)));
}

Wide3 placed_axis(Instances instance, uint axis, Corners own) {
    // Mesa 22.3 misreads one component of a vector in memory, once the whole has been read.
    vec3 row = instance.v.to_scene[axis], position = instance.v.position;
    vec4 rest = instance.v.remainders[axis];
    Wide3 sum = plus(wide(axis_of(position, axis)), wide(rest.w));
    sum = plus(sum, times(plus(wide(row.x), wide(rest.x)), own.x));
    sum = plus(sum, times(plus(wide(row.y), wide(rest.y)), own.y));
    return plus(sum, times(plus(wide(row.z), wide(rest.z)), own.z));
}

Corners corners_of(Face face, uvec3 axes) {
    if (!face.is_placed) return own_corners(face, axes);
    Corners own = own_corners(face, SCENE_AXES);
    Instances instance = Instances(face.instance);
    return Corners(placed_axis(instance, axes.x, own), placed_axis(instance, axes.y, own), placed_axis(instance, axes.z, own));
}

Corners corners_of(Face face) { return corners_of(face, SCENE_AXES); }

Wide3 snapped(Wide3 axis, float noise) {
    vec3 near = rounded(axis);
    vec3 limits = mix(vec3(noise), vec3(0), equal(narrow(minus(axis, wide(near))), vec3(0)));
    return wide(mix(near, vec3(0), lessThan(abs(near), limits)));
}

// The face's corners `c` rounded to f32, so that two instances whose corners fall together in f32
// have the very same edge.
Corners snapped(Face face, Corners c) {
    if (!face.is_placed) return c;
    float noise = largest(Instances(face.instance).v.extent) * TRANSFORM_NOISE;
    return Corners(snapped(c.x, noise), snapped(c.y, noise), snapped(c.z, noise));
}

Corners seen_from(vec3 point, Corners c) {
    return Corners(minus(c.x, wide(point.x)), minus(c.y, wide(point.y)), minus(c.z, wide(point.z)));
}

// The mean of the corners under `weights`, which share a sign and are not all zero.
vec3 point_at(Corners c, Wide3 weights) {
    Wide3 sums = gathered(total_of(times(weights, c.x)), total_of(times(weights, c.y)), total_of(times(weights, c.z)));
    return without_negative_zero(narrow(over(sums, total_of(weights))));
}

vec2 uv_of(Wide3 weights) {
    return min(abs(narrow(times(weights, over(wide(1.0), total_of(weights)))).yz), 1.0);
}

// From the first corner to the second and to the third.
Wide3 sides_of(Wide3 axis) { return minus(axis, first_of(axis)); }

// Twice the area along the normal, or zero if the corners are collinear.
Wide3 normal_of(Corners c) {
    Wide3 x = sides_of(c.x), y = sides_of(c.y), z = sides_of(c.z);
    Wide3 a = gathered(turned(x), turned(y), turned(z)), b = gathered(turned_back(x), turned_back(y), turned_back(z));
    return determinant_of(turned(a), turned_back(b), turned_back(a), turned(b));
}
