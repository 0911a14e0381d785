#version 460
// Counts the keys of a tile that have each digit.

#include "include/digits.glsl"
#include "include/cells.glsl"

layout(binding = 0) writeonly buffer Counts { uint counts[]; };
layout(binding = 1) readonly buffer Keys { cell_uint keys[]; };

shared uint tally[RADIX];

void main() {
    uint first = (ROW * count + START) / WIDTH, cells = min(count - START, TILE) / WIDTH;
    cell_uint own[ITEMS / WIDTH];
    [[unroll]] for (uint item = 0u; item < ITEMS / WIDTH; item++) {
        own[item] = keys[first + min(item * GROUP + THREAD, cells - 1u)];
    }
    if (THREAD < RADIX) tally[THREAD] = 0u;
    barrier();
    [[unroll]] for (uint item = 0u; item < ITEMS / WIDTH; item++) {
        if (item * GROUP + THREAD < cells) {
            EACH_ELEMENT(atomicAdd(tally[digit_of(PART(own[item]))], 1u);)
        }
    }
    barrier();
    if (THREAD < RADIX) counts[slot_of(THREAD)] = tally[THREAD];
}
