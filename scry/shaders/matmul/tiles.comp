#version 460
// c = a @ b, or another sum of TERM(a[i, k], b[k, j]) over k.
//
// A workgroup makes ROWS x COLUMNS results, and an invocation OWN_ROWS x OWN_COLUMNS of them, in
// registers. They advance DEPTH along k at a time, and load the next step while they work on this
// one.

#include "product.glsl"

#define PRODUCT(a, b) (a) * (b)
#define SQUARE(a, b) ((a) - (b)) * ((a) - (b))
#define DISTANCE(a, b) abs((a) - (b))

#define ACROSS (COLUMNS / OWN_COLUMNS)
#define DOWN (ROWS / OWN_ROWS)
#define GROUP (ACROSS * DOWN)
#define THREAD gl_LocalInvocationIndex

layout(local_size_x = GROUP) in;

// Cells in a row of each tile, and how many of a tile each invocation copies.
const uint A_ROW = DEPTH / WIDTH, B_ROW = COLUMNS / WIDTH;
const uint A_COPIES = ROWS * A_ROW / GROUP, B_COPIES = DEPTH * B_ROW / GROUP;

// Both lie by k, twice over. The padding spreads a's transposing stores over the banks, and
// keeps b's size from a power of two, with which compilers stop folding offsets into addresses.
const uint A_PITCH = ROWS + 4u, A_SIZE = DEPTH * A_PITCH, B_SIZE = DEPTH * COLUMNS + 4u;
#if VECTOR_TILES
shared QUAD a_tile[2u * A_SIZE / 4u];
shared QUAD b_tile[2u * B_SIZE / 4u];
#define AT(tile, i) tile[(i) / 4u][(i) % 4u]
#define QUAD_AT(tile, i) tile[i]
#else
shared T a_tile[2u * A_SIZE];
shared T b_tile[2u * B_SIZE];
#define AT(tile, i) tile[i]
#define QUAD_AT(tile, i) \
    QUAD(tile[4u * (i)], tile[4u * (i) + 1u], tile[4u * (i) + 2u], tile[4u * (i) + 3u])
#endif

uint a_places[A_COPIES], b_places[B_COPIES], a_done = 0u, b_done = 0u;
CELL a_next[A_COPIES], b_next[B_COPIES];

// Reads a step, with `left` layers still to come. Past the last step, it reads that one again.
void load(int left) {
    [[unroll]] for (uint i = 0u; i < A_COPIES; i++) {
        int layer = int(THREAD % A_ROW * WIDTH);
        a_next[i] = CELL(0);
        if (WHOLE_STEPS == 1 || layer < left) a_next[i] = CELL(LOAD_A(a[a_places[i] + a_done]));
    }
    [[unroll]] for (uint i = 0u; i < B_COPIES; i++) {
        int layer = int((i * GROUP + THREAD) / B_ROW);
        b_next[i] = CELL(0);
        if (WHOLE_STEPS == 1 || layer < left) b_next[i] = CELL(LOAD_B(b[b_places[i] + b_done]));
    }
    a_done += left > DEPTH ? A_ROW : 0u;
    b_done += left > DEPTH ? DEPTH * (n / WIDTH) : 0u;
}

void share(uint turn) {
    uint a_first = (turn & 1u) * A_SIZE + THREAD % A_ROW * WIDTH * A_PITCH + THREAD / A_ROW;
    uint b_first = (turn & 1u) * (B_SIZE / WIDTH) + THREAD;
    [[unroll]] for (uint i = 0u; i < A_COPIES; i++) {
        EACH_ELEMENT(AT(a_tile, a_first + (i * (GROUP / A_ROW) + K * A_PITCH)) = PART(a_next[i]);)
    }
    [[unroll]] for (uint i = 0u; i < B_COPIES; i++) {
#if VECTOR_TILES && WIDTH == 4
        b_tile[b_first + i * GROUP] = b_next[i];
#else
        EACH_ELEMENT(AT(b_tile, b_first * WIDTH + (i * GROUP * WIDTH + K)) = PART(b_next[i]);)
#endif
    }
}

