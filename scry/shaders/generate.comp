#version 460
// Makes each element from its index: evenly spaced, or at random with DIGITS binary digits.

#include "include/cells.glsl"
#include "include/functions.glsl"
#include <scry/random>

#define RANGE 0
#define UNIFORM 1
#define NORMAL 2

layout(local_size_x = GROUP) in;
layout(binding = 0) writeonly buffer Result { RESULT_CELL result[]; };
layout(push_constant) uniform Parameters {
#if KIND == RANGE
    T start;
    T step;
#else
    uvec2 seed;
#endif
    uint count;
};

T fraction(uvec2 bits, uint digits) {
    T high = T(bits.x >> 32u - min(digits, 32u)) / T(1u << min(digits, 32u) - 1u) / T(2);
    return digits > 32u ? high + T(bits.y >> 11) / T(1u << 31) / T(1u << 22) : high;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
#if KIND == RANGE
    precise T value = start + T(i) * step;
#else
    uvec4 bits = random_philox(uvec4(i, 0u, 0u, 0u), seed);
    T value = fraction(bits.xy, DIGITS);
#endif
#if KIND == NORMAL
    T angle = T(6.283185307179586LF) * (fraction(bits.zw, DIGITS) - T(0.5));
    value = sqrt_of(max(T(-2) * log_of(T(1) - value), T(0))) * cos_of(angle);
#endif
    result[i] = STORE_RESULT(value);
}
