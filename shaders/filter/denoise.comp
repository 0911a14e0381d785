#version 450
#include "pass.glsl"

layout(push_constant) uniform Params { float tolerance; };

void main() {
    vec4 own = near(vec2(0)), sum = vec4(0);
    float total = 0;
    for (int y = -RADIUS; y <= RADIUS; y++) {
        for (int x = -RADIUS; x <= RADIUS; x++) {
            // A neighbour counts for less the further off it is, in place and in colour.
            vec4 other = near(vec2(x, y));
            vec4 contrast = (other - own) / tolerance;
            float weight = exp(-float(x * x + y * y) / (RADIUS * RADIUS) - dot(contrast, contrast));
            sum += weight * other;
            total += weight;
        }
    }
    imageStore(target, HERE, sum / total);
}
