#version 450
layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0) uniform sampler2D light;
layout(binding = 1) uniform writeonly image2D picture;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID);
    vec2 p = (at + 0.5) / imageSize(picture);
    vec4 sum = textureLod(light, p, 0);
    for (int level = 2; level < 6; level++) sum += 0.015 * textureLod(light, p, level);  // A glow.
    vec3 colour = 1.3 * sum.rgb / sum.a;
    imageStore(picture, at, vec4(1 - exp(-colour * (0.6 + 0.4 * colour)), 1));
}
