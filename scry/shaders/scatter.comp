#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_atomic_float : require
// Adds values at their indices. Where FLOAT and BITS convert, the sums are a float's bits, and are
// swapped in, as the device can't add such floats itself.

#include "include/places.glsl"

layout(binding = 0) buffer Sums { T sums[]; };
layout(binding = 1) readonly buffer Values { T values[]; };

void main() {
    uint item = gl_GlobalInvocationID.x, place;
    if (item >= count || !find_place(item, place)) return;
#ifdef FLOAT
    T seen = atomicOr(sums[place], T(0)), expected;
    do {
        expected = seen;
        seen = atomicCompSwap(sums[place], seen, BITS(FLOAT(seen) + FLOAT(values[item])));
    } while (seen != expected);
#else
    atomicAdd(sums[place], values[item]);
#endif
}
