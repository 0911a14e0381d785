// What expressions can call on doubles, of which GLSL has only arithmetic and the square root.
// Each has the meaning of its namesake for floats.

double from_words(uint high, uint low) { return packDouble2x32(uvec2(low, high)); }
uint top(double x) { return unpackDouble2x32(x).y; }
#define NAN from_words(0x7FF80000u, 0u)
#define INFINITY from_words(0x7FF00000u, 0u)
const double WIDE_PI = 3.141592653589793LF, WIDE_LN2 = 0.6931471805599453LF;

// The upper word without its sign, and odd if the lower one isn't zero.
uint magnitude(double x) { return top(x) & ~SIGN | min(unpackDouble2x32(x).x, 1u); }
bool has_sign(double x) { return top(x) >= SIGN; }
bool is_nan(double x) { return magnitude(x) > 0x7FF00000u; }
bool is_inf(double x) { return magnitude(x) == 0x7FF00000u; }
bool is_finite(double x) { return magnitude(x) < 0x7FF00000u; }
bool is_zero(double x) { return magnitude(x) == 0u; }
double with_sign(double x, uint sign) {
    return from_words(top(x) & ~SIGN | sign & SIGN, unpackDouble2x32(x).x);
}
double copy_sign(double x, double y) { return with_sign(x, top(y)); }
double signed_as(double x, double a, double b) { return with_sign(x, top(a) ^ top(b)); }
double quotient(double a, double b) { return a / b; }

double minimum(double a, double b) { return is_nan(a) ? a : is_nan(b) ? b : min(a, b); }
double maximum(double a, double b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }
double negative(double x) { return with_sign(x, ~top(x)); }
double absolute(double x) { return with_sign(x, 0u); }
double sign_of(double x) { return is_nan(x) ? x : is_zero(x) ? 0.0LF : copy_sign(1.0LF, x); }

double two_to(int n) { return from_words(uint(n + 1023) << 20, 0u); }
double scaled(double x, int n) {
    precise double half_way = x * two_to(n / 2), result = half_way * two_to(n - n / 2);
    return result;
}
// A positive x as a fraction from 1 to 2, and a power of two.
double split(double x, out int exponent) {
    bool tiny = top(x) >> 20 == 0u;
    x *= tiny ? two_to(54) : 1.0LF;
    exponent = int(top(x) >> 20) - (tiny ? 1077 : 1023);
    return from_words(top(x) & 0xFFFFFu | 0x3FF00000u, unpackDouble2x32(x).x);
}

double truncated_remainder(double a, double b) {
    if (!is_finite(a) || is_nan(b) || is_zero(b)) return NAN;
    if (absolute(a) < absolute(b)) return a;
    int high, low;
    double rest = split(absolute(a), high), divisor = split(absolute(b), low);
    for (; high >= low; high--) rest = 2.0LF * (rest >= divisor ? rest - divisor : rest);
    return copy_sign(scaled(rest, low - 1), a);
}
bool rounds_up(double rest, double b) { return !is_zero(rest) && has_sign(rest) != has_sign(b); }
double remainder(double a, double b) {
    double rest = truncated_remainder(a, b);
    return is_nan(rest) ? rest : copy_sign(rounds_up(rest, b) ? rest + b : rest, b);
}
double floor_divide(double a, double b) {
    if (is_zero(b) && !is_zero(a) && !is_nan(a)) return signed_as(INFINITY, a, b);
    double rest = truncated_remainder(a, b);
    if (is_nan(rest)) return rest;
    return signed_as(roundEven((a - rest) / b) - double(rounds_up(rest, b)), a, b);
}

double sqrt_of(double x) { return is_nan(x) || x < 0.0LF ? NAN : is_inf(x) || is_zero(x) ? x : sqrt(x); }
double rsqrt_of(double x) { return is_zero(x) ? copy_sign(INFINITY, x) : 1.0LF / sqrt_of(x); }

double near_exp_minus_one(double x) {
    double sum = 1.0LF;
    [[unroll]] for (int n = 14; n > 1; n--) sum = 1.0LF + sum * x * (1.0LF / n);
    return sum * x;
}
double exp_of(double x) {
    if (is_nan(x) || abs(x) > 750.0LF) return is_nan(x) ? x : x < 0.0LF ? 0.0LF : INFINITY;
    double n = roundEven(x / WIDE_LN2);
    precise double rest = x - n * 0.6931471803691238LF - n * 1.9082149292705877e-10LF;
    return scaled(1.0LF + near_exp_minus_one(rest), int(n));
}
double exp2_of(double x) {
    if (is_nan(x) || abs(x) > 1080.0LF) return exp_of(x);
    return scaled(exp_of((x - roundEven(x)) * WIDE_LN2), int(roundEven(x)));
}
double exp_minus_one(double x) {
    return copy_sign(abs(x) < 0.35LF ? near_exp_minus_one(x) : exp_of(x) - 1.0LF, x);
}

