// Writes a leaf for each instance, and surveys them.

layout(local_size_x = GROUP_SIZE) in;

#include "survey.glsl"

layout(push_constant, scalar) uniform InstanceParams {
    uint64_t instances;
    uint64_t survey;
    uint64_t leaves;
    uint count;
} p;

float condition_of(Instance instance) {
    mat3 a = instance.to_scene, b = instance.to_mesh;
    return largest(vec3(1) * mat3(abs(a[0]), abs(a[1]), abs(a[2]))) *
           largest(vec3(1) * mat3(abs(b[0]), abs(b[1]), abs(b[2])));
}

// The root's children, transformed, fit a turned mesh more closely than its bounds do.
Box bounds_of(Instance instance) {
    Node root = load_node(instance.tree, 0);
    mat3 m = instance.to_scene, spread = mat3(abs(m[0]), abs(m[1]), abs(m[2]));
    Box box = no_box();
    [[unroll]] for (uint slot = 0; slot < WIDTH; slot++) {
        if (((node_slots(root) | leaf_slots(root)) >> slot & 1u) == 0) continue;
        Box child = Box(root.origin + (low_planes(root, slot) - PLANE_BASE) * root.step,
                        root.origin + (high_planes(root, slot) - PLANE_BASE) * root.step);
        vec3 centre = centre_of(child) * m, reach = half_size(child) * spread;
        box = join(box, Box(centre - reach, centre + reach));
    }
    // Rays reach the mesh's space with errors that grow with their offset from the position, and
    // with the condition number. The walk pads for the offset to this box; we for the rest.
    vec3 farthest = max(abs(root.origin), abs(root.origin + 256 * root.step));
    vec3 pad = vec3(largest(farthest * spread) * condition_of(instance) * exp2(-17.0));
    pad += abs(instance.position) * exp2(-22.0);
    return Box(max(instance.position + (box.low - pad), -1e37), min(instance.position + (box.high + pad), 1e37));
}

void main() {
    begin_survey();
    uint i = thread_index();
    if (i < p.count) {
        Box box = bounds_of(Instances(p.instances)[i].v);
        store_leaf(leaf_address(p.leaves, i), Leaf(box.low, i, box.high, NONE));
        add_to_survey(box);
    }
    end_survey(p.survey);
}
