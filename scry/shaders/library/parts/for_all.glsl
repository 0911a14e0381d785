// SCRY_FUNCTION: a fold whose result every invocation gets.

#include "fold.glsl"

shared SCRY_T SCRY_OWN(result);

SCRY_T SCRY_FUNCTION(SCRY_T value) {
    value = SCRY_OWN(fold_group)(value);
    if (SCRY_THREAD == 0u) SCRY_OWN(result) = value;
    barrier();
    return SCRY_OWN(result);
}

#undef SCRY_KIND
#undef SCRY_FUNCTION
#undef SCRY_COMBINE
#undef SCRY_NOTHING
