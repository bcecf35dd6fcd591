// Adds up the weights of clear rays, or each weight times a factor, in 64-bit integers, so that no split of the batch changes a sum.
// Eight lanes take one channel of a run of one group's rays.

layout(local_size_x = GROUP_SIZE) in;

#include "ray.glsl"

layout(push_constant, scalar) uniform SumParams {
    uint64_t rays;
    uint64_t hits;
    uint64_t sums;
    Column weights;
    Column normals;
    Product product;
    uint count;
    uint group_size;
    uint first_group_size;
    uint runs;
    uint group_count;
    uint channels;
    uint factors;
} p;

void main() {
    uint task = thread_index() / SUM_LANES, lane = thread_index() % SUM_LANES;
    uint channel = task % p.channels, run = task / p.channels % p.runs, group = task / p.channels / p.runs;
    uint first = group == 0 ? 0 : p.first_group_size + (group - 1) * p.group_size;
    uint end = group < p.group_count ? min(p.first_group_size + group * p.group_size, p.count) : 0;
    first += run * SUM_RUN;

    uint64_t sum = 0;
    for (uint i = first + lane; i < min(end, first + SUM_RUN); i += SUM_LANES) {
        float factor = p.factors == 0 ? float(Words(p.hits)[i].v == 0) : Floats(p.hits)[i * p.factors + min(channel, p.factors - 1)].v;
        if (factor == 0) continue;
        float weight = factor * Floats(element(p.weights, i, 4 * p.channels))[channel].v;
        if (p.normals.count != 0) weight *= clamped_cosine(load_ray(p.rays, p.product, i).direction, vector_of(p.normals, i));
        sum += uint64_t(int64_t(weight));
    }
    [[unroll]] for (uint step = 1; step < SUM_LANES; step *= 2) {
        sum += packUint2x32(subgroupShuffleXor(unpackUint2x32(sum), step));
    }
    if (lane == 0 && sum != 0) add_wide(p.sums + 8 * uint64_t(group * p.channels + channel), sum);
}
