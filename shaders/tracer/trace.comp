#version 450
layout(local_size_x = 8, local_size_y = 8) in;

struct Sphere { vec3 centre; float radius; vec3 colour; float roughness; };
layout(binding = 0) readonly buffer Spheres { Sphere spheres[]; };
layout(binding = 1) uniform samplerCube sky;
layout(binding = 2) uniform sampler2D tiles;
layout(binding = 3, rgba32f) uniform image2D light;  // A sum, with the number of passes in alpha.

uint seed;
float random() {
    seed = seed * 747796405u + 2891336453u;
    uint word = (seed >> (seed >> 28) + 4 ^ seed) * 277803737u;
    return float((word >> 22 ^ word) >> 8) / (1 << 24);
}

vec3 anywhere() {
    float y = 2 * random() - 1, angle = 6.2831853 * random();
    return vec3(sqrt(1 - y * y) * vec2(cos(angle), sin(angle)), y).xzy;
}

// Roughness is 1 for matte, less for metal, and negative for glass.
vec3 scatter(vec3 ray, vec3 normal, float roughness) {
    if (roughness == 1) return normalize(normal + 0.999 * anywhere());
    if (roughness >= 0) return normalize(reflect(ray, normal) + roughness * anywhere());
    bool leaving = dot(ray, normal) > 0;
    normal = leaving ? -normal : normal;
    vec3 bent = refract(ray, normal, leaving ? 1.5 : 1 / 1.5);
    float mirrored = mix(pow(1.0001 + dot(ray, normal), 5), 1, 0.04);
    return bent == vec3(0) || random() < mirrored ? reflect(ray, normal) : bent;
}

vec3 trace(vec3 origin, vec3 ray) {
    vec3 tint = vec3(1);
    for (int bounce = 0; bounce < 8; bounce++) {
        float nearest = ray.y < 0 && origin.y > 0 ? -origin.y / ray.y : 1e9;
        int hit = -1;
        for (int i = 0; i < spheres.length(); i++) {
            vec3 to = spheres[i].centre - origin;
            float along = dot(to, ray), radius = spheres[i].radius;
            float square = radius * radius + along * along - dot(to, to), half_ = sqrt(abs(square));
            float reach = along - half_ > 1e-3 ? along - half_ : along + half_;
            if (square > 0 && reach > 1e-3 && reach < nearest) { nearest = reach; hit = i; }
        }
        if (nearest > 25 + 200 * random() * random()) return tint * texture(sky, ray).rgb;  // Haze.
        origin += nearest * ray;
        if (hit < 0) {
            origin.y = 1e-4;
            bool glossy = random() < mix(pow(1.0001 + ray.y, 5), 1, 0.05);
            tint *= glossy ? vec3(1) : texture(tiles, origin.xz / 2).rgb;
            ray = scatter(ray, vec3(0, 1, 0), glossy ? 0.04 : 1);
        } else {
            Sphere sphere = spheres[hit];
            tint *= sphere.colour;
            ray = scatter(ray, normalize(origin - sphere.centre), sphere.roughness);
        }
    }
    return vec3(0);
}

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID), size = imageSize(light);
    vec4 sum = imageLoad(light, at);
    seed = (at.y * size.x + at.x) * 9781u + uint(sum.a) * 2654435761u;
    vec2 p = (2 * (at + vec2(random(), random())) - size) / size.y;
    vec3 eye = vec3(0, 1.5, 8), sharp = eye + 8 * vec3(0.22 * p.x, -0.095 - 0.22 * p.y, -1);
    eye += 0.06 * anywhere();  // The lens.
    imageStore(light, at, sum + vec4(trace(eye, normalize(sharp - eye)), 1));
}
