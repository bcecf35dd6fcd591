// The one ray traversal: closest hit, any hit, crossings, and whether a point is inside.

#include "slabs.glsl"
#include "triangle_wide.glsl"

layout(constant_id = 2) const uint QUESTION = WALK_CLOSEST;
// Whether the flags cull, or a face is ignored.
layout(constant_id = 3) const bool IS_FILTERED = false;
layout(constant_id = 4) const bool COUNTS_VISITS = false;
layout(constant_id = 5) const bool IS_PRODUCT = false;

const bool COUNTS_CROSSINGS = QUESTION == WALK_COUNT || QUESTION == WALK_INSIDE;

// A group is some children of a node: the quad of its first node or leaf, and a word whose top
// byte has the slots left to visit and whose low byte has all slots of that kind.
const uvec2 ROOT = uvec2(0, PENDING);

// An inside test counts along these, in the mesh's space. They avoid the axes and diagonals that
// models are drawn along. Its count holds the parity in bit 0, then rays cast and odd rays.
const vec3 PROBES[3] = vec3[](vec3(1, 0.4142135, 0.7320508), vec3(-0.2360679, -1, 0.6457513),
                              vec3(-0.6055512, 0.3166247, -1));
const uint ONE_PROBE = 2, ONE_VOTE = 8;

// In the scene's space, with the direction multiplied by `scale` and each t divided by it.
Ray ray;
float scale;
// In the space of the tree that the walk is in.
Slabs slabs;
Shear shear;
// How far that ray may be off, on each axis.
vec3 ray_error;
uint turns;
uvec2 visits;

void aim() {
    if (QUESTION == WALK_INSIDE) {
        uint probe = walk.count / ONE_PROBE % 4;
        ray.direction = probe == 0 ? PROBES[0] : probe == 1 ? PROBES[1] : PROBES[2];
        if (IS_SCENE && is_in_mesh()) {
            ray.direction = scaled_direction(transform(instance_at(p.tree, walk.instance).v.to_scene, ray.direction));
        }
        // Among instances the ray is just its origin.
        walk.t = is_in_mesh() ? INFINITY : 0;
    }
    vec3 origin = ray.origin, direction = ray.direction;
    ray_error = vec3(0);
    if (IS_SCENE && is_in_mesh()) ray_error = move_into(instance_at(p.tree, walk.instance), origin, direction);
    slabs = slabs_of(origin, direction);
    if (is_in_mesh()) shear = shear_of(origin, direction);
}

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
    uint hits = test_boxes(slabs, node, ray.t_min, walk.t, pad, !is_in_mesh(), ray_error);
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
    if (QUESTION == WALK_INSIDE) {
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

void visit_triangle(uint quad) {
    if (COUNTS_VISITS) visits.y++;
    Sheared corners = load_sheared(shear, tree(), quad, IS_SCENE ? 2 * largest(ray_error) : 0.0);
    if (is_surely_missed(corners)) return;
    Meeting meeting = meet_roughly(shear, corners, origin_size());
    // An uneven stretch magnifies the errors of the mesh's space.
    bool is_settled = meeting.touches && !(IS_SCENE && (instance_at(p.tree, walk.instance).v.traits & IS_EVEN) == 0);
    uint cell = COUNTS_CROSSINGS ? Triangles(quad_address(tree(), quad)).v.cell : NONE;
    if (!is_settled || cell != NONE) {
        Wide3 weights;
        Meeting exact = meet_exactly(face_at(walk.instance, quad), ray, weights);
        if (!exact.touches || cell != NONE && !is_in_cell(quad, cell, uv_of(weights))) return;
        if (!is_settled) meeting = exact;
    }
    float t = meeting.t;
    // False for NaN.
    if (!(t >= ray.t_min && t <= walk.t)) return;
    if (IS_FILTERED && is_filtered_out(quad, meeting.is_front)) return;
    if (!COUNTS_CROSSINGS) {
        if (is_better(t, quad)) keep_hit(t, quad);
    } else if (t < walk.t && meeting.crosses) {
        if (QUESTION == WALK_INSIDE) walk.count ^= 1u;
        else add_crossing(t, quad);
    }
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

// False if the ray can hit nothing.
bool load_scaled_ray() {
    ray = IS_PRODUCT ? join_ray(p.rays, p.product, ray_index) : load_ray(p.rays, ray_index);
    if (IS_PRODUCT && (p.flags & SKIP_BELOW_HORIZON) != 0) {
        if (clamped_cosine(ray.direction, load_point(p.rays, p.product, ray_index).direction) == 0) ray.t_max = ray.t_min;
    }
    if (QUESTION == WALK_INSIDE) ray = Ray(ray.origin, 0, PROBES[0], INFINITY);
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
        vec2 uv = uv_of(weights_of_hit(face, ray));
        record = uvec4(floatBitsToUint(uv), instance_index(walk.hit_instance), primitive_of(face.tree, face.quad));
    }
    Quads(p.results)[ray_index].v = record;
}

void write_result() {
    if (QUESTION == WALK_COUNT) Words(p.results)[ray_index].v = walk.count;
    else if (QUESTION == WALK_INSIDE) Words(p.results)[ray_index].v = uint(walk.count / ONE_VOTE == 2);
    else if (QUESTION == WALK_ANY && (p.flags & WRITE_WORD) != 0) Words(p.results)[ray_index].v = uint(walk.hit_triangle != NONE);
    else if ((p.flags & WRITE_RECORD) != 0) write_record();
    else store_hit(p.results, ray_index, best_hit(unscaled(walk.t)));
}
