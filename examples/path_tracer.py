"""A progressive path tracer, with a sky in a cube, a textured floor and a glow. It needs Pillow."""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

import scry

SHADERS = Path(__file__).parents[1] / "shaders" / "tracer"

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


paint, trace, develop = (scry.load(SHADERS)[name] for name in ("sky", "trace", "develop"))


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
