// The elementary functions for every argument. GLSL's own are undefined outside their domains,
// and Vulkan lets several lose all precision near zero or far from it. Include floats.glsl first.

const float PI = 3.14159265359;
const float LN2 = 0.69314718056;

float sqrt_of(float x) {
    if (is_negative_or_nan(x)) return not_a_number();
    return magnitude(x) == 0u || is_inf(x) ? x : sqrt(x);
}
float rsqrt_of(float x) {
    if (is_negative_or_nan(x)) return not_a_number();
    return magnitude(x) == 0u ? copy_sign(infinity(), x) : is_inf(x) ? 0.0 : inversesqrt(x);
}

float exp_of(float x) { return is_nan(x) ? x : x > 89.0 ? infinity() : x < -104.0 ? 0.0 : exp(x); }
float exp2_of(float x) {
    return is_nan(x) ? x : x >= 128.0 ? infinity() : x < -150.0 ? 0.0 : exp2(x);
}

// `usual` is the logarithm of x, if x is positive and finite.
float logarithm(float x, float usual) {
    if (is_negative_or_nan(x)) return not_a_number();
    return magnitude(x) == 0u ? from_bits(0xFF800000u) : is_inf(x) ? x : usual;
}
float log_of(float x) { return logarithm(x, log(x)); }
float log2_of(float x) { return logarithm(x, log2(x)); }
float log_ten(float x) { return logarithm(x, log2(x) * 0.30102999566); }

// Near zero, series keep the precision that the plain formulas cancel away.
float log_one_plus(float x) {
    float s = x / (2.0 + x), s2 = s * s;
    float series = 2.0 * s * (1.0 + s2 * (1.0 / 3.0 + s2 * (0.2 + s2 * (1.0 / 7.0 + s2 / 9.0))));
    return is_nan(x) ? x : abs(x) < 0.3 ? copy_sign(series, x) : log_of(1.0 + x);
}
float exp_minus_one(float x) {
    float tail = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x / 5040.0));
    float series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * tail)));
    return is_nan(x) ? x : copy_sign(abs(x) < 0.3 ? series : exp_of(x) - 1.0, x);
}

float sinh_of(float x) {
    float a = abs(x), e = exp_minus_one(a);
    return is_nan(x) ? x : copy_sign(a < 80.0 ? 0.5 * (e + e / (e + 1.0)) : exp_of(a - LN2), x);
}
float cosh_of(float x) {
    float a = abs(x), e = exp(a);
    return is_nan(x) ? x : a < 80.0 ? 0.5 * (e + 1.0 / e) : exp_of(a - LN2);
}
float asinh_of(float x) {
    float a = abs(x), near = log_one_plus(a + a * a / (1.0 + sqrt(1.0 + a * a)));
    return is_finite(x) ? copy_sign(a < 1e9 ? near : log(a) + LN2, x) : x;
}
float acosh_of(float x) {
    if (is_nan(x) || x < 1.0) return not_a_number();
    float t = x - 1.0;
    return x < 1e9 ? log_one_plus(t + sqrt_of(t * (t + 2.0))) : logarithm(x, log(x) + LN2);
}
float atanh_of(float x) {
    if (magnitude(x) >= ONE) return magnitude(x) == ONE ? copy_sign(infinity(), x) : not_a_number();
    return copy_sign(0.5 * (log_one_plus(x) - log_one_plus(-x)), x);
}

