// Differences of products whose signs are exact, and the few steps that follow from them.
// `Wide` is f64 where the device has it.

#include "base.glsl"

#if HAS_F64

#define Wide double
#define Wide3 dvec3

// a * b - c * d. The products are exact, so the result is correctly rounded.
dvec3 product_differences(vec3 a, vec3 b, vec3 c, vec3 d) {
    precise dvec3 result = fma(dvec3(a), dvec3(b), -(dvec3(c) * dvec3(d)));
    return result;
}

// The weighted mean of `values`, over `divisor`.
float weighted_mean(dvec3 weights, double total, vec3 values, float divisor) {
    precise double sum = weights.x * values.x + weights.y * values.y + weights.z * values.z;
    precise double mean = sum / (total * divisor);
    return float(mean);
}

// The direction of the triangle's normal, or zero if its corners are collinear.
vec3 normal_direction(mat3 corners) {
    precise dvec3 a = dvec3(corners[1]) - corners[0], b = dvec3(corners[2]) - corners[0];
    precise dvec3 normal = a.yzx * b.zxy - a.zxy * b.yzx;
    double size = max(max(abs(normal.x), abs(normal.y)), abs(normal.z));
    return size > 0 ? vec3(normal / size) : vec3(0);
}

#else

#define Wide float
#define Wide3 vec3

// The product is the result times 2^(exponent - 314). The result has at most 62 bits.
int64_t exact_product(float a, float b, out int exponent) {
    uvec2 bits = floatBitsToUint(vec2(a, b)), exponents = bits >> 23 & 255u;
    uvec2 mantissas = bits & 0x7fffffu | min(exponents, 1u) << 23;
    int64_t size = int64_t(uint64_t(mantissas.x) * mantissas.y << 14);
    exponent = size == 0 ? 0 : int(max(exponents.x, 1u) + max(exponents.y, 1u));
    return (bits.x ^ bits.y) >> 31 == 1 ? -size : size;
}

// a * b - c * d, in the form of `exact_product`. Aligning drops bits only from a product that is
// too small to cancel the other.
float product_difference(float a, float b, float c, float d, out int exponent) {
    int first_exponent, second_exponent;
    int64_t first = exact_product(a, b, first_exponent), second = exact_product(c, d, second_exponent);
    exponent = max(first_exponent, second_exponent);
    int64_t difference = (first >> min(exponent - first_exponent, 62)) - (second >> min(exponent - second_exponent, 62));
    if (difference == 0) exponent = 0;
    return float(difference);
}

// a * b - c * d, all three times one positive factor that keeps them in range.
vec3 product_differences(vec3 a, vec3 b, vec3 c, vec3 d) {
    ivec3 e;
    vec3 result = vec3(product_difference(a.x, b.x, c.x, d.x, e.x), product_difference(a.y, b.y, c.y, d.y, e.y),
                       product_difference(a.z, b.z, c.z, d.z, e.z));
    e -= max(max(e.x, e.y), e.z) + 32;
    return result * vec3(power_of_two(e.x), power_of_two(e.y), power_of_two(e.z));
}

// Vulkan's division may be off by 2.5 ULP. One step on the exact remainder mends that.
float divide(float a, float b) {
    int exponent;
    precise float quotient = a / b;
    precise float remainder = product_difference(a, 1, quotient, b, exponent) * exp2(-62.0);
    precise float mended = quotient + remainder * power_of_two(exponent - 252) / b;
    return exponent - 252 < -126 ? quotient : mended;
}

// The weighted mean of `values`, over `divisor`. It starts from the value with the most weight, so
// it is exact on a corner and where the values are equal.
float weighted_mean(vec3 weights, float total, vec3 values, float divisor) {
    vec3 sizes = abs(weights);
    float base = sizes.x == largest(sizes) ? values.x : sizes.y == largest(sizes) ? values.y : values.z;
    precise vec3 terms = weights * (values - base);
    precise float mean = base + divide(terms.x + terms.y + terms.z, total);
    return divide(mean, divisor);
}

// The direction of the triangle's normal, or zero if its corners are collinear. The two shortest
// edges lose the least to rounding.
vec3 normal_direction(mat3 corners) {
    precise vec3 a = corners[1] - corners[0], b = corners[2] - corners[1], c = corners[0] - corners[2];
    vec3 sizes = vec3(largest(abs(a)), largest(abs(b)), largest(abs(c)));
    vec3 first = sizes.z == largest(sizes) ? a : sizes.x == largest(sizes) ? b : c;
    vec3 second = sizes.z == largest(sizes) ? b : sizes.x == largest(sizes) ? c : a;
    return product_differences(first.yzx, second.zxy, first.zxy, second.yzx);
}

#endif