// x + x³/3 + x⁵/5 and so on where `square` is x², and with changing signs where it is -x².
double odd_series(double x, double square) {
    double sum = 0.0LF;
    [[unroll]] for (int n = 23; n > 0; n -= 2) sum = sum * square + 1.0LF / n;
    return sum * x;
}
double near_log_one_plus(double x) {
    double s = x / (2.0LF + x);
    return 2.0LF * odd_series(s, s * s);
}
double logarithm(double x, double of_two, double of_e) {
    if (is_nan(x) || x < 0.0LF) return NAN;
    if (is_zero(x) || is_inf(x)) return is_inf(x) ? x : negative(INFINITY);
    int n;
    double fraction = split(x, n);
    bool high = fraction > 1.4142LF;
    return (n + int(high)) * of_two + near_log_one_plus(fraction * (high ? 0.5LF : 1.0LF) - 1.0LF) * of_e;
}
double log_of(double x) { return logarithm(x, WIDE_LN2, 1.0LF); }
double log2_of(double x) { return logarithm(x, 1.0LF, 1.0LF / WIDE_LN2); }
double log_ten(double x) { return logarithm(x, 0.3010299956639812LF, 0.4342944819032518LF); }
double log_one_plus(double x) {
    return abs(x) < 0.28LF ? copy_sign(near_log_one_plus(x), x) : log_of(1.0LF + x);
}

double power(double base, double exponent) {
    if (is_zero(exponent) || base == 1.0LF) return 1.0LF;
    if (is_nan(base) || is_nan(exponent)) return NAN;
    bool whole = !is_finite(exponent) || exponent == floor(exponent);
    if (base < 0.0LF && is_finite(base) && !whole) return NAN;
    double size = abs(base) == 1.0LF ? 1.0LF : exp2_of(log2_of(absolute(base)) * exponent);
    return is_finite(exponent) && fract(exponent * 0.5LF) == 0.5LF ? copy_sign(size, base) : size;
}

double cosh_of(double x) {
    double root = exp_of(0.5LF * abs(x));  // Its square may overflow where the result doesn't.
    return is_inf(root) ? root : 0.5LF * root * root + 0.5LF / root / root;
}
double sinh_of(double x) {
    double e = exp_minus_one(abs(x));
    return copy_sign(abs(x) < 40.0LF ? 0.5LF * (e + e / (e + 1.0LF)) : cosh_of(x), x);
}
double stable_tanh(double x) {
    double e = exp_minus_one(-2.0LF * abs(x));
    return copy_sign(e / (2.0LF + e), x);
}
double asinh_of(double x) {
    double a = abs(x), near = log_one_plus(a + a * a / (1.0LF + sqrt(1.0LF + a * a)));
    return is_finite(x) ? copy_sign(a < 1e9LF ? near : log_of(a) + WIDE_LN2, x) : x;
}
double acosh_of(double x) {
    if (is_nan(x) || x < 1.0LF) return NAN;
    double t = x - 1.0LF;
    return x < 1e9LF ? log_one_plus(t + sqrt_of(t * (t + 2.0LF))) : log_of(x) + WIDE_LN2;
}
double atanh_of(double x) {
    if (is_nan(x) || abs(x) > 1.0LF) return NAN;
    return copy_sign(0.5LF * (log_one_plus(x) - log_one_plus(-x)), x);
}

double angle_of(double y, double x) {
    if (is_nan(y) || is_nan(x)) return NAN;
    double low = min(absolute(y), absolute(x)), high = max(absolute(y), absolute(x));
    double t = is_inf(low) ? 1.0LF : is_zero(high) || is_inf(high) ? 0.0LF : low / high;
    [[unroll]] for (int halvings = 0; halvings < 2; halvings++) t /= 1.0LF + sqrt(1.0LF + t * t);
    double angle = 4.0LF * odd_series(t, -t * t);
    if (absolute(y) > absolute(x)) angle = 0.5LF * WIDE_PI - angle;
    return copy_sign(has_sign(x) ? WIDE_PI - angle : angle, y);
}
double other_leg(double x) { return sqrt_of((1.0LF - x) * (1.0LF + x)); }
double atan_of(double x) { return angle_of(x, 1.0LF); }
double asin_of(double x) { return angle_of(x, other_leg(x)); }
double acos_of(double x) { return angle_of(absolute(other_leg(x)), x); }

// The binary fraction of 2 / pi, after 64 zeros.
const uint TWO_OVER_PI[39] = {
    0x00000000u, 0x00000000u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u,
    0x3C439041u, 0xFE5163ABu, 0xDEBBC561u, 0xB7246E3Au, 0x424DD2E0u, 0x06492EEAu, 0x09D1921Cu,
    0xFE1DEB1Cu, 0xB129A73Eu, 0xE88235F5u, 0x2EBB4484u, 0xE99C7026u, 0xB45F7E41u, 0x3991D639u,
    0x835339F4u, 0x9C845F8Bu, 0xBDF9283Bu, 0x1FF897FFu, 0xDE05980Fu, 0xEF2F118Bu, 0x5A0A6D1Fu,
    0x6D367ECFu, 0x27CB09B7u, 0x4F463F66u, 0x9E5FEA2Du, 0x7527BAC7u, 0xEBE5F17Bu, 0x3D0739F7u,
    0x8A5292EAu, 0x6BFB5FB1u, 0x1F8D5D08u, 0x56033046u,
};

