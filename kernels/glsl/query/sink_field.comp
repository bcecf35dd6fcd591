// Writes one field of the results.
layout(local_size_x = GROUP_SIZE) in;
// The fields that need the face take far more registers than the others.
layout(constant_id = 0) const bool NEEDS_FACE = false;

#include "nearest_wide.glsl"
#include "triangle_wide.glsl"

layout(push_constant, scalar) uniform FieldParams {
    uint64_t tree;
    uint64_t rays;
    uint64_t hits;
    uint64_t inside;
    uint64_t boundary;
    uint64_t values;
    uint64_t origin[3];
    Column table;
    uint count;
    uint flags;
    uint field;
    uint width;
    uvec4 miss;
} p;

// Results may go straight across the bus, which wants whole, consecutive words.
shared uint staged[3 * GROUP_SIZE];

bool has(uint flag) { return (p.flags & flag) != 0; }
uint instance_of(Hit hit) { return has(OF_SCENE) ? instance_at(p.tree, hit.instance).v.index : 0; }

uvec4 surface_value(Hit hit, Ray ray) {
    Instances instance = instance_at(p.tree, hit.instance);
    Face face = Face(has(OF_SCENE) ? instance.v.tree : p.tree, hit.triangle, has(OF_SCENE), uint64_t(instance));
    if (p.field == FIELD_NORMAL) {
        vec3 normal = unit(in_range(normal_of(corners_of(Face(face.tree, face.quad, false, 0ul)))));
        if (has(OF_SCENE)) normal = unit(instance.v.to_mesh * normal);
        if (normal != vec3(0)) return uvec4(floatBitsToUint(without_negative_zero(normal)), 0);
    }
    ray.direction = scaled_direction(ray.direction);
    Corners corners = corners_of(face);
    bool is_uv = p.field == FIELD_UV || p.field == FIELD_RECORD;
    if (is_uv && !has(OF_POINTS)) return uvec4(floatBitsToUint(uv_of_hit(face, ray)), instance_of(hit), hit.primitive);
    Wide3 weights = has(OF_POINTS) ? nearest_weights(seen_from(ray.origin, corners)) : weights_of_hit(face, ray);
    if (is_uv) return uvec4(floatBitsToUint(uv_of(weights)), instance_of(hit), hit.primitive);
    vec3 point = point_at(corners, weights);
    // A face with no area is turned towards whoever found it.
    vec3 back = without_negative_zero(unit(has(OF_POINTS) ? ray.origin - point : -ray.direction));
    return uvec4(floatBitsToUint(p.field == FIELD_NORMAL ? back : point), 0);
}

// The part of a hit's distance that lies along the z axis of its ray's camera.
float depth_of(float t, uint ray) {
    vec3 axis = vec3(0, 0, 1);
    if (p.table.count != 0) {
        Floats pose = Floats(element(p.table, ray, 48));
        axis = unit(vec3(pose[2].v, pose[6].v, pose[10].v));
    }
    return t * stable_dot(load_ray(p.rays, ray).direction, axis);
}

// Under the other rules it is 1 or 0.
float winding_of(uint i) { return float(int(Words(p.inside)[i].v)) + (p.boundary != 0 ? Floats(p.boundary)[i].v : 0.0); }

// False for a miss.
bool find_value(uint i, out uvec4 value) {
    value = uvec4(uint(p.field != FIELD_CLEAR));
    if (p.field == FIELD_WINDING) value.x = floatBitsToUint(winding_of(i));
    if (has(OF_COUNTS)) return p.inside == 0 ? Words(p.hits)[i].v != 0 : p.field == FIELD_WINDING || abs(winding_of(i)) >= 0.5;
    if (has(OF_RAYS)) {
        Ray ray = load_ray(p.rays, i);
        value.xyz = floatBitsToUint(p.field == FIELD_DIRECTION ? ray.direction : ray.origin);
        return true;
    }
    Hit hit = load_hit(p.hits, has(OF_PAGE) ? 2 * i : i);
    // A point that is inside and finds nothing within its radius is at minus infinity.
    bool is_inside = p.field == FIELD_T && p.inside != 0 && abs(winding_of(i)) >= 0.5 && hit.t > 0;
    if (hit.triangle == NONE && !is_inside) return false;
    uint ray = has(OF_PAGE) ? Crossings(p.hits)[i].v.ray : i;
    if (NEEDS_FACE) value = surface_value(hit, load_ray(p.rays, ray));
    else if (p.field == FIELD_T) value.x = floatBitsToUint(is_inside ? -hit.t : hit.t);
    else if (p.field == FIELD_DEPTH) value.x = floatBitsToUint(depth_of(hit.t, ray));
    else if (p.field == FIELD_PRIMITIVE) value.x = hit.primitive;
    else if (p.field == FIELD_INSTANCE) value.x = instance_of(hit);
    else if (p.field == FIELD_MATERIAL) value.x = material_of(has(OF_SCENE) ? instance_at(p.tree, hit.instance).v.tree : p.tree, hit.triangle);
    else if (p.field == FIELD_LABEL) value.xy = unpackUint2x32(value_of_instance(p.table, instance_of(hit)));
    return true;
}

// Joins the workgroup's values, of `bits` each, into words.
void write_packed(uint first, uint bits) {
    uint local = local_index(), per_word = 32 / bits, word = 0;
    if (local >= GROUP_SIZE / per_word || first + per_word * local >= p.count) return;
    for (uint part = 0; part < per_word; part++) word |= staged[per_word * local + part] << part * bits;
    Words(p.values)[first / per_word + local].v = word;
}

void main() {
    uint i = thread_index(), local = local_index(), first = i - local, width = p.width;
    uvec4 value = uvec4(0);
    bool is_hit = i < p.count && find_value(i, value);
    if (!is_hit) value = i < p.count ? p.miss : uvec4(0);
#if HAS_F64
    if (p.field == FIELD_WORLD_POINT) {
        [[unroll]] for (uint axis = 0; axis < 3; axis++) {
            double world = double(uintBitsToFloat(value[axis])) + uint64BitsToDouble(p.origin[axis]);
            if (i < p.count) Pairs(p.values)[3 * i + axis].v = unpackDouble2x32(is_hit ? world : 0.0lf);
        }
        return;
    }
#endif
    if (width == 4) {
        if (i < p.count) Quads(p.values)[i].v = value;
        return;
    }
    [[unroll]] for (uint word = 0; word < 3; word++) {
        if (word < width) staged[local * width + word] = value[word];
    }
    barrier();
    if (p.field == FIELD_HIT || p.field == FIELD_HIT_BYTE || p.field == FIELD_CLEAR) {
        write_packed(first, p.field == FIELD_HIT ? 1 : 8);
        return;
    }
    for (uint word = local; word < width * GROUP_SIZE; word += GROUP_SIZE) {
        if (first * width + word < p.count * width) Words(p.values)[first * width + word].v = staged[word];
    }
}
