"""Each stage of preparing a shader of a usual size, and one ten times as long."""

from __future__ import annotations

import gc
import random
import time
import uuid
from collections.abc import Callable
from types import SimpleNamespace

import scry
from benchmarks.harness import Report, medians
from scry._compiler.codegen.wgsl import PASSES, Options, generate
from scry._compiler.frontends import compile_shader
from scry._compiler.ir import lower
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.reflect import reflect

_LINES = 400
_SLOTS = [SimpleNamespace(set=0, binding=0)]
_FRAMES = {
    "glsl": """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Y { uint y[]; };
FUNCTIONS
void main() {
    uint at = gl_GlobalInvocationID.x, v = y[at];
    BODY
    y[at] = v;
}""",
    "wgsl": """@group(0) @binding(0) var<storage, read_write> y: array<u32>;
FUNCTIONS
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = id.x; var v = y[at];
    BODY
    y[at] = v;
}""",
}
# Four lines: arithmetic, a branch, a loop and a store.
_STEPS = {
    "glsl": """uint tN = v * 3u + Nu;
    if (tN > y[Nu]) { v ^= y[tN]; }
    for (uint i = 0u; i < (tN & 3u); i++) { v += y[i]; }
    y[at + Nu] = v;""",
    "wgsl": """let tN = v * 3u + Nu;
    if tN > y[Nu] { v ^= y[tN]; }
    for (var i = 0u; i < (tN & 3u); i++) { v += y[i]; }
    y[at + Nu] = v;""",
}
_FUNCTIONS = {
    "glsl": "uint fN(uint at, uint v) { STEP return v; }",
    "wgsl": "fn fN(at: u32, given: u32) -> u32 { var v = given; STEP return v; }",
}


def run(report: Report) -> None:
    report.section("Scaling with the length of a shader")
    lines = _LINES // 10 if report.quick else _LINES
    wgpu = report.optional("wgpu", lambda: scry.device("wgpu"))
    for language in _FRAMES:
        for shape, split in (("one function", False), ("many functions", True)):
            usual, long = (_stages(_source(language, n, split), wgpu) for n in (lines, 10 * lines))
            for stage in usual:
                cases = {"usual": usual[stage], "long": long[stage]}
                times = medians(cases, rounds=3, self_timed=True)
                title = f"{stage} {language.upper()} in {shape}"
                shown = {f"{lines:,} lines": times["usual"], f"{10 * lines:,} lines": times["long"]}
                report.row(title, "ms", {size: 1e3 * seconds for size, seconds in shown.items()})
                ratio = times["long"] / times["usual"]
                report.target(f"{title}, ten times the lines", ratio, at_most=15)


def _source(language: str, lines: int, split: bool) -> str:
    def repeated(text: str) -> str:
        return "\n".join(text.replace("N", str(number)) for number in range(lines // 4))

    step = _STEPS[language]
    functions = repeated(_FUNCTIONS[language].replace("STEP", step)) if split else ""
    body = repeated("v = fN(at, v);" if split else step)
    return _FRAMES[language].replace("FUNCTIONS", functions).replace("BODY", body)


def _stages(source: str, wgpu: scry.Device | None) -> dict[str, Callable[[], float]]:
    """Each starts from a newly parsed module, since a module remembers what it has worked out."""
    spirv = compile_shader(source).spirv
    pruned = reflect(Module.parse(spirv), None).module.to_bytes()
    stages: dict[str, Callable[[], float]] = {
        # A comment that is new each time keeps the cache from answering.
        "Compile": lambda: _seconds(lambda: compile_shader(f"{source}\n// {uuid.uuid4()}")),
        "Reflect": lambda: _seconds(lambda: reflect(Module.parse(spirv), None)),
        "Lower": lambda: _seconds(lambda: lower(Module.parse(pruned), _SLOTS)),
        "Write WGSL for": lambda: _write(pruned),
    }
    if wgpu:
        stages["Prepare on wgpu"] = lambda: _prepare(source, wgpu)
    return stages


def _write(spirv: bytes) -> float:
    function = lower(Module.parse(spirv), _SLOTS, whole_blocks=True, passes=PASSES)
    return _seconds(lambda: generate(function, Options(0)))


def _prepare(source: str, device: scry.Device) -> float:
    """The seconds from a kernel to its pipeline, the driver's among them."""
    # Drivers keep caches too, which only other code gets past.
    kernel = scry.Kernel(source.replace("v = y[at]", f"v = y[at] + {random.getrandbits(31)}u"))
    return _seconds(lambda: kernel.prepare(device))


def _seconds(stage: Callable[[], object]) -> float:
    """Each run frees its own result, and pays for no garbage of the run before it."""
    gc.collect()
    start = time.perf_counter()
    stage()
    return time.perf_counter() - start
