// The one ray traversal, for each of the `WALK_*` questions.

#include "circle.glsl"
#include "slabs.glsl"
#include "triangle_wide.glsl"

layout(constant_id = 2) const uint QUESTION = WALK_CLOSEST;
// Whether the flags cull, or a face is ignored.
layout(constant_id = 3) const bool IS_FILTERED = false;
layout(constant_id = 4) const bool COUNTS_VISITS = false;
layout(constant_id = 5) const bool IS_PRODUCT = false;

const bool COUNTS_CROSSINGS = QUESTION == WALK_COUNT || QUESTION == WALK_PARITY || QUESTION == WALK_WINDING || QUESTION == WALK_TRANSMIT;
const bool IS_PATH = QUESTION == WALK_PATH;
const bool HAS_ERROR = IS_SCENE || IS_PATH;

// A group is some children of a node: the quad of its first node or leaf, and a word whose top
// byte has the slots left to visit and whose low byte has all slots of that kind.
const uvec2 ROOT = uvec2(0, PENDING);

// A parity test counts along these, in the mesh's space. They avoid the axes and diagonals that
// models are drawn along. Its count holds the parity in bit 0, then rays cast and odd rays.
const vec3 PROBES[3] = vec3[](vec3(1, 0.4142135, 0.7320508), vec3(-0.2360679, -1, 0.6457513),
                              vec3(-0.6055512, 0.3166247, -1));
const uint ONE_PROBE = 2, ONE_VOTE = 8;

// The fixed-point unit of the halvings of light that a ray adds up. Unlike a product, their sum is
// the same in any order.
const float HALVING = float(1 << 24);

// Two hits of a path that lie this share of their coordinates apart are in a sure order.
const float PATH_DOUBT = exp2(-12.0);

// In the scene's space, with the direction multiplied by `scale` and each t divided by it.
Ray ray;
float scale;
// In the space of the tree that the walk is in.
Slabs slabs;
Shear shear;
// How far that ray may be off, on each axis.
vec3 ray_error;
// The same for `shear`, and where its origin is on the ray.
float shear_error;
float shear_start;
uint turns;
uvec2 visits;

// Directions that cover the sphere evenly, as do the first few, and that keep off the axes.
vec3 enclosing_probe(uint probe) {
    uint place = bitfieldReverse(probe) >> 32 - findMSB(ENCLOSING_PROBES);
    float z = 1 - (2 * float(place) + 0.74) / ENCLOSING_PROBES;
    return scaled_direction(vec3(sqrt(1 - z * z) * on_circle((place + 1) * GOLDEN_TURN), z));
}

void aim() {
    if (QUESTION == WALK_ENCLOSED) ray.direction = enclosing_probe(walk.count);
    if (QUESTION == WALK_PARITY) {
        uint probe = walk.count / ONE_PROBE % 4;
        ray.direction = probe == 0 ? PROBES[0] : probe == 1 ? PROBES[1] : PROBES[2];
        if (IS_SCENE && is_in_mesh()) {
            ray.direction = scaled_direction(transform(instance_at(p.tree, walk.instance).v.to_scene, ray.direction));
        }
        // Among instances the ray is just its origin.
        walk.t = is_in_mesh() ? INFINITY : 0;
    }
    // A path's origin has a remainder.
    float error = IS_PATH ? largest(abs(ray.origin)) * exp2(-23.0) : 0.0;
    Moved moved = Moved(ray.origin, ray.direction, vec3(error), ray.origin, 2 * error, 0);
    if (IS_SCENE && is_in_mesh()) moved = move_into(instance_at(p.tree, walk.instance), ray.origin, ray.direction);
    slabs = slabs_of(moved.origin, moved.direction);
    ray_error = moved.error;
    if (!is_in_mesh()) return;
    shear = shear_of(moved.near_origin, moved.direction);
    shear_error = moved.near_error;
    shear_start = moved.start;
}

float doubt_at(float t) { return max(abs(t), largest(abs(ray.origin))) * PATH_DOUBT; }

// Takes the child with this bit out of a group, and returns its quad.
uint take(inout uvec2 group, uint bit, uint quads) {
    group.y ^= bit;
    return group.x + quads * bitCount(group.y & (bit >> 24) - 1);
}

void visit_node() {
    uint quad = take(walk.nodes, nearest_of(slabs, walk.nodes.y), NODE_QUADS);
    if (walk.nodes.y >= PENDING) push(walk.nodes);
    Node node = load_node(tree(), quad);
    float pad = is_in_mesh() ? BOX_PAD : SCENE_PAD;
    uint hits = test_boxes(slabs, node, ray.t_min, IS_PATH ? walk.t + 2 * doubt_at(walk.t) : walk.t, pad, !is_in_mesh(), HAS_ERROR, ray_error);
    uint nodes = node_slots(node), leaves = leaf_slots(node);
    walk.nodes = uvec2(node.first_node, (hits & nodes) * PENDING + nodes);
    walk.leaves = uvec2(node.first_leaf, (hits & leaves) * PENDING + (IS_SCENE ? leaves | ARE_LEAVES : leaves));
    if (COUNTS_VISITS) visits.x++;
}

