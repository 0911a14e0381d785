"""The build tool beside `glslang`, and starting from a bundle beside wgpu-py.

Every case is a whole process, timed from outside.
"""

from __future__ import annotations

import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import scry
from benchmarks.harness import Report, medians, with_bytecode

JOBS = os.cpu_count() or 1
STAGES = 16  # Functions in each shader, which makes it about 200 lines long, includes aside.

COMMON = """\
layout(local_size_x = 64) in;
layout(push_constant) uniform Params { uint n; float gain; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
shared float tile[64];
"""
HELPER = """\
float helper{k}(float v) {{
    float t = clamp(v * {k}.5, -4.0, 4.0);
    return t / (1.0 + abs(t)) + 0.01 * sin(v);
}}
"""
GLSL_STAGE = """\
float stage{k}(float v, uint i) {{
    float sum = 0.0;
    for (uint r = 0; r < ROUNDS; r++) {{
        float other = x[(i + r * {step}u) % n];
        if (other > v) {{
            sum += helper{k}(other - v) * gain;
        }} else {{
            sum -= tile[(i + r) % 64] * SCALE;
        }}
    }}
    return v + sum / float(ROUNDS);
}}
"""
GLSL = """\
#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "helpers.glsl"
{stages}
void main() {{
    uint i = gl_GlobalInvocationID.x;
    float v = tile[gl_LocalInvocationID.x] = x[i % n];
    barrier();
{calls}
    if (i < n) y[i] = v;
}}
"""
WGSL_STAGE = """\
fn stage{k}(v: f32, i: u32) -> f32 {{
    var sum = 0.0;
    for (var r = 0u; r < 3u; r++) {{
        let other = x[(i + r * {step}u) % 64u];
        if other > v {{
            sum += clamp((other - v) * {k}.5, -4.0, 4.0);
        }} else {{
            sum -= other * 0.25;
        }}
    }}
    return v + sum / 64.0;
}}
"""
WGSL = """\
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
{stages}
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {{
    let i = id.x;
    var v = x[i];
{calls}
    y[i] += v;
}}
"""

FROM_BUNDLE = """
import sys, numpy as np, scry
device = scry.device("vulkan")
library = scry.load("start.scry").prepare(device)
x, y = device.upload(np.linspace(0, 1, 64, dtype=np.float32)), device.zeros(64, np.float32)
for kernel in library.values():
    kernel.dispatch(64, x, y)
print(y.download().sum())
if any(f"scry._compiler.frontends.{name}" in sys.modules for name in ("glsl", "wgsl")):
    sys.exit("a compiler was loaded")
"""
WITH_WGPU = """
import pathlib, numpy as np, wgpu
device = wgpu.gpu.request_adapter_sync(power_preference="high-performance").request_device_sync()
usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
x = device.create_buffer_with_data(data=np.linspace(0, 1, 64, dtype=np.float32), usage=usage)
y = device.create_buffer(size=256, usage=usage)
entries = [{"binding": at, "resource": {"buffer": b}} for at, b in enumerate((x, y))]
encoder = device.create_command_encoder()
work = encoder.begin_compute_pass()
for path in sorted(pathlib.Path("wgsl").iterdir()):
    module = device.create_shader_module(code=path.read_text())
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    work.set_pipeline(pipeline)
    layout = pipeline.get_bind_group_layout(0)
    work.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
    work.dispatch_workgroups(1)
work.end()
device.queue.submit([encoder.finish()])
print(np.frombuffer(device.queue.read_buffer(y), np.float32).sum())
"""


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="scry-bench-") as folder:
        _building(report, Path(folder))
        _starting(report, Path(folder))


