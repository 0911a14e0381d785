"""scry.ops beside PyTorch, CuPy and a device copy, by device time, on Vulkan and on CUDA."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import scry
from benchmarks.harness import Report, medians
from scry import ops

_REPEATS = 10
_LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32)


class Case(NamedTuple):
    name: str
    arrays: tuple[NDArray[Any], ...]
    ours: Callable[..., scry.Buffer[Any]]
    """It takes the arrays as buffers, and `out`."""
    expected: NDArray[Any]
    peer: str
    theirs: Callable[..., object]
    """It takes the peer's module, and the arrays as its own."""
    goal: float | None = None


def run(report: Report) -> None:
    devices = [report.optional(name, partial(scry.device, name)) for name in ("vulkan", "cuda")]
    present = [device for device in devices if device]
    if not present:
        raise scry.DeviceError("there is neither a Vulkan nor a CUDA device.")
    real = all(device.info.is_gpu for device in present)
    size = 1 << (16 if report.quick else 26 if real else 20)
    report.section(f"scry.ops on {present[0].info.name}, {size:,} elements")
    peers = {name: report.optional(name, partial(load, name)) for name in ("torch", "cupy")}
    for case in cases(size):
        _measure(report, case, present, peers.get(case.peer))


def cases(size: int) -> Iterator[Case]:
    rng, side = np.random.default_rng(0), isqrt(size)
    x, y = rng.random((2, size), np.float32)
    keys = rng.integers(0, 1 << 32, size, np.uint32)
    grid, (a, b) = x.reshape(side, side), rng.random((2, side // 2, side // 2), np.float32)

    def saxpy(x: Any, y: Any, out: scry.Buffer[Any] | None) -> scry.Buffer[Any]:
        return ops.elementwise("a * x + y", a=2.0, x=x, y=y, out=out)

    def copy(torch: Any, grid: Any) -> object:
        return grid.clone()  # The driver's own copy. CuPy's is a slower kernel.

    yield Case(
        "elementwise", (x, y), saxpy, 2 * x + y, "torch", lambda t, x, y: y.add(x, alpha=2), 0.95
    )
    total = x.sum(dtype=np.float64, keepdims=True)
    yield Case("sum", (x,), ops.sum, total, "torch", lambda t, x: x.sum(), 0.95)
    sums = x.cumsum(dtype=np.float64)
    yield Case("cumsum", (x,), ops.cumsum, sums, "torch", lambda t, x: x.cumsum(0), 0.9)
    yield Case("sort", (keys,), ops.sort, np.sort(keys), "cupy", lambda c, k: c.sort(k), 0.7)
    yield Case("matmul", (a, b), ops.matmul, a @ b, "torch", lambda t, a, b: a @ b, 0.85)
    yield Case("transpose", (grid,), ops.transpose, grid.T, "torch", copy, 0.8)
    edged = np.pad(grid, 1, "edge")
    around = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
    stencil = partial(ops.stencil, weights=_LAPLACIAN)
    yield Case("5-point stencil", (grid,), stencil, around - 4 * grid, "torch", copy, 0.8)

    yield Case(
        "argmax", (x,), ops.argmax, x.argmax(keepdims=True), "torch", lambda t, x: x.argmax()
    )
    down, columns = partial(ops.sum, axis=0), grid.sum(0, np.float64)
    yield Case("sum of columns", (grid,), down, columns, "torch", lambda t, x: x.sum(0))
    count, counts = partial(ops.histogram, bins=256, range=(0, 1)), np.histogram(x, 256, (0, 1))[0]
    yield Case("histogram", (x,), count, counts, "torch", lambda t, x: x.histc(256, 0, 1))


def load(name: str) -> Any:
    module = import_module(name)
    if name == "torch":
        module.backends.cuda.matmul.allow_tf32 = False
    place(module, np.zeros(1))  # This fails without a GPU.
    return module


def place(peer: Any, array: NDArray[Any]) -> Any:
    return peer.asarray(array, device="cuda") if peer.__name__ == "torch" else peer.asarray(array)


def _measure(report: Report, case: Case, devices: list[scry.Device], peer: Any) -> None:
    timers: dict[str, Callable[[], float]] = {}
    for device in devices:
        buffers = [device.upload(array) for array in case.arrays]
        out = case.ours(*buffers, out=None)
        tolerance = 1e-4 if out.dtype == np.float32 else 0
        if not np.allclose(out.download(), case.expected, tolerance, tolerance):
            raise RuntimeError(f"{case.name} is wrong on {device.info.id}.")
        timers[device.info.backend] = partial(
            seconds, device, partial(case.ours, *buffers, out=out)
        )
    rival = "a device copy" if case.theirs.__name__ == "copy" else case.peer
    if peer:
        call = partial(case.theirs, peer, *(place(peer, array) for array in case.arrays))
        timers[rival] = partial(_peer_seconds, peer, call)

    times = medians(timers, 3 if report.quick else 9, self_timed=True)
    report.row(case.name, "ms", {who: taken * 1e3 for who, taken in times.items()})
    if peer and case.goal:
        for backend in (device.info.backend for device in devices):
            ratio = times[rival] / times[backend]
            report.target(f"{case.name} on {backend}, speed of {rival}", ratio, at_least=case.goal)


def seconds(device: scry.Device, call: Callable[[], object]) -> float:
    call()  # As for the peers, this keeps the device from waiting for Python when the clock starts.
    with device.timer() as timer:
        for _ in range(_REPEATS):
            call()
    return timer.seconds / _REPEATS


def _peer_seconds(peer: Any, call: Callable[[], object]) -> float:
    is_torch = peer.__name__ == "torch"
    start, end = (
        peer.cuda.Event(enable_timing=True) if is_torch else peer.cuda.Event() for _ in "ab"
    )
    call()
    start.record()
    for _ in range(_REPEATS):
        call()
    end.record()
    end.synchronize()
    taken = start.elapsed_time(end) if is_torch else peer.cuda.get_elapsed_time(start, end)
    return float(taken) / 1e3 / _REPEATS
