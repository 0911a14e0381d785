"""An image pipeline: take the noise out of a picture, then sharpen it. It needs Pillow."""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import scry

SHADERS = Path(__file__).parents[1] / "shaders" / "filter"
Pixels = NDArray[np.uint8]
RADIUS, TOLERANCE, AMOUNT = 4, 0.25, 0.6


def enhance(pixels: Pixels) -> Pixels:
    passes = scry.load(SHADERS)
    denoise = passes["denoise"].specialize(RADIUS=RADIUS)
    blur, sharpen = passes["blur"], passes["sharpen"]

    photo = scry.image(pixels)  # Three channels of uint8 become rgba8unorm.
    clean, across, soft = (scry.empty_image(photo.shape[:2], "rgba16float") for _ in range(3))
    denoise.dispatch(photo.extent, (photo, scry.Sampler("nearest")), clean, tolerance=TOLERANCE)
    blur.dispatch(photo.extent, clean, across, direction=(1, 0))
    blur.dispatch(photo.extent, across, soft, direction=(0, 1))
    sharpen.dispatch(photo.extent, clean, photo, soft, amount=AMOUNT)
    return photo.download()


def enhance_in_numpy(pixels: Pixels) -> Pixels:
    height, width, _ = pixels.shape
    own = pixels / 255
    around = np.pad(own, [(RADIUS, RADIUS), (RADIUS, RADIUS), (0, 0)], mode="edge")
    sums, totals = np.zeros(own.shape), np.zeros(own.shape)
    for y, x in np.ndindex(2 * RADIUS + 1, 2 * RADIUS + 1):
        other = around[y : y + height, x : x + width]
        distance = ((x - RADIUS) ** 2 + (y - RADIUS) ** 2) / RADIUS**2
        contrast = (((other - own) / TOLERANCE) ** 2).sum(axis=2, keepdims=True)
        weight = np.exp(-distance - contrast)
        sums += weight * other
        totals += weight
    clean = sums / totals
    soft = np.pad(clean, [(1, 1), (1, 1), (0, 0)], mode="edge")
    soft = (soft[:-2] + 2 * soft[1:-1] + soft[2:]) / 4
    soft = (soft[:, :-2] + 2 * soft[:, 1:-1] + soft[:, 2:]) / 4
    return np.asarray((255 * (clean + AMOUNT * (clean - soft)).clip(0, 1)).round(), np.uint8)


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
    before = np.asarray(image.convert("RGB"))
    after = enhance(before)

    # NumPy is slow at this, so it checks one corner, with the margin that the filters read.
    expected = enhance_in_numpy(before[: 129 + RADIUS, : 129 + RADIUS])[:128, :128]
    np.testing.assert_allclose(after[:128, :128].astype(int), expected, atol=1)
    print(f"Filtered {image.width} x {image.height} pixels, to within one level of NumPy's result.")
    if options.picture:
        Image.fromarray(np.hstack([before, after])).save(options.picture)


if __name__ == "__main__":
    main()
