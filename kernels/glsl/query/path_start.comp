// Starts a path from each ray of the source.

layout(local_size_x = GROUP_SIZE) in;

#include "path.glsl"

void main() {
    uint i = thread_index();
    if (i >= SETTINGS.count) return;
    store_ray(SETTINGS.rays, i, load_ray(SETTINGS.source, i));
    uvec2 face = uvec2(NONE);
    if (SETTINGS.ignore.count != 0) {
        Words ids = Words(element(SETTINGS.ignore, i, 8));
        face = uvec2(ids[0].v, ids[1].v);
    }
    store_path(SETTINGS.paths, i, Path(vec3(0), 0, face, 0, CASTING));
    float energy = float_of(SETTINGS.weights, i, 1) * SETTINGS.scale;
    // No sum may overflow, whatever a caller writes there.
    EACH_BAND of_band(SETTINGS.energies, band).v = abs(energy) < exp2(62.5) ? energy : 0.0;
}
