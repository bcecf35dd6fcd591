// Rays, hits and columns. The host's layout.rs describes each struct.

#include "base.glsl"

struct Ray { vec3 origin; float t_min; vec3 direction; float t_max; };
struct Hit { float t; uint instance; uint triangle; uint primitive; };
struct Crossing { Hit hit; uint instance_index; uint ray; uvec2 padding; };
struct Page { uvec3 from; uvec3 to; uint rays; uint total; uint found; uint most; };
struct Status {
    uint long_rays;
    uint paused;
    uvec2 nodes;
    uvec2 leaves;
    uint entries;
    uint taken;
    uvec3 refill_groups;
    uvec3 tile_groups;
    uint tiles;
    uint padding;
};
struct Column { uvec2 address; uint count; uint repeat; uint phase; };
struct Filters { Column masks; Column ignore; Column ignore_instance; Column worlds; uint roots; uint group_count; };
struct Path { vec3 remainder; uint counts; uvec2 face; float travelled; uint light; };
struct Product { uint row_length; uint phase; };

POINTER(Crossings, Crossing, 16);
POINTER(Paths, Path, 16);
POINTER(Pages, Page, 4);
POINTER(FilterSets, Filters, 8);
POINTER(Statuses, Status, 8);

Ray load_ray(uint64_t rays, uint index) {
    Quads at = Quads(rays + uint64_t(index) * 32);
    vec4 a = uintBitsToFloat(at[0].v), b = uintBitsToFloat(at[1].v);
    return Ray(a.xyz, a.w, b.xyz, b.w);
}

Ray load_point(uint64_t rays, Product product, uint index) {
    return load_ray(rays, product.row_length + (product.phase + index) / product.row_length);
}

Ray join_ray(uint64_t rays, Product product, uint index) {
    Ray point = load_point(rays, product, index);
    Ray aim = load_ray(rays, (product.phase + index) % product.row_length);
    return Ray(point.origin, point.t_min, aim.direction, aim.t_max);
}

Ray load_ray(uint64_t rays, Product product, uint index) {
    return product.row_length == 0 ? load_ray(rays, index) : join_ray(rays, product, index);
}

void store_ray(uint64_t rays, uint index, Ray ray) {
    Quads at = Quads(rays + uint64_t(index) * 32);
    at[0].v = floatBitsToUint(vec4(ray.origin, ray.t_min));
    at[1].v = floatBitsToUint(vec4(ray.direction, ray.t_max));
}

Hit no_hit() { return Hit(INFINITY, NONE, NONE, NONE); }

// The result of a path's walk that is not done, or that the path has gone on from.
Hit pending_hit() { return Hit(0, NONE, NONE, NONE); }

Hit load_hit(uint64_t hits, uint index) {
    uvec4 words = Quads(hits)[index].v;
    return Hit(uintBitsToFloat(words.x), words.y, words.z, words.w);
}

void store_hit(uint64_t hits, uint index, Hit hit) {
    Quads(hits)[index].v = uvec4(floatBitsToUint(hit.t), hit.instance, hit.triangle, hit.primitive);
}

uint element_index(Column column, uint ray) {
    if (column.count == 1) return 0;
    uint index = column.repeat == 1 ? column.phase + ray : (column.phase + ray) / column.repeat;
    return index < column.count ? index : index % column.count;
}

uint64_t element(Column column, uint ray, uint bytes) {
    return packUint2x32(column.address) + uint64_t(element_index(column, ray)) * bytes;
}

vec3 vector_of(Column column, uint ray) { return Vectors(element(column, ray, 12)).v; }

uint id_of(Column column, uint ray) { return column.count == 0 ? NONE : Words(element(column, ray, 4)).v; }

// From a table with a 64-bit value for each instance; zero past its end.
uint64_t value_of_instance(Column table, uint instance) {
    return instance < table.count ? packUint2x32(Pairs(packUint2x32(table.address))[instance].v) : 0ul;
}

float float_of(Column column, uint ray, float otherwise) {
    return column.count == 0 ? otherwise : Floats(element(column, ray, 4)).v;
}

// The cosine between a direction and a normal, or zero behind the horizon and for NaN.
float clamped_cosine(vec3 direction, vec3 normal) {
    vec3 terms = unit(direction) * unit(normal);
    float cosine = terms.x + terms.y + terms.z;
    return cosine > 0 ? min(cosine, 1.0) : 0.0;
}

// Where each ray's crossings start in a page, and where the last one's end.
Words page_rooms(uint64_t page) { return Words(uint64_t(Pages(page) + 1)); }

bool is_before(uvec3 a, uvec3 b) { return a.x != b.x ? a.x < b.x : a.y != b.y ? a.y < b.y : a.z < b.z; }
