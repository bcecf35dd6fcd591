// Finds out whether rays come in rows, as a camera's, a lidar's or a product's do, and lie so close
// that neighbours take much the same walk. If so, each subgroup traces one tile of them. One
// workgroup decides, from a sample, and starts the walk's status. No answer depends on it.

layout(local_size_x = GROUP_SIZE) in;
// Without a product's divisions the kernel is a third shorter, and ends sooner.
layout(constant_id = 0) const bool IS_PRODUCT = false;

#include "ray.glsl"
#include "tree.glsl"

layout(push_constant, scalar) uniform TileParams {
    uint64_t tree;
    uint64_t rays;
    uint64_t status;
    Product product;
    uint count;
    uint groups;
    float widest;
    uint tiling;
    uint run;
} p;

const uint SHORTEST_ROW = 8, ROW_BITS = 13;
// The rays that each thread looks at in one round of the search.
const uint BATCH = 8;
// Every device takes this many workgroups each way.
const uint MOST_GROUPS = 65535;
// Gaps are averaged as logarithms in fixed point, so that a few jumps count for little.
const float LOG_UNIT = 256, LEAST_LOG = -32;

shared uint nearest;
shared int along_sum, across_sum;

vec3 centre;
float inverse_size;

Ray ray_at(uint index) { return IS_PRODUCT ? join_ray(p.rays, p.product, index) : load_ray(p.rays, index); }

vec3 rough_unit(vec3 v) { return v * inversesqrt(max(dot(v, v), 1e-36)); }

// How far apart two rays are where they meet the geometry, as a share of its size. At most 1.
float gap_between(Ray a, Ray b) {
    float reach = max(length((a.origin - centre) * inverse_size), 0.5);
    float gap = length((a.origin - b.origin) * inverse_size) +
                reach * length(rough_unit(a.direction) - rough_unit(b.direction));
    return gap < 1 ? gap : 1.0;
}

int log_of(float gap) { return int(LOG_UNIT * log2(max(gap, exp2(LEAST_LOG)))); }

uint step_of(uint first, uint i) { return clamp(first + i * GROUP_SIZE + local_index() + 1, SHORTEST_ROW, p.run / 8); }

// The step from the middle ray to the one most like it, next neighbours aside. This is most of the
// work, so it measures more roughly.
uint find_row_length() {
    uint middle = p.count / 2 - p.run / 4, best = NONE;
    Ray own = ray_at(middle);
    float inverse_length = unit_scale(own.direction);
    float near_enough = min(2 * gap_between(own, ray_at(middle + 1)), p.widest);
    for (uint first = 0; first < 1u << ROW_BITS; first += BATCH * GROUP_SIZE) {
        Ray others[BATCH];
        [[unroll]] for (uint i = 0; i < BATCH; i++) others[i] = ray_at(middle + step_of(first, i));
        // All the loads are then under way at once. It also ends the last round's reads of `nearest`.
        barrier();
        [[unroll]] for (uint i = 0; i < BATCH; i++) {
            vec3 gaps = abs(others[i].origin - own.origin) * inverse_size + abs(others[i].direction - own.direction) * inverse_length;
            best = min(best, floatBitsToUint(gaps.x + gaps.y + gaps.z) >> ROW_BITS << ROW_BITS | step_of(first, i) - 1);
        }
        best = subgroupMin(best);
        if (subgroupElect()) atomicMin(nearest, best);
        barrier();
        best = nearest;
        if (uintBitsToFloat(best) <= near_enough) break;
    }
    return best % (1u << ROW_BITS) + 1;
}

void main() {
    if (local_index() == 0) {
        nearest = NONE;
        along_sum = across_sum = 0;
    }
    barrier();
    Node root = load_node(p.tree, 0);
    centre = root.origin + 127.5 * root.step;
    inverse_size = 1 / (255 * length(root.step));
    uint row = p.tiling == TILE_RUNS ? p.product.row_length : find_row_length();

    // Multiples of the golden ratio fall evenly on rows of any length.
    uint index = uint(uint64_t(local_index() * 0x9e3779b9u) * (p.count - row) >> 32);
    Ray own = ray_at(index);
    int along = subgroupAdd(log_of(gap_between(own, ray_at(index + 1))));
    int across = subgroupAdd(log_of(gap_between(own, ray_at(index + row))));
    if (subgroupElect()) {
        atomicAdd(along_sum, along);
        atomicAdd(across_sum, across);
    }
    barrier();
    if (local_index() != 0) return;

    // The tile that is nearest to a square, as logarithms.
    vec2 gaps = vec2(along_sum, across_sum) / (LOG_UNIT * GROUP_SIZE);
    float lanes = findMSB(gl_SubgroupSize), most_rows = findMSB(p.count / (4 * row));
    float rows = clamp(floor((lanes + gaps.x - gaps.y) / 2 + 0.6), 0.0, min(lanes, most_rows));
    vec2 sides = exp2(gaps) * (exp2(vec2(lanes - rows, rows)) - 1);

    Status status = Status(0, 0, uvec2(0), uvec2(0), 0, 0, uvec3(p.groups, 1, 1), uvec3(0), 0, 0);
    uint columns = SMALL_GROUP_SIZE >> uint(rows), band = row << uint(rows);
    uint bands = (p.count + band - 1) / band;
    bool are_close = max(sides.x, sides.y) <= p.widest && row >= 4 * columns;
    if (p.tiling == TILE_POINTS) columns *= NEAREST_RUN;
    if (p.tiling == TILE_RUNS) {
        are_close = exp2(gaps.y) * OCCLUDER_RUN <= p.widest;
        columns = 1;
        bands = ((p.count + p.product.phase) / row) / (SMALL_GROUP_SIZE * OCCLUDER_RUN) + 1;
    }
    if (are_close && max(bands, row / columns) < MOST_GROUPS) {
        status.refill_groups = uvec3(0);
        status.tile_groups = uvec3((row + columns - 1) / columns, bands, 1);
        status.tiles = row << 3 | uint(rows);
    }
    Statuses(p.status).v = status;
}
