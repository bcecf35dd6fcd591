// Writes one field of the results.

layout(local_size_x = GROUP_SIZE) in;

#include "nearest.glsl"
#include "ray.glsl"
#include "triangle.glsl"

layout(push_constant, scalar) uniform FieldParams {
    uint64_t tree;
    uint64_t rays;
    uint64_t hits;
    uint64_t inside;
    uint64_t values;
    Column poses;
    uint count;
    uint flags;
    uint field;
    uint width;
    uvec4 miss;
} p;

// Results may go straight across the bus, which wants whole, consecutive words.
shared uint staged[3 * GROUP_SIZE];

bool has(uint flag) { return (p.flags & flag) != 0; }

// The fields that need the triangle.
uvec4 surface_value(Hit hit, Ray ray) {
    Instances instance = instance_at(p.tree, hit.instance);
    uint64_t tree = has(OF_SCENE) ? instance.v.tree : p.tree;
    mat3 corners = load_corners(tree, hit.triangle);
    vec2 uv;
    vec3 approach = ray.direction;
    if (has(OF_POINTS)) {
        mat3 seen = corners_from(ray.origin, corners, has(OF_SCENE), instance);
        distance_to(seen, uv);
        approach = point_at(seen, uv);
    } else {
        vec3 origin = ray.origin, direction = scaled_direction(ray.direction);
        if (has(OF_SCENE)) move_into(instance, origin, direction);
        uv = uv_of(edges_of(load_sheared(shear_of(origin, direction), tree, hit.triangle)));
    }

    if (p.field == FIELD_NORMAL) {
        vec3 normal = unit(normal_direction(corners));
        if (has(OF_SCENE)) normal = unit(instance.v.to_mesh * normal);
        if (normal == vec3(0)) normal = unit(-approach);
        return uvec4(floatBitsToUint(mix(normal, vec3(0), equal(normal, vec3(0)))), 0);
    }
    if (p.field == FIELD_POINT) {
        vec3 point = point_at(corners, uv);
        if (has(OF_SCENE)) point = transform(instance.v.to_scene, point) + instance.v.position;
        return uvec4(floatBitsToUint(point), 0);
    }
    return uvec4(floatBitsToUint(uv), has(OF_SCENE) ? instance.v.index : 0, hit.primitive);
}

// The part of a hit's distance that lies along the z axis of its ray's camera.
float depth_of(float t, uint ray) {
    vec3 axis = vec3(0, 0, 1);
    if (p.poses.count != 0) {
        Floats pose = Floats(element(p.poses, ray, 48));
        axis = unit(vec3(pose[2].v, pose[6].v, pose[10].v));
    }
    precise float depth = t * stable_dot(load_ray(p.rays, ray).direction, axis);
    return depth;
}

uvec4 value_of(uint i) {
    if (has(OF_COUNTS)) return uvec4(Words(p.hits)[i].v != 0);
    Hit hit = load_hit(p.hits, has(OF_PAGE) ? 2 * i : i);
    // A point that is inside and finds nothing within its radius is at minus infinity.
    if (p.field == FIELD_T && p.inside != 0 && Words(p.inside)[i].v != 0 && hit.t > 0) return uvec4(floatBitsToUint(-hit.t));
    if (hit.triangle == NONE) return p.miss;
    uint ray = has(OF_PAGE) ? Crossings(p.hits)[i].v.ray : i;
    switch (p.field) {
    case FIELD_DEPTH:
        return uvec4(floatBitsToUint(depth_of(hit.t, ray)));
    case FIELD_T:
        return uvec4(floatBitsToUint(hit.t));
    case FIELD_PRIMITIVE:
        return uvec4(hit.primitive);
    case FIELD_INSTANCE:
        return uvec4(has(OF_SCENE) ? instance_at(p.tree, hit.instance).v.index : 0);
    case FIELD_HIT:
        return uvec4(1);
    }
    return surface_value(hit, load_ray(p.rays, ray));
}

void main() {
    uint i = thread_index(), local = local_index(), first = i - local;
    uvec4 value = i < p.count ? value_of(i) : uvec4(0);
    uint width = p.width;
    if (width == 4) {
        if (i < p.count) Quads(p.values)[i].v = value;
        return;
    }

    [[unroll]] for (uint word = 0; word < 3; word++) {
        if (word < width) staged[local * width + word] = value[word];
    }
    barrier();
    if (p.field == FIELD_HIT) {
        if (local >= GROUP_SIZE / 32 || first + 32 * local >= p.count) return;
        uint bits = 0;
        for (uint bit = 0; bit < 32; bit++) bits |= staged[32 * local + bit] << bit;
        Words(p.values)[first / 32 + local].v = bits;
        return;
    }
    for (uint word = local; word < width * GROUP_SIZE; word += GROUP_SIZE) {
        if (first * width + word < p.count * width) Words(p.values)[first * width + word].v = staged[word];
    }
}
