// The Morton grid: a cube of 2^GRID_BITS cells a side, whose size is a power of two. Cells are
// found in integers, so a small object near zero keeps its detail in a vast scene.

#include "build.glsl"

struct Grid {
    // Cells in a unit of length, and the inverse of the cube's side.
    float density;
    float scale;
    i64vec3 first;
};

i64vec3 whole_cells(vec3 position, float density) {
    return i64vec3(clamp(position * density, -4e18, 4e18));
}

Grid load_grid(uint64_t survey) {
    Box bounds = surveyed_bounds(survey);
    int exponent = max(exponent_of(largest(half_size(bounds))) + 2, -80);
    float density = power_of_two(int(GRID_BITS) - exponent);
    return Grid(density, power_of_two(-exponent), whole_cells(bounds.low, density));
}

u64vec3 cell_of(Grid grid, vec3 position) {
    i64vec3 cell = whole_cells(position, grid.density) - grid.first;
    return u64vec3(clamp(cell, i64vec3(0), i64vec3((1l << GRID_BITS) - 1)));
}

// -1 for zero.
int highest_bit(uint64_t x) {
    uint high = uint(x >> 32);
    return high != 0 ? findMSB(high) + 32 : findMSB(uint(x));
}

// The highest bit in which two cells differ, and on which axis; x comes first in a code.
int first_difference(u64vec3 a, u64vec3 b, out uint axis) {
    int x = highest_bit(a.x ^ b.x), y = highest_bit(a.y ^ b.y), z = highest_bit(a.z ^ b.z);
    int bit = max(max(x, y), z);
    axis = bit == x ? 0 : bit == y ? 1 : 2;
    return bit;
}

// The coarsest grid plane that cuts the box. Returns its bit, or -1 if there is none.
int coarsest_plane(Grid grid, Box box, out uint axis, out float plane) {
    u64vec3 low = cell_of(grid, box.low);
    u64vec3 high = max(cell_of(grid, box.high), low + 1) - 1;
    int bit = first_difference(low, high, axis);
    i64vec3 planes = i64vec3(high >> max(bit, 0) << max(bit, 0)) + grid.first;
    plane = float(axis == 0 ? planes.x : axis == 1 ? planes.y : planes.z) / grid.density;
    return bit;
}
