// Makes rays from origins, and directions or targets. Without either, the rays stand for points.

layout(local_size_x = GROUP_SIZE) in;

#include "source.glsl"

layout(push_constant, scalar) uniform VectorParams {
    SourceParams source;
    Column origins;
    Column aims;
    Column normals;
    float offset;
    float margin;
} p;

void main() {
    uint i = thread_index();
    if (i >= p.source.count) return;
    vec3 origin = vector_of(p.origins, i);
    vec3 normal = p.normals.count == 0 ? vec3(0) : vector_of(p.normals, i);
    if (p.normals.count != 0) origin += is_finite(normal) ? unit(normal) * or_clearance(p.offset, origin) : normal;
    Ray ray = ray_of(p.source, i, origin, p.aims.count == 0 ? vec3(0) : vector_of(p.aims, i));

    if ((p.source.flags & AIM_AT_TARGETS) != 0) {
        // The ray passes its target within the rounding of either end.
        vec2 margins = vec2(or_clearance(p.margin, origin), or_clearance(p.margin, max(abs(origin), abs(ray.direction))));
        ray.direction -= origin;
        float scale = unit_scale(ray.direction);
        vec2 shares = margins.x > 0 ? margins * scale / length(ray.direction * scale) : vec2(0);
        ray.t_min = shares.x;
        ray.t_max = 1 - shares.y;
    }
    if ((p.source.flags & SKIP_BELOW_HORIZON) != 0 && clamped_cosine(ray.direction, normal) == 0) {
        ray.t_max = ray.t_min;
    }
    store_ray(p.source.rays, i, ray);
}
