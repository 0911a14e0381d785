// Floats by their bits, because a driver may assume that none is NaN, infinite or a negative zero.

const uint SIGN = 0x80000000u;
const uint ONE = 0x3F800000u;

// As a call, this keeps infinite constants out of the module: not every translator takes them.
float from_bits(uint bits) { return uintBitsToFloat(bits); }
float not_a_number() { return from_bits(0x7FC00000u); }
float infinity() { return from_bits(0x7F800000u); }

uint magnitude(float x) { return floatBitsToUint(x) & ~SIGN; }
bool has_sign(float x) { return floatBitsToUint(x) >= SIGN; }
bool is_nan(float x) { return magnitude(x) > 0x7F800000u; }
bool is_inf(float x) { return magnitude(x) == 0x7F800000u; }
bool is_finite(float x) { return magnitude(x) < 0x7F800000u; }
bool is_negative_or_nan(float x) { return floatBitsToUint(x) > SIGN || is_nan(x); }
float copy_sign(float x, float y) { return from_bits(magnitude(x) | (floatBitsToUint(y) & SIGN)); }

// x with the sign of a * b.
float signed_as(float x, float a, float b) {
    return copy_sign(x, from_bits(floatBitsToUint(a) ^ floatBitsToUint(b)));
}

// A GPU may multiply by the reciprocal, which is zero for a divisor past 2^126.
float quotient(float a, float b) {
    float scale = magnitude(b) > 0x7E000000u ? 0.25 : 1.0;
    return (a * scale) / (b * scale);
}
