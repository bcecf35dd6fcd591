// What a traced ray writes, for each question.

#include "visit_face.glsl"

// What is left of a walk that has ended: as in `Walk`.
struct Ending { float t; float least_t; uint instance; uint triangle; uint count; bool is_done; };

Ending ending() { return Ending(walk.t, walk.least_t, walk.hit_instance, walk.hit_triangle, walk.count, walk.is_done != 0); }

uvec4 record_of(Ending end, Ray ray) {
    if (end.triangle == NONE) return uvec4(0, 0, NONE, NONE);
    Face face = face_at(end.instance, end.triangle);
    return uvec4(floatBitsToUint(uv_of_hit(face, ray)), instance_index(end.instance), primitive_of(face.tree, face.quad));
}

// A path's t is left to its bounce.
Hit hit_of(Ending end, Ray ray, float scale) {
    if (end.triangle == NONE) return no_hit();
    Face face = face_at(end.instance, end.triangle);
    Wide3 weights;
    float t = IS_PATH || end.least_t == end.t ? end.t : meet_face(face, ray, true, false, weights).t;
    return Hit(IS_PATH ? t : unscaled(t, scale), IS_SCENE ? end.instance : NONE, end.triangle, primitive_of(face.tree, face.quad));
}

float transmittance_of(uint halvings) {
    uint whole = halvings >> 24;
    return whole > 125 ? 0.0 : power_of_two(-int(whole)) * exp2(-float(halvings & 0xffffffu) / HALVING);
}

void write_result(uint index, Ending end, Ray ray, float scale) {
    Words word = Words(p.results) + index;
    if (QUESTION == WALK_COUNT || QUESTION == WALK_WINDING) word.v = end.count;
    else if (QUESTION == WALK_ENCLOSED) word.v = uint(end.count == ENCLOSING_PROBES);
    else if (QUESTION == WALK_TRANSMIT) Floats(p.results)[index * p.bands].v = transmittance_of(end.count);
    else if (QUESTION == WALK_PARITY) word.v = uint(end.count / ONE_VOTE == 2);
    else if (QUESTION == WALK_ANY && (p.flags & WRITE_WORD) != 0) word.v = uint(end.triangle != NONE);
    else if (!IS_PATH && (p.flags & WRITE_RECORD) != 0) Quads(p.results)[index].v = record_of(end, ray);
    else store_hit(p.results, index, IS_PATH && !end.is_done ? pending_hit() : hit_of(end, ray, scale));
}