void main() {
    uint top = gl_WorkGroupID.y * ROWS, left = gl_WorkGroupID.x * B_ROW;
    uint matrix = MATRIX, start = SLICE_START, depth = SLICE_DEPTH;
    uint steps = (depth + DEPTH - 1u) / DEPTH;

    // Past the last row or column, that one is read again, and the results are dropped.
    [[unroll]] for (uint i = 0u; i < A_COPIES; i++) {
        uint row = min(top + (i * GROUP + THREAD) / A_ROW, m - 1u);
        a_places[i] = matrix * a_stride + (row * k + start) / WIDTH + THREAD % A_ROW;
    }
    [[unroll]] for (uint i = 0u; i < B_COPIES; i++) {
        uint j = i * GROUP + THREAD, column = min(left + j % B_ROW, n / WIDTH - 1u);
        b_places[i] = matrix * b_stride + (start + j / B_ROW) * (n / WIDTH) + column;
    }

    // 32 neighbours take 4 x 8 quads, in a zigzag, for which they need the least from the tiles.
    uint lane = THREAD % 32u, block = THREAD / 32u;
    uint x = block % (ACROSS / 8u) * 8u + lane / 2u % 8u;
    uint y = block / (ACROSS / 8u) * 4u + lane / 16u * 2u + lane % 2u;

    QUAD sums[OWN_ROWS][OWN_COLUMNS / 4];
    [[unroll]] for (uint i = 0u; i < OWN_ROWS; i++) {
        [[unroll]] for (uint j = 0u; j < OWN_COLUMNS / 4; j++) sums[i][j] = QUAD(0);
    }

    // The quads of one layer, twice over: the next layer's are read while this one's are used.
    QUAD a_own[2][OWN_ROWS / 4], b_own[2][OWN_COLUMNS / 4];
#define FETCH(turn, layer) { \
        uint a_first = ((turn) & 1u) * (A_SIZE / 4u) + y; \
        uint b_first = ((turn) & 1u) * (B_SIZE / 4u) + x; \
        [[unroll]] for (uint i = 0u; i < OWN_ROWS / 4; i++) \
            a_own[(layer) % 2u][i] = \
                QUAD_AT(a_tile, a_first + ((layer) * (A_PITCH / 4u) + i * DOWN)); \
        [[unroll]] for (uint j = 0u; j < OWN_COLUMNS / 4; j++) \
            b_own[(layer) % 2u][j] = \
                QUAD_AT(b_tile, b_first + ((layer) * (COLUMNS / 4u) + j * ACROSS)); \
    }
#define ADD_TERMS(layer) \
        [[unroll]] for (uint i = 0u; i < OWN_ROWS; i++) \
            [[unroll]] for (uint j = 0u; j < OWN_COLUMNS / 4; j++) \
                sums[i][j] += TERM(a_own[(layer) % 2u][i / 4u][i % 4u], b_own[(layer) % 2u][j]);

    load(int(depth));
    share(0u);
    load(int(depth - DEPTH));
    barrier();
    FETCH(0u, 0u)
    [[dont_unroll]] for (uint turn = 0u; turn < steps; turn++) {
        [[unroll]] for (uint layer = 0u; layer < DEPTH - 1u; layer++) {
            FETCH(turn, layer + 1u)
            ADD_TERMS(layer)
        }
        share(turn + 1u);
        // An iteration ahead of its use, where no compiler delays it.
        load(int(depth - (turn + 2u) * DEPTH));
        barrier();
        FETCH(turn + 1u, 0u)
        ADD_TERMS(DEPTH - 1u)
    }

    [[unroll]] for (uint i = 0u; i < OWN_ROWS; i++) {
        uint row = top + (i / 4u * DOWN + y) * 4u + i % 4u;
        uint first = (gl_WorkGroupID.z * m + row) * (n / WIDTH);
        [[unroll]] for (uint j = 0u; j < OWN_COLUMNS / 4; j++) {
            QUAD quad = FINISH(sums[i][j]);
            uint column = left + (j * ACROSS + x) * (4u / WIDTH);
#if WIDTH == 4
            if (row < m && column < n / 4u) put(first + column, quad);
#else
            [[unroll]] for (uint e = 0u; e < 4u; e++) {
                if (row < m && column + e < n) put(first + column + e, quad[e]);
            }
#endif
        }
    }
}
