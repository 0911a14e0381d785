// Fixes to how glslang folds constants. folding.rs has its sources call these.

#include <algorithm>
#include <cmath>

#include "localintermediate.h"

namespace scry {

using namespace glslang;

// The nearest float that has `digits` bits, and exponents (as frexp counts) from `least` to `most`.
inline double nearest(double value, int digits, int least, int most) {
    if (!std::isfinite(value)) return value;
    int exponent;
    std::frexp(value, &exponent);
    const int last = std::max(exponent, least) - digits;
    const double result = std::ldexp(std::nearbyint(std::ldexp(value, -last)), last);
    return std::fabs(result) < std::ldexp(1.0, most) ? result : std::copysign(HUGE_VAL, value);
}

// glslang keeps every float as a double from step to step, and at the end cuts bits off a 16-bit
// one. A `float` is rounded only by a conversion: shaders rely on `double x = 0.1` being exact.
inline TConstUnionArray rounded(
    const TConstUnionArray& values, const TType& type, bool converted = false) {
    const TBasicType kind = type.getBasicType();
    if (kind != EbtFloat16 && kind != EbtBFloat16 && !(kind == EbtFloat && converted)) return values;
    TConstUnionArray result(values, 0, values.size());
    for (int at = 0; at < values.size(); ++at) {
        if (values[at].getType() != EbtDouble) continue;
        const double value = values[at].getDConst();
        result[at].setDConst(kind == EbtFloat16 ? nearest(value, 11, -13, 16)
                                                : nearest(value, kind == EbtFloat ? 24 : 8, -125, 128));
    }
    return result;
}

// glslang's `abs` and `sign` know no signed integer but `int`.
inline long long signed_value(const TConstUnion& value) {
    switch (value.getType()) {
    case EbtInt8: return value.getI8Const();
    case EbtInt16: return value.getI16Const();
    case EbtInt: return value.getIConst();
    case EbtInt64: return value.getI64Const();
    default: return 0;
    }
}

inline TConstUnion with_value(TConstUnion like, unsigned long long bits) {
    switch (like.getType()) {
    case EbtInt8: like.setI8Const(static_cast<signed char>(bits)); break;
    case EbtInt16: like.setI16Const(static_cast<short>(bits)); break;
    case EbtInt64: like.setI64Const(static_cast<long long>(bits)); break;
    default: like.setIConst(static_cast<int>(bits));
    }
    return like;
}

inline TConstUnion magnitude(const TConstUnion& value) {
    const long long number = signed_value(value);
    return number < 0 ? with_value(value, 0ull - number) : value;
}

inline TConstUnion sign(const TConstUnion& value) {
    const long long number = signed_value(value);
    return with_value(value, (number > 0) - (number < 0));
}

}  // namespace scry
