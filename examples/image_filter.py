"""A bilateral filter takes the noise out of an image, and keeps its edges. It needs Pillow."""

import argparse

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import scry

Pixels = NDArray[np.uint8]

SOURCE = """#version 450
layout(local_size_x = 16, local_size_y = 8) in;
layout(constant_id = 0) const int RADIUS = 2;
layout(push_constant) uniform Params { ivec2 size; float tolerance; };
layout(binding = 0) readonly buffer Source { uint source[]; };  // One RGBA pixel in each.
layout(binding = 1) writeonly buffer Target { uint target[]; };

vec4 pixel(ivec2 at) {
    at = clamp(at, ivec2(0), size - 1);
    return unpackUnorm4x8(source[at.y * size.x + at.x]);
}

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (at.x >= size.x || at.y >= size.y) return;
    vec4 own = pixel(at), sum = vec4(0);
    float total = 0;
    for (int y = -RADIUS; y <= RADIUS; y++) {
        for (int x = -RADIUS; x <= RADIUS; x++) {
            // A neighbour counts for less the further off it is, in place and in colour.
            vec4 other = pixel(at + ivec2(x, y));
            vec4 contrast = (other - own) / tolerance;
            float weight = exp(-float(x * x + y * y) / (RADIUS * RADIUS) - dot(contrast, contrast));
            sum += weight * other;
            total += weight;
        }
    }
    target[at.y * size.x + at.x] = packUnorm4x8(sum / total);
}
"""
RADIUS, TOLERANCE = 4, 0.25


def denoise(pixels: Pixels) -> Pixels:
    kernel = scry.Kernel(SOURCE, name="bilateral", constants={"RADIUS": RADIUS})
    height, width, _ = pixels.shape
    source, target = scry.upload(pixels), scry.empty(pixels.shape, np.uint8)

    # The shader takes a pixel as one uint, and scry checks types: a view says that this is meant.
    packed = source.view(np.uint32), target.view(np.uint32)
    kernel.dispatch((width, height), *packed, size=(width, height), tolerance=TOLERANCE)
    return target.download()


def denoise_in_numpy(pixels: Pixels) -> Pixels:
    own = pixels.astype(np.float32) / 255
    around = np.pad(own, [(RADIUS, RADIUS), (RADIUS, RADIUS), (0, 0)], mode="edge")
    sums, totals = np.zeros(own.shape), np.zeros(own.shape)
    for y, x in np.ndindex(2 * RADIUS + 1, 2 * RADIUS + 1):
        other = around[y : y + own.shape[0], x : x + own.shape[1]]
        distance = ((x - RADIUS) ** 2 + (y - RADIUS) ** 2) / RADIUS**2
        contrast = (((other - own) / TOLERANCE) ** 2).sum(axis=2, keepdims=True)
        weight = np.exp(-distance - contrast)
        sums += weight * other
        totals += weight
    return np.asarray((255 * sums / totals).round(), np.uint8)


def noisy_sunset() -> Image.Image:
    """Drawn at three times its size, for smooth edges."""
    sky = np.linspace((40, 50, 130), (255, 140, 90), 540)[:, None].repeat(840, axis=1)
    image = Image.fromarray(sky.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.ellipse((480, 130, 660, 310), fill=(255, 235, 170))
    far = [(0, 350), (190, 170), (330, 320), (420, 260), (560, 370), (730, 250), (840, 330)]
    near = [(0, 420), (130, 370), (380, 470), (620, 400), (840, 460)]
    for ridge, colour in (far, (75, 40, 85)), (near, (15, 20, 35)):
        draw.polygon([*ridge, (840, 540), (0, 540)], fill=colour)
    clean = np.asarray(image.reduce(3))
    noise = np.random.default_rng(0).normal(0, 12, (*clean.shape[:2], 1))
    return Image.fromarray((clean + noise).clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="a PNG file to write, with before and after")
    parser.add_argument("--image", help="filter this file, rather than a drawing")
    options = parser.parse_args()

    image = Image.open(options.image) if options.image else noisy_sunset()
    before = np.asarray(image.convert("RGBA"))
    after = denoise(before)

    # NumPy is slow at this, so it checks one corner, with the margin that the filter reads.
    expected = denoise_in_numpy(before[: 128 + RADIUS, : 128 + RADIUS])[:128, :128]
    np.testing.assert_allclose(after[:128, :128].astype(int), expected, atol=1)
    print(f"Filtered {image.width} x {image.height} pixels, to within one level of NumPy's result.")
    if options.picture:
        Image.fromarray(np.hstack([before, after])).save(options.picture)


if __name__ == "__main__":
    main()
