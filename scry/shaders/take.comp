#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
// Picks elements along an axis. One whose index is out of range is zero.

#include "include/places.glsl"

layout(binding = 0) writeonly buffer Result { UNIT result[]; };
layout(binding = 1) readonly buffer X { UNIT x[]; };

void main() {
    uint item = gl_GlobalInvocationID.x, place;
    if (item >= count) return;
    if (find_place(item, place)) result[item] = x[place];
    else result[item] = UNIT(0u);
}
