"""Calls as real programs make them: on tensors, with kernels in turn, and from pinned memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from itertools import cycle
from typing import Any

import numpy as np

import scry
from benchmarks.harness import Report, medians
from benchmarks.overheads import changing
from benchmarks.peers import CUDA, WGSL, CuPy, N

_ROUNDS = 9
_KERNELS = 10

Loop = Callable[[list[float]], Any]
"""Adds each step to an array of `N` floats, waits, and gives the array."""


def run(report: Report) -> None:
    cupy = report.optional(CuPy.name, CuPy)
    torch = report.optional("PyTorch", _torch)
    for backend in ("vulkan", "cuda"):
        device = report.optional(backend, partial(scry.device, backend))
        if device is None:
            continue
        report.section(f"Small calls on {device.info.id}")
        _in_turn(report, device, cupy)
        _indirect(report, device)
        if backend == "cuda" and torch:
            _on_pytorch(report, torch)
        if backend == "cuda" and cupy:
            _on_cupy(report, cupy)
        _pinned(report, device, torch)


def _torch() -> Any:
    torch = import_module("torch")
    torch.cuda.init()
    return torch


def _race(report: Report, name: str, loops: Mapping[str, Loop]) -> dict[str, float]:
    """Microseconds a step. Each loop's array starts at zero."""
    steps = changing(100 if report.quick else 2000)
    seconds = medians({who: partial(loop, steps) for who, loop in loops.items()}, _ROUNDS)
    for who, loop in loops.items():
        np.testing.assert_array_equal(loop([]).tolist(), (1 + _ROUNDS) * sum(steps), who)
    figures = {who: time / len(steps) * 1e6 for who, time in seconds.items()}
    report.row(name, "µs", figures)
    return figures


def _in_turn(report: Report, device: scry.Device, peer: CuPy | None) -> None:
    """Each kernel has an input of its own, and depends on the one before."""
    sources = [WGSL.replace("params.n {", f"min(params.n, {N + i}) {{") for i in range(_KERNELS)]
    turns = [(scry.Kernel(source), device.upload(np.ones(N, np.float32))) for source in sources]
    y = device.zeros(N, np.float32)

    def ours(steps: list[float]) -> Any:
        for a, (kernel, x) in zip(steps, cycle(turns)):
            kernel.dispatch(N, x, y, a=a, n=N)
        return y.download()

    loops = {"scry": ours}
    if peer:
        cupy, n, float32 = peer.cupy, np.uint32(N), np.float32
        sources = [CUDA.replace("i < n", f"i < min(n, {N + i}u)") for i in range(_KERNELS)]
        raw = [(cupy.RawKernel(source, "saxpy"), cupy.ones(N, float32)) for source in sources]
        total = cupy.zeros(N, float32)

        def theirs(steps: list[float]) -> Any:
            for a, (kernel, x) in zip(steps, cycle(raw)):
                kernel((1,), (256,), (x, total, float32(a), n))
            return total.get()

        loops["CuPy"] = theirs
    times = _race(report, "Ten kernels in turn", loops)
    if peer:
        backend = device.info.backend
        name, goal = f"Ten kernels in turn on {backend}", 1.4 if backend == "vulkan" else 1.2
        report.target(f"{name}, times CuPy's speed", times["CuPy"] / times["scry"], at_least=goal)


def _indirect(report: Report, device: scry.Device) -> None:
    kernel, counts = scry.Kernel(WGSL), device.upload(np.ones(3, np.uint32))
    x, y = device.upload(np.ones(N, np.float32)), device.zeros(N, np.float32)

    def ours(steps: list[float]) -> Any:
        for a in steps:
            kernel.dispatch_indirect(counts, x, y, a=a, n=N)
        return y.download()

    _race(report, "Indirect dispatch", {"scry": ours})


def _on_pytorch(report: Report, torch: Any) -> None:
    kernel = scry.Kernel(WGSL)

    def ours(x: Any, y: Any, a: float) -> None:
        kernel.dispatch(N, x, y, a=a, n=N)

    def theirs(x: Any, y: Any, a: float) -> None:
        y.add_(x, alpha=a)

    def loop(calls: list[Callable[..., None]], inputs: int, stream: Any = None) -> Loop:
        """No more than `inputs` calls in a row have the same address."""
        xs, y = [torch.ones(N, device="cuda") for _ in range(inputs)], torch.zeros(N, device="cuda")
        torch.cuda.synchronize()

        def run(steps: list[float]) -> Any:
            with torch.cuda.stream(stream):
                for a, x, call in zip(steps, cycle(xs), cycle(calls)):
                    call(x, y, a)
                return y.cpu()

        return run

    for name, calls, inputs, stream, goal in (
        ("A call on PyTorch tensors", [ours], 1, None, 1.5),
        ("The same with a new tensor each time", [ours], 2000, None, 1.5),
        ("The same in turn with PyTorch's own", [ours, theirs], 1, None, None),
        ("The same on a stream of PyTorch's", [ours], 1, torch.cuda.Stream(), None),
    ):
        loops = {"scry": loop(calls, inputs, stream), "PyTorch": loop([theirs], inputs, stream)}
        times = _race(report, name, loops)
        if goal:
            report.target(f"{name}, times add_", times["scry"] / times["PyTorch"], at_most=goal)


def _on_cupy(report: Report, peer: CuPy) -> None:
    kernel, cupy = scry.Kernel(WGSL), peer.cupy
    x, y = cupy.ones(N, np.float32), cupy.zeros(N, np.float32)

    def ours(steps: list[float]) -> Any:
        for a in steps:
            kernel.dispatch(N, x, y, a=a, n=N)
        return y.get()

    fresh = CuPy()

    def theirs(steps: list[float]) -> Any:
        fresh.issue(steps)
        return fresh.read()

    name = "A call on CuPy arrays"
    times = _race(report, name, {"scry": ours, "CuPy": theirs})
    report.target(f"{name}, times RawKernel's", times["scry"] / times["CuPy"], at_most=1.5)


def _pinned(report: Report, device: scry.Device, torch: Any) -> None:
    count = (8 if report.quick or not device.info.is_gpu else 256) << 18
    data = np.random.default_rng(0).random(count, np.float32)
    going, coming = device.host_array(count, np.float32), device.host_array(count, np.float32)
    going[:] = data
    buffer = device.empty(count, np.float32)

    def upload() -> None:
        buffer.upload(going)
        device.synchronize()

    ups: dict[str, Callable[[], object]] = {"scry": upload}
    downs: dict[str, Callable[[], object]] = {"scry": partial(buffer.download, coming)}
    if torch:
        host, tensor = torch.from_numpy(data).pin_memory(), torch.empty(count, device="cuda")
        ups["PyTorch"], downs["PyTorch"] = partial(tensor.copy_, host), partial(host.copy_, tensor)
    for name, cases in (("Upload from", ups), ("Readback into", downs)):
        rates = {who: data.nbytes / time / 1e9 for who, time in medians(cases).items()}
        report.row(f"{name} pinned memory, {data.nbytes >> 20} MiB", "GB/s", rates)
        if torch:
            title = f"{name} pinned memory on {device.info.backend}, times PyTorch's speed"
            report.target(title, rates["scry"] / rates["PyTorch"], at_least=0.9)
    if not np.array_equal(coming, data):
        raise AssertionError("scry didn't read back what it uploaded")
