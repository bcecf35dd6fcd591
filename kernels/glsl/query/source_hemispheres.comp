// Makes cosine-weighted rays about normals: a golden-angle spiral on the disc, turned and shifted
// at random for each point, and raised to the hemisphere.

layout(local_size_x = GROUP_SIZE) in;

#include "circle.glsl"
#include "source.glsl"

layout(push_constant, scalar) uniform HemisphereParams {
    SourceParams source;
    Column points;
    Column normals;
    uint64_t first_point;
    uint first_sample;
    uint samples;
    uint seed;
    float offset;
} p;

// 2^32 over the golden ratio.
const uint GOLDEN_TURN = 0x9e3779b9u;

// The finalizer of SplitMix64.
uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ul;
    x = (x ^ x >> 27) * 0x94d049bb133111ebul;
    return x ^ x >> 31;
}

void main() {
    uint i = thread_index();
    if (i >= p.source.count) return;
    uint to_next = p.samples - p.first_sample;
    uint index = i < to_next ? p.first_sample + i : (i - to_next) % p.samples;
    uint64_t point = p.first_point + (i < to_next ? 0 : 1 + (i - to_next) / p.samples);
    uvec2 random = unpackUint2x32(scramble(scramble(uint64_t(p.seed) + 1) + point));

    float squared = min((float(index) + float(random.x >> 8) * exp2(-24.0)) / float(p.samples), 0.999999);
    vec2 disc = sqrt(squared) * on_circle(random.y + index * GOLDEN_TURN);
    vec3 normal = unit(vector_of(p.normals, i));
    vec3 tangent = unit(abs(normal.x) > abs(normal.z) ? vec3(-normal.y, normal.x, 0) : vec3(0, -normal.z, normal.y));
    vec3 direction = disc.x * tangent + disc.y * cross(normal, tangent) + sqrt(1 - squared) * normal;
    vec3 origin = vector_of(p.points, i);
    store_ray(p.source.rays, i, ray_of(p.source, i, origin + normal * or_clearance(p.offset, origin), direction));
}
