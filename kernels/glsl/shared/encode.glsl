// Writes a wide node, with eight lanes for its eight slots.

#include "build.glsl"

// The part of a step that each plane leaves for rounding (see planes_of).
const float PLANE_ROOM = 1.0 / 64;

uint own_slot() { return gl_SubgroupInvocationID % WIDTH; }

uint or_over_slots(uint bits) {
    [[unroll]] for (uint step = 1; step < WIDTH; step *= 2) bits |= subgroupShuffleXor(bits, step);
    return bits;
}

Box join_over_slots(Box box) {
    [[unroll]] for (uint step = 1; step < WIDTH; step *= 2) {
        box = join(box, Box(subgroupShuffleXor(box.low, step), subgroupShuffleXor(box.high, step)));
    }
    return box;
}

// Rounds planes `outward`, -1 or 1, and gathers the bytes of four slots.
uvec3 pack_planes(vec3 planes, float outward) {
    vec3 alone = clamp(outward * ceil(outward * planes + PLANE_ROOM), 0.0, 255.0);
    vec3 fraction = subgroupShuffleXor(alone, 1) * (own_slot() % 2) / 256;
    uvec3 words = uvec3(clamp(outward * ceil(outward * (planes - fraction) + PLANE_ROOM), 0.0, 255.0)) << 8 * (own_slot() % 4);
    words |= subgroupShuffleXor(words, 1);
    return words | subgroupShuffleXor(words, 2);
}

// Every lane calls this; `exists` says whether there is a node to write. Returns the node's box.
Box encode_node(bool exists, uint64_t address, Box child, uvec2 slots, uvec2 firsts) {
    Box box = join_over_slots(child);

    // A walk's rounding errors grow with the largest offset from the ray's origin to the node, which
    // is at most that to the node's origin plus the node's size. The walk pads for the first term
    // (see slabs.glsl). Here we pad for the second, and as much again for our own rounding.
    float pad = max(largest(half_size(box)) * exp2(-17.0), 1e-30);
    // The origin lies over a step further out, which leaves room for any plane's fraction.
    vec3 origin = box.low - (1.01 * pad + half_size(box) / 124 + abs(box.low) * exp2(-22.0));
    vec3 reach = box.high - origin + pad;
    // The slot masks replace the step's low byte, so round it up past that.
    uvec3 step_bits = (floatBitsToUint(reach / 254.9) + 256 & ~255u) | uvec3(slots, 0);
    vec3 step = uintBitsToFloat(step_bits);
    vec3 low = (child.low - origin - pad) / step, high = (child.high - origin + pad) / step;
    uvec3 lows = pack_planes(low, -1), highs = pack_planes(high, 1);

    uvec3 later_lows = subgroupShuffleXor(lows, 4), later_highs = subgroupShuffleXor(highs, 4);
    if (exists && own_slot() == 0) {
        Quads at = Quads(address);
        at[0].v = uvec4(floatBitsToUint(origin), firsts.x);
        at[1].v = uvec4(step_bits, firsts.y);
        at[2].v = uvec4(lows, highs.x);
        at[3].v = uvec4(highs.yz, later_lows.xy);
        at[4].v = uvec4(later_lows.z, later_highs);
    }
    return box;
}

void store_triangle(uint64_t address, mat3 corners, uvec3 primitive_cell_first) {
    mat3 axes = transpose(corners);
    [[unroll]] for (uint axis = 0; axis < 3; axis++) {
        Quads(address)[axis].v = uvec4(floatBitsToUint(axes[axis]), primitive_cell_first[axis]);
    }
}

void store_instance(uint64_t address, uint64_t instances, uint item) {
    Quads from = Quads(uint64_t(Instances(instances) + item));
    [[unroll]] for (uint i = 0; i < INSTANCE_QUADS; i++) Quads(address)[i].v = from[i].v;
}

// The area of a box over that of one about it.
float share_of(Box part, Box whole) {
    float scale = unit_scale(half_size(whole));
    float share = area_of(part, scale) / max(area_of(whole, scale), 1e-30);
    return share > 0 ? min(share, 1.0) : 0.0;
}

uint64_t fixed_cost(float cost) { return uint64_t(cost * float(1u << COST_FRACTION_BITS)); }
