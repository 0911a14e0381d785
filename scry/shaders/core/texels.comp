#version 450
// From one format to another.

layout(local_size_x = 128) in;
layout(binding = 0) uniform textureBuffer source;
layout(binding = 1) uniform writeonly imageBuffer target;

void main() {
    int at = int(gl_GlobalInvocationID.x);
    imageStore(target, at, texelFetch(source, at));
}
