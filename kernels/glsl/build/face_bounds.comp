// Surveys the bounds of all faces, and the number and sizes of those that can be hit. Without faces,
// it surveys the vertices.

layout(local_size_x = GROUP_SIZE) in;

#include "faces.glsl"
#include "survey.glsl"

void main() {
    begin_survey();
    [[unroll]] for (uint turn = 0; turn < FACES_PER_THREAD; turn++) {
        uint face = (group_index() * FACES_PER_THREAD + turn) * GROUP_SIZE + local_index();
        if (face >= p.count) continue;
        vec3 vertex = p.faces == 0 ? Vectors(p.vertices)[face].v : vec3(0);
        mat3 corners = p.faces == 0 ? mat3(vertex, vertex, vertex) : face_corners(p.vertices, p.faces, face);
        if (is_live(corners) || p.keeps_all != 0) add_to_survey(box_of(corners));
        else survey_box = join(survey_box, box_of(corners));
    }
    end_survey(p.survey);
}
