"""A progressive path tracer, with a sky in a cube, a textured floor and a glow. It needs Pillow."""

import argparse
import time

import numpy as np
from PIL import Image

import scry

HEAD = "#version 450\nlayout(local_size_x = 8, local_size_y = 8) in;\n"
SKY = """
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
"""
TRACE = """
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
"""
DEVELOP = """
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
"""
# Centre, radius, colour and roughness.
SPHERES = [
    ((0, 1, 0), 1, (0.98, 0.98, 0.98), -1),
    ((-2.3, 1, -0.9), 1, (0.95, 0.68, 0.28), 0.12),
    ((2.3, 1, -0.9), 1, (0.9, 0.9, 0.93), 0),
    ((-1.2, 0.35, 1.9), 0.35, (0.75, 0.08, 0.06), 1),
    ((1.3, 0.3, 2.2), 0.3, (0.05, 0.3, 0.7), 1),
    ((2.7, 0.4, 1.6), 0.4, (0.55, 0.9, 0.65), -1),
    ((-3, 0.25, 1.6), 0.25, (0.85, 0.85, 0.8), 1),
]


paint, trace, develop = (scry.Kernel(HEAD + source) for source in (SKY, TRACE, DEVELOP))


def gather(light: scry.Image, samples: int, *, furnace: bool = False) -> None:
    """In a furnace the sky shines evenly, and all things are white."""
    sky = scry.empty_image((6, 128, 128), "rgba16float", kind="cube")
    paint.dispatch(sky.extent, sky)
    dark = (np.indices((256, 256)) // 128).sum(axis=0)[..., None] == 1
    pattern = np.where(dark, (70, 72, 82), (205, 200, 190)).astype(np.uint8)
    tiles = scry.image(pattern, "rgba8unorm-srgb")
    scene = [(at, size, (1, 1, 1) if furnace else own, kind) for at, size, own, kind in SPHERES]
    spheres = scry.upload(scene, trace.dtype("spheres"))
    if furnace:
        sky.fill(1)
        tiles.fill(1)

    light.fill(0)
    with scry.device().record() as one_pass:
        trace.dispatch(light.extent, spheres, sky, (tiles, scry.Sampler(address="repeat")), light)
    one_pass.replay(samples)


def render(height: int, width: int, samples: int) -> scry.Image:
    light = scry.empty_image((height, width), "rgba32float", levels=6)
    gather(light, samples)
    light.generate_levels()
    picture = scry.empty_image((height, width), "rgba8unorm-srgb")  # Stores apply sRGB's curve.
    develop.dispatch(picture.extent, light, picture)
    return picture


def check() -> float:
    """Nothing in a furnace makes or takes light, so only paths that are cut short lose any."""
    light = scry.empty_image((40, 96), "rgba32float")
    gather(light, 4, furnace=True)
    sums = light.download()
    np.testing.assert_array_equal(sums[..., 3], 4)
    np.testing.assert_allclose(sums[..., :3].mean(axis=(0, 1)) / 4, 0.99, atol=0.01)
    return float(sums[..., :3].mean() / 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="a PNG file to write")
    parser.add_argument("--samples", type=int, default=4, help="paths for each pixel")
    parser.add_argument("--height", type=int, default=300)
    options = parser.parse_args()

    start, width = time.perf_counter(), options.height * 12 // 5
    pixels = render(options.height, width, options.samples).download()
    seconds, device = time.perf_counter() - start, scry.device().info.name
    print(f"Traced {options.samples} paths for each of {width} x {options.height} pixels", end=" ")
    print(f"in {seconds:.1f} s, with compiling, on {device}.")
    print(f"In a white furnace, NumPy's mean of the light is {check():.3f} of the sky's.")
    if options.picture:
        Image.fromarray(pixels[..., :3]).save(options.picture, optimize=True)


if __name__ == "__main__":
    main()
