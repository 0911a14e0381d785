#version 460
// Counts the keys that have each digit, in each of SPAN tiles. A digit's counts lie side by side,
// so with several tiles they are written in whole sectors.

#include "include/digits.glsl"
#include "include/cells.glsl"

layout(binding = 0) writeonly buffer Counts { uint counts[]; };
layout(binding = 1) readonly buffer Keys { cell_uint keys[]; };

const uint STRIDE = RADIX + 4u;
shared uint tally[SPAN * STRIDE];

void main() {
    uint spans = (tiles + SPAN - 1u) / SPAN;
    uint row = gl_WorkGroupID.x / spans, first_tile = gl_WorkGroupID.x % spans * SPAN;
    uint own_tiles = min(tiles - first_tile, SPAN);
    for (uint i = THREAD; i < SPAN * STRIDE; i += GROUP) tally[i] = 0u;
    barrier();

    for (uint tile = 0u; tile < own_tiles; tile++) {
        uint start = (first_tile + tile) * TILE;
        uint first = (row * count + start) / WIDTH, cells = min(count - start, TILE) / WIDTH;
        cell_uint own[ITEMS / WIDTH];
        [[unroll]] for (uint item = 0u; item < ITEMS / WIDTH; item++) {
            own[item] = keys[first + min(item * GROUP + THREAD, cells - 1u)];
        }
        [[unroll]] for (uint item = 0u; item < ITEMS / WIDTH; item++) {
            if (item * GROUP + THREAD >= cells) continue;
            EACH_ELEMENT(atomicAdd(tally[tile * STRIDE + digit_of(PART(own[item]))], 1u);)
        }
    }
    barrier();

    for (uint i = THREAD; i < SPAN * RADIX; i += GROUP) {
        uint digit = i / SPAN, tile = i % SPAN;
        uint slot = slot_of(row, digit, first_tile + tile);
        if (tile < own_tiles) counts[slot] = tally[tile * STRIDE + digit];
    }
}
