// Sums the faces' split priorities, so that the budget can be shared out.

layout(local_size_x = GROUP_SIZE) in;

#include "faces.glsl"

shared uint total;

void main() {
    if (local_index() == 0) total = 0;
    barrier();
    uint face = thread_index(), priority = 0;
    if (face < p.count) {
        mat3 corners = face_corners(p.vertices, p.faces, face);
        if (is_live(corners)) priority = split_priority(load_grid(p.survey), corners);
    }
    priority = subgroupAdd(priority);
    if (subgroupElect()) atomicAdd(total, priority);
    barrier();
    if (local_index() == 0) add_wide(p.survey + SURVEY_PRIORITY, total);
}
