#version 450
#include "pass.glsl"

layout(push_constant) uniform Params { vec2 direction; };

void main() {  // Halfway between texels, two samples give the weights 1, 2, 1.
    imageStore(target, HERE, (near(-0.5 * direction) + near(0.5 * direction)) / 2);
}
