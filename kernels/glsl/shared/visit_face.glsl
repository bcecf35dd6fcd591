// What a walk does at a face, for each question.
//
// Most faces are decided by bounds on t in f32. The rest are `settle`d by their one true verdict,
// as is a hit's t when the walk ends. So no answer depends on the order of the faces.

#include "aside.glsl"

// The fixed-point unit of the halvings of light that a ray adds up. Unlike a product, their sum is
// the same in any order.
const float HALVING = float(1 << 24);

bool is_culled(bool is_front) { return IS_FILTERED && (p.flags & (is_front ? CULL_FRONT : CULL_BACK)) != 0; }

bool is_skipped(uint quad) {
    return SKIPS_FACE && kept_skipped().y == primitive_of(tree(), quad) && kept_skipped().x == instance_index(walk.instance);
}

// Whether this is a piece of the face that has the best hit.
bool is_best(uint quad) {
    if (walk.hit_triangle == NONE || IS_SCENE && walk.instance != walk.hit_instance) return false;
    return primitive_of(tree(), quad) == primitive_of(tree(), walk.hit_triangle);
}

uint cell_of(uint quad) { return COUNTS_CROSSINGS ? Triangles(quad_address(tree(), quad)).v.cell : NONE; }

// Of the pieces of a split face, the one whose cell has the hit counts it.
bool is_in_cell(uint quad, uint cell, vec2 uv) {
    vec3 point = point_at(load_corners(tree(), quad), uv);
    return all(greaterThanEqual(point, load_vector(tree(), cell))) && all(lessThan(point, load_vector(tree(), cell + 1)));
}

// Counts a crossing, and writes it if there is a page with room for it.
void add_crossing(float t, uint quad) {
    if (p.page != 0) {
        Hit hit = Hit(unscaled(t, kept_scale()), walk.instance, quad, primitive_of(tree(), quad));
        uvec3 key = uvec3(ordered_bits(hit.t), instance_index(walk.instance), hit.primitive);
        Pages page = Pages(p.page);
        if (ray_index == 0 && (is_before(key, page.v.from) || !is_before(key, page.v.to))) return;
        if (p.crossings != 0) {
            Words room = page_rooms(p.page) + ray_index;
            if (walk.count < room[1].v - room[0].v) {
                Crossings(p.crossings)[room[0].v + walk.count].v = Crossing(hit, key.y, ray_index, uvec2(0));
            }
        }
    }
    if (walk.count != NONE) walk.count++;
}

// The light is gone at NONE.
void attenuate(uint quad) {
    uint material = min(material_of(tree(), quad), p.table_length - 1);
    float share = Floats(p.table)[3 * p.bands * material].v;
    float halvings = share >= 1 ? 0.0 : share > 1e-37 ? max(-log2(share), 0.0) : 128.0;
    walk.count = share > 1e-37 ? walk.count + min(uint(halvings * HALVING + 0.5), ~walk.count) : NONE;
}

void count_crossing(float t, uint quad, bool is_front) {
    if (QUESTION == WALK_PARITY) walk.count ^= 1u;
    else if (QUESTION == WALK_WINDING) walk.count += is_front ? NONE : 1;
    else if (QUESTION == WALK_TRANSMIT) attenuate(quad);
    else add_crossing(t, quad);
}

Meeting verdict_on(Face face, bool needs_weights, out Wide3 weights) {
    Ray ray = scene_ray();
    if (!IS_PATH) return meet_face(face, ray, false, needs_weights, weights);
    Meeting meeting = meet_on_path(face, ray, Paths(p.page)[ray_index].v.remainder);
    meeting.is_front = meeting.is_front != is_mirrored(face);
    return meeting;
}

// A face can only be compared with a best hit that is settled. So if that is not, this settles it
// in the face's place and returns false.
bool settle(uint quad) {
    bool is_of_best = KEEPS_NEAREST && walk.least_t != walk.t;
    uint cell = cell_of(quad);
    Wide3 weights;
    Face face = face_at(is_of_best ? walk.hit_instance : walk.instance, is_of_best ? walk.hit_triangle : quad);
    if (IS_SCENE) set_aside(quad);
    Meeting meeting = verdict_on(face, cell != NONE, weights);
    if (IS_SCENE) quad = take_back();
    if (is_of_best) {
        walk.t = walk.least_t = meeting.t < walk.t ? meeting.t : walk.t;
        return false;
    }
    // False for NaN.
    if (!(meeting.touches && meeting.t >= t_min) || is_culled(meeting.is_front)) return true;
    if (!COUNTS_CROSSINGS) {
        if (is_better(meeting.t, quad)) keep_hit(meeting.t, meeting.t, quad);
    } else if (meeting.t < walk.t && meeting.crosses && (cell == NONE || is_in_cell(quad, cell, uv_of(weights)))) {
        count_crossing(meeting.t, quad, meeting.is_front);
    }
    return true;
}

// False if the face has to be settled.
bool try_face(uint quad) {
    Sheared corners = load_sheared(shear, tree(), quad);
    if (is_surely_missed(corners) || is_skipped(quad)) return true;
    if (!is_surely_touched(corners)) return false;
    vec2 t = bounds_of_t(shear, corners);
    if (t.y < t_min || t.x > walk.t || is_culled(is_front(shear, corners))) return true;
    bool is_sure = t.x > t_min && t.y < (COUNTS_CROSSINGS ? walk.t : walk.least_t);
    if (COUNTS_CROSSINGS) {
        is_sure = is_sure && p.page == 0 && cell_of(quad) == NONE;
        if (is_sure) count_crossing(t.x, quad, is_front(shear, corners));
        return is_sure;
    }
    if (is_sure) keep_hit(t.x, t.y, quad);
    return is_sure || is_best(quad);
}

// False if the face needs another visit.
bool visit_face(uint quad) {
    if (try_face(quad)) return true;
    bool is_done = settle(quad);
    // Aiming again leaves the aim's registers to the wide numbers meanwhile.
    aim(true);
    return is_done;
}
