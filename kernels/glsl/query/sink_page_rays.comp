// Writes each ray's number of hits in a page or, with a `run` of 2 words, where its hits end among all.
layout(local_size_x = GROUP_SIZE) in;

#include "page.glsl"

void main() {
    uint i = thread_index();
    if (i >= p.count) return;
    uint start = page_rooms(p.page)[i].v, end = min(page_rooms(p.page)[i + 1].v, p.capacity);
    if (p.run == 2) Pairs(p.to)[i].v = unpackUint2x32(p.hits_before + end);
    else Words(p.to)[i].v = end - start;
}
