"""A small project of shaders, for the tests of bundles and of the `scry` command."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from click.testing import CliRunner

import scry
from scry._cli import command

# Written by scry 0.1.0 from SHADERS, with --constant BIAS=1 --constant DRAG=0.5 --ptx sm_80.
# It stands for the bundles that users have shipped, so it is never built again.
VERSION_1 = Path(__file__).parent / "data" / "version_1.scry"

SHADERS = {
    "saxpy.wgsl": """\
#include "common/params.wgsl"
override BIAS: f32 = 0.0;
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.n { y[id.x] += params.a * x[id.x] + BIAS; }
}
""",
    "common/params.wgsl": """\
struct Params { a: f32, n: u32 }
var<immediate> params: Params;
""",
    "steps.wgsl": """\
@id(3) override STEP: i32;
@group(0) @binding(0) var<storage, read_write> values: array<i32>;

@compute @workgroup_size(8)
fn up(@builtin(global_invocation_id) id: vec3u) { values[id.x] += STEP; }

@compute @workgroup_size(8)
fn negate(@builtin(global_invocation_id) id: vec3u) { values[id.x] = -values[id.x]; }
""",
    "common/particle.glsl": """\
struct Particle { vec3 position; vec3 velocity; };

vec3 moved(Particle p, float dt) { return p.position + dt * p.velocity; }
""",
    "advance.comp": """\
#version 450
#include "common/particle.glsl"
layout(local_size_x = 4, local_size_x_id = 0) in;
layout(constant_id = 1) const float DRAG = 1.0;
layout(binding = 0) buffer Particles { Particle particles[]; };
layout(binding = 1) uniform Clock { float dt; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    particles[i].position = moved(particles[i], dt);
    particles[i].velocity *= DRAG;
}
""",
}
SQUARE = """\
#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Values { uint values[]; };
void main() { values[gl_GlobalInvocationID.x] *= values[gl_GlobalInvocationID.x]; }
"""
NAMES = ["advance", "saxpy", "square", "steps.negate", "steps.up"]


def write(folder, contents):
    for name, content in contents.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)


def write_shaders(folder):
    return write(folder, {**SHADERS, "square.spv": scry.Kernel(SQUARE).spirv})


def cli(*arguments, code=0):
    """Runs the command in this process. Anything that would be a traceback is raised."""
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def cli_json(*arguments, code=0):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(cli(*arguments, "--json", code=code).stdout, parse_constant=refuse)


def start(*arguments, **environment):
    """Starts Python in a new process, with this scry."""
    paths = [str(Path(scry.__file__).parent.parent), os.environ.get("PYTHONPATH")]
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def unzip(path):
    """The manifest, parsed, and the other members."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("manifest.json")), members


def rezip(path, manifest, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in {"manifest.json": json.dumps(manifest), **members}.items():
            archive.writestr(name, data)
    return path
