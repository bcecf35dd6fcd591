// Makes each instance's record from its transform, by the steps of the model's `SceneFrame::place`
// and the host's `record`. An instance that cannot be seen gets no tree and no mask.
layout(local_size_x = GROUP_SIZE) in;

#include "build.glsl"

layout(push_constant, scalar) uniform RecordParams {
    uint64_t placed;
    uint64_t meshes;
    uint64_t instances;
    uint64_t fault;
    uint64_t bounds;
    uint64_t origin[3];
    uint count;
} p;

#if HAS_F64

struct Placed { dvec4 rows[3]; uint mesh; uint mask; };
struct MeshEntry { uint64_t tree; uint64_t origin[3]; };
POINTER(Placeds, Placed, 8);
POINTER(MeshEntries, MeshEntry, 8);

const double MIN_VOLUME = 1e-12lf, MAX_ENTRY = 1e28lf;

// These hold their rows as columns.
dmat3 rows, inverse_rows;
dvec3 position;

double norm(dmat3 m) {
    dvec3 sums = dvec3(1) * dmat3(abs(m[0]), abs(m[1]), abs(m[2]));
    return max(max(sums.x, sums.y), sums.z);
}

double lengths(dmat3 m) { return length(m[0]) * length(m[1]) * length(m[2]); }

dvec3 exact_cross(dvec3 a, dvec3 b) { return a.yzx * b.zxy - b.yzx * a.zxy; }

// Zero, or one more than the problem's place in the model's list.
uint invert(out double volume) {
    dmat3 cofactors = dmat3(exact_cross(rows[1], rows[2]), exact_cross(rows[2], rows[0]), exact_cross(rows[0], rows[1]));
    dvec3 terms = rows[2] * cofactors[2];
    double determinant = terms.x + terms.y + terms.z;
    volume = determinant;
    inverse_rows = transpose(cofactors) * (1 / determinant);
    dvec3 sizes = max(max(abs(rows[0]), abs(rows[1])), max(abs(rows[2]), abs(position)));
    dvec3 sum = abs(rows[0]) + abs(rows[1]) + abs(rows[2]) + abs(position);
    if (any(isnan(sum)) || any(isinf(sizes))) return 1;
    if (any(greaterThan(sizes, dvec3(MAX_ENTRY)))) return 2;
    if (abs(determinant) <= MIN_VOLUME * min(lengths(rows), lengths(transpose(rows)))) return 3;
    return norm(inverse_rows) <= MAX_ENTRY ? 0 : 4;
}

vec3 gap_scale() {
    dvec3 sizes = dvec3(length(inverse_rows[0]), length(inverse_rows[1]), length(inverse_rows[2]));
    dmat3 units = dmat3(inverse_rows[0] / sizes.x, inverse_rows[1] / sizes.y, inverse_rows[2] / sizes.z);
    return vec3(1 / (sizes * sqrt(norm(transpose(units) * units))));
}

// Adds the mesh's bounds, as placed, to the scene's (Arvo 1990).
void measure(Box own) {
    [[unroll]] for (uint axis = 0; axis < 3; axis++) {
        dvec3 a = rows[axis] * dvec3(own.low), b = rows[axis] * dvec3(own.high);
        uint low = subgroupMax(~ordered_bits(float(dot(min(a, b), dvec3(1)) + position[axis])));
        uint high = subgroupMax(ordered_bits(float(dot(max(a, b), dvec3(1)) + position[axis])));
        if (!subgroupElect()) continue;
        raise_to(Words(p.bounds) + axis, low);
        raise_to(Words(p.bounds) + axis + 3, high);
    }
}

void main() {
    uint i = thread_index();
    if (i >= p.count) return;
    Placed placed = Placeds(p.placed)[i].v;
    MeshEntry mesh = MeshEntries(p.meshes)[placed.mesh].v;
    [[unroll]] for (uint axis = 0; axis < 3; axis++) {
        double sum = placed.rows[axis].w - uint64BitsToDouble(p.origin[axis]);
        [[unroll]] for (uint k = 0; k < 3; k++) sum += placed.rows[axis][k] * uint64BitsToDouble(mesh.origin[k]);
        rows[axis] = placed.rows[axis].xyz;
        position[axis] = sum;
    }
    double volume;
    uint problem = invert(volume), report = subgroupMax(problem == 0 ? 0u : ~(i << 3 | problem));
    if (report != 0 && p.fault != 0 && subgroupElect()) raise_to(Words(p.fault), report);

    Instance record = Instance(mat3(1), vec3(0), 0ul, 0, i, vec3(0), 0, mat3(1), vec3(1), vec4[](vec4(0), vec4(0), vec4(0)));
    if (problem == 0 && mesh.tree != 0) {
        record.to_mesh = mat3(inverse_rows);
        record.position = vec3(position);
        record.tree = mesh.tree;
        record.mask = placed.mask;
        record.traits = (norm(rows) * norm(inverse_rows) <= MAX_EVEN_CONDITION ? IS_EVEN : 0) | (volume < 0 ? IS_MIRRORED : 0);
        record.to_scene = mat3(rows);
        record.gap_scale = gap_scale();
        [[unroll]] for (uint axis = 0; axis < 3; axis++) {
            // Without the clamp, Mesa takes a conversion to f32 and back for no change.
            vec4 rounded = clamp(vec4(record.to_scene[axis], record.position[axis]), -LARGEST, LARGEST);
            record.remainders[axis] = vec4(dvec4(rows[axis], position[axis]) - dvec4(rounded));
        }
        measure(load_bounds(mesh.tree));
    }
    Instances(p.instances)[i].v = record;
}

#else

void main() {}

#endif
