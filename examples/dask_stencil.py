"""Shade a terrain that is too big for one device, a chunk at a time, on a local Dask cluster.

It needs Dask: pip install dask distributed
"""

import argparse
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import scry

Grid = NDArray[np.float32]

SHADERS = Path(__file__).parents[1] / "shaders"
SUN = (-0.6, -0.48, 0.64)
SHAPE, CHUNK = (720, 1440), 360
DEVICE_BYTES = 2 << 20  # Each worker's device is held to this, which is half of the terrain.


def terrain(y: NDArray[Any], x: NDArray[Any]) -> Grid:
    """Ridges on ridges, each turned and bent."""
    x, y, height = x / 170, y / 170, np.zeros(y.shape)
    for octave in range(6):
        height += (0.6 - np.abs(np.sin(x + np.sin(y)) + np.sin(y + np.cos(x))) / 2) * 0.46**octave
        x, y = 1.6 * x + 1.2 * y + 1, 1.6 * y - 1.2 * x + 2
    return np.asarray(110 * height, np.float32)


def open_device() -> str:
    """Runs once on each worker. A device belongs to its process, so it can't be sent."""
    device = scry.device()
    device.memory.limit = DEVICE_BYTES
    return device.info.name


def shade(heights: Grid, kernel: scry.Kernel) -> Grid:
    """Runs on a worker, for one chunk and its halo. The kernel arrives pickled, and compiled."""
    light, size = np.empty_like(heights), heights.shape[::-1]
    kernel.dispatch(size, heights, light, size=size, sun=SUN)  # Arrays can stand for buffers.
    return light


def shade_in_numpy(heights: Grid) -> NDArray[Any]:
    down, across = np.array(np.gradient(np.pad(heights, 1, mode="edge")))[:, 1:-1, 1:-1]
    facing = SUN[2] - SUN[0] * across - SUN[1] * down
    return np.asarray(np.maximum(facing / np.sqrt(across**2 + down**2 + 1), 0))


def save_picture(heights: Grid, light: Grid, path: str) -> None:
    from PIL import Image

    tints = np.array([(60, 110, 80), (130, 160, 95), (205, 180, 130), (255, 255, 255)])
    levels = np.quantile(heights, [0, 0.35, 0.75, 0.99])
    ground = np.dstack([np.interp(heights, levels, channel) for channel in tints.T])
    lit = ground * (0.3 + 0.8 * light[..., None])
    Image.fromarray(lit.clip(0, 255).astype(np.uint8)).reduce(2).quantize().save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="a PNG file to write")
    options = parser.parse_args()

    kernel = scry.Kernel.from_file(SHADERS / "hillshade.wgsl")  # This opens no device.
    heights = da.fromfunction(terrain, shape=SHAPE, chunks=CHUNK, dtype=np.float32)
    # Each chunk gets a halo of one cell from its neighbours, which is cut from the result.
    light = heights.map_overlap(shade, depth=1, boundary="nearest", meta=heights, kernel=kernel)

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Or it would still take port 8787.
    )
    with cluster, Client(cluster) as client:
        for worker, name in client.run(open_device).items():
            print(f"{worker} opened {name}, limited to {DEVICE_BYTES:,} bytes.")
        ground, shaded = da.compute(heights, light)

    np.testing.assert_allclose(shaded, shade_in_numpy(ground), atol=1e-4)
    print(f"{heights.npartitions} chunks, {heights.nbytes:,} bytes in all, match NumPy's result.")
    if options.picture:
        save_picture(ground, shaded, options.picture)


if __name__ == "__main__":
    main()