// The angle of the point (x, y), from a series in the nearest eighth of a turn.
float angle_of(float y, float x) {
    if (is_nan(y) || is_nan(x)) return not_a_number();
    float low = from_bits(min(magnitude(y), magnitude(x)));
    float high = from_bits(max(magnitude(y), magnitude(x)));
    float ratio = is_inf(low) ? 1.0 : high == 0.0 || is_inf(high) ? 0.0 : quotient(low, high);
    bool far = ratio > 0.41421356;
    float t = far ? (ratio - 1.0) / (ratio + 1.0) : ratio, t2 = t * t;
    float tail = 1.0 / 9.0 - t2 * (1.0 / 11.0 - t2 * (1.0 / 13.0 - t2 / 15.0));
    float angle = t - t * t2 * (1.0 / 3.0 - t2 * (0.2 - t2 * (1.0 / 7.0 - t2 * tail)));
    if (far) angle += 0.25 * PI;
    if (magnitude(y) > magnitude(x)) angle = 0.5 * PI - angle;
    return copy_sign(has_sign(x) ? PI - angle : angle, y);
}
float other_leg(float x) {
    return magnitude(x) > ONE ? not_a_number() : sqrt_of((1.0 - x) * (1.0 + x));
}
float atan_of(float x) { return angle_of(x, 1.0); }
float asin_of(float x) { return angle_of(x, other_leg(x)); }
float acos_of(float x) { return angle_of(abs(other_leg(x)), x); }

// Four words of the binary fraction of 2 / pi, which is given a word of zeros in front.
uvec4 two_over_pi(uint first) {
    const uint a = 0xA2F9836Eu, b = 0x4E441529u, c = 0xFC2757D1u, d = 0xF534DDC0u;
    const uint e = 0xDB629599u, f = 0x3C439041u, g = 0xFE5163ABu;
    if (first < 2u) return first == 0u ? uvec4(0u, a, b, c) : uvec4(a, b, c, d);
    return first == 2u ? uvec4(b, c, d, e) : first == 3u ? uvec4(c, d, e, f) : uvec4(d, e, f, g);
}

// The sine and cosine of a finite x. It is cut down to quarter turns in integers, which is exact
// at any size: only 96 bits of 2 / pi bear on the last two bits of the count and on the rest.
vec2 sine_and_cosine(float x) {
    float r = abs(x);
    uint turns = 0u;
    if (r > 0.25 * PI) {
        uint place = (magnitude(x) >> 23) - 120u, digits = (magnitude(x) & 0x7FFFFFu) | 0x800000u;
        uvec4 words = two_over_pi(place >> 5);
        uvec3 window = (words.xyz << (place & 31u)) | (words.yzw >> 1 >> (31u - (place & 31u)));
        uvec3 high, low;
        umulExtended(uvec3(digits), window, high, low);
        uint fine = low.y + high.z, coarse = low.x + high.y + uint(fine < low.y);
        turns = (coarse + 0x20000000u) >> 30;
        r = (float(int(coarse - (turns << 30))) + float(fine) / 4294967296.0) * (PI / 2147483648.0);
    }
    float r2 = r * r;
    float s = r - r * r2 * (1.0 / 6.0 - r2 * (1.0 / 120.0 - r2 * (1.0 / 5040.0 - r2 / 362880.0)));
    float c = 1.0 - r2 * (0.5 - r2 * (1.0 / 24.0 - r2 * (1.0 / 720.0 - r2 / 40320.0)));
    vec2 both = (turns & 1u) == 0u ? vec2(s, c) : vec2(c, -s);
    if (turns >= 2u) both = -both;
    return vec2(signed_as(both.x, both.x, x), both.y);
}

const float FEW_TURNS = 32.0;  // Within this, a device's own sine and cosine are good.

float sin_of(float x) {
    if (!is_finite(x)) return not_a_number();
    if (abs(x) > FEW_TURNS) return sine_and_cosine(x).x;
    return abs(x) < 0.05 ? copy_sign(x - x * x * x / 6.0, x) : sin(x);
}
float cos_of(float x) {
    if (!is_finite(x)) return not_a_number();
    return abs(x) > FEW_TURNS ? sine_and_cosine(x).y : cos(x);
}
float tan_of(float x) {
    if (!is_finite(x)) return not_a_number();
    vec2 both = sine_and_cosine(x);
    return signed_as(both.x / both.y, both.x, both.y);
}