def _building(report: Report, folder: Path) -> None:
    shaders, each = (2, 2) if report.quick else (10, 10)
    variants = _write_project(folder, shaders, each)
    report.section(f"Building {len(variants)} variants of {shaders} GLSL shaders, {JOBS} jobs")
    serial = itertools.count()

    def build(cache: str, expected: int) -> None:
        outcome = json.loads(_python(folder, cache, "-m", "scry", "build", f"-j{JOBS}", "--json"))
        if len(outcome["compiled"]) != expected or len(outcome["kernels"]) != len(variants):
            raise RuntimeError(f"Expected {expected} kernels to be compiled: {outcome}")

    def with_glslang() -> None:
        def compile_one(at: int) -> None:
            command = ["glslang", "-V", "--target-env", "vulkan1.1", "-o", f"{at}.spv"]
            subprocess.run([*command, *variants[at]], cwd=folder, check=True, capture_output=True)

        with ThreadPoolExecutor(JOBS) as pool:
            list(pool.map(compile_one, range(len(variants))))

    cases: dict[str, Callable[[], object]] = {
        "scry build, empty cache": lambda: build(f"cold{next(serial)}", len(variants))
    }
    if shutil.which("glslang"):
        cases["glslang on each"] = with_glslang
    else:
        report.note("Without glslang: it is not on PATH.")
    cold = medians(cases, 1 if report.quick else 2)
    report.row("Whole build", "s", cold)
    if len(cold) > 1:
        ratio = cold["glslang on each"] / cold["scry build, empty cache"]
        report.target("Build against glslang, times faster", ratio, at_least=5)

    build("warm", len(variants))
    warm = medians(
        {
            "unchanged rebuild": lambda: build("warm", 0),
            "import numpy": lambda: _python(folder, "warm", "-c", "import numpy"),
        },
        1 if report.quick else 15,
    )
    report.row("Nothing to do", "ms", {name: 1e3 * seconds for name, seconds in warm.items()})
    ratio = warm["unchanged rebuild"] / warm["import numpy"]
    report.target("Unchanged rebuild over import numpy", ratio, at_most=2)


def _starting(report: Report, folder: Path) -> None:
    name = scry.device("vulkan").info.name
    for count in (2,) if report.quick else (1, 10):
        report.section(f"Process start to the result of {count} WGSL kernels, on {name}")
        (folder / "wgsl").mkdir(exist_ok=True)
        for index in range(count):
            (folder / f"wgsl/k{index}.wgsl").write_text(_shader(WGSL, WGSL_STAGE, index))
        _python(folder, "start", "-m", "scry", "build", "wgsl", "-o", "start.scry")
        scripts = {"scry, bundle": FROM_BUNDLE}
        if importlib.util.find_spec("wgpu"):
            scripts["wgpu-py"] = WITH_WGPU
        else:
            report.note("Without wgpu-py: it is not installed.")
        times = _time_scripts(folder, scripts, 1 if report.quick else 11)
        report.row("Warm caches", "ms", {who: 1e3 * seconds for who, seconds in times.items()})
        if len(times) > 1:
            ratio = times["wgpu-py"] / times["scry, bundle"]
            report.target(f"Start of {count} from a bundle, times wgpu-py's", ratio, at_least=1)


def _time_scripts(folder: Path, scripts: dict[str, str], rounds: int) -> dict[str, float]:
    sums = [float(_python(folder, "start", "-c", script)) for script in scripts.values()]
    if max(sums) - min(sums) > 1e-3 * abs(sums[0]):
        raise RuntimeError(f"The results differ: {sums}")
    return medians(
        {who: partial(_python, folder, "start", "-c", text) for who, text in scripts.items()},
        rounds,
    )


def _write_project(folder: Path, shaders: int, each: int) -> list[list[str]]:
    """Returns the arguments that make glslang compile each variant."""
    (folder / "common.glsl").write_text(COMMON)
    (folder / "helpers.glsl").write_text("".join(HELPER.format(k=k) for k in range(STAGES)))
    config, variants = ["[tool.scry]"], []
    for index in range(shaders):
        name = f"shader{index}"
        (folder / f"{name}.comp").write_text(_shader(GLSL, GLSL_STAGE, index))
        config.append(f'[tool.scry.kernels.{name}]\nsource = "{name}.comp"')
        for rounds in range(1, each + 1):
            config.append(
                f'[[tool.scry.kernels.{name}.variants]]\nname = "{name}_{rounds}"\n'
                f"defines = {{ ROUNDS = {rounds}, SCALE = 0.{rounds} }}"
            )
            variants.append([f"-DROUNDS={rounds}", f"-DSCALE=0.{rounds}", f"{name}.comp"])
    (folder / "pyproject.toml").write_text("\n".join(config))
    return variants


def _shader(template: str, stage: str, index: int) -> str:
    return template.format(
        stages="".join(stage.format(k=k, step=1 + k + index) for k in range(STAGES)),
        calls="\n".join(f"    v = stage{k}(v, i);" for k in range(STAGES)),
    )


def _python(folder: Path, cache: str, *arguments: str) -> str:
    caches = folder / ".cache"
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env={**with_bytecode(caches / "bytecode"), "SCRY_CACHE_DIR": str(caches / cache)},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return done.stdout
