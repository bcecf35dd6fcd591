// Takes each path whose walk is done on from its hit. A path carries bands whose materials share out
// what they do not absorb alike, so one random choice serves them all and no energy is lost.

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const bool IS_SCENE = false;
layout(constant_id = 1) const uint PURPOSE = PATH_RECORD;

#include "deposit.glsl"
#include "random.glsl"
#include "triangle_wide.glsl"

// A reflection starts this share of t before the hit, on the very line of the ray: more than the
// rounding of t, so no face lies between. The least is for the rounding of the wide origin.
const float STEP_BACK = exp2(-22.0), LEAST_STEP_BACK = exp2(-40.0);
// A new direction leaves its face by at least this cosine.
const float LEAST_COSINE = exp2(-20.0);

Ray ray;
Path path;
Hit hit;
uint instance, material;
// Of the ray's direction.
float speed;
// Towards the ray's origin.
vec3 normal;

// The diffuse, specular and transmitted shares. With no table, faces are black in a tally and
// otherwise mirrors.
vec3 shares_of(uint band) {
    if (SETTINGS.materials.count == 0) return vec3(0, PURPOSE != PATH_TALLY, 0);
    return Vectors(packUint2x32(SETTINGS.materials.address))[min(material, SETTINGS.materials.count - 1) * SETTINGS.bands + band].v;
}

float table_at(Column table, uint index) { return Floats(packUint2x32(table.address))[index].v; }

