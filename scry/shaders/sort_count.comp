#version 460
// Counts the keys that have each digit, in each of `span` tiles, which is SPAN at most.

#include "include/digits.glsl"
#include "include/cells.glsl"

layout(binding = 0) writeonly buffer Counts { uint counts[]; };
layout(binding = 1) readonly buffer Keys { CELL keys[]; };

const uint STRIDE = RADIX + 4u;
shared uint tally[SPAN * STRIDE];

void main() {
    uint spans = (tiles + span - 1u) / span;
    uint row = gl_WorkGroupID.x / spans, first_tile = gl_WorkGroupID.x % spans * span;
    uint own_tiles = min(tiles - first_tile, span);
    for (uint i = THREAD; i < own_tiles * STRIDE; i += GROUP) tally[i] = 0u;
    barrier();

    for (uint tile = 0u; tile < own_tiles; tile++) {
        uint start = (first_tile + tile) * TILE;
        uint first = (row * count + start) / WIDTH, cells = min(count - start, TILE) / WIDTH;
        CELL own[ITEMS / WIDTH];
        [[unroll]] for (uint item = 0u; item < ITEMS / WIDTH; item++) {
            own[item] = keys[first + min(item * GROUP + THREAD, cells - 1u)];
        }
        [[unroll]] for (uint item = 0u; item < ITEMS / WIDTH; item++) {
            if (item * GROUP + THREAD >= cells) continue;
            EACH_ELEMENT(atomicAdd(tally[tile * STRIDE + digit_of(PART(own[item]))], 1u);)
        }
    }
    barrier();

#if SCANNED
    // A digit's counts lie side by side, so with several tiles they are written in whole sectors.
    for (uint i = THREAD; i < SPAN * RADIX; i += GROUP) {
        uint digit = i / SPAN, tile = i % SPAN;
        uint slot = slot_of(row, digit, first_tile + tile);
        if (tile < own_tiles) counts[slot] = tally[tile * STRIDE + digit];
    }
#else
    if (THREAD >= RADIX) return;
    uint sum = 0u;
    for (uint tile = 0u; tile < own_tiles; tile++) {
        sum += tally[tile * STRIDE + THREAD];
        counts[slot_of(row, THREAD, first_tile + tile)] = sum;
    }
#endif
}
