// Extensions, pointers and small helpers for every pass.

#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require

// A pointer to one value `v`. Indexing the pointer is 64-bit, so arrays may pass 4 GiB.
#define POINTER(Name, Type, alignment) \
    layout(buffer_reference, scalar, buffer_reference_align = alignment) buffer Name { Type v; }

POINTER(Words, uint, 4);
POINTER(Floats, float, 4);
POINTER(Pairs, uvec2, 8);
POINTER(Vectors, vec3, 4);
POINTER(Triples, uvec3, 4);
POINTER(Quads, uvec4, 16);
// For memory that nothing writes during the dispatch.
layout(buffer_reference, scalar, buffer_reference_align = 16) readonly restrict buffer FixedQuads {
    uvec4 v;
};

#define INFINITY uintBitsToFloat(0x7f800000u)
const float LARGEST = 3.402823466e38;

// A dispatch is a grid of workgroups that may run past the work.
uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }

// Consecutive lanes of a subgroup have consecutive indices.
uint local_index() { return gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID; }

uint thread_index() { return group_index() * gl_WorkGroupSize.x + local_index(); }

float largest(vec3 v) { return max(max(v.x, v.y), v.z); }
float smallest(vec3 v) { return min(min(v.x, v.y), v.z); }

bool is_finite(vec3 v) {
    return all(lessThan(floatBitsToUint(v) & 0x7fffffffu, uvec3(0x7f800000u)));
}

bool is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

vec3 without_negative_zero(vec3 v) { return mix(v, vec3(0), equal(v, vec3(0))); }
mat3 absolute(mat3 m) { return mat3(abs(m[0]), abs(m[1]), abs(m[2])); }

// Unlike the built-in function, this gives the same bits in every kernel.
float stable_dot(vec3 a, vec3 b) { return fma(a.x, b.x, fma(a.y, b.y, a.z * b.z)); }

// Bits that sort as the floats do.
uint ordered_bits(float x) {
    uint bits = floatBitsToUint(x);
    return bits >> 31 == 1 ? ~bits : bits | 0x80000000u;
}

float from_ordered_bits(uint bits) {
    return uintBitsToFloat(bits >> 31 == 1 ? bits & 0x7fffffffu : ~bits);
}

int exponent_of(float x) { return int(floatBitsToUint(x) >> 23 & 255u) - 127; }

// Clamped to the normal floats.
float power_of_two(int exponent) {
    return uintBitsToFloat(uint(clamp(exponent, -126, 127) + 127) << 23);
}

// The power of two that brings the largest component near 1.
float unit_scale(vec3 v) { return power_of_two(-exponent_of(largest(abs(v)))); }

// Safe from overflow and underflow. Zero stays zero.
vec3 unit(vec3 v) {
    vec3 scaled = v * unit_scale(v);
    float squared = scaled.x * scaled.x + scaled.y * scaled.y + scaled.z * scaled.z;
    vec3 result = scaled / sqrt(squared);
    return squared > 0 ? result : vec3(0);
}

// Atomics go through these, or through another named pointer: spirv-cross 1.3.239 cannot translate
// one on a pointer that is only an expression.
uint add_to(Words word, uint amount) { return atomicAdd(word.v, amount); }
uint raise_to(Words word, uint value) { return atomicMax(word.v, value); }

// Adds to a 64-bit sum, low word first, without 64-bit atomics.
void add_wide(uint64_t sum, uint64_t amount) {
    uint low = uint(amount), high = uint(amount >> 32);
    if (add_to(Words(sum), low) > ~low) high++;
    if (high != 0) add_to(Words(sum) + 1, high);
}
