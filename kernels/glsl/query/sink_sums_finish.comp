// Turns whole groups' fixed-point sums into f64.
layout(local_size_x = GROUP_SIZE) in;

#include "base.glsl"

layout(push_constant, scalar) uniform FinishParams {
    uint64_t sums;
    uint64_t divisors;
    uint64_t values;
    uint count;
    uint channels;
} p;

void main() {
#if HAS_F64
    uint i = thread_index();
    if (i >= p.count) return;
    double divisor = packDouble2x32(Pairs(p.divisors)[i % p.channels].v);
    double value = double(int64_t(packUint2x32(Pairs(p.sums)[i].v))) / divisor;
    Pairs(p.values)[i].v = unpackDouble2x32(value);
#endif
}
