// What expressions can call on the integers Signed and Unsigned, which have BITS bits.

Signed minimum(Signed a, Signed b) { return min(a, b); }
Signed maximum(Signed a, Signed b) { return max(a, b); }
Unsigned minimum(Unsigned a, Unsigned b) { return min(a, b); }
Unsigned maximum(Unsigned a, Unsigned b) { return max(a, b); }

Signed negative(Signed x) { return -x; }
Unsigned negative(Unsigned x) { return -x; }
Signed absolute(Signed x) { return abs(x); }
Unsigned absolute(Unsigned x) { return x; }
Signed sign_of(Signed x) { return sign(x); }
Unsigned sign_of(Unsigned x) { return min(x, Unsigned(1)); }

// Division rounds down, so a remainder has the divisor's sign. Division by zero gives zero.
Unsigned floor_divide(Unsigned a, Unsigned b) { return b == 0u ? b : a / max(b, Unsigned(1)); }
Unsigned remainder(Unsigned a, Unsigned b) { return a % max(b, Unsigned(1)); }
Signed floor_divide(Signed a, Signed b) {
    Unsigned top = Unsigned(abs(a)), bottom = Unsigned(abs(b));
    Signed whole = Signed(floor_divide(top, bottom));
    return (a < 0) == (b < 0) ? whole : -whole - Signed(remainder(top, bottom) != 0u);
}
Signed remainder(Signed a, Signed b) { return b == 0 ? b : a - floor_divide(a, b) * b; }

Unsigned shift_left(Unsigned a, Unsigned b) { return b < BITS ? a << b % BITS : Unsigned(0); }
Unsigned shift_right(Unsigned a, Unsigned b) { return b < BITS ? a >> b % BITS : Unsigned(0); }
Signed shift_left(Signed a, Signed b) { return Signed(shift_left(Unsigned(a), Unsigned(b))); }
Signed shift_right(Signed a, Signed b) { return a >> min(Unsigned(b), Unsigned(BITS - 1u)); }

Unsigned power(Unsigned base, Unsigned exponent) {
    Unsigned result = 1u;
    for (; exponent != 0u; exponent >>= 1) {
        if ((exponent & 1u) != 0u) result *= base;
        base *= base;
    }
    return result;
}
Signed power(Signed base, Signed exponent) {
    if (exponent < 0 && abs(base) != 1) return Signed(0);
    return Signed(power(Unsigned(base), Unsigned(abs(exponent))));
}

#undef Signed
#undef Unsigned
#undef BITS
