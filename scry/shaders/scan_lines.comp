#version 460
// Running sums along the middle axis of (outer, count, inner). An invocation takes one chunk of a
// line. With CARRIED it starts from `carries`, the running sums of the chunks' totals.

#include "include/cells.glsl"

layout(local_size_x = GROUP) in;
layout(binding = 0) writeonly buffer Result { RESULT_CELL result[]; };
layout(binding = 1) readonly buffer X { X_CELL x[]; };
#if CARRIED
layout(binding = 2) readonly buffer Carries { T carries[]; };
#endif
layout(push_constant) uniform Parameters {
    uint count;
    uint inner;
    uint chunks;
    uint size;
};

void main() {
    uint id = gl_GlobalInvocationID.x;
    if (id >= size) return;
    uint line = id / inner / chunks, start = id / inner % chunks * ITEMS;
    uint at = (line * count + start) * inner + id % inner;
    T sum = T(0);
#if CARRIED
    if (start > 0u) sum = carries[id - inner];
#endif
    for (uint i = 0u; i < min(count - start, ITEMS); i++, at += inner) {
        sum += T(LOAD_X(x[at]));
        result[at] = STORE_RESULT(sum);
    }
}
