// Reads elements from a strided array of any type of number, as the host's clients would convert them.
// The array's owner may write it at any time, so each number is read once, and then checked.
layout(local_size_x = GROUP_SIZE) in;

#include "base.glsl"

layout(push_constant, scalar) uniform GatherParams {
    uint64_t from;
    uint64_t to;
    uint64_t places;
    uint64_t fault;
    uint64_t shift[3];
    uint shape[VIEW_RANK];
    int strides[VIEW_RANK];
    int inner_strides[2];
    uint first;
    uint count;
    uint limit;
    uint kinds;
    uint first_place;
    int place_step;
} p;

#if HAS_F64

// The bytes of `kinds`.
uint number_type() { return p.kinds & 255u; }
uint number_bytes() { return p.kinds >> 8 & 15u; }
bool is_wide() { return (p.kinds >> 12 & 1u) != 0; }
uint kind() { return p.kinds >> 16 & 255u; }
uint element_words() { return p.kinds >> 24; }

uint64_t source;
Words target;
bool is_faulty;

uint64_t bits_at(uint row, uint column) {
    uint bytes = number_bytes();
    uint64_t address = source + uint64_t((int64_t(p.inner_strides[0]) * row + int64_t(p.inner_strides[1]) * column) * bytes);
    if (bytes == 8) return packUint2x32(Pairs(address).v);
    return bitfieldExtract(Words(address & ~3ul).v, 8 * int(address & 3ul), 8 * int(bytes));
}

int64_t as_integer(uint64_t bits) {
    uint unused = 64 - 8 * number_bytes();
    return number_type() == NUMBER_SIGNED ? int64_t(bits << unused) >> unused : int64_t(bits);
}

double as_real(uint64_t bits) {
    if (number_type() == NUMBER_SIGNED) return double(as_integer(bits));
    if (number_type() == NUMBER_UNSIGNED) return double(bits);
    if (number_type() == NUMBER_BRAIN_FLOAT) return uintBitsToFloat(uint(bits) << 16);
    if (number_bytes() == 8) return uint64BitsToDouble(bits);
    return number_bytes() == 4 ? uintBitsToFloat(uint(bits)) : unpackHalf2x16(uint(bits)).x;
}

double real_at(uint row, uint column) { return as_real(bits_at(row, column)); }
double shifted(double value, uint axis) { return axis < 3 ? value - uint64BitsToDouble(p.shift[axis]) : value; }

// A whole number from `least` to `most`; otherwise a fault, and zero.
int64_t whole_at(uint column, int64_t least, int64_t most) {
    uint64_t bits = bits_at(0, column);
    int64_t value = as_integer(bits);
    bool is_whole = number_type() == NUMBER_SIGNED || value >= 0;
    if (number_type() == NUMBER_FLOAT || number_type() == NUMBER_BRAIN_FLOAT) {
        double real = as_real(bits);
        is_whole = abs(real) < 9e18lf;
        value = is_whole ? int64_t(real) : 0l;
        is_whole = is_whole && double(value) == real;
    }
    if (is_whole && value >= least && value <= most) return value;
    is_faulty = true;
    return 0l;
}

void put(uint index, double value) {
    if (is_wide()) Pairs(uint64_t(target))[index].v = unpackDouble2x32(value);
    else target[index].v = floatBitsToUint(float(value));
}

void gather_pose() {
    for (uint row = 0; row < 3; row++) {
        for (uint column = 0; column < 4; column++) put(4 * row + column, shifted(real_at(row, column), column == 3 ? row : 3));
    }
    // The inverse of an affine matrix has that row only to within rounding.
    for (uint column = 0; column < 4 && p.limit == 4; column++) {
        is_faulty = is_faulty || abs(real_at(3, column) - (column == 3 ? 1 : 0)) >= 1e-6lf;
    }
}

