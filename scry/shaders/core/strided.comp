#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
// Copies between two arrays of AXES axes, the innermost first, with any strides.

layout(local_size_x = 128) in;
layout(push_constant) uniform Params {
    uint count;
    uvec2 first;  // Here and in `strides`, x is the source's and y the target's.
    uvec2 strides[AXES];
    uint lengths[AXES];
};
layout(binding = 0) readonly buffer Source { UNIT source[]; };
layout(binding = 1) writeonly buffer Target { UNIT target[]; };

void main() {
    for (uint i = gl_GlobalInvocationID.x; i < count; i += 128 * gl_NumWorkGroups.x) {
        uvec2 at = first;
        uint rest = i;
        for (uint axis = 0; axis < AXES - 1; axis++) {
            at += rest % lengths[axis] * strides[axis];
            rest /= lengths[axis];
        }
        at += rest * strides[AXES - 1];
        target[at.y] = source[at.x];
    }
}
