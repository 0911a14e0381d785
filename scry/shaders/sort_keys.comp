#version 460
// For sorting numbers that don't have 32 bits: the word of each one's key that lies SHIFT bits up.

#include "include/order.glsl"

layout(local_size_x = GROUP) in;
layout(binding = 0) writeonly buffer Words { uint words[]; };
layout(binding = 1) readonly buffer X { UNIT x[]; };
layout(push_constant) uniform Parameters { uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) words[i] = uint(key_of(Key(x[i]) << PAD) >> SHIFT);
}
