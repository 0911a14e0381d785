#version 460
// Counts elements by bin. Keys are compared with the edges, so no rounding moves an element.
// If the bins are few, a workgroup first counts in its own memory.

#include "include/teams.glsl"
#include "include/order.glsl"

layout(binding = 0) buffer Counts { uint counts[]; };
layout(binding = 1) readonly buffer X { UNIT x[]; };
// The bits of the lowest number in each bin, and then of the highest in the last, moved up by PAD.
layout(binding = 2) readonly buffer Edges { Key edges[]; };
layout(push_constant) uniform Parameters {
    uint count;
    uint bins;
    float origin;  // With `density`, a guess at the bin.
    float density;
};

shared uint tally[SHARED_BINS];

uint bin_of(Key bits) {
    Key key = key_of(bits);
    uint low = min(uint(clamp((float(VALUE) - origin) * density, 0.0, 4e9)), bins - 1u);
    uint high = low + 1u;
    if (key < key_of(edges[low]) || key >= key_of(edges[high])) {
        low = 0u;
        high = bins;
    }
    while (high - low > 1u) {
        uint middle = low + (high - low) / 2u;
        if (key < key_of(edges[middle])) high = middle;
        else low = middle;
    }
    return low;
}

void main() {
    uint own_bins = bins <= SHARED_BINS ? bins : 0u;
    for (uint bin = THREAD; bin < own_bins; bin += GROUP) tally[bin] = 0u;
    barrier();

    uint first = gl_WorkGroupID.x * (GROUP * ITEMS), size = min(count - first, GROUP * ITEMS);
    Key lowest = key_of(edges[0]), highest = key_of(edges[bins]);
    for (uint i = THREAD; i < size; i += GROUP) {
        Key bits = Key(x[first + i]) << PAD;
        if (key_of(bits) < lowest || key_of(bits) > highest) continue;
        uint bin = bin_of(bits);
        if (own_bins != 0u) atomicAdd(tally[bin], 1u);
        else atomicAdd(counts[bin], 1u);
    }
    barrier();

    for (uint bin = THREAD; bin < own_bins; bin += GROUP) {
        if (tally[bin] != 0u) atomicAdd(counts[bin], tally[bin]);
    }
}
