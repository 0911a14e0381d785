"""Functions and their gradients by the wall clock, beside kernels, SlangPy and PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import scry
from benchmarks import peers, twins
from benchmarks.harness import Report, medians
from benchmarks.ops import load

_TONEMAP = "vec3 tonemap(vec3 c, float exposure) { c *= exposure; return c / (1.0 + c); }"
_BY_HAND = f"""#version 450
#extension GL_EXT_scalar_block_layout : require
layout(local_size_x = 256) in;
layout(binding = 0, scalar) readonly buffer X {{ vec3 x[]; }};
layout(binding = 1, scalar) writeonly buffer Y {{ vec3 y[]; }};
layout(push_constant) uniform Push {{ float exposure; uint n; }};
{_TONEMAP}
void main() {{ uint i = gl_GlobalInvocationID.x; if (i < n) y[i] = tonemap(x[i], exposure); }}"""
_COMPOSITE = """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Layers { vec4 layers[]; };
layout(binding = 1) writeonly buffer Pixels { vec4 pixels[]; };
void main() {
    uint i = gl_GlobalInvocationID.x, n = pixels.length();
    vec4 sum = vec4(0, 0, 0, 1);
    for (uint at = i; at < layers.length(); at += n) {
        vec4 layer = layers[at];
        sum = vec4(sum.rgb + sum.a * layer.a * layer.rgb, sum.a * (1 - layer.a));
    }
    pixels[i] = sum;
}"""
_SHADE = """vec3 shade(vec3 albedo, vec3 normal, float roughness, vec3 light) {
    vec3 n = normalize(normal), l = normalize(light), h = normalize(l + vec3(0, 0, 1));
    float lit = max(dot(n, l), 0), facing = max(dot(n, h), 0), a = roughness * roughness;
    float d = facing * facing * (a * a - 1) + 1, k = a / 2;
    float gloss = a * a / (3.14159 * d * d) / ((lit * (1 - k) + k) * (abs(n.z) * (1 - k) + k));
    vec3 color = lit * (albedo / 3.14159 + 0.01 * gloss);
    return color / (1 + color);
}"""


def run(report: Report) -> None:
    found = [report.optional(name, partial(scry.device, name)) for name in ("vulkan", "cuda")]
    devices = [device for device in found if device]
    if not devices:
        raise scry.DeviceError("there is neither a Vulkan nor a CUDA device.")
    report.section(f"Functions on {devices[0].info.name}")
    shrink = 1 if devices[0].info.is_gpu and not report.quick else 64
    for device in devices:
        _large(report, device, (1 << 24) // shrink**2)
        _small(report, device, 2000 // shrink)
        _backward(report, device, shrink)
    if torch := report.optional("torch", partial(load, "torch")):
        _shading(report, torch, (1 << 22) // shrink)


def _race(
    report: Report, name: str, calls: Mapping[str, Callable[[], object]], wait: Any, count: int
) -> dict[str, float]:
    """`wait` is one function, or one for each."""

    def loop(who: str) -> None:
        call = calls[who]
        for _ in range(count):
            call()
        (wait[who] if isinstance(wait, dict) else wait)()

    times = medians({who: partial(loop, who) for who in calls}, 5)
    report.row(name, "µs", {who: taken / count * 1e6 for who, taken in times.items()})
    return times


def _large(report: Report, device: scry.Device, size: int) -> None:
    function, kernel = scry.Function(_TONEMAP, "tonemap"), scry.Kernel(_BY_HAND)
    x = device.upload(np.random.default_rng(0).random((size, 3), np.float32))
    y, backend = scry.empty_like(x), device.info.backend
    calls = {
        "function": lambda: function(x, 1.5),
        "kernel": lambda: kernel.dispatch(size, x, y, exposure=1.5, n=size),
    }
    times = _race(report, f"{size:,} elements on {backend}", calls, device.synchronize, 50)
    np.testing.assert_allclose(function(x, 1.5)[:999].download(), y[:999].download(), 1e-5)
    ratio = times["kernel"] / times["function"]
    report.target(f"A function on {backend}, speed of a kernel", ratio, at_least=0.95)


def _small(report: Report, device: scry.Device, count: int) -> None:
    source = "float saxpy(float a, float x, float y) { return a * x + y; }"
    function, plain, backend = (
        scry.Function(source, "saxpy"),
        peers.Scry(device),
        device.info.backend,
    )
    x, y, kernel = plain.x, plain.y, plain.kernel
    calls = {
        "function": lambda: function(2.0, x, y),
        "dispatch": lambda: kernel.dispatch(peers.N, x, y, a=2.0, n=peers.N),
    }
    waits = dict.fromkeys(calls, device.synchronize)
    if theirs := report.optional("SlangPy", partial(_slangpy, source)):
        calls["SlangPy"], waits["SlangPy"] = theirs
    times = _race(report, f"A small call on {backend}", calls, waits, count)
    title = f"A small call on {backend}"
    report.target(f"{title}, times a dispatch", times["function"] / times["dispatch"], at_most=2.2)
    if theirs:
        report.target(
            f"{title}, speed of SlangPy", times["SlangPy"] / times["function"], at_least=3
        )


def _slangpy(source: str) -> tuple[Callable[[], Any], Any]:
    import slangpy as spy

    device = spy.create_device(spy.DeviceType.vulkan)
    saxpy = spy.Module.load_from_source(device, "saxpy", f"import slangpy;\n{source}").saxpy
    x, y = (spy.Tensor.from_numpy(device, np.ones(peers.N, np.float32)) for _ in range(2))
    np.testing.assert_array_equal(saxpy(2.0, x, y).to_numpy(), 3)
    return lambda: saxpy(2.0, x, y), device.wait


def _backward(report: Report, device: scry.Device, shrink: int) -> None:
    rng, pixels = np.random.default_rng(0), (1 << 20) // shrink**2
    cases: dict[str, tuple[scry.Function, Any, dict[str, Any]]] = {}
    for twin in (twins.nbody(shrink), twins.naive_nbody(shrink)):
        function = scry.Kernel(twin.glsl).function({"forces": "bodies"})
        cases[twin.name] = function, twin.arrays["bodies"][1], twin.scalars
    composite = scry.Kernel(_COMPOSITE).function({"pixels": lambda layers: layers.shape[1:]})
    cases["alpha compositing"] = composite, rng.random((32, pixels, 4), np.float32), {}
    for name, (function, array, named) in cases.items():
        given = device.upload(array)
        result, pullback = function.vjp(given, **named)
        seed = device.upload(rng.random(result.shape, np.float32))
        _check_scaling(name, array, result, seed, pullback)
        calls = {"forward": partial(function, given, **named), "backward": partial(pullback, seed)}
        title = f"{name} on {device.info.backend}"
        times = _race(report, title, calls, device.synchronize, 4)
        report.target(f"{title}, backward", times["backward"] / times["forward"], at_most=2.5)


def _check_scaling(name: str, array: Any, result: Any, seed: Any, pullback: Any) -> None:
    """The first three channels are linear in the masses, or in the colours."""
    (gradient,), linear = (
        pullback(seed).values(),
        np.s_[..., 3] if "body" in name else np.s_[..., :3],
    )
    terms = (seed.download() * result.download())[:, :3].astype(float)
    found = (gradient.download()[linear] * array[linear]).sum(dtype=float)
    np.testing.assert_allclose(found, terms.sum(), 0, 1e-4 * abs(terms).sum())


def _shading(report: Report, torch: Any, size: int) -> None:
    def unit(v: Any) -> Any:
        return v * (v * v).sum(-1, keepdim=True).rsqrt()

    def eager(albedo: Any, normal: Any, roughness: Any, light: Any) -> Any:
        n, to_light, a = unit(normal), unit(light), (roughness * roughness)[:, None]
        lit = (n * to_light).sum(-1, keepdim=True).clamp(min=0)
        facing = (n * unit(to_light + up)).sum(-1, keepdim=True).clamp(min=0)
        d, k = facing * facing * (a * a - 1) + 1, a / 2
        gloss = a * a / (3.14159 * d * d) / ((lit * (1 - k) + k) * (n[:, 2:].abs() * (1 - k) + k))
        color = lit * (albedo / 3.14159 + 0.01 * gloss)
        return color / (1 + color)

    up, shapes = torch.tensor([0.0, 0, 1], device="cuda"), ((size, 3), (size, 3), (size,), (3,))
    given = [(0.2 + 0.8 * torch.rand(shape, device="cuda")).requires_grad_() for shape in shapes]
    seed = torch.rand(size, 3, device="cuda")
    forms = {
        "scry": scry.Function(_SHADE, "shade"),
        "eager": eager,
        "compiled": torch.compile(eager),
    }
    calls = {
        who: partial(lambda form: torch.autograd.grad(form(*given), given, seed), form)
        for who, form in forms.items()
    }
    torch.testing.assert_close(calls["scry"](), calls["eager"](), rtol=1e-2, atol=1e-3)
    times = _race(report, "Shading, both ways", calls, torch.cuda.synchronize, 20)
    report.target("Shading, speed of eager PyTorch", times["eager"] / times["scry"], at_least=5)
    report.target("Shading, speed of torch.compile", times["compiled"] / times["scry"], at_least=1)
