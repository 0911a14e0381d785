#version 450
layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0, rgba16f) uniform writeonly imageCube sky;

void main() {
    ivec3 at = ivec3(gl_GlobalInvocationID);
    vec2 p = 2 * (at.xy + 0.5) / imageSize(sky) - 1;
    float side = 1 - 2 * (at.z % 2);
    vec3 ray = normalize(at.z < 2 ? vec3(side, -p.y, -side * p.x)
                       : at.z < 4 ? vec3(p.x, side, side * p.y) : vec3(side * p.x, -p.y, side));
    float sun = dot(ray, normalize(vec3(-0.75, 0.42, -0.5)));
    vec3 colour = mix(vec3(1.0, 0.52, 0.3), vec3(0.1, 0.2, 0.5), sqrt(clamp(1.6 * ray.y, 0, 1)));
    colour += vec3(1, 0.7, 0.42) * (26 * smoothstep(0.96, 0.975, sun) + pow(max(sun, 0), 6));
    imageStore(sky, at, vec4(0.7 * colour, 1));
}