void enter_instance(uint quad) {
    if (!is_seen(quad)) return;
    if (walk.nodes.y >= PENDING) push(walk.nodes);
    if (walk.leaves.y >= PENDING) push(walk.leaves);
    walk.nodes = ROOT;
    walk.leaves.y = 0;
    walk.instance = quad;
    walk.instance_depth = walk.depth;
    current_tree = tree_of(quad);
    aim();
}

// Ends the walk of a mesh, or casts its next probe. True if the point is found inside.
bool leave_mesh() {
    if (QUESTION == WALK_PARITY) {
        walk.count = (walk.count & ~1u) + (walk.count & 1u) * ONE_VOTE + ONE_PROBE;
        uint odd = walk.count / ONE_VOTE, even = walk.count / ONE_PROBE % 4 - odd;
        if (odd == 2) return true;
        if (even < 2) {
            walk.nodes = ROOT;
            aim();
            return false;
        }
        walk.count = 0;
    }
    if (IS_SCENE) {
        walk.instance = NONE;
        current_tree = p.tree;
        aim();
    }
    return false;
}

bool is_filtered_out(uint quad, bool is_front) {
    if ((p.flags & (is_front ? CULL_FRONT : CULL_BACK)) != 0) return true;
    if ((p.flags & IGNORES_FACE) == 0) return false;
    Words ids = Words(element(FilterSets(p.filters).v.ignore, ray_index, 8));
    return ids[1].v == primitive_of(tree(), quad) && ids[0].v == instance_index(walk.instance);
}

// Of the pieces of a split face, the one whose cell has the hit counts it.
bool is_in_cell(uint quad, uint cell, vec2 uv) {
    vec3 point = point_at(load_corners(tree(), quad), uv);
    return all(greaterThanEqual(point, load_vector(tree(), cell))) && all(lessThan(point, load_vector(tree(), cell + 1)));
}

float unscaled(float t) { return t == 0 ? 0.0 : t * scale; }

