#version 460
#extension GL_EXT_ray_tracing : require

layout(location = 0) rayPayloadInEXT uvec4 record;
hitAttributeEXT vec2 uv;

void main() {
    record = uvec4(floatBitsToUint(uv), gl_InstanceID, gl_PrimitiveID);
}
