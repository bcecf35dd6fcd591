// Writes a leaf for each instance, with its group as its `piece`, and surveys them. It also gives
// each instance its extent and the last of its traits.
layout(local_size_x = GROUP_SIZE) in;

#include "survey.glsl"

layout(push_constant, scalar) uniform InstanceParams {
    uint64_t instances;
    uint64_t worlds;
    uint64_t survey;
    uint64_t leaves;
    uint count;
} p;

// The most that rounding to f32 changes a number of up to about this size.
float half_step(float size) { return power_of_two(exponent_of(size * 1.001) - 24); }

// The box of a node's child, turned and scaled by `m`.
Box placed_child(Node node, uint slot, mat3 m) {
    Box child = Box(node.origin + (low_planes(node, slot) - PLANE_BASE) * node.step,
                    node.origin + (high_planes(node, slot) - PLANE_BASE) * node.step);
    vec3 centre = centre_of(child) * m, reach = half_size(child) * absolute(m);
    return Box(centre - reach, centre + reach);
}

Box with_children(Box box, Node node, uint slots, mat3 m) {
    [[unroll]] for (uint slot = 0; slot < WIDTH; slot++) {
        if ((slots >> slot & 1u) != 0) box = join(box, placed_child(node, slot, m));
    }
    return box;
}

// The boxes two levels down fit a turned mesh far more closely than its bounds do.
Box placed_tree(uint64_t tree, mat3 m) {
    Node root = load_node(tree, 0);
    Box box = with_children(no_box(), root, leaf_slots(root), m);
    for (uint i = 0; i < bitCount(node_slots(root)); i++) {
        Node node = load_node(tree, root.first_node + i * NODE_QUADS);
        box = with_children(box, node, node_slots(node) | leaf_slots(node), m);
    }
    return box;
}

Box bounds_of(Instances instance) {
    mat3 m = instance.v.to_scene, spread = absolute(m);
    vec3 position = instance.v.position;
    Box box = placed_tree(instance.v.tree, m);

    // The extent decides which test a hit gets, so it must not depend on the mesh's tree.
    Box own = load_bounds(instance.v.tree);
    vec3 reach = min(transform(spread, max(abs(own.low), abs(own.high))), 1e37);
    vec3 far = abs(position) + reach, rounding = vec3(half_step(far.x), half_step(far.y), half_step(far.z));
    // Mesa 22.3 misreads one component of a vector in memory, once the whole has been read.
    vec4 rest[3] = instance.v.remainders;
    vec3 remainder = vec3(rest[0].w, rest[1].w, rest[2].w);
    instance.v.extent = fma(rounding + abs(remainder), vec3(exp2(21.0)), reach);
    // Rays reach the mesh's space with errors that grow with their offset from the position. The
    // walk pads for the offset to this box; we for the rest.
    vec3 pad = largest(reach) * exp2(-16.0) + abs(position) * exp2(-22.0);
    return Box(max(position + (box.low - pad), -1e37), min(position + (box.high + pad), 1e37));
}

bool is_in_place(Instances instance) {
    vec4 rest = abs(instance.v.remainders[0]) + abs(instance.v.remainders[1]) + abs(instance.v.remainders[2]);
    return instance.v.to_scene == mat3(1) && instance.v.position == vec3(0) && rest == vec4(0);
}

void main() {
    begin_survey();
    uint i = thread_index();
    if (i < p.count) {
        Instances instance = Instances(p.instances) + i;
        Box box = instance.v.tree == 0 ? Box(vec3(0), vec3(0)) : bounds_of(instance);
        uint group = p.worlds == 0 ? 0 : Words(p.worlds)[instance.v.index].v + 1;
        instance.v.traits |= group << GROUP_SHIFT | (is_in_place(instance) ? IS_IN_PLACE : 0);
        store_leaf(leaf_address(p.leaves, i), Leaf(box.low, i, box.high, group));
        add_to_survey(box);
    }
    end_survey(p.survey);
}
