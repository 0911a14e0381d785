"""Two galaxies collide: an array of structs goes to the device and comes back."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import scry

SHADERS = Path(__file__).parents[1] / "shaders"
DT, SOFTENING = 0.02, 0.02

# The host's struct needn't match the shader's: here the order differs, and the fields are float64.
BODY = np.dtype([("mass", "f8"), ("position", "f8", 3), ("velocity", "f8", 3)])


def galaxy(count: int, side: int) -> NDArray[np.void]:
    """A heavy core, and a disc of stars in orbit around it."""
    random = np.random.default_rng(side + 1)
    radius, angle = random.uniform(0, 1, count), random.uniform(0, 2 * np.pi, count)
    speed = radius / (radius**2 + SOFTENING) ** 0.75
    radius[0] = speed[0] = 0
    bodies = np.zeros(count, BODY)
    bodies["mass"] = [1] + [0.02 / count] * (count - 1)
    bodies["position"][:, :2] = np.transpose(radius * [np.cos(angle), np.sin(angle)])
    bodies["velocity"][:, :2] = np.transpose(speed * [-np.sin(angle), np.cos(angle)])
    bodies["position"] += side * np.array([2.0, 0.0, 0.1])
    bodies["velocity"] += side * np.array([-0.3, 0.255, 0.0])
    return bodies


def pull_in_numpy(bodies: NDArray[np.void], on: slice) -> NDArray[Any]:
    offsets = bodies["position"] - bodies["position"][on, None]
    weights = bodies["mass"] * ((offsets**2).sum(axis=2) + SOFTENING) ** -1.5
    return np.asarray((offsets * weights[..., None]).sum(axis=1))


def save_picture(bodies: NDArray[np.void], path: str) -> None:
    from PIL import Image, ImageFilter

    light = np.zeros((360, 720, 3))
    colours = (1, 0.55, 0.2), (0.3, 0.6, 1)
    for stars, colour in zip(np.split(bodies["position"], 2), colours, strict=True):
        counts = np.histogram2d(stars[:, 1], stars[:, 0], (360, 720), [(-2.1, 2.1), (-4.2, 4.2)])[0]
        light += counts[..., None] * colour
    sharp = Image.fromarray((255 * (1 - np.exp(-light))).astype(np.uint8))
    glow = np.asarray(sharp.filter(ImageFilter.GaussianBlur(5))) * 1.5
    Image.fromarray(np.minimum(glow + np.asarray(sharp), 255).astype(np.uint8)).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="a PNG file to write")
    parser.add_argument("--stars", type=int, default=250, help="in each galaxy")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()

    step = scry.Kernel.from_file(SHADERS / "nbody.wgsl")
    start = np.concatenate([galaxy(options.stars, side) for side in (-1, 1)])

    # With the kernel's dtype, upload matches the fields by name, casts them and adds the padding.
    bodies = scry.upload(start, dtype=step.dtype("before"))
    spare = scry.empty(bodies.shape, bodies.dtype)
    print(step, bodies, sep="\n")

    step.dispatch(len(bodies), bodies, spare, dt=DT, softening=SOFTENING)
    some = slice(0, None, len(start) // 100 + 1)
    expected = start["velocity"][some] + DT * pull_in_numpy(start, some)
    np.testing.assert_allclose(spare.download()["velocity"][some], expected, atol=1e-4)

    for _ in range(options.steps):
        step.dispatch(len(bodies), bodies, spare, dt=DT, softening=SOFTENING)
        bodies, spare = spare, bodies

    end = bodies.download()  # A structured array.
    drift = end["mass"] @ end["velocity"] - start["mass"] @ start["velocity"]
    np.testing.assert_allclose(drift, 0, atol=1e-3)
    print(
        f"A step matches NumPy's. After {options.steps}, momentum is off by {max(abs(drift)):.0e}."
    )
    if options.picture:
        save_picture(end, options.picture)


if __name__ == "__main__":
    main()
