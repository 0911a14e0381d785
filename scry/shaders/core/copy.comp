#version 450
// Copies `count` aligned 16-byte pieces to `target`, from any byte of `source`.

layout(local_size_x = 128) in;
layout(push_constant) uniform Params { uint count, first_piece, first_byte; };
layout(binding = 0) readonly buffer Pieces { uvec4 pieces[]; };
layout(binding = 0) readonly buffer Words { uint words[]; };
layout(binding = 1) writeonly buffer Target { uvec4 target[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    uvec4 value;
    if (first_byte % 16 == 0) {
        value = pieces[first_byte / 16 + i];
    } else {
        uint at = first_byte / 4 + 4 * i, shift = first_byte % 4 * 8;
        value = uvec4(words[at], words[at + 1], words[at + 2], words[at + 3]);
        if (shift != 0) value = value >> shift | uvec4(value.yzw, words[at + 4]) << (32 - shift);
    }
    target[first_piece + i] = value;
}
