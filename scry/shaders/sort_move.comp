#version 460
// One stable pass of a radix sort. A workgroup orders its tile by one digit in workgroup memory,
// so that keys with the same digit are written side by side.
// With INDICES, it moves the keys' indices instead of the keys.

#define T uint
#include "include/digits.glsl"
#include "include/prefix.glsl"

layout(binding = 0) writeonly buffer Moved { uint moved[]; };
layout(binding = 1) readonly buffer Keys { uint keys[]; };
layout(binding = 2) readonly buffer Ends { uint ends[]; };
#if INDICES
layout(binding = 3) readonly buffer Indices { uint indices[]; };  // Unread in the first pass.
#endif

// For each team and digit: first a count, then where the first such key goes in the tile.
const uint STRIDE = RADIX + 1u;
shared uint counters[TEAMS * STRIDE];
shared uint ordered[TILE];
shared uint bases[RADIX];

// Counts a key. Gives how many of the team's earlier keys have this digit.
uint rank(uint digit) {
    uint slot = TEAM * STRIDE + (digit & (RADIX - 1u));
#if LANES > 1
    uint peers = ~0u >> (32 - LANES);
    [[unroll]] for (uint bit = 0u; bit < BITS; bit++) {
        bool set = (digit & 1u << bit) != 0u;
        peers &= subgroupBallot(set).x ^ (set ? 0u : ~0u);
    }
    uint leader = uint(findMSB(peers)), earlier = uint(bitCount(peers & ((1u << LANE) - 1u)));
    uint before = 0u;
    if (LANE == leader) before = atomicAdd(counters[slot], earlier + 1u);
    return subgroupShuffle(before, leader) + earlier;
#else
    return counters[slot]++;
#endif
}

// Each invocation scans SHARE counters, taken in order of digit and then team.
const uint SHARE = RADIX / LANES;
#define COUNTER(n) counters[(n) % TEAMS * STRIDE + (n) / TEAMS]

void main() {
    uint first = ROW * count + START, size = min(count - START, TILE);
    uint own[ITEMS], places[ITEMS];
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        own[item] = LAST;  // Padding stays at the end of the tile.
        if (PLACE(item) < size) own[item] = keys[first + PLACE(item)];
    }
    uint base = 0u, slot = slot_of(THREAD);
    if (THREAD < RADIX && slot > 0u) base = ends[slot - 1u];
    [[unroll]] for (uint i = 0u; i < SHARE; i++) COUNTER(THREAD * SHARE + i) = 0u;
    barrier();

    [[unroll]] for (uint item = 0u; item < ITEMS; item++) places[item] = rank(digit_of(own[item]));
    barrier();

    uint befores[SHARE], sum = 0u, team_total, total;
    [[unroll]] for (uint i = 0u; i < SHARE; i++) {
        befores[i] = sum;
        sum += COUNTER(THREAD * SHARE + i);
    }
    sum = team_prefix(sum, team_total);
    sum += group_prefix(team_total, total);
    [[unroll]] for (uint i = 0u; i < SHARE; i++) COUNTER(THREAD * SHARE + i) = sum + befores[i];
    barrier();

    if (THREAD < RADIX) bases[THREAD] = base - counters[THREAD];
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint digit = digit_of(own[item]);
        uint place = places[item] + counters[TEAM * STRIDE + (digit & (RADIX - 1u))];
#if INDICES
        ordered[place] = PLACE(item) << BITS | digit;
#else
        ordered[place] = own[item];
#endif
    }
    barrier();

    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint i = item * GROUP + THREAD, entry = ordered[i];
#if INDICES
        uint place = bases[entry & (RADIX - 1u)] + i, source = entry >> BITS;
        if (i < size) moved[place] = shift == 0u ? START + source : indices[first + source];
#else
        uint place = bases[digit_of(entry) & (RADIX - 1u)] + i;
        if (i < size) moved[place] = entry;
#endif
    }
}
