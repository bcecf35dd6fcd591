// Makes cosine-weighted rays about normals: a golden-angle spiral on the disc, turned and shifted
// at random for each point, and raised to the hemisphere. Without normals, it covers the sphere evenly.

layout(local_size_x = GROUP_SIZE) in;

#include "random.glsl"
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

void main() {
    uint i = thread_index();
    if (i >= p.source.count) return;
    uint to_next = p.samples - p.first_sample;
    uint index = i < to_next ? p.first_sample + i : (i - to_next) % p.samples;
    uint64_t point = p.first_point + (i < to_next ? 0 : 1 + (i - to_next) / p.samples);
    uvec2 random = unpackUint2x32(scramble(scramble(uint64_t(p.seed) + 1) + point));

    float share = (float(index) + share_of(random.x)) / float(p.samples);
    uint turn = random.y + index * GOLDEN_TURN;
    vec3 origin = vector_of(p.points, i), direction;
    if (p.normals.count == 0) {
        direction = vec3(2 * sqrt(max(share * (1 - share), 0.0)) * on_circle(turn), 1 - 2 * share);
    } else {
        vec3 normal = unit(vector_of(p.normals, i));
        direction = over_disc(normal, share, turn);
        origin += normal * or_clearance(p.offset, origin);
    }
    store_ray(p.source.rays, i, ray_of(p.source, i, origin, direction));
}
