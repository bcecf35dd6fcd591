// Gives each leaf of a mesh its face's material.

layout(local_size_x = GROUP_SIZE) in;

#include "tree.glsl"

layout(push_constant, scalar) uniform MaterialParams {
    uint64_t leaves;
    uint64_t materials;
    uint count;
} p;

void main() {
    if (thread_index() >= p.count) return;
    Triangles leaf = Triangles(p.leaves) + thread_index();
    leaf.v.marks = leaf.v.marks & 1u | Words(p.materials)[leaf.v.primitive].v << 1;
}
