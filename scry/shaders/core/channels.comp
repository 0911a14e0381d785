#version 450
// Adds or drops alpha, and swaps red with blue. An invocation makes one word of the target.

layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Target { uint target[]; };
// `size` is that of a channel, in bytes, and `one` is the bits of an alpha of 1.
layout(push_constant) uniform Job { uint bytes, size, before, after, swap, one; };

void main() {
    uint word = gl_GlobalInvocationID.x, made = 0;
    if (4 * word >= bytes) return;
    for (uint byte = 0; byte < min(4, bytes - 4 * word); byte += size) {
        uint number = (4 * word + byte) / size, channel = number % after;
        if (swap != 0 && channel % 2 == 0) channel = 2 - channel;
        uint at = (number / after * before + channel) * size;
        uint bits = channel < before ? source[at / 4] >> at % 4 * 8 : one;
        made = bitfieldInsert(made, bits, int(8 * byte), int(8 * size));
    }
    target[word] = made;
}
