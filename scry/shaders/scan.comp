#version 460
// Running sums of rows of `count`. A workgroup scans one of a row's `tiles`, and adds the sum of all
// before it, which it gets:
//   ALONE      from nowhere, as there is one tile
//   CARRIED    from `carries`, the running sums of the tiles' totals
//   LOOK_BACK  from the workgroups before it, while they run, if there is one row
//              (Merrill and Garland's method)

#define ALONE 0
#define CARRIED 1
#define LOOK_BACK 2

#if METHOD == LOOK_BACK
#include "include/board.glsl"
#endif
#include "include/teams.glsl"
#include "include/cells.glsl"
#define SCRY_T T
#include <scry/parts/prefix>

layout(binding = 0) writeonly buffer Result { RESULT_CELL result[]; };
layout(binding = 1) readonly buffer X { X_CELL x[]; };
layout(push_constant) uniform Parameters {
    uint count;
    uint tiles;
    uint side;  // With LOOK_BACK, the words in each of the board's two sides. 0 if it has one.
};

#if METHOD == LOOK_BACK
#define ROW 0u
#else
#define ROW (gl_WorkGroupID.x / tiles)
#endif
#define ORIGIN (ROW * (count / WIDTH))

QUAD load(uint quad) {
    QUAD values = QUAD(0);
#if WIDTH == 4
    if (quad < count / 4u) values = QUAD(LOAD_X(x[ORIGIN + quad]));
#else
    [[unroll]] for (uint k = 0u; k < 4u; k++) {
        if (quad * 4u + k < count) values[k] = T(LOAD_X(x[ORIGIN + quad * 4u + k]));
    }
#endif
    return values;
}

void store(uint quad, QUAD values) {
#if WIDTH == 4
    if (quad < count / 4u) result[ORIGIN + quad] = STORE_RESULT(values);
#else
    [[unroll]] for (uint k = 0u; k < 4u; k++) {
        if (quad * 4u + k < count) result[ORIGIN + quad * 4u + k] = STORE_RESULT(values[k]);
    }
#endif
}

#if METHOD == CARRIED
layout(binding = 2) readonly buffer Carries { T carries[]; };

#elif METHOD == LOOK_BACK
// The board starts as zeros. Word 0 hands out tiles, so a workgroup waits only for ones that have
// begun. Then each tile has a value. Where dispatches share a board, they use its sides in turn,
// as the top bit of word 0 says, and each clears the other side.
const uint OWN_TOTAL = 1u << 16, RUNNING_TOTAL = 2u << 16, SECOND_SIDE = 1u << 31;
shared uint ticket;
shared T carried;

// Gives this workgroup's tile, and where the value of tile 0 is.
uint take_tile(out uint origin) {
    if (THREAD == 0u) ticket = atomicAdd(board[0], 1u);
    barrier();
    uint tile = ticket & ~SECOND_SIDE, second = ticket >> 31;
    origin = 2u + second * side;
    if (tile == gl_NumWorkGroups.x - 1u) {
        if (THREAD == 0u) atomicStore(board[0], ~ticket & SECOND_SIDE, RELAXED);
        for (uint i = THREAD; i < side; i += GROUP) board[2u + (1u - second) * side + i] = 0u;
    }
    return tile;
}

// For one team. Each lane reads an earlier tile, back to the nearest with a running total.
T look_back(uint origin, uint tile, T total) {
    if (LANE == 0u) post(origin + 2u * tile, to_bits(total), OWN_TOTAL);
    T before = T(0);
    uint end = tile, finished = 0u;
    while (finished == 0u) {
        uint bits = 0u, flag = RUNNING_TOTAL;
        if (LANE < end) flag = peek(origin + 2u * (end - 1u - LANE), bits);
        uint running = subgroupBallot(flag == RUNNING_TOTAL).x, needed = running ^ (running - 1u);
        bool ready = (subgroupBallot(flag == 0u).x & needed) == 0u;
        before += subgroupAdd(ready && (needed >> LANE & 1u) != 0u ? FROM_BITS(bits) : T(0));
        if (ready) {
            finished = running;
            end -= LANES;
        }
    }
    if (LANE == 0u) post(origin + 2u * tile, to_bits(before + total), RUNNING_TOTAL);
    return before;
}
#endif

void main() {
#if METHOD == LOOK_BACK
    uint origin, tile = take_tile(origin);
#else
    uint tile = gl_WorkGroupID.x % tiles;
#endif
    uint first = tile * (GROUP * ITEMS);
    QUAD sums[ITEMS];
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) sums[item] = load(first + PLACE(item));

    T team_total = T(0), total;
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        QUAD own = sums[item];
        own.y += own.x;
        own.z += own.y;
        own.w += own.z;
        sums[item] = own + (team_total + team_prefix(own.w, total));
        team_total += total;
    }
    T before = group_prefix(team_total, total);

#if METHOD == CARRIED
    if (tile > 0u) before += carries[gl_WorkGroupID.x - 1u];
#elif METHOD == LOOK_BACK
    if (TEAM == 0u) {
        T earlier = look_back(origin, tile, total);
        if (LANE == 0u) carried = earlier;
    }
    barrier();
    before += carried;
#endif
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        store(first + PLACE(item), sums[item] + before);
    }
}
