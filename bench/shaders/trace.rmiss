#version 460
#extension GL_EXT_ray_tracing : require

layout(location = 0) rayPayloadInEXT uvec4 record;

void main() {
    record = uvec4(0, 0, ~0u, ~0u);
}
