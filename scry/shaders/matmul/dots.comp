#version 460
// A product in which a has only FEW rows, and b is transposed. A workgroup takes SPAN columns, which
// are rows in memory, and each team COLUMNS of them at a time.

#include "../include/teams.glsl"
#include "product.glsl"

void multiply(uint first) {
    uint cells = SLICE_DEPTH / WIDTH, start = SLICE_START / WIDTH, pitch = k / WIDTH;
    uint a_first = MATRIX * a_stride + start, b_firsts[COLUMNS];
    CELL sums[COLUMNS][FEW];
    [[unroll]] for (uint j = 0u; j < COLUMNS; j++) {
        b_firsts[j] = MATRIX * b_stride + min(first + j, n - 1u) * pitch + start;
        [[unroll]] for (uint i = 0u; i < FEW; i++) sums[j][i] = CELL(0);
    }
#define STEP(at) [[unroll]] for (uint i = 0u; i < FEW; i++) { \
        CELL left = CELL(LOAD_A(a[a_first + i * pitch + (at)])); \
        [[unroll]] for (uint j = 0u; j < COLUMNS; j++) \
            sums[j][i] += left * CELL(LOAD_B(b[b_firsts[j] + (at)])); \
    }
    uint done = 0u;
    [[dont_unroll]] for (; done + ITEMS * lanes <= cells; done += ITEMS * lanes) {
        [[unroll]] for (uint item = 0u; item < ITEMS; item++) STEP(done + item * lanes + LANE)
    }
    [[dont_unroll]] for (uint at = done + LANE; at < cells; at += lanes) STEP(at)

    [[unroll]] for (uint j = 0u; j < COLUMNS; j++) {
        [[unroll]] for (uint i = 0u; i < FEW; i++) {
            T sum = TOTAL(sums[j][i]);
#if LANES != 1
            sum = subgroupAdd(sum);
#endif
            if (LANE == 0u && first + j < n) put(C_PLACE(i, first + j), sum);
        }
    }
}

void main() {
    for (uint first = TEAM * COLUMNS; first < SPAN; first += TEAMS * COLUMNS) {
        multiply(gl_WorkGroupID.x * SPAN + first);
    }
}
