#version 460
// Running sums. A workgroup scans one tile, and adds the sum of all before it, which it gets:
//   ALONE      from nowhere, as there is one tile
//   CARRIED    from `carries`, the running sums of the tiles' totals
//   LOOK_BACK  from the workgroups before it, while they run (Merrill and Garland's method)

#define ALONE 0
#define CARRIED 1
#define LOOK_BACK 2

#if METHOD == LOOK_BACK
#extension GL_KHR_memory_scope_semantics : require
#endif
#include "include/teams.glsl"
#include "include/cells.glsl"
#include "include/prefix.glsl"

layout(binding = 0) writeonly buffer Result { CELL result[]; };
layout(binding = 1) readonly buffer X { CELL x[]; };
layout(push_constant) uniform Parameters { uint count; };

QUAD load(uint quad) {
    QUAD values = QUAD(0);
#if WIDTH == 4
    if (quad < count / 4u) values = x[quad];
#else
    [[unroll]] for (uint k = 0u; k < 4u; k++) {
        if (quad * 4u + k < count) values[k] = x[quad * 4u + k];
    }
#endif
    return values;
}

void store(uint quad, QUAD values) {
#if WIDTH == 4
    if (quad < count / 4u) result[quad] = values;
#else
    [[unroll]] for (uint k = 0u; k < 4u; k++) {
        if (quad * 4u + k < count) result[quad * 4u + k] = values[k];
    }
#endif
}

#if METHOD == CARRIED
layout(binding = 2) readonly buffer Carries { T carries[]; };

#elif METHOD == LOOK_BACK
// It starts as zeros. Word 0 hands out tiles, so a workgroup waits only for ones that have begun.
// Then each tile has two words: half of a sum and a flag in each, so that they need no fence.
layout(binding = 2) buffer Board { uint board[]; };
const uint OWN_TOTAL = 1u << 16, RUNNING_TOTAL = 2u << 16, HALF = 0xFFFFu;
#define RELAXED gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed
shared uint ticket;
shared T carried;

uint to_bits(float sum) { return floatBitsToUint(sum); }
uint to_bits(uint sum) { return sum; }
void from_bits(uint bits, out float sum) { sum = uintBitsToFloat(bits); }
void from_bits(uint bits, out uint sum) { sum = bits; }

void publish(uint tile, T sum, uint flag) {
    uint word = flag | (to_bits(sum) >> 16u * (LANE % 2u) & HALF);
    if (LANE < 2u) atomicStore(board[2u + 2u * tile + LANE], word, RELAXED);
}

// For one team. Each lane reads an earlier tile, back to the nearest with a running total.
T look_back(uint tile, T total) {
    publish(tile, total, OWN_TOTAL);
    T before = T(0);
    uint end = tile, finished = 0u;
    while (finished == 0u) {
        uint low = RUNNING_TOTAL, high = RUNNING_TOTAL;
        if (LANE < end) {
            low = atomicLoad(board[2u * (end - LANE)], RELAXED);
            high = atomicLoad(board[2u * (end - LANE) + 1u], RELAXED);
        }
        uint flag = low & high & ~HALF;
        uint running = subgroupBallot(flag == RUNNING_TOTAL).x, needed = running ^ (running - 1u);
        bool ready = (subgroupBallot(flag == 0u).x & needed) == 0u;
        T sum;
        from_bits(high << 16 | (low & HALF), sum);
        before += subgroupAdd(ready && (needed >> LANE & 1u) != 0u ? sum : T(0));
        if (ready) {
            finished = running;
            end -= LANES;
        }
    }
    publish(tile, before + total, RUNNING_TOTAL);
    return before;
}
#endif

void main() {
#if METHOD == LOOK_BACK
    if (THREAD == 0u) ticket = atomicAdd(board[0], 1u);
    barrier();
    uint tile = ticket;
#else
    uint tile = gl_WorkGroupID.x;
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
    if (tile > 0u) before += carries[tile - 1u];
#elif METHOD == LOOK_BACK
    if (TEAM == 0u) {
        T earlier = look_back(tile, total);
        if (LANE == 0u) carried = earlier;
    }
    barrier();
    before += carried;
#endif
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        store(first + PLACE(item), sums[item] + before);
    }
}
