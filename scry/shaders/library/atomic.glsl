// Atomic updates of a float that is kept as the bits of a uint, in a buffer or in shared memory.
// They are statements, since GLSL can't pass such a place to a function. `place` is evaluated
// more than once, and `value` once. A minimum or a maximum ignores a `value` that is NaN.
#pragma once

#define SCRY_UPDATE(place, value, updated) do { \
    float scry_new = float(value); \
    uint scry_seen = atomicOr(place, 0u), scry_expected; \
    do { \
        scry_expected = scry_seen; \
        float scry_old = uintBitsToFloat(scry_expected); \
        uint scry_wanted = floatBitsToUint(updated); \
        if (scry_wanted != scry_expected) { \
            scry_seen = atomicCompSwap(place, scry_expected, scry_wanted); \
        } \
    } while (scry_seen != scry_expected); \
} while (false)

#define atomic_add_float(place, value) SCRY_UPDATE(place, value, scry_old + scry_new)
#define atomic_min_float(place, value) \
    SCRY_UPDATE(place, value, scry_new < scry_old && !isnan(scry_new) ? scry_new : scry_old)
#define atomic_max_float(place, value) \
    SCRY_UPDATE(place, value, scry_new > scry_old && !isnan(scry_new) ? scry_new : scry_old)
