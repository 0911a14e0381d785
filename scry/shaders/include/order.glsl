// A number's bits as a Key whose unsigned order is NumPy's: -0 equals 0, and all NaNs come last.
// The bits of a small number are moved up by PAD first. With DESCENDING, the order is reversed.

#extension GL_EXT_shader_explicit_arithmetic_types : require

#define ORDER_f 0
#define ORDER_i 1
#define ORDER_u 2
#define ORDER_b 2

const Key ALL = ~Key(0), SIGN = ~(ALL >> 1);

bool is_nan(Key bits) { return (bits & ~SIGN) > (ORDER == ORDER_f ? Key(INFINITE) : ALL); }

Key rising_key(Key bits) {
#if ORDER == ORDER_f
    Key key = mix(bits | SIGN, ~bits, bits > SIGN);  // Unlike `?`, this is never a branch.
    return mix(key, ALL, is_nan(bits));
#elif ORDER == ORDER_i
    return bits ^ SIGN;
#else
    return bits;
#endif
}

// LAST is bits whose key is all ones. For a float's descending order, that is minus infinity.
#if DESCENDING
const Key LAST = ORDER == ORDER_f ? SIGN | Key(INFINITE) : ORDER == ORDER_i ? SIGN : Key(0);
Key key_of(Key bits) { return mix(~rising_key(bits), ALL, bits == LAST); }
#else
#define key_of rising_key
const Key LAST = ORDER == ORDER_i ? ~SIGN : ALL;
#endif
