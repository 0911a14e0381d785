// What expressions can call, with NumPy's results where GLSL leaves them undefined.

#extension GL_EXT_control_flow_attributes : require
#include "floats.glsl"
#include "elementary.glsl"

#define Signed int
#define Unsigned uint
#define BITS 32u
#include "integers.glsl"

float minimum(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : min(a, b); }
float maximum(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }
float negative(float x) { return from_bits(floatBitsToUint(x) ^ SIGN); }
float absolute(float x) { return from_bits(magnitude(x)); }
float sign_of(float x) { return is_nan(x) ? x : magnitude(x) == 0u ? 0.0 : copy_sign(1.0, x); }

// Long division of the significands: a - b * floor(a / b) would lose the low bits.
float truncated_remainder(float a, float b) {
    if (!is_finite(a) || is_nan(b) || magnitude(b) == 0u) return not_a_number();
    if (magnitude(a) < magnitude(b)) return a;
    uint high = max(magnitude(a) >> 23, 1u), low = max(magnitude(b) >> 23, 1u);
    uint divisor = magnitude(b) - ((low - 1u) << 23);
    uint rest = (magnitude(a) - ((high - 1u) << 23)) % divisor;
    for (uint left = high - low; left > 0u; left -= min(left, 8u)) {
        rest = (rest << min(left, 8u)) % divisor;
    }
    return copy_sign(float(rest) / 8388608.0 * from_bits(low << 23), a);
}
bool rounds_up(float rest, float b) { return magnitude(rest) != 0u && has_sign(rest) != has_sign(b); }
float remainder(float a, float b) {
    float rest = truncated_remainder(a, b);
    if (is_nan(rest)) return rest;
    return copy_sign(rounds_up(rest, b) ? rest + b : rest, b);
}
float floor_divide(float a, float b) {
    if (magnitude(b) == 0u && magnitude(a) != 0u && !is_nan(a)) return signed_as(infinity(), a, b);
    float rest = truncated_remainder(a, b);
    if (is_nan(rest)) return rest;
    return signed_as(roundEven(quotient(a - rest, b)) - float(rounds_up(rest, b)), a, b);
}

float power(float base, float exponent) {
    if (magnitude(exponent) == 0u || floatBitsToUint(base) == ONE) return 1.0;
    if (is_nan(base) || is_nan(exponent)) return not_a_number();
    bool whole = !is_finite(exponent) || exponent == floor(exponent);
    if (base < 0.0 && is_finite(base) && !whole) return not_a_number();
    float size = pow(abs(base), exponent), scale = log2(abs(base)) * exponent;
    if (base == 0.0 || is_inf(base) || is_inf(exponent) || abs(scale) > 160.0) {
        size = (abs(base) < 1.0) == (exponent < 0.0) ? infinity() : 0.0;
    }
    if (magnitude(base) == ONE) size = 1.0;
    return is_finite(exponent) && fract(exponent * 0.5) == 0.5 ? copy_sign(size, base) : size;
}

// Some drivers' own tanh overflows to NaN.
float stable_tanh(float x) {
    float e = exp_minus_one(-2.0 * abs(x));
    return is_nan(x) ? x : copy_sign(e / (2.0 + e), x);
}
float tanh_grad(float x) {
    float e = exp_of(-2.0 * abs(x));
    return 4.0 * e / ((1.0 + e) * (1.0 + e));
}
float sigmoid(float x) {
    float e = exp_of(-abs(x));
    return (x < 0.0 ? e : 1.0) / (1.0 + e);
}
float sigmoid_grad(float x) { return 0.25 * tanh_grad(0.5 * x); }
float relu_grad(float x) { return is_nan(x) ? x : float(x > 0.0); }

// 1 - erf(|x|), to 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
float error_tail(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * abs(x));
    float high = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
    return t * (0.254829592 + t * (-0.284496736 + t * high)) * exp_of(-x * x);
}
float error_function(float x) {
    float x2 = x * x;
    float series = 1.0 - x2 * (1.0 / 3.0 - x2 * (0.1 - x2 * (1.0 / 42.0 - x2 / 216.0)));
    if (is_nan(x)) return x;
    return copy_sign(abs(x) < 0.4 ? 1.1283791671 * x * series : 1.0 - error_tail(x), x);
}
float normal_cdf(float x) {
    float tail = 0.5 * error_tail(x * 0.70710678119);
    return x < 0.0 ? tail : 1.0 - tail;
}
float gelu(float x) { return x * normal_cdf(x); }
float gelu_grad(float x) { return normal_cdf(x) + x * 0.3989422804 * exp_of(-0.5 * x * x); }

float gelu_logit(float x) { return 1.5957691216 * x * (1.0 + 0.044715 * x * x); }
float gelu_tanh(float x) { return x * sigmoid(gelu_logit(x)); }
float gelu_tanh_grad(float x) {
    float near = clamp(x, -20.0, 20.0);  // Further out, the slope below would overflow.
    float slope = 1.5957691216 * (1.0 + 0.134145 * near * near);
    return sigmoid(gelu_logit(x)) + near * slope * sigmoid_grad(gelu_logit(x));
}

#if WIDE
#define Signed int64_t
#define Unsigned uint64_t
#define BITS 64u
#include "integers.glsl"
#include "doubles.glsl"
#endif
