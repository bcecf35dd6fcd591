// Traces rays. Idle lanes take new ones while the others are still walking (Aila and Laine 2009).
//
// Loading a ray and writing its result cost as much as a few turns, and lanes end one by one. So a
// subgroup has a tray with a place for each lane, which all of them fill with rays at once. An idle
// lane takes the next ray and leaves its ending there, and all lanes write those results at once.

layout(local_size_x = SMALL_GROUP_SIZE) in;
layout(constant_id = 6) const bool IS_SOFTWARE = false;
const bool REFILLS = true;

#include "head_start.glsl"
#include "lanes.glsl"
#include "one_ray.glsl"

// The turns between looks at how many lanes are busy, and the share at which more rays are taken.
const uint BURST_TURNS = IS_SCENE ? 4 : 3;
const float REFILL_SHARE = 0.95;

// A ray is two quads, and an ending one. A tag is the ray's index, and then the group that its walk
// starts with, or the count that it ended with. A ray that can hit nothing has no group.
shared uvec4 tray_quads[2][SMALL_GROUP_SIZE];
shared uvec2 tray_tags[SMALL_GROUP_SIZE], tray_skipped[SKIPS_FACE ? SMALL_GROUP_SIZE : 1];

// The bursts of turns that the lane's ray has left, or one of these.
const int GIVEN_UP = 0, DONE = -1, NO_RAY = -2;
int bursts;

uint lanes_with(bool condition) { return subgroupBallotBitCount(subgroupBallot(condition)); }

void write_from_tray(uint place) {
    uvec4 end = tray_quads[0][place];
    uvec2 tag = tray_tags[place];
    if (tag.x == NONE) return;
    Scaled given = load_scaled(tag.x);
    vec2 t = uintBitsToFloat(end.xy);
    write_result(tag.x, Ending(t.y, t.x, end.z, end.w, tag.y, tag.y != 0), given.ray, given.scale);
}

void put_on_tray(uint place, uint position) {
    tray_tags[place].x = NONE;
    if (position >= p.count) return;
    Scaled given = load_scaled(position);
    tray_quads[0][place] = floatBitsToUint(vec4(given.ray.origin, given.ray.t_min));
    tray_quads[1][place] = floatBitsToUint(vec4(given.ray.direction, given.ray.t_max));
    if (SKIPS_FACE) tray_skipped[place] = given.skipped;
    tray_tags[place] = uvec2(position, head_start(place, given));
}

void exchange(uint place) {
    vec4 a = uintBitsToFloat(tray_quads[0][place]), b = uintBitsToFloat(tray_quads[1][place]);
    uvec2 tag = tray_tags[place];
    if (bursts != NO_RAY) end_walk(bursts == DONE);
    tray_quads[0][place] = uvec4(floatBitsToUint(vec2(walk.least_t, walk.t)), walk.hit_instance, walk.hit_triangle);
    tray_tags[place] = uvec2(bursts != NO_RAY ? ray_index : NONE, IS_PATH ? uint(bursts == DONE) : walk.count);
    bursts = NO_RAY;
    if (tag.x == NONE) return;
    find_ray(tag.x);
    start_walk_from(place, tag.y, b.w);
    Scaled given = Scaled(Ray(a.xyz, a.w, b.xyz, b.w), 1, tag.y != 0, SKIPS_FACE ? tray_skipped[place] : uvec2(NONE));
    bursts = start_ray(given) ? int(TURNS / BURST_TURNS) : DONE;
}

// Traces until the tray's places are all taken, which idle lanes do once only a `few` are busy.
void empty_tray(uint few) {
    for (uint taken = 0; taken < gl_SubgroupSize;) {
        while (lanes_with(bursts > 0) > few) {
            // The last rays set the dispatch's length, so nothing interrupts them.
            int now = few == 0 ? bursts : 1;
            if (bursts > 0) bursts = traverse(now * BURST_TURNS, IS_SCENE && few != 0) ? DONE : has_room(3) ? bursts - now : GIVEN_UP;
        }
        uvec4 idle = subgroupBallot(bursts <= 0);
        uint place = taken + subgroupBallotExclusiveBitCount(idle);
        if (bursts <= 0 && place < gl_SubgroupSize) exchange(gl_SubgroupID * gl_SubgroupSize + place);
        taken += subgroupBallotBitCount(idle);
    }
}

void main() {
    visits = uvec2(0);
    // A lane aims before it has a ray, and may load this one for that.
    ray_index = 0;
    tray_tags[local_index()].x = NONE;
    keep_ray(Scaled(Ray(vec3(0), 0, vec3(1), 0), 1, false, uvec2(NONE)));
    restart_walk(ROOT, 0, 0, false);
    bursts = NO_RAY;
    // Two more trays, with no rays, collect the last endings and write them.
    for (int trays = int(p.quota); trays >= -1; trays--) {
        uint first = p.count;
        Statuses status = Statuses(p.status);
        if (trays > 0 && subgroupElect()) first = atomicAdd(status.v.taken, gl_SubgroupSize);
        write_from_tray(local_index());
        first = subgroupBroadcastFirst(first);
        if (first >= p.count) trays = min(trays, 0);
        if (trays < 0) break;
        put_on_tray(local_index(), first + gl_SubgroupInvocationID);
        // Aiming again leaves the aim's registers to the results.
        aim();
        sync_lanes();
        empty_tray(trays > 0 ? uint(float(gl_SubgroupSize) * REFILL_SHARE) : 0);
        sync_lanes();
    }
    report_visits();
}
