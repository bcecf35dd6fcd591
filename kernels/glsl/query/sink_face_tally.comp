// Adds each hit to its face's count, in a tally that has one for every face.
layout(local_size_x = GROUP_SIZE) in;

#include "ray.glsl"
#include "tree.glsl"

layout(push_constant, scalar) uniform FaceTallyParams {
    uint64_t tree;
    uint64_t hits;
    uint64_t counts;
    uint64_t face_count;
    Column first_faces;
    uint count;
    uint flags;
} p;

void main() {
    uint i = thread_index();
    if (i >= p.count) return;
    Hit hit = load_hit(p.hits, i);
    if (hit.triangle == NONE) return;
    uint instance = (p.flags & OF_SCENE) != 0 ? instance_at(p.tree, hit.instance).v.index : 0;
    uint64_t face = value_of_instance(p.first_faces, instance) + hit.primitive;
    if (face < p.face_count) add_wide(p.counts + 8 * face, 1);
}