// Counts a crossing, and writes it if there is a page with room for it.
void add_crossing(float t, uint quad) {
    if (p.page != 0) {
        Hit hit = Hit(unscaled(t), walk.instance, quad, primitive_of(tree(), quad));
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

// The size of the scene's ray origin in the mesh's units.
float origin_size() {
    float size = largest(abs(ray.origin));
    return IS_SCENE ? size * abs(shear.speed) / largest(abs(ray.direction)) : size;
}

Sheared sheared_at(uint quad) { return load_sheared(shear, tree(), quad, HAS_ERROR ? shear_error : 0.0); }

Estimate estimate_of(Sheared corners) {
    Estimate rough = estimate(shear, corners, IS_SCENE ? shear_start : 0.0, origin_size());
    // An uneven stretch magnifies the errors of the mesh's space.
    bool is_even = !IS_SCENE || (instance_at(p.tree, walk.instance).v.traits & IS_EVEN) != 0;
    rough.is_small = rough.is_small && is_even;
    rough.is_precise = rough.is_precise && is_even;
    return rough;
}

// Whether the ray surely hits the face, well within its interval.
bool is_surely_hit(Estimate rough) {
    return rough.meeting.touches && rough.meeting.t - rough.error > ray.t_min && rough.meeting.t + rough.error < walk.t;
}

// A path starts within a rounding of the face that it left, and must find any other that is as
// near. So its origin has twice the bits, and its hits are ordered by the snapped corners.
void visit_for_path(uint quad, Estimate rough) {
    Paths path = Paths(p.page) + ray_index;
    uvec2 left = path.v.face;
    if (left.y == primitive_of(tree(), quad) && left.x == instance_index(walk.instance)) return;
    Meeting meeting = rough.meeting;
    float doubt = doubt_at(meeting.t), margin = min(abs(meeting.t - ray.t_min), abs(meeting.t - walk.t));
    if (!(meeting.touches && rough.error <= doubt && margin > 4 * doubt)) {
        [[dont_unroll]] for (uint turn = 0; turn < 2; turn++) {
            Wide3 weights;
            Face face = turn == 0 ? face_at(walk.instance, quad) : face_at(walk.hit_instance, walk.hit_triangle);
            Meeting exact = meet(seen_from(path.v.remainder, corners_of(face, true)), ray, weights);
            if (turn == 1) walk.t = exact.t;
            else meeting = Meeting(exact.touches, true, exact.is_front != is_mirrored(face), exact.t);
            if (!exact.touches || walk.hit_triangle == NONE || abs(exact.t - walk.t) > 4 * doubt_at(exact.t)) break;
        }
    }
    if (IS_FILTERED && is_filtered_out(quad, meeting.is_front)) return;
    if (meeting.touches && meeting.t >= ray.t_min && is_better(meeting.t, quad)) keep_hit(meeting.t, quad);
}

// The light is gone at NONE.
void attenuate(uint quad) {
    uint material = min(material_of(tree(), quad), p.table_length - 1);
    float share = Floats(p.table)[3 * p.bands * material].v;
    float halvings = share >= 1 ? 0.0 : share > 1e-37 ? max(-log2(share), 0.0) : 128.0;
    walk.count = share > 1e-37 ? walk.count + min(uint(halvings * HALVING + 0.5), ~walk.count) : NONE;
}

void visit_triangle(uint quad) {
    if (COUNTS_VISITS) visits.y++;
    Sheared corners = sheared_at(quad);
    if (is_surely_missed(corners)) return;
    Estimate rough = estimate_of(corners);
    if (IS_PATH) {
        visit_for_path(quad, rough);
        return;
    }
    Meeting meeting = rough.meeting;
    bool is_beyond = meeting.t + rough.error < ray.t_min || meeting.t - rough.error > walk.t;
    if (meeting.touches && is_beyond) return;
    uint cell = COUNTS_CROSSINGS ? Triangles(quad_address(tree(), quad)).v.cell : NONE;
    if (!meeting.touches || cell != NONE) {
        Wide3 weights;
        Meeting exact = meet_exactly(face_at(walk.instance, quad), ray, rough.is_small, weights);
        if (!exact.touches || cell != NONE && !is_in_cell(quad, cell, uv_of(weights))) return;
        if (!meeting.touches) meeting = exact;
    }
    bool gives_t = QUESTION == WALK_CLOSEST || p.page != 0 || QUESTION == WALK_ANY && (p.flags & (WRITE_RECORD | WRITE_WORD)) == 0;
    if (rough.meeting.touches && !rough.is_precise && (gives_t || !is_surely_hit(rough))) {
        meeting.t = meet_plane(corners_of(face_at(walk.instance, quad), false), ray);
    }
    float t = meeting.t;
    // False for NaN.
    if (!(t >= ray.t_min && t <= walk.t)) return;
    if (IS_FILTERED && is_filtered_out(quad, meeting.is_front)) return;
    if (!COUNTS_CROSSINGS) {
        if (is_better(t, quad)) keep_hit(t, quad);
    } else if (t < walk.t && meeting.crosses) {
        if (QUESTION == WALK_PARITY) walk.count ^= 1u;
        else if (QUESTION == WALK_WINDING) walk.count += meeting.is_front ? NONE : 1;
        else if (QUESTION == WALK_TRANSMIT) attenuate(quad);
        else add_crossing(t, quad);
    }
}

// After a hit, casts the next of the probes. True if none is left.
bool is_enclosed() {
    if (++walk.count == ENCLOSING_PROBES) return true;
    restart_walk(ROOT, INFINITY, walk.count, false);
    aim();
    return false;
}

bool can_go_on() { return turns < TURNS && has_room(3); }

// True if the walk ends within `more_turns` and its stack.
bool traverse(uint more_turns) {
    for (uint end = min(turns + more_turns, TURNS); turns < end && has_room(3); turns++) {
        if (walk.leaves.y < PENDING) {
            if (walk.nodes.y < PENDING) {
                if (is_in_mesh() && walk.depth == walk.instance_depth && leave_mesh()) return true;
                if (walk.nodes.y < PENDING) {
                    if (walk.depth == 0) return true;
                    uvec2 group = pop();
                    if (IS_SCENE && (group.y & ARE_LEAVES) != 0) walk.leaves = group;
                    else walk.nodes = group;
                }
            }
            if (!IS_SCENE || walk.leaves.y < PENDING) visit_node();
        }
        if (walk.leaves.y >= PENDING) {
            // Each triangle is tested whatever the others gave, so their order does not matter.
            uint lowest = walk.leaves.y & ~(walk.leaves.y - PENDING);
            if (is_in_mesh()) visit_triangle(take(walk.leaves, lowest, TRIANGLE_QUADS));
            else enter_instance(take(walk.leaves, nearest_of(slabs, walk.leaves.y), INSTANCE_QUADS));
            if (QUESTION == WALK_ANY && walk.hit_triangle != NONE) return true;
            if (QUESTION == WALK_ENCLOSED && walk.hit_triangle != NONE && is_enclosed()) return true;
            if (QUESTION == WALK_TRANSMIT && walk.count == NONE) return true;
        }
    }
    return false;
}

// Scales an end of the interval. One that is not zero stays so.
float scaled(float t) {
    float result = t * power_of_two(-exponent_of(scale));
    return t > 0 ? max(result, 1.175494351e-38) : result;
}

// A t before any hit. Box tests lose precision as t_min grows, so it is not left far behind that.
float earliest_t(Node root) {
    return -2 * (1 + SCENE_PAD) * (largest(abs(root.origin - ray.origin)) + 256 * largest(root.step));
}

// A ray that starts beyond this may overflow box tests, and so pass them all.
const float REMOTE = exp2(80.0);

// A box test for a remote ray, at a scale where it does not overflow.
bool passes_by(Node root) {
    const float SCALE = exp2(-64.0);
    vec3 low = root.origin * SCALE - ray.origin * SCALE, size = root.step * (256 * SCALE);
    float pad = (largest(abs(low)) + largest(size)) * 2 * SCENE_PAD;
    vec3 inverse = slabs_of(ray.origin, ray.direction).inverse;
    vec3 a = (low - pad) * inverse, b = (low + size + pad) * inverse;
    return is_finite(vec3(pad)) && max(largest(min(a, b)), ray.t_min * SCALE) > smallest(max(a, b));
}

bool is_below_horizon() {
    if (!IS_PRODUCT || (p.flags & SKIP_BELOW_HORIZON) == 0) return false;
    return clamped_cosine(ray.direction, load_point(p.rays, p.product, ray_index).direction) == 0;
}

// False if the ray can hit nothing.
bool load_scaled_ray() {
    ray = IS_PRODUCT ? join_ray(p.rays, p.product, ray_index) : load_ray(p.rays, ray_index);
    if (is_below_horizon()) ray.t_max = ray.t_min;
    if (QUESTION == WALK_PARITY || QUESTION == WALK_ENCLOSED) ray = Ray(ray.origin, 0, PROBES[0], INFINITY);
    if (QUESTION == WALK_WINDING) ray = Ray(ray.origin, 0, vec3(0, 0, 1), INFINITY);
    bool is_valid = is_finite(ray.origin) && is_finite(ray.direction) && !is_nan(ray.t_min) && !is_nan(ray.t_max) &&
                    exponent_of(largest(abs(ray.direction))) > -127 && ray.t_min < ray.t_max && ray_mask != 0 &&
                    p.tree != 0;
    scale = unit_scale(ray.direction);
    ray = Ray(ray.origin, scaled(ray.t_min), scaled_direction(ray.direction), scaled(ray.t_max));
    bool is_remote = max(largest(abs(ray.origin)), ray.t_min) > REMOTE;
    if (is_valid && (ray.t_min < 0 || is_remote)) {
        Node root = load_node(p.tree, 0);
        float earliest = earliest_t(root);
        if (earliest > ray.t_min) ray.t_min = earliest;
        is_valid = !(is_remote && passes_by(root));
    }
    return is_valid;
}

void write_record() {
    uvec4 record = uvec4(0, 0, NONE, NONE);
    if (walk.hit_triangle != NONE) {
        Face face = face_at(walk.hit_instance, walk.hit_triangle);
        vec2 uv = IS_SCENE ? uv_of_hit(face, ray) : uv_of_hit(face, ray, shear, 0.0);
        record = uvec4(floatBitsToUint(uv), instance_index(walk.hit_instance), primitive_of(face.tree, face.quad));
    }
    Quads(p.results)[ray_index].v = record;
}

float transmittance() {
    uint whole = walk.count >> 24;
    return whole > 125 ? 0.0 : power_of_two(-int(whole)) * exp2(-float(walk.count & 0xffffffu) / HALVING);
}

void write_result() {
    if (QUESTION == WALK_COUNT || QUESTION == WALK_WINDING) Words(p.results)[ray_index].v = walk.count;
    else if (QUESTION == WALK_ENCLOSED) Words(p.results)[ray_index].v = uint(walk.count == ENCLOSING_PROBES);
    else if (QUESTION == WALK_TRANSMIT) Floats(p.results)[ray_index * p.bands].v = transmittance();
    else if (IS_PATH) store_hit(p.results, ray_index, walk.is_done != 0 ? best_hit(unscaled(walk.t)) : pending_hit());
    else if (QUESTION == WALK_PARITY) Words(p.results)[ray_index].v = uint(walk.count / ONE_VOTE == 2);
    else if (QUESTION == WALK_ANY && (p.flags & WRITE_WORD) != 0) Words(p.results)[ray_index].v = uint(walk.hit_triangle != NONE);
    else if ((p.flags & WRITE_RECORD) != 0) write_record();
    else store_hit(p.results, ray_index, best_hit(unscaled(walk.t)));
}