// The same operations as in the model's `pose`.
void gather_rotation(dvec4 q) {
    double s = 2 / (q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w);
    [[unroll]] for (uint a = 0; a < 3; a++) {
        uint b = (a + 1) % 3, c = (a + 2) % 3;
        double own = 1 - s * (q[b] * q[b] + q[c] * q[c]);
        double next = s * (q[a] * q[b] - q[c] * q.w), last = s * (q[a] * q[c] + q[b] * q.w);
        put(4 * a + a, own);
        put(4 * a + b, next);
        put(4 * a + c, last);
    }
}

void gather_lens() {
    vec4 lens = vec4(1 / real_at(0, 0), 1 / real_at(1, 1), real_at(0, 2), real_at(1, 2));
    is_faulty = real_at(0, 1) != 0 || real_at(1, 0) != 0 || real_at(2, 0) != 0 || real_at(2, 1) != 0 || real_at(2, 2) != 1 ||
                !is_finite(lens.xyz) || !is_finite(lens.www) || min(abs(lens.x), abs(lens.y)) < 1.175494351e-38;
    Quads(uint64_t(target)).v = floatBitsToUint(lens);
}

// Negative numbers count from the end. `places` has a zeroed word for each instance, to find repeats.
void gather_place() {
    int64_t place = whole_at(0, -int64_t(p.limit), int64_t(p.limit) - 1);
    target.v = is_faulty ? NONE : uint(place < 0 ? place + p.limit : place);
    is_faulty = is_faulty || add_to(Words(p.places) + target.v, 1) != 0;
}

void gather() {
    switch (kind()) {
    case GATHER_REALS:
        for (uint i = 0; i < element_words(); i++) put(i, shifted(real_at(0, i), i));
        break;
    case GATHER_VERTEX:
        [[unroll]] for (uint i = 0; i < 3; i++) {
            float value = float(shifted(real_at(0, i), i));
            is_faulty = is_faulty || !is_finite(vec3(value));
            target[i].v = is_faulty ? 0 : floatBitsToUint(value);
        }
        break;
    case GATHER_IDS:
        for (uint i = 0; i < p.limit; i++) target[i].v = uint(whole_at(i, -0x80000000l, 0xffffffffl));
        break;
    case GATHER_CORNERS:
        [[unroll]] for (uint i = 0; i < 3; i++) target[i].v = uint(whole_at(i, 0l, int64_t(p.limit) - 1));
        break;
    case GATHER_LABEL:
        Pairs(uint64_t(target)).v = unpackUint2x32(uint64_t(whole_at(0, -0x7fffffffffffffffl - 1, 0x7fffffffffffffffl)));
        break;
    case GATHER_POSE:
        gather_pose();
        break;
    case GATHER_TRANSLATION:
        [[unroll]] for (uint i = 0; i < 3; i++) put(4 * i + 3, shifted(real_at(0, i), i));
        break;
    case GATHER_ROTATION:
        dvec4 q = dvec4(real_at(0, 0), real_at(0, 1), real_at(0, 2), real_at(0, 3));
        gather_rotation(p.limit == 0 ? q.yzwx : q);
        break;
    case GATHER_LENS:
        gather_lens();
        break;
    case GATHER_PLACE:
        gather_place();
    }
}

void main() {
    uint i = thread_index();
    if (i >= p.count) return;
    uint rest = p.first + i, index = 0, length = 1;
    int64_t offset = 0;
    [[unroll]] for (int axis = int(VIEW_RANK) - 1; axis >= 0; axis--) {
        if (p.shape[axis] == 1) continue;
        offset += int64_t(p.strides[axis]) * (rest % p.shape[axis]);
        index += rest % p.shape[axis] * length;
        length *= p.shape[axis];
        rest /= p.shape[axis];
    }
    uint place = p.places != 0 && kind() != GATHER_PLACE ? Words(p.places)[i].v : p.first_place + i * uint(p.place_step);
    if (place == NONE) return;
    source = p.from + uint64_t(offset * number_bytes());
    target = Words(p.to + uint64_t(place) * (4 * element_words()));
    is_faulty = false;
    gather();
    // The fault lies in host memory, so only one lane reports. Its index is kept inverted.
    uint report = subgroupMax(is_faulty ? ~index : 0u);
    if (report != 0 && subgroupElect()) raise_to(Words(p.fault), report);
}

#else

void main() {}

#endif
