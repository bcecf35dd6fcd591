// Makes the rays of a pinhole or an orthographic camera, in row order.

layout(local_size_x = GROUP_SIZE) in;

#include "source.glsl"

layout(push_constant, scalar) uniform CameraParams {
    SourceParams source;
    uvec2 size;
    uvec2 first_pixel;
    vec2 centre;
    vec2 step;
    Column lenses;
} p;

void main() {
    uint i = thread_index();
    if (i >= p.source.count) return;
    uint along = p.first_pixel.x + i;
    uvec2 pixel = uvec2(along, p.first_pixel.y + along / p.size.x) % p.size;
    vec4 lens = p.lenses.count == 0 ? vec4(p.step, p.centre) : uintBitsToFloat(Quads(element(p.lenses, i, 16)).v);
    vec2 place = (vec2(pixel) - lens.zw) * lens.xy;
    bool parallel = (p.source.flags & ORTHOGRAPHIC) != 0;
    vec3 origin = parallel ? vec3(place, 0) : vec3(0);
    store_ray(p.source.rays, i, ray_of(p.source, i, origin, parallel ? vec3(0, 0, 1) : unit(vec3(place, 1))));
}
