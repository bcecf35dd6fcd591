// Writes a leaf for each face that stays whole, and lists the pieces of the others.

layout(local_size_x = GROUP_SIZE) in;

#include "faces.glsl"
#include "reserve.glsl"

void main() {
    uint face = thread_index(), count = 0;
    mat3 corners = mat3(0);
    if (face < p.count) corners = face_corners(p.vertices, p.faces, face);
    if (is_live(corners) || p.keeps_all != 0 && face < p.count) {
        count = 1;
        uint64_t total = packUint2x32(Surveys(p.survey).v.priority);
        if (total != 0) {
            float share = float(split_priority(load_grid(p.survey), corners)) / float(total);
            count += min(uint(share * float(p.budget)), MAX_PIECES - 1);
        }
    }

    uvec2 totals;
    uint64_t counters = p.survey + SURVEY_COUNTS;
    uvec2 first = reserve(counters, counters + 4, uvec2(count, count > 1 ? count : 0), totals);
    // The shares add up to at most 1 but for rounding. If they do not fit, the host sees it.
    if (first.x + count > p.count + p.budget || first.y + count > 2 * p.budget && count > 1) return;
    if (count == 1) {
        Box box = box_of(corners);
        store_leaf(leaf_address(p.leaves, first.x), Leaf(box.low, face, box.high, NONE));
        return;
    }
    for (uint i = 0; i < count; i++) Quads(p.pieces)[first.y + i].v = uvec4(first.x + i, face, i, count);
}
