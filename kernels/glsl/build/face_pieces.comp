// Finds the box and the cell of each piece of a split face, by halving the face along grid planes
// (Karras and Aila 2013) and following one side.

layout(local_size_x = GROUP_SIZE) in;

#include "faces.glsl"

// The box of the part of the face on one side of a plane: below it for side -1, above for 1.
Box clip(mat3 corners, vec3 axis, float plane, float side) {
    Box box = no_box();
    [[unroll]] for (uint i = 0; i < 3; i++) {
        vec3 a = corners[i], b = corners[(i + 1) % 3];
        float from = (dot(a, axis) - plane) * side, to = (dot(b, axis) - plane) * side;
        if (from >= 0) box = join(box, Box(a, a));
        if (from >= 0 != to >= 0) {
            vec3 cut = a + (b - a) * clamp(from / (from - to), 0.0, 1.0);
            box = join(box, Box(cut, cut));
        }
    }
    return box;
}

Box padded_within(Box box, vec3 pad, Box outer) {
    return Box(clamp(box.low - pad, outer.low, outer.high), clamp(box.high + pad, outer.low, outer.high));
}

void main() {
    uint id = thread_index();
    if (id >= p.count) return;
    Piece piece = Pieces(p.pieces)[id].v;
    mat3 corners = face_corners(p.vertices, p.faces, piece.face);
    Grid grid = load_grid(p.survey);
    Box box = box_of(corners), cell = Box(vec3(-INFINITY), vec3(INFINITY));

    // A point interpolated on the face, here or by a walk that looks for its cell, is off by under
    // 2^-21 of the face's size and 2^-23 of its coordinates. Pieces overlap by twice that.
    vec3 size = box.high - box.low;
    vec3 slack = size * exp2(-20.0) + max(abs(box.low), abs(box.high)) * exp2(-22.0);
    uint index = piece.index, count = piece.count;
    for (uint turn = 0; turn < MAX_PIECES && count > 1; turn++) {
        // The overlap would make the last cut the coarsest plane again.
        Box inner = Box(box.low + 4 * slack, max(box.high - 4 * slack, box.low + 4 * slack));
        uint k;
        float plane;
        coarsest_plane(grid, inner, k, plane);
        bvec3 on_axis = equal(uvec3(k), uvec3(0, 1, 2));
        vec3 axis = vec3(on_axis);
        plane = clamp(plane, dot(box.low, axis), dot(box.high, axis));
        Box below = padded_within(clip(corners, axis, plane + dot(slack, axis), -1), slack, box);
        Box above = padded_within(clip(corners, axis, plane - dot(slack, axis), 1), slack, box);

        float below_size = largest(half_size(below)), above_size = largest(half_size(above));
        float share = below_size / (below_size + above_size);
        uint below_count = clamp(uint(share > 0 ? share * float(count) + 0.5 : 0.0), 1, count - 1);
        if (index < below_count) {
            box = below;
            cell.high = mix(cell.high, min(cell.high, plane), on_axis);
            count = below_count;
        } else {
            box = above;
            cell.low = mix(cell.low, max(cell.low, plane), on_axis);
            index -= below_count;
            count -= below_count;
        }
    }

    // A hit's rounding error grows with the whole face, however small the piece (see slabs.glsl).
    vec3 pad = max(vec3(largest(size) * exp2(-19.0)), slack);
    box = Box(min(box.low, box.high) - pad, max(box.low, box.high) + pad);
    uint item = piece.face | (piece.index > 0 ? LATER_PIECE : 0);
    store_leaf(leaf_address(p.leaves, piece.leaf), Leaf(box.low, item, box.high, id));
    store_leaf(leaf_address(p.cells, id), Leaf(cell.low, 0, cell.high, 0));
}
