// Cosines and sines that are good to f32: a GPU's own may be off by 2^-11.

// Of `turn` / 2^32 of a circle, by Taylor series within 45 degrees of an axis.
vec2 on_circle(uint turn) {
    float x = float(int(turn << 2)) * (1.5707963268 / 4294967296.0), xx = x * x;
    vec2 v = vec2(1 - xx / 2 * (1 - xx / 12 * (1 - xx / 30 * (1 - xx / 56))),
                  x * (1 - xx / 6 * (1 - xx / 20 * (1 - xx / 42 * (1 - xx / 72)))));
    uint quarter = turn + (1u << 29) >> 30;
    if ((quarter & 1u) != 0) v = vec2(-v.y, v.x);
    return (quarter & 2u) != 0 ? -v : v;
}

// 2^32 over the golden ratio.
const uint GOLDEN_TURN = 0x9e3779b9u;
