// Sums the faces' split priorities, so that the budget can be shared out, and surveys the thin ones.

layout(local_size_x = GROUP_SIZE) in;

#include "faces.glsl"

// A face is thin if its box has this many times the area of its shadows.
const float THINNESS = 16;

shared uint totals[3];

void main() {
    if (local_index() < 3) totals[local_index()] = 0;
    barrier();
    uint face = thread_index();
    uvec3 own = uvec3(0);
    mat3 corners = face < p.count ? face_corners(p.vertices, p.faces, face) : mat3(0);
    if (is_live(corners)) {
        Grid grid = load_grid(p.survey);
        own.x = split_priority(grid, corners);
        float area = area_of(box_of(corners), grid.scale);
        if (area > THINNESS * shadows_of(corners, grid.scale)) {
            float share = area / area_of(surveyed_bounds(p.survey), grid.scale);
            own.yz = uvec2((share < 1 ? share : 1.0) * float(1u << THIN_FRACTION_BITS), 1);
        }
    }
    own = subgroupAdd(own);
    if (subgroupElect()) {
        [[unroll]] for (uint i = 0; i < 3; i++) atomicAdd(totals[i], own[i]);
    }
    barrier();
    uint i = local_index(), offset = i == 0 ? SURVEY_PRIORITY : i == 1 ? SURVEY_THIN_AREA : SURVEY_THIN_FACES;
    if (i < 3 && totals[i] != 0) add_wide(p.survey + offset, totals[i]);
}
