#version 450
#include "pass.glsl"

layout(binding = 2, rgba16f) uniform readonly image2D blurred;
layout(push_constant) uniform Params { float amount; };

void main() {
    vec4 own = near(vec2(0));
    imageStore(target, HERE, own + amount * (own - imageLoad(blurred, HERE)));
}
