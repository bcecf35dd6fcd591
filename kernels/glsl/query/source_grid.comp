// Makes the points of a grid, with z running fastest.

layout(local_size_x = GROUP_SIZE) in;

#include "source.glsl"
#include "wide.glsl"

layout(push_constant, scalar) uniform GridParams {
    SourceParams source;
    vec3 lower[2];
    vec3 upper[2];
    uvec3 shape;
    uvec3 first;
} p;

void main() {
    uint i = thread_index();
    if (i >= p.source.count) return;
    uint z = p.first.z + i, y = p.first.y + z / p.shape.z;
    vec3 place = vec3(uvec3(p.first.x + y / p.shape.y, y, z) % p.shape), last = vec3(max(p.shape - 1, 1));
    Wide3 lower = plus(wide(p.lower[0]), wide(p.lower[1])), upper = plus(wide(p.upper[0]), wide(p.upper[1]));
    vec3 point = narrow(over(plus(times(lower, wide(last - place)), times(upper, wide(place))), wide(last)));
    store_ray(p.source.rays, i, ray_of(p.source, i, point, vec3(0)));
}
