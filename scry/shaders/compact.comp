#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
// Keeps the values whose mask isn't zero. The first pass, COUNTING, counts them in each tile; the
// second has the running sums of those counts, and so knows where each tile's values go.

#define T uint
#include "include/teams.glsl"
#define SCRY_T T
#include <scry/parts/prefix>

layout(binding = 0) readonly buffer Mask { uint mask[]; };
#if COUNTING
layout(binding = 1) writeonly buffer Counts { uint counts[]; };
#else
layout(binding = 1) readonly buffer Ends { uint ends[]; };
layout(binding = 2) readonly buffer Values { UNIT values[]; };
layout(binding = 3) writeonly buffer Kept { UNIT kept[]; };
#endif
layout(push_constant) uniform Parameters {
    uint count;
    uint packing;  // A word of the mask has 1 << packing elements.
    uint truth;    // The bits of an element that make it true: a float's sign doesn't.
};

void main() {
    uint tile = gl_WorkGroupID.x, first = tile * (GROUP * ITEMS);
    uint chosen = 0u, total;
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint i = min(first + PLACE(item), count - 1u);
        uint element = mask[i >> packing] >> 8u * (i & ((1u << packing) - 1u));
        chosen |= uint((element & truth) != 0u && i == first + PLACE(item)) << item;
    }
    uint team_total;
    team_prefix(uint(bitCount(chosen)), team_total);
    uint place = group_prefix(team_total, total);

#if COUNTING
    if (THREAD == 0u) counts[tile] = total;
#else
    place += ends[tile] - total;
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint keep = chosen >> item & 1u, before = team_prefix(keep, total);
        if (keep != 0u) kept[place + before] = values[first + PLACE(item)];
        place += total;
    }
#endif
}
