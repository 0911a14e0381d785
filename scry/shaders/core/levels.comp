#version 450
#extension GL_EXT_samplerless_texture_functions : require
// One level from the one before it. A texel is the mean of the area that it covers: along each
// axis two texels, or parts of three where the length is odd. Integers are picked, not mixed.

layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) uniform SOURCE source;
layout(binding = 1) uniform writeonly TARGET target;
layout(push_constant) uniform Sizes { ivec3 before; ivec3 after; };

float share(int tap, int at, int from, int to) {
    if (from == to) return 1.0;
    if (from == 2 * to) return 0.5;
    return float(tap == 0 ? to - at : tap == 1 ? to : at + 1) / float(from);
}

void main() {
    ivec3 at = ivec3(gl_GlobalInvocationID);
    if (any(greaterThanEqual(at, after))) return;
    ivec3 halved = ivec3(notEqual(before, after));
    ivec3 first = at << halved;
#if WHOLE
    imageStore(target, at.AT, texelFetch(source, first.AT, 0));
#else
    ivec3 taps = 1 + halved * (1 + (before & 1));
    vec4 sum = vec4(0);
    for (int z = 0; z < taps.z; z++)
        for (int y = 0; y < taps.y; y++)
            for (int x = 0; x < taps.x; x++) {
                float weight = share(x, at.x, before.x, after.x) * share(y, at.y, before.y, after.y)
                    * share(z, at.z, before.z, after.z);
                sum += weight * texelFetch(source, (first + ivec3(x, y, z)).AT, 0);
            }
    imageStore(target, at.AT, sum);
#endif
}
