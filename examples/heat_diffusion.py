"""Heat spreads through a plate. Two steps are recorded in a graph, and replayed many times."""

import argparse

import numpy as np
from numpy.typing import NDArray

import scry
from scry import ops

Grid = NDArray[np.float32]

STEP = "x + rate * (x[-1, 0] + x[1, 0] + x[0, -1] + x[0, 1] - 4 * x)"
RATE = 0.2


def hot_spiral(size: int) -> Grid:
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    return np.asarray((np.sin(3 * angle + 14 * radius) > 0) & (radius < 0.8), np.float32)


def step_in_numpy(heat: Grid) -> Grid:
    around = np.pad(heat, 1, mode="edge")
    neighbours = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
    return np.asarray(heat + RATE * (neighbours - 4 * heat), np.float32)


def save_picture(frames: list[Grid], path: str) -> None:
    from PIL import Image

    ramp = np.array([(8, 6, 30), (90, 20, 110), (200, 55, 75), (250, 150, 20), (255, 250, 190)])
    levels = [np.interp(np.arange(256), np.linspace(0, 255, 5), channel) for channel in ramp.T]
    picture = Image.fromarray((np.hstack(frames) * 255).round().astype(np.uint8))
    picture.putpalette(np.transpose(levels).astype(np.uint8).tobytes())
    picture.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="a PNG file to write")
    parser.add_argument("--size", type=int, default=96, help="cells along a side")
    options = parser.parse_args()

    device = scry.device()
    frames = [hot_spiral(options.size)]
    heat = device.upload(frames[0])
    spare = device.empty(heat.shape, np.float32)

    # Nothing runs yet. After two steps the result is back in `heat`, so the graph can repeat.
    with device.record() as graph:
        ops.stencil(heat, STEP, rate=RATE, out=spare)
        ops.stencil(spare, STEP, rate=RATE, out=heat)

    replays = [max(1, options.size**2 // share) for share in (3000, 1000, 300)]
    with device.timer() as timer:
        for times in replays:
            graph.replay(times)  # One call, however many steps.
            frames.append(heat.download())

    steps, expected = 2 * sum(replays), frames[0]
    for _ in range(steps):
        expected = step_in_numpy(expected)
    np.testing.assert_allclose(frames[-1], expected, atol=1e-4)
    print(
        f"{steps} steps took {timer.seconds * 1e3:.1f} ms on {device.info.name}, and match NumPy's."
    )
    print("The hottest cell went", " -> ".join(f"{frame.max():.2f}" for frame in frames))
    if options.picture:
        save_picture(frames, options.picture)


if __name__ == "__main__":
    main()
