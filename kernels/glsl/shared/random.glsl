// Random directions, which follow from a seed and a number alone.

#include "base.glsl"
#include "circle.glsl"

// The finalizer of SplitMix64.
uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ul;
    x = (x ^ x >> 27) * 0x94d049bb133111ebul;
    return x ^ x >> 31;
}

// From 0 up to 1.
float share_of(uint bits) { return float(bits >> 8) * exp2(-24.0); }

// The direction over the point of the unit disc at this squared radius and turn. An even spread on
// the disc gives one that is weighted by the cosine.
vec3 over_disc(vec3 normal, float squared, uint turn) {
    squared = min(squared, 0.999999);
    vec2 disc = sqrt(squared) * on_circle(turn);
    vec3 tangent = unit(abs(normal.x) > abs(normal.z) ? vec3(-normal.y, normal.x, 0) : vec3(0, -normal.z, normal.y));
    return disc.x * tangent + disc.y * cross(normal, tangent) + sqrt(1 - squared) * normal;
}
