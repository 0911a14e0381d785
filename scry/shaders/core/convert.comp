#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
// Numbers of one type as another. The macros are from scry/_runtime/casts.py.

layout(local_size_x = 128) in;
layout(push_constant) uniform Params { uint count, first; };
layout(binding = 0) readonly buffer Source { SOURCE source[]; };
layout(binding = 1) writeonly buffer Target { TARGET target[]; };

void main() {
    for (uint i = gl_GlobalInvocationID.x; i < count; i += 128 * gl_NumWorkGroups.x) {
        HELD value = CAST;
        target[i] = STORED;
    }
}
