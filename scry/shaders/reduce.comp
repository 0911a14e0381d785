#version 460
// One step of a reduction: from (outer, count, inner) to (outer, chunks, inner).
//
// With ACROSS, an invocation folds a chunk alone, and its neighbours the chunks beside that one.
// Otherwise `inner` is 1 and a workgroup shares a chunk.
//
// With SUM, the elements are added. Otherwise it finds the first maximum, or with `flip` the first
// minimum. The steps then hand on indices into `x`, which the later ones (INDIRECT) read.
//
// With GATHER, there is one line of at most GROUP chunks, and no later step: the last workgroup
// waits for the others' results, and folds them.

#if GATHER
#include "include/board.glsl"
#endif
#include "include/teams.glsl"
#include "include/cells.glsl"

layout(binding = 0) writeonly buffer Result { RESULT_CELL result[]; };
layout(binding = 1) readonly buffer X { X_CELL x[]; };
layout(push_constant) uniform Parameters {
    uint count;
    uint inner;
    uint chunks;
    uint results;
    uint axis_length;
    bool flip;
};

#if GATHER
const uint POSTED = 1u << 16;
#endif

#if SUM
#define State T
const State NOTHING = State(0);
State combine(State a, State b) { return a + b; }
State fold(State state, uint i) {
    CELL cell = CELL(LOAD_X(x[i]));
    return state + TOTAL(cell);
}
#define FINISH STORE_RESULT
#if GATHER
uint word_of(State state) { return to_bits(state); }
State state_of(uint word) { return FROM_BITS(word); }
#endif

#else
#include "include/order.glsl"
#define FLAT_INDEX 0
#define VALUE 1
#define AXIS_INDEX 2
#if INDIRECT
layout(binding = 2) readonly buffer Winners { uint winners[]; };
#endif

const State NOTHING = State(0u, ALL);  // Two keys: how extreme, and where.
State combine(State a, State b) { return b.x > a.x || (b.x == a.x && b.y < a.y) ? b : a; }
Key extremity(Key bits) {
    return is_nan(bits << PAD) ? ALL : key_of(bits << PAD) ^ (flip ? ALL : Key(0));
}
State fold(State state, uint i) {
#if INDIRECT
    i = winners[i];
#endif
    CELL cell = CELL(x[i]);
    EACH_ELEMENT(state = combine(state, State(extremity(PART(cell)), i * WIDTH + K));)
    return state;
}
Key bits_at(uint i) { return ELEMENT(CELL(x[i / WIDTH]), i % WIDTH); }
#if GIVES == FLAT_INDEX
#define FINISH(state) uint(state.y)
#elif GIVES == AXIS_INDEX
#define FINISH(state) uint(state.y) / inner % axis_length
#else
#define FINISH(state) RESULT_CELL(bits_at(uint(state.y)))
#endif
uint word_of(State state) { return uint(state.y); }
State state_of(uint i) { return State(extremity(bits_at(i)), i); }
#endif

#if ACROSS
void main() {
    uint id = gl_GlobalInvocationID.x;
    if (id >= results) return;
    uint line = id / inner / chunks, start = id / inner % chunks * ITEMS;
    uint first = (line * count + start) * inner + id % inner;
    State state = NOTHING;
    for (uint i = 0u; i < min(count - start, ITEMS); i++) state = fold(state, first + i * inner);
    result[id] = FINISH(state);
}

#else
#define SCRY_T State
#define SCRY_COMBINE combine
#define SCRY_NOTHING NOTHING
#include <scry/parts/fold>

void main() {
    uint id = gl_WorkGroupID.x, cells = count / WIDTH;
    uint start = id % chunks * (GROUP * ITEMS), first = id / chunks * cells + start + THREAD;
    State state = NOTHING;
    if (cells - start >= GROUP * ITEMS) {
        [[unroll]] for (uint i = 0u; i < ITEMS; i++) state = fold(state, first + i * GROUP);
    } else {
        for (uint i = THREAD; i < cells - start; i += GROUP) {
            state = fold(state, first - THREAD + i);
        }
    }
    state = fold_group(state);

#if GATHER
    if (THREAD == 0u) post(2u * id, word_of(state), POSTED);
    if (id < chunks - 1u) return;
    uint word = 0u, flag = THREAD < chunks ? 0u : POSTED;
    while (flag == 0u) flag = peek(2u * THREAD, word);
    state = NOTHING;
    if (THREAD < chunks) {
        post(2u * THREAD, 0u, 0u);  // The next dispatch finds zeros again.
        state = state_of(word);
    }
    barrier();
    state = fold_group(state);
    id = 0u;
#endif
    if (THREAD == 0u) result[id] = FINISH(state);
}
#endif
