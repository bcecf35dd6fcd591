// Surveys the faces that can be hit: their bounds, number and sizes.

layout(local_size_x = GROUP_SIZE) in;

#include "faces.glsl"
#include "survey.glsl"

void main() {
    begin_survey();
    [[unroll]] for (uint turn = 0; turn < FACES_PER_THREAD; turn++) {
        uint face = (group_index() * FACES_PER_THREAD + turn) * GROUP_SIZE + local_index();
        if (face >= p.count) continue;
        mat3 corners = face_corners(p.vertices, p.faces, face);
        if (is_live(corners)) add_to_survey(box_of(corners));
    }
    end_survey(p.survey);
}
