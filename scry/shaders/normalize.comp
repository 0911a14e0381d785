#version 460
// Softmax, and normalization by the variance or by the mean square, of lines of `count` cells.
//
// With ACROSS, an invocation takes a line alone, whose elements lie `inner` apart. Otherwise a
// workgroup shares a line, and holds it in registers if ITEMS cells for each invocation are enough.

#include "include/teams.glsl"
#include "include/cells.glsl"
#include "include/functions.glsl"

#define SOFTMAX 0
#define LAYER_NORM 1
#define RMS_NORM 2

layout(binding = 0) writeonly buffer Result { RESULT_CELL result[]; };
layout(binding = 1) readonly buffer X { X_CELL x[]; };
#ifdef WEIGHT_CELL
layout(binding = 2) readonly buffer Weight { WEIGHT_CELL weight[]; };
#endif
#ifdef BIAS_CELL
layout(binding = 3) readonly buffer Bias { BIAS_CELL bias[]; };
#endif
layout(push_constant) uniform Parameters {
    T epsilon;
    uint count;
    uint inner;
    uint lines;
};

#if ACROSS
#define greatest(value) (value)
#define total(value) (value)
#define LINE gl_GlobalInvocationID.x
#define FIRST 0u
#define STEP 1u
#define AT(i) ((LINE / inner * count + (i)) * inner + LINE % inner)
#else
T add(T a, T b) { return a + b; }
#define SCRY_T T
#undef SCRY_OWN
#define SCRY_OWN(name) name##_of_maxima
#define SCRY_FUNCTION greatest
#define SCRY_COMBINE max
#define SCRY_NOTHING T(-infinity())
#include <scry/parts/for_all>
#undef SCRY_OWN
#define SCRY_OWN(name) name##_of_sums
#define SCRY_FUNCTION total
#define SCRY_COMBINE add
#define SCRY_NOTHING T(0)
#include <scry/parts/for_all>
#define LINE gl_WorkGroupID.x
#define FIRST THREAD
#define STEP GROUP
#define AT(i) (LINE * count + (i))
#endif

// Runs statements on each `cell` of this invocation, the `i`-th of its line.
#if ITEMS > 0
CELL held[ITEMS];
#define EACH_CELL(statements) [[unroll]] for (uint item = 0u; item < ITEMS; item++) { \
        uint i = FIRST + item * STEP; \
        if (i < count) { CELL cell = held[item]; statements } \
    }
#else
#define EACH_CELL(statements) \
    for (uint i = FIRST; i < count; i += STEP) { CELL cell = CELL(LOAD_X(x[AT(i)])); statements }
#endif

CELL exponentials(CELL cell) {
    EACH_ELEMENT(PART(cell) = exp_of(PART(cell));)
    return cell;
}

void main() {
#if ACROSS
    if (LINE >= lines) return;
#endif
#if ITEMS > 0
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        held[item] = CELL(LOAD_X(x[AT(min(FIRST + item * STEP, count - 1u))]));
    }
#endif
    T centre = T(0), sum = T(0), size = T(count * WIDTH);
#if KIND == SOFTMAX
    centre = T(-infinity());
    EACH_CELL(EACH_ELEMENT(centre = max(centre, PART(cell));))
    centre = greatest(centre);
    EACH_CELL(cell = exponentials(cell - centre); sum += TOTAL(cell);)
    T factor = T(1) / total(sum);
    EACH_CELL(cell = exponentials(cell - centre) * factor; result[AT(i)] = STORE_RESULT(cell);)
#else
#if KIND == LAYER_NORM
    EACH_CELL(centre += TOTAL(cell);)
    centre = total(centre) / size;
#endif
    EACH_CELL(cell -= centre; cell *= cell; sum += TOTAL(cell);)
    T factor = rsqrt_of(total(sum) / size + epsilon);
#ifdef WEIGHT_CELL
#define WEIGH cell *= CELL(LOAD_WEIGHT(weight[i]));
#else
#define WEIGH
#endif
#ifdef BIAS_CELL
#define SHIFT cell += CELL(LOAD_BIAS(bias[i]));
#else
#define SHIFT
#endif
    EACH_CELL(cell = (cell - centre) * factor; WEIGH SHIFT result[AT(i)] = STORE_RESULT(cell);)
#endif
}
