#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_bfloat16 : require
// A product of 16-bit floats on matrix units. A workgroup makes ROWS x COLUMNS results, and each
// subgroup of 32 OWN_ROWS x OWN_COLUMNS of them. They advance DEPTH along k at a time, and load the
// next step while they work on this one.
//
// A cell of a or b is eight floats. A_ALONG says that those follow k, and not m; B_ALONG likewise.

#include "product.glsl"

#define ACROSS (COLUMNS / OWN_COLUMNS)
#define GROUP (32 * ACROSS * (ROWS / OWN_ROWS))
#define THREAD gl_LocalInvocationIndex
#define EACH_ROW [[unroll]] for (uint i = 0u; i < OWN_ROWS / 16u; i++)
#define EACH_COLUMN [[unroll]] for (uint j = 0u; j < OWN_COLUMNS / 16u; j++)
#define MATRIX_OF(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, use>

layout(local_size_x = GROUP) in;

// A tile lies as in its buffer, in lines of cells. A spare cell spreads them over the banks.
const uint A_LINE = (A_ALONG == 1 ? DEPTH : ROWS) / 8u, A_COPIES = ROWS * DEPTH / 8u / GROUP;
const uint B_LINE = (B_ALONG == 1 ? DEPTH : COLUMNS) / 8u, B_COPIES = COLUMNS * DEPTH / 8u / GROUP;
const uint A_SIZE = (A_ALONG == 1 ? ROWS : DEPTH) * (A_LINE + 1u);
const uint SIZE = A_SIZE + (B_ALONG == 1 ? COLUMNS : DEPTH) * (B_LINE + 1u);
shared uvec4 tiles[2u * SIZE];

uint a_places[A_COPIES], b_places[B_COPIES];
uvec4 a_next[A_COPIES], b_next[B_COPIES];

// The place in a buffer of a tile's cell. Past the last row or column, that one is read again.
uint place_of(uint cell, uint line_cells, bool along, uint first, uint size) {
    uint line = cell / line_cells, within = cell % line_cells;
    if (along) return min(first + line, size - 1u) * (k / 8u) + SLICE_START / 8u + within;
    return (SLICE_START + line) * (size / 8u) + min(first / 8u + within, size / 8u - 1u);
}

#define LOAD(x, X, size) [[unroll]] for (uint i = 0u; i < X##_COPIES; i++) { \
        uint cell = i * GROUP + THREAD; \
        uint layer = done + (X##_ALONG == 1 ? cell % X##_LINE * 8u : cell / X##_LINE); \
        x##_next[i] = uvec4(0u); \
        if (WHOLE_STEPS == 1 || layer < depth) \
            x##_next[i] = x[x##_places[i] + done / 8u * (X##_ALONG == 1 ? 1u : size)]; \
    }
#define SHARE(x, X, first) [[unroll]] for (uint i = 0u; i < X##_COPIES; i++) \
        tiles[first + THREAD + THREAD / X##_LINE + i * (GROUP + GROUP / X##_LINE)] = x##_next[i];
#define FRAGMENT(X, side, layer) \
    (X##_ALONG == 1 ? (side) * (X##_LINE + 1u) + (layer) / 8u : (layer) * (X##_LINE + 1u) + (side) / 8u)

// Past the last step, it reads that one again.
void load(uint turn, uint depth) {
    uint done = min(turn, (depth - 1u) / DEPTH) * DEPTH;
    LOAD(a, A, m)
    LOAD(b, B, n)
}

void share(uint turn) {
    SHARE(a, A, (turn & 1u) * SIZE)
    SHARE(b, B, (turn & 1u) * SIZE + A_SIZE)
}

void main() {
    uint top = gl_WorkGroupID.y * ROWS, left = gl_WorkGroupID.x * COLUMNS, depth = SLICE_DEPTH;
    [[unroll]] for (uint i = 0u; i < A_COPIES; i++) {
        a_places[i] = MATRIX * a_stride + place_of(i * GROUP + THREAD, A_LINE, A_ALONG == 1, top, m);
    }
    [[unroll]] for (uint i = 0u; i < B_COPIES; i++) {
        b_places[i] = MATRIX * b_stride + place_of(i * GROUP + THREAD, B_LINE, B_ALONG == 1, left, n);
    }
    uint team = THREAD / 32u, y = team / ACROSS * OWN_ROWS, x = team % ACROSS * OWN_COLUMNS;
    MATRIX_OF(float, gl_MatrixUseAccumulator) sums[OWN_ROWS / 16][OWN_COLUMNS / 16];
    EACH_ROW EACH_COLUMN sums[i][j] = MATRIX_OF(float, gl_MatrixUseAccumulator)(0.0);

    load(0u, depth);
    share(0u);
    load(1u, depth);
    barrier();
    [[dont_unroll]] for (uint turn = 0u; turn * DEPTH < depth; turn++) {
        uint first = (turn & 1u) * SIZE;
        [[unroll]] for (uint layer = 0u; layer < DEPTH; layer += 16u) {
            MATRIX_OF(FACTOR, gl_MatrixUseA) lefts[OWN_ROWS / 16];
            MATRIX_OF(FACTOR, gl_MatrixUseB) rights[OWN_COLUMNS / 16];
            EACH_ROW {
                uint at = first + FRAGMENT(A, y + 16u * i, layer);
                coopMatLoad(lefts[i], tiles, at, A_LINE + 1u, 1 - A_ALONG);
            }
            EACH_COLUMN {
                uint at = first + A_SIZE + FRAGMENT(B, x + 16u * j, layer);
                coopMatLoad(rights[j], tiles, at, B_LINE + 1u, B_ALONG);
            }
            if (layer == 0u) {
                share(turn + 1u);
                load(turn + 2u, depth);
            }
            EACH_ROW EACH_COLUMN sums[i][j] = coopMatMulAdd(lefts[i], rights[j], sums[i][j]);
        }
        barrier();
    }

    // The sums go by way of the tiles, from which each invocation takes whole cells of c.
    uint own = team * 80u, lane = THREAD % 32u;
    EACH_ROW EACH_COLUMN {
        coopMatStore(sums[i][j], tiles, own, 5u, gl_CooperativeMatrixLayoutRowMajor);
        subgroupBarrier();
        [[unroll]] for (uint cell = 0u; cell < 2u; cell++) {
            uint down = cell * 8u + lane / 4u, row = top + y + 16u * i + down;
            uint column = left + x + 16u * j + lane % 4u * 4u;
            vec4 quad = uintBitsToFloat(tiles[own + down * 5u + lane % 4u]);
            if (row < m && column < n) put(((gl_WorkGroupID.z * m + row) * n + column) / 4u, quad);
        }
        subgroupBarrier();
    }
}
