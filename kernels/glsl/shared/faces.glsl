// The parameters of the passes that turn faces into leaves, and which faces to split.

#include "grid.glsl"

layout(push_constant, scalar) uniform FaceParams {
    uint64_t vertices;
    uint64_t faces;
    uint64_t survey;
    uint64_t leaves;
    uint64_t pieces;
    uint64_t cells;
    uint count;
    uint budget;
    uint keeps_all;
} p;

// Twice the area of the face's shadows along the axes, which is at most that of its box's sides.
float shadows_of(mat3 corners, float scale) {
    vec3 shadows = abs(cross((corners[1] - corners[0]) * scale, (corners[2] - corners[0]) * scale));
    return shadows.x + shadows.y + shadows.z;
}

// How much a face gains from splitting (Karras and Aila 2013): the cube root of its box's wasted
// area times the size of the coarsest grid cell that it straddles. It is under 2^23.
uint split_priority(Grid grid, mat3 corners) {
    Box box = box_of(corners);
    uint axis;
    float plane;
    int bit = coarsest_plane(grid, box, axis, plane);
    float waste = 2 * area_of(box, grid.scale) - shadows_of(corners, grid.scale);
    if (bit < 0 || !(waste > 0)) return 0;
    return min(uint(exp2((log2(waste) + float(bit - int(GRID_BITS))) / 3 + 22)), 1u << 23);
}
