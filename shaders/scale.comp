#version 450
// Multiplies each value by a constant.

layout(local_size_x = 64) in;
layout(constant_id = 0) const float FACTOR = 1.0;
layout(binding = 0) buffer Values { float values[]; };

void main() {
    if (gl_GlobalInvocationID.x < values.length()) values[gl_GlobalInvocationID.x] *= FACTOR;
}
