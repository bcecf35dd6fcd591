// Three numbers with at least 53 bits each: f64 where the device has it, and otherwise made of
// integers. In both forms `times` commutes and negating the operands negates the result, so two
// faces get opposite values for the edge that they share.
#include "base.glsl"

#if HAS_F64

#define Wide3 dvec3

Wide3 wide(vec3 x) { return dvec3(x); }
vec3 narrow(Wide3 x) { return vec3(x); }
Wide3 turned(Wide3 x) { return x.yzx; }
Wide3 first_of(Wide3 x) { return x.xxx; }
Wide3 either(Wide3 a, Wide3 b, bvec3 takes_b) { return mix(a, b, takes_b); }
bvec3 are_positive(Wide3 x) { return greaterThan(x, dvec3(0)); }
bvec3 are_negative(Wide3 x) { return lessThan(x, dvec3(0)); }

Wide3 plus(Wide3 a, Wide3 b) { return a + b; }

Wide3 minus(Wide3 a, Wide3 b) { return a - b; }

Wide3 times(Wide3 a, Wide3 b) { return a * b; }

// Undefined where b is zero.
Wide3 over(Wide3 a, Wide3 b) { return a / b; }

// The numbers times one positive factor that brings them into the range of f32.
vec3 in_range(Wide3 x) {
    double size = max(max(abs(x.x), abs(x.y)), abs(x.z));
    return size > 0 ? vec3(x / size) : vec3(0);
}

#else

// Each is m * 2^e, where m is zero or has 61 bits. Every operation rounds towards zero.
struct Wide3 { i64vec3 m; ivec3 e; };
const int ZERO_EXPONENT = -100000;

bvec3 are_positive(Wide3 x) { return greaterThan(x.m, i64vec3(0)); }
bvec3 are_negative(Wide3 x) { return lessThan(x.m, i64vec3(0)); }
i64vec3 with_signs(i64vec3 sizes, bvec3 negative) { return mix(sizes, -sizes, negative); }

Wide3 normalised(i64vec3 sizes, bvec3 negative, ivec3 e) {
    uvec3 high = uvec3(sizes >> 32);
    ivec3 top = mix(findMSB(uvec3(sizes)), findMSB(high) + 32, notEqual(high, uvec3(0))), shift = 60 - top;
    sizes = sizes << max(shift, 0) >> max(-shift, 0);
    return Wide3(with_signs(sizes, negative), mix(e - shift, ivec3(ZERO_EXPONENT), lessThan(top, ivec3(0))));
}

Wide3 wide(vec3 x) {
    uvec3 bits = floatBitsToUint(x), exponents = bits >> 23 & 255u;
    i64vec3 sizes = i64vec3(bits & 0x7fffffu | min(exponents, 1u) << 23);
    return normalised(sizes, bvec3(bits >> 31), ivec3(max(exponents, 1u)) - 150);
}

vec3 narrow(Wide3 x) {
    ivec3 first = (x.e + 60) / 2, second = x.e + 60 - first;
    vec3 part = vec3(x.m) * exp2(-60.0) * vec3(power_of_two(first.x), power_of_two(first.y), power_of_two(first.z));
    return part * vec3(power_of_two(second.x), power_of_two(second.y), power_of_two(second.z));
}

Wide3 turned(Wide3 x) { return Wide3(x.m.yzx, x.e.yzx); }
Wide3 first_of(Wide3 x) { return Wide3(x.m.xxx, x.e.xxx); }
Wide3 either(Wide3 a, Wide3 b, bvec3 takes_b) { return Wide3(mix(a.m, b.m, takes_b), mix(a.e, b.e, takes_b)); }

Wide3 plus(Wide3 a, Wide3 b) {
    ivec3 e = max(a.e, b.e);
    i64vec3 sum = with_signs(abs(a.m) >> min(e - a.e, 63), are_negative(a)) +
                  with_signs(abs(b.m) >> min(e - b.e, 63), are_negative(b));
    return normalised(abs(sum), lessThan(sum, i64vec3(0)), e);
}

Wide3 minus(Wide3 a, Wide3 b) { return plus(a, Wide3(-b.m, b.e)); }

Wide3 times(Wide3 a, Wide3 b) {
    i64vec3 a_high = abs(a.m) >> 31, a_low = abs(a.m) & 0x7fffffffl;
    i64vec3 b_high = abs(b.m) >> 31, b_low = abs(b.m) & 0x7fffffffl;
    i64vec3 sizes = (a_high * b_high << 2) + (a_high * b_low + a_low * b_high + (a_low * b_low >> 31) >> 29);
    return normalised(sizes, notEqual(are_negative(a), are_negative(b)), a.e + b.e + 60);
}

// Good to 29 bits.
Wide3 roughly_over(Wide3 a, Wide3 b) {
    i64vec3 sizes = abs(a.m) / max(abs(b.m) >> 30, i64vec3(1));
    return normalised(sizes, notEqual(are_negative(a), are_negative(b)), a.e - b.e - 30);
}

// Undefined where b is zero.
Wide3 over(Wide3 a, Wide3 b) {
    Wide3 quotient = roughly_over(a, b);
    return plus(quotient, roughly_over(minus(a, times(quotient, b)), b));
}

// The numbers times one positive factor that brings them into the range of f32.
vec3 in_range(Wide3 x) { return narrow(Wide3(x.m, x.e - max(max(x.e.x, x.e.y), x.e.z) - 60)); }

#endif

Wide3 wide(float x) { return first_of(wide(vec3(x))); }
Wide3 turned_back(Wide3 x) { return turned(turned(x)); }

// The sum of the three, in each. The same for them in any order, but for rounding.
Wide3 total_of(Wide3 x) { return first_of(plus(plus(x, turned(x)), turned_back(x))); }

// a * b - c * d. Rounding is monotonic, so it has the right sign or is zero.
Wide3 determinant_of(Wide3 a, Wide3 b, Wide3 c, Wide3 d) { return minus(times(a, b), times(c, d)); }

// The first number of each.
Wide3 gathered(Wide3 x, Wide3 y, Wide3 z) {
    return either(either(first_of(x), first_of(y), bvec3(false, true, false)), first_of(z), bvec3(false, false, true));
}

// As `narrow`, for numbers that go back to wide: Mesa takes the two conversions alone for no change.
vec3 rounded(Wide3 x) { return clamp(narrow(x), -LARGEST, LARGEST); }
