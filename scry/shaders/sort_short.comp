#version 460
// Sorts short rows: each key finds its place by counting those that go before it.

#include "include/order.glsl"

layout(local_size_x = GROUP) in;
layout(binding = 0) writeonly buffer Moved { uint moved[]; };
layout(binding = 1) readonly buffer Keys { uint keys[]; };
layout(push_constant) uniform Parameters {
    uint count;
    uint size;
    uint gives_indices;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= size) return;
    uint own = i % count, first = i - own, key = key_of(keys[i]), place = first;
    for (uint j = 0u; j < count; j++) {
        uint other = key_of(keys[first + j]);
        place += uint(j < own ? other <= key : other < key);
    }
    moved[place] = gives_indices != 0u ? own : keys[i];
}
