// The bits of a T as a key whose unsigned order is NumPy's: -0 equals 0, and all NaNs come last.

#define ORDER_float 0
#define ORDER_int 1
#define ORDER_uint 2

const uint SIGN = 0x80000000u;

bool is_nan(uint bits) { return (bits & ~SIGN) > (ORDER == ORDER_float ? 0x7F800000u : ~0u); }

uint key_of(uint bits) {
#if ORDER == ORDER_float
    uint key = mix(bits | SIGN, ~bits, bits > SIGN);  // Unlike `?`, this is never a branch.
    return mix(key, ~0u, is_nan(bits));
#elif ORDER == ORDER_int
    return bits ^ SIGN;
#else
    return bits;
#endif
}

// Bits with the highest key.
const uint LAST = ORDER == ORDER_int ? ~SIGN : ~0u;
