// One pass of a merge sort of each ray's crossings: joins pairs of sorted runs. A crossing's new
// place is its place in its own run, and its rank in the other.
layout(local_size_x = GROUP_SIZE) in;

#include "page.glsl"

// Room that the walk left empty sorts last, and stays where it is.
uvec3 key_of(Crossing crossing) {
    return crossing.ray == NONE ? uvec3(NONE) : uvec3(ordered_bits(crossing.hit.t), crossing.instance_index, crossing.hit.primitive);
}

uint place_of(uint i, Crossing own) {
    uint start = page_rooms(p.page)[own.ray].v, end = page_rooms(p.page)[own.ray + 1].v;
    uint pair = start + (i - start) / (2 * p.run) * (2 * p.run), middle = min(pair + p.run, end);
    bool is_second = i >= middle;
    uint low = is_second ? pair : middle, high = is_second ? middle : min(middle + p.run, end);
    for (uint turn = 0; turn < 32 && low < high; turn++) {
        uint probe = low + (high - low) / 2;
        uvec3 other = key_of(Crossings(p.from)[probe].v);
        if (is_second ? !is_before(key_of(own), other) : is_before(other, key_of(own))) low = probe + 1;
        else high = probe;
    }
    return low + i - middle;
}

void main() {
    uint i = thread_index();
    if (i >= p.count) return;
    Crossing own = Crossings(p.from)[i].v;
    Crossings(p.to)[own.ray == NONE ? i : place_of(i, own)].v = own;
}
