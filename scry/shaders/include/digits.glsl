// What both kernels of a radix sort's pass share. Each row of `count` keys is cut into `tiles`.

#include "teams.glsl"
#include "order.glsl"

#define RADIX (1 << BITS)
#define TILE (GROUP * ITEMS)

layout(push_constant) uniform Parameters {
    uint count;
    uint tiles;
    uint shift;
    uint span;  // The tiles that one workgroup counts.
};

uint digit_of(uint bits) { return key_of(bits) >> shift & (RADIX - 1u); }

#if SCANNED
// Counts lie by row, digit and tile, so that their running sums are places in the sorted rows.
uint slot_of(uint row, uint digit, uint tile) { return (row * RADIX + digit) * tiles + tile; }
#else
// With few spans, each workgroup adds up the counts for itself, which saves a dispatch. They lie
// by row, tile and digit, and each includes those of the earlier tiles of its span.
uint slot_of(uint row, uint digit, uint tile) { return (row * tiles + tile) * RADIX + digit; }
#endif
