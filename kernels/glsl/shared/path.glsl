// What the passes of paths share. The host's layout.rs describes `Path` and `PathSettings`.

#include "ray.glsl"

struct PathSettings {
    uint64_t tree;
    uint64_t source;
    uint64_t rays;
    uint64_t paths;
    uint64_t hits;
    uint64_t energies;
    uint64_t status;
    uint64_t segments;
    uint64_t records;
    uint64_t keys;
    uint64_t amounts;
    uint64_t waiting;
    uint64_t shadows;
    uint64_t gathered;
    uint64_t first_ray;
    Column materials;
    Column weights;
    Column ignore;
    Column places;
    Column edges;
    uint count;
    uint seed;
    uint most_hits;
    uint most_reflections;
    uint bands;
    uint band_set;
    uint channels;
    uint key_mask;
    uint by;
    float scale;
};

layout(buffer_reference, scalar, buffer_reference_align = 8) readonly restrict buffer Settings { PathSettings v; };

layout(push_constant, scalar) uniform PathParams {
    uint64_t settings;
    uint64_t values;
    uint field;
    uint capacity;
} p;

#define SETTINGS Settings(p.settings).v

// A path's `light` unless it is casting a shadow ray.
const uint CASTING = NONE, ENDED = NONE - 1;
// Its `counts` have the hits in the low half, and the reflections in the high.
const uint ONE_REFLECTION = 1 << 16;

Path load_path(uint64_t paths, uint index) {
    uvec4 a = Quads(paths)[2 * index].v, b = Quads(paths)[2 * index + 1].v;
    return Path(uintBitsToFloat(a.xyz), a.w, b.xy, uintBitsToFloat(b.z), b.w);
}

void store_path(uint64_t paths, uint index, Path path) {
    Quads(paths)[2 * index].v = uvec4(floatBitsToUint(path.remainder), path.counts);
    Quads(paths)[2 * index + 1].v = uvec4(path.face, floatBitsToUint(path.travelled), path.light);
}

// A band's value for the thread's path.
Floats of_band(uint64_t values, uint band) { return Floats(values) + (band * SETTINGS.count + thread_index()); }

// Walks the bands that these paths carry.
#define EACH_BAND for (uint bands_left = SETTINGS.band_set, band = findLSB(bands_left); bands_left != 0; bands_left &= bands_left - 1, band = findLSB(bands_left))