// As for floats, a large x is cut down to quarter turns in integers, here with 192 bits of 2 / pi.
dvec2 sine_and_cosine(double x) {
    if (!is_finite(x)) return dvec2(NAN);
    double r = abs(x);
    uint turns = 0u;
    if (r > 0.25LF * WIDE_PI) {
        uint place = (top(r) >> 20) - 1013u, words[6] = {0u, 0u, 0u, 0u, 0u, 0u};
        uvec2 digits = uvec2(unpackDouble2x32(r).x, top(r) & 0xFFFFFu | 0x100000u);
        [[unroll]] for (uint digit = 0u; digit < 2u; digit++) {
            uint carry = 0u;
            [[unroll]] for (uint word = digit; word < 6u; word++) {
                uint at = place / 32u + 5u + digit - word, shift = place % 32u, high, low, a, b;
                uint window = TWO_OVER_PI[at] << shift | TWO_OVER_PI[at + 1u] >> 1 >> 31u - shift;
                umulExtended(digits[digit], window, high, low);
                words[word] = uaddCarry(uaddCarry(words[word], low, a), carry, b);
                carry = high + a + b;
            }
        }
        turns = (words[5] + 0x20000000u) >> 30;
        precise double rest = double(int(words[5] - (turns << 30)));
        [[unroll]] for (int word = 4; word > 1; word--) rest = rest * two_to(32) + words[word];
        r = rest * (WIDE_PI * two_to(-127));
    }
    dvec2 both = dvec2(1.0LF);
    [[unroll]] for (int n = 18; n > 0; n -= 2) {
        both = 1.0LF - both * (r * r) / dvec2(n * (n + 1), n * (n - 1));
    }
    both = (turns & 1u) == 0u ? dvec2(r * both.x, both.y) : dvec2(both.y, -r * both.x);
    if (turns >= 2u) both = -both;
    return dvec2(signed_as(both.x, both.x, x), both.y);
}
double sin_of(double x) { return sine_and_cosine(x).x; }
double cos_of(double x) { return sine_and_cosine(x).y; }
double tan_of(double x) {
    dvec2 both = sine_and_cosine(x);
    return signed_as(both.x / both.y, both.x, both.y);
}

double tanh_grad(double x) {
    double e = exp_of(-2.0LF * abs(x));
    return 4.0LF * e / ((1.0LF + e) * (1.0LF + e));
}
double sigmoid(double x) {
    double e = exp_of(-abs(x));
    return (x < 0.0LF ? e : 1.0LF) / (1.0LF + e);
}
double sigmoid_grad(double x) { return 0.25LF * tanh_grad(0.5LF * x); }
double relu_grad(double x) { return is_nan(x) ? x : double(x > 0.0LF); }

// erf(|x|) and 1 - erf(|x|): near zero by a series, and beyond by a continued fraction.
dvec2 error_and_tail(double x) {
    double a = min(abs(x), 40.0LF), weight = exp_of(-a * a) * 0.5641895835477563LF, sum = a;
    for (int n = 60; n > 0; n--) {
        sum = a + (a < 2.0LF ? sum * a * a / (n + 0.5LF) : 0.5LF * n / sum);
    }
    double near = 2.0LF * weight * sum, far = weight / sum;
    return is_nan(x) ? dvec2(x) : a < 2.0LF ? dvec2(near, 1.0LF - near) : dvec2(1.0LF - far, far);
}
double error_function(double x) { return copy_sign(error_and_tail(x).x, x); }
double normal_cdf(double x) {
    double tail = 0.5LF * error_and_tail(x * 0.7071067811865476LF).y;
    return x < 0.0LF ? tail : 1.0LF - tail;
}
double gelu(double x) { return x * normal_cdf(x); }
double gelu_grad(double x) {
    return normal_cdf(x) + x * 0.3989422804014327LF * exp_of(-0.5LF * x * x);
}
double gelu_logit(double x) { return 1.5957691216057308LF * x * (1.0LF + 0.044715LF * x * x); }
double gelu_tanh(double x) { return x * sigmoid(gelu_logit(x)); }
double gelu_tanh_grad(double x) {
    double near = clamp(x, -30.0LF, 30.0LF);
    double slope = 1.5957691216057308LF * (1.0LF + 0.134145LF * near * near);
    return sigmoid(gelu_logit(x)) + near * slope * sigmoid_grad(gelu_logit(x));
}
