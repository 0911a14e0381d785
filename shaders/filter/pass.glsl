// Each pass samples one image and writes another. A store outside an image is dropped, and the
// sampler clamps reads, so no pass checks its bounds.

layout(local_size_x = 16, local_size_y = 8) in;
layout(constant_id = 0) const int RADIUS = 2;
layout(binding = 0) uniform sampler2D source;
layout(binding = 1) uniform writeonly image2D target;
#define HERE ivec2(gl_GlobalInvocationID)

vec4 near(vec2 offset) { return texture(source, (HERE + 0.5 + offset) / textureSize(source, 0)); }
