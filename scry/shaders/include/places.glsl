// Where an index points along an axis. The shader sees its arrays as (outer, length, inner), and
// works on `count` items of shape (outer, picks, inner). With EACH, every item has its own index;
// otherwise there is one for each pick.

layout(local_size_x = GROUP) in;
layout(binding = 2) readonly buffer Indices { INDEX indices[]; };  // A long one is a uvec2.
layout(binding = 3) buffer Note { uint note[4]; };  // Of the first index that was out of range.
layout(push_constant) uniform Parameters {
    uint count;
    uint picks;
    uint length;
    uint inner;
};

uvec2 widened(uint index) { return uvec2(index, SIGNED == 1 ? int(index) >> 31 : 0); }
uvec2 widened(uvec2 index) { return index; }

bool find_place(uint item, out uint place) {
    uvec2 index = widened(indices[EACH == 1 ? item : item / inner % picks]);
    bool from_end = SIGNED == 1 && index.y == ~0u && index.x != 0u && 0u - index.x <= length;
    place = (item / inner / picks * length + index.x + (from_end ? length : 0u)) * inner + item % inner;
    if (from_end || (index.y == 0u && index.x < length)) return true;
    if (atomicCompSwap(note[0], 0u, 1u + SIGNED) == 0u) {
        note[1] = length;
        note[2] = index.x;
        note[3] = index.y;
    }
    return false;
}
