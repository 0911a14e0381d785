#version 460
// A product in which a has only FEW rows, as weighted sums of the rows of b. A workgroup takes
// ACROSS x OWN cells of columns, and its DOWN rows of invocations take ITEMS rows of b in turn.

#include "product.glsl"

layout(local_size_x = ACROSS, local_size_y = DOWN) in;

const uint SPAN = ACROSS * OWN * WIDTH;
#if DOWN > 1
shared T partial[DOWN][SPAN + 1u];
#endif

void main() {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y, pitch = n / WIDTH;
    uint depth = SLICE_DEPTH, left = gl_WorkGroupID.x * (ACROSS * OWN);
    // Past the last column lie the next row's, and the results are dropped.
    uint a_first = MATRIX * a_stride + SLICE_START / WIDTH;
    uint b_first = MATRIX * b_stride + SLICE_START * pitch + left + x;
    CELL sums[FEW][OWN];
    [[unroll]] for (uint i = 0u; i < FEW; i++) {
        [[unroll]] for (uint j = 0u; j < OWN; j++) sums[i][j] = CELL(0);
    }
    // A step takes WIDTH rows of b, which one cell of each row of a weighs.
#define STEP(at, RIGHT) { \
        CELL right[WIDTH][OWN]; \
        [[unroll]] for (uint j = 0u; j < OWN; j++) { \
            EACH_ELEMENT(right[K][j] = RIGHT(b_first + ((at) * WIDTH + K) * pitch + j * ACROSS);) \
        } \
        [[unroll]] for (uint i = 0u; i < FEW; i++) { \
            CELL weights = CELL(LOAD_A(a[a_first + min(i, m - 1u) * (k / WIDTH) + (at)])); \
            [[unroll]] for (uint j = 0u; j < OWN; j++) { \
                EACH_ELEMENT(sums[i][j] += PART(weights) * right[K][j];) \
            } \
        } \
    }
#define WITHIN(place) CELL(LOAD_B(b[place]))
#define CLAMPED(place) CELL(LOAD_B(b[min(place, MATRIX * b_stride + k * pitch - 1u)]))
    uint done = 0u, cells = depth / WIDTH;
    uint safe = left + ACROSS * OWN <= pitch ? cells : 0u;
    [[dont_unroll]] for (; done + ITEMS * DOWN <= safe; done += ITEMS * DOWN) {
        [[unroll]] for (uint item = 0u; item < ITEMS; item++) STEP(done + item * DOWN + y, WITHIN)
    }
    [[dont_unroll]] for (uint at = done + y; at < cells; at += DOWN) STEP(at, CLAMPED)

    [[unroll]] for (uint i = 0u; i < FEW; i++) {
        [[unroll]] for (uint j = 0u; j < OWN; j++) {
            uint within = (j * ACROSS + x) * WIDTH;
#if DOWN > 1
            EACH_ELEMENT(partial[y][within + K] = PART(sums[i][j]);)
#else
            EACH_ELEMENT(
                uint column = left * WIDTH + within + K;
                if (i < m && column < n) put(C_PLACE(i, column), PART(sums[i][j]));
            )
#endif
        }
#if DOWN > 1
        barrier();
        uint own = gl_LocalInvocationIndex, column = left * WIDTH + own;
        if (own < SPAN && i < m && column < n) {
            T sum = T(0);
            for (uint row = 0u; row < DOWN; row++) sum += partial[row][own];
            put(C_PLACE(i, column), sum);
        }
        barrier();
#endif
    }
}
