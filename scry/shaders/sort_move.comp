#version 460
// One stable pass of a radix sort. A workgroup orders its tile by one digit in workgroup memory,
// so that keys with the same digit are written side by side.
// With INDICES, it moves the keys' indices instead of the keys.

#define T uint
#include "include/digits.glsl"
#define SCRY_T T
#include <scry/parts/prefix>

layout(binding = 0) writeonly buffer Moved { uint moved[]; };
layout(binding = 1) readonly buffer Keys { uint keys[]; };
layout(binding = 2) readonly buffer Counts { uint counts[]; };  // Unread if a row is one tile.
#if INDICES
layout(binding = 3) readonly buffer Indices { uint indices[]; };  // Unread in the first pass.
#endif

#define ROW (gl_WorkGroupID.x / tiles)
#define START (gl_WorkGroupID.x % tiles * TILE)

// For each team and digit: first a count, then where the first such key goes in the tile.
// After those, each invocation has a spare.
const uint STRIDE = RADIX + 1u, SPARES = MOST_TEAMS * STRIDE;
shared uint counters[SPARES + GROUP];
shared uint ordered[TILE];
shared uint bases[RADIX];  // For each digit, from a place in `ordered` to that in the result.

// Counts a key. Gives how many of the team's earlier keys have its digit.
uint rank(uint digit) {
    uint slot = TEAM * STRIDE + digit % RADIX;
#if LANES == 1
    return counters[slot]++;
#else
#if LANES == 32
    // Lane n collects the lanes whose digit's low half is n, and those whose high half is.
    const uint HALF = BITS / 2u;
    uvec2 halves = uvec2(~0u);
    [[unroll]] for (uint bit = 0u; bit < BITS; bit++) {
        uint flip = 0u - (LANE >> bit % HALF & 1u);
        halves[bit / HALF] &= subgroupBallot((digit & 1u << bit) == 0u).x ^ flip;
    }
    uint peers = subgroupShuffle(halves.x, digit % (1u << HALF))
        & subgroupShuffle(halves.y, digit >> HALF);
    uint last = uint(findMSB(peers)), earlier = uint(bitCount(peers & ((1u << LANE) - 1u)));
#else
    uvec4 peers = subgroupBallot(true);
    [[unroll]] for (uint bit = 0u; bit < BITS; bit++) {
        peers &= subgroupBallot((digit & 1u << bit) == 0u) ^ (0u - (digit >> bit & 1u));
    }
    uint last = subgroupBallotFindMSB(peers), earlier = subgroupBallotExclusiveBitCount(peers);
#endif
    // The last peer counts for all. The others add to their spares, which costs less than a branch.
    uint before = atomicAdd(counters[LANE == last ? slot : SPARES + THREAD], earlier + 1u);
    return subgroupShuffle(before, last) + earlier;
#endif
}

// Each invocation has SHARE counters, in order of digit and then team, for as long as they last.
#define SHARE max(OVER_LANES(uint(RADIX)), 1u)
const uint MOST_SHARED = (RADIX + FEWEST_LANES - 1) / FEWEST_LANES;
#define COUNTER counters[(THREAD * SHARE + i) % TEAMS * STRIDE + (THREAD * SHARE + i) / TEAMS]
#define EACH_COUNTER [[unroll]] for (uint i = 0u; i < MOST_SHARED; i++) \
    if (i < SHARE && (lanes <= RADIX || THREAD < RADIX * TEAMS))

// Turns the counts into places.
void scan_counters() {
    uint befores[MOST_SHARED], sum = 0u, team_total, total;
    EACH_COUNTER {
        befores[i] = sum;
        sum += COUNTER;
    }
    sum = team_prefix(sum, team_total);
    sum += group_prefix(team_total, total);
    EACH_COUNTER COUNTER = sum + befores[i];
}

// Where this tile's first key goes whose digit is THREAD. For a row of one tile, its start.
uint base_of_digit() {
    uint tile = START / TILE;
#if SCANNED
    uint slot = slot_of(ROW, THREAD, tile);
    return THREAD < RADIX && slot > 0u ? counts[slot - 1u] : 0u;
#else
    uint earlier = 0u, in_row = 0u, team_total, total;
    if (THREAD < RADIX && tiles > 1u) {
        if (tile % span > 0u) earlier = counts[slot_of(ROW, THREAD, tile - 1u)];
        for (uint batch = 0u; batch < tiles; batch += 16u * span) {
            [[unroll]] for (uint i = 0u; i < 16u; i++) {  // So that their loads overlap.
                uint first = batch + i * span;
                uint keys = counts[slot_of(ROW, THREAD, min(first + span, tiles) - 1u)];
                in_row += first < tiles ? keys : 0u;
                earlier += first + span <= tile ? keys : 0u;
            }
        }
    }
    earlier += team_prefix(in_row, team_total);
    return ROW * count + earlier + group_prefix(team_total, total);
#endif
}

// Moves the entry that is `i`-th in the ordered tile.
void write(uint entry, uint i) {
#if INDICES
    uint source = START + entry / RADIX;
    moved[bases[entry % RADIX] + i] = shift == 0u ? source : indices[ROW * count + source];
#else
    moved[bases[digit_of(entry) % RADIX] + i] = entry;
#endif
}

void main() {
    uint first = ROW * count + START, size = min(count - START, TILE);
    uint own[ITEMS];
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        own[item] = keys[first + min(PLACE(item), size - 1u)];
    }
    if (size < TILE) {
        [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
            if (PLACE(item) >= size) own[item] = LAST;  // It stays at the end of the tile.
        }
    }
    uint base = base_of_digit();
    EACH_COUNTER COUNTER = 0u;
    counters[SPARES + THREAD] = 0u;
    barrier();

    uint ranks[ITEMS / 2];  // Two to a word, to save registers.
    [[unroll]] for (uint item = 0u; item < ITEMS; item += 2u) {
        ranks[item / 2u] = rank(digit_of(own[item]));
        ranks[item / 2u] += rank(digit_of(own[item + 1u])) << 16;
    }
    barrier();
    scan_counters();
    barrier();

    if (THREAD < RADIX) bases[THREAD] = base - (tiles > 1u ? counters[THREAD] : 0u);
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint digit = digit_of(own[item]) % RADIX;
        uint earlier = ranks[item / 2u] >> item % 2u * 16u & 0xFFFFu;
        uint place = counters[TEAM * STRIDE + digit] + earlier;
        ordered[place] = INDICES == 1 ? PLACE(item) * RADIX + digit : own[item];
    }
    barrier();

    if (size == TILE) {
        [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
            write(ordered[item * GROUP + THREAD], item * GROUP + THREAD);
        }
    } else {
        for (uint i = THREAD; i < size; i += GROUP) write(ordered[i], i);
    }
}