// How many of the edges are at or below `value`.
uint rank_among_edges(float value) {
    uint low = 0, high = SETTINGS.edges.count;
    for (uint turn = 0; turn < 32 && low < high; turn++) {
        uint middle = (low + high) / 2;
        if (table_at(SETTINGS.edges, middle) <= value) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Where the ray's part of the path begins: it goes on unchanged through a face.
float first_t() { return path.counts == 0 || ray.t_min == 0 ? 0.0 : uintBitsToFloat(floatBitsToUint(ray.t_min) - 1); }

void end_path() {
    path.light = ENDED;
    ray.t_max = ray.t_min;
}

void pass_through() {
    ray.t_min = hit.t == 0 ? 1.175494351e-38 : from_ordered_bits(ordered_bits(hit.t) + 1);
    path.face = uvec2(instance, hit.primitive);
}

// Finds the face as the walk did, and with that its exact t.
void measure_hit() {
    Instances placed = instance_at(SETTINGS.tree, hit.instance);
    Face face = Face(IS_SCENE ? placed.v.tree : SETTINGS.tree, hit.triangle, IS_SCENE, uint64_t(placed));
    Meeting meeting = meet_on_path(face, Ray(ray.origin, 0, scaled_direction(ray.direction), 0), path.remainder);
    hit.t = meeting.t * unit_scale(ray.direction);
    normal = unit(in_range(normal_of(snapped(face, corners_of(face))))) * (meeting.is_front ? 1 : -1);
    if (normal == vec3(0)) normal = -unit(ray.direction);
    instance = IS_SCENE ? placed.v.index : 0;
    material = material_of(face.tree, face.quad);
}

// Moves the ray's origin to just before the hit.
void stop_short() {
    float back = abs(hit.t) * STEP_BACK + largest(abs(ray.origin)) * LEAST_STEP_BACK / speed;
    Wide3 way = times(wide(max(hit.t - back, ray.t_min)), wide(ray.direction));
    Wide3 origin = plus(plus(wide(path.remainder), way), wide(ray.origin));
    ray = Ray(rounded(origin), 0, ray.direction, (ray.t_max - hit.t) * speed);
    path.remainder = narrow(minus(origin, wide(ray.origin)));
    path.face = uvec2(instance, hit.primitive);
}

void reflect_ray(bool is_diffuse, uvec2 random) {
    vec3 incoming = ray.direction / speed;
    stop_short();
    vec3 direction = incoming - 2 * stable_dot(incoming, normal) * normal;
    if (is_diffuse) direction = over_disc(normal, share_of(random.x), random.y);
    ray.direction = stable_dot(direction, normal) < LEAST_COSINE ? direction + 2 * LEAST_COSINE * normal : direction;
}

// A receiver gets the energy of a path whose nearest approach to it lies within both.
void pass_receivers() {
    vec3 along = ray.direction / speed;
    float start = first_t() * speed, least = ray.t_min * speed, end = min(hit.t, ray.t_max) * speed;
    for (uint receiver = 0; receiver < SETTINGS.places.count; receiver++) {
        vec4 ball = uintBitsToFloat(Quads(packUint2x32(SETTINGS.places.address))[receiver].v);
        vec3 offset = ball.xyz - ray.origin;
        float way = stable_dot(offset, along);
        vec3 aside = offset - way * along;
        if (!(way >= least && way < end && stable_dot(aside, aside) <= ball.w * ball.w)) continue;
        uint rank = rank_among_edges(path.travelled + (way - start));
        if (rank == 0 || rank == SETTINGS.edges.count) continue;
        EACH_BAND deposit(uvec2(receiver | band << BAND_SHIFT, rank - 1), int64_t(of_band(SETTINGS.energies, band).v));
    }
}

uint light_word(uint word) { return path.light * (3 + SETTINGS.channels) + word; }

// Picks a light, and gives the cosine to it if the face is lit from there.
float choose_light(uint random) {
    path.light = min(rank_among_edges(share_of(random)), SETTINGS.places.count - 1);
    vec3 towards = vec3(table_at(SETTINGS.places, light_word(0)), table_at(SETTINGS.places, light_word(1)), table_at(SETTINGS.places, light_word(2)));
    stop_short();
    ray = Ray(ray.origin, 0, towards, INFINITY);
    path.counts = 0;
    return clamped_cosine(towards, normal);
}

// The path waits meanwhile. `path.counts` are the faces passed.
void follow_shadow() {
    bool is_lit = false;
    if (hit.triangle != NONE) {
        measure_hit();
        pass_through();
        EACH_BAND is_lit = (of_band(SETTINGS.shadows, band).v *= shares_of(band).z) > 0 || is_lit;
    } else {
        for (uint channel = 0; channel < SETTINGS.channels; channel++) {
            uint band = min(channel, SETTINGS.bands - 1);
            Floats sum = Floats(SETTINGS.gathered) + (thread_index() * SETTINGS.channels + channel);
            if ((SETTINGS.band_set >> band & 1u) != 0) sum.v += of_band(SETTINGS.shadows, band).v * table_at(SETTINGS.places, light_word(3 + channel));
        }
    }
    if (is_lit && ++path.counts < MAX_PASSES) return;
    ray = load_ray(SETTINGS.waiting, 2 * thread_index());
    path = load_path(SETTINGS.waiting, 2 * thread_index() + 1);
}

// The energy of a band that is left after the hit.
float kept(uint band, float energy) {
    vec3 shares = shares_of(band);
    return energy * min(shares.x + shares.y + shares.z, 1.0);
}

// Scatters the path, and says whether it goes on. The caller takes away what is absorbed.
bool scatter() {
    uint hits = path.counts % ONE_REFLECTION;
    path.travelled += (hit.t - first_t()) * speed;
    if (PURPOSE == PATH_RECORD && SETTINGS.records != 0) {
        uint place = thread_index() * SETTINGS.most_hits + hits;
        store_hit(SETTINGS.records, place, Hit((hit.t - first_t()) * speed, hit.instance, hit.triangle, hit.primitive));
        store_ray(SETTINGS.segments, place, ray);
    }
    vec3 shares = vec3(0);
    bool has_energy = false;
    EACH_BAND {
        shares += shares_of(band);
        has_energy = has_energy || abs(kept(band, of_band(SETTINGS.energies, band).v)) >= (PURPOSE == PATH_TALLY || PURPOSE == PATH_ECHO ? 1.0 : 1e-37);
    }
    uint64_t stream = scramble(scramble(scramble(uint64_t(SETTINGS.seed) + 2) + SETTINGS.first_ray + thread_index()) + hits);
    uvec2 choices = unpackUint2x32(scramble(stream + 1));
    float choice = share_of(choices.x) * (shares.x + shares.y + shares.z);
    bool passes = shares.z > 0 && choice >= shares.x + shares.y;

    Ray incoming = ray;
    Path before = path;
    path.counts += passes ? 1 : ONE_REFLECTION + 1;
    if (passes) pass_through();
    else reflect_ray(choice < shares.x || shares.y == 0, unpackUint2x32(stream));
    bool is_late = PURPOSE == PATH_ECHO && path.travelled >= table_at(SETTINGS.edges, SETTINGS.edges.count - 1);
    bool goes_on = has_energy && hits + 1 < SETTINGS.most_hits && path.counts / ONE_REFLECTION <= SETTINGS.most_reflections && !is_late;
    if (!goes_on) end_path();
    if (PURPOSE != PATH_GATHER || shares.x == 0) return goes_on;

    store_ray(SETTINGS.waiting, 2 * thread_index(), ray);
    store_path(SETTINGS.waiting, 2 * thread_index() + 1, path);
    ray = incoming;
    path = before;
    float cosine = choose_light(choices.y);
    EACH_BAND of_band(SETTINGS.shadows, band).v = of_band(SETTINGS.energies, band).v * shares_of(band).x * cosine;
    if (cosine > 0) return goes_on;
    ray = load_ray(SETTINGS.waiting, 2 * thread_index());
    path = load_path(SETTINGS.waiting, 2 * thread_index() + 1);
    return goes_on;
}

uvec2 key_of_hit() {
    return SETTINGS.by == BY_MATERIAL ? uvec2(0, material) : uvec2(instance, SETTINGS.by == BY_PRIMITIVE ? hit.primitive : 0);
}

// Every lane calls this. Whole numbers are subtracted, so the deposits add up to what was sent.
void absorb(bool is_due, bool is_hit, bool goes_on) {
    EACH_BAND {
        float energy = is_due ? of_band(SETTINGS.energies, band).v : 0.0, left = is_hit ? kept(band, energy) : 0.0;
        if (is_hit) of_band(SETTINGS.energies, band).v = left;
        if (PURPOSE != PATH_TALLY) continue;
        uvec2 tag = uvec2(band << BAND_SHIFT, 0);
        deposit_together(tag | (is_hit ? key_of_hit() : uvec2(0, ESCAPED)), int64_t(energy) - int64_t(left));
        deposit_together(tag | uvec2(0, CARRIED), goes_on ? 0l : int64_t(left));
    }
}

void main() {
    uint i = thread_index();
    path.light = ENDED;
    hit = pending_hit();
    if (i < SETTINGS.count) path = load_path(SETTINGS.paths, i);
    if (path.light != ENDED) hit = load_hit(SETTINGS.hits, i);
    bool is_walked = hit.triangle != NONE || hit.t != 0;
    bool is_due = is_walked && path.light == CASTING, is_hit = is_due && hit.triangle != NONE, goes_on = false;
    if (is_walked) {
        ray = load_ray(SETTINGS.rays, i);
        speed = largest(abs(ray.direction)) / largest(abs(unit(ray.direction)));
        if (PURPOSE == PATH_GATHER && !is_due) follow_shadow();
        if (is_hit) measure_hit();
        if (PURPOSE == PATH_ECHO) pass_receivers();
        if (is_hit) goes_on = scatter();
        else if (is_due) end_path();
        store_ray(SETTINGS.rays, i, ray);
        store_path(SETTINGS.paths, i, path);
        store_hit(SETTINGS.hits, i, pending_hit());
    }
    absorb(is_due, is_hit, goes_on);
    Statuses status = Statuses(SETTINGS.status);
    // Writes to one word queue up, and reads do not.
    if (subgroupAny(path.light != ENDED) && subgroupElect() && status.v.paused == 0) status.v.paused = 1;
}
