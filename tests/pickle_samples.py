"""Writes a fixture for test_pickles.py: all that the installed scry pickles, and a typed module.

    python tests/pickle_samples.py tests/data/pickles_VERSION.zip

Run it once for each new version of the pickles. The earlier fixtures are never written again.
"""

import contextlib
import functools
import importlib
import pickle
import pkgutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import scry

PROTOCOLS = (2, 5)
GLSL = """#version 450
layout(local_size_x = 4) in;
layout(constant_id = 7) const int FACTOR = 2;
layout(binding = 0) buffer Data { int x[]; };
void main() { x[gl_GlobalInvocationID.x] *= FACTOR; }
"""
WGSL = """override FACTOR: i32 = 2;
@group(0) @binding(0) var<storage, read_write> x: array<i32>;
@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= FACTOR; }
"""
CUDA = 'extern "C" __global__ void scale(int* x, int by) { x[threadIdx.x] *= by * FACTOR; }'
PADDED = """#version 450
struct Body { vec3 position; float weights[2]; };
layout(binding = 0, std140) buffer Bodies { Body bodies[]; };
layout(push_constant) uniform Push { float dt; };
void main() { bodies[0].weights[1] = dt; }
"""


def kernels():
    glsl, wgsl = scry.Kernel(GLSL, name="glsl"), scry.Kernel(WGSL, name="wgsl")
    cuda = scry.Kernel(CUDA, language="cuda", defines={"FACTOR": 2}, workgroup_size=4)
    library = scry.load("kernels.scry")
    return {
        "glsl": glsl,
        "wgsl": wgsl,
        "spirv": scry.Kernel(glsl.spirv, name="spirv"),
        "glsl_by_3": glsl.specialize(FACTOR=3),
        "wgsl_by_3": wgsl.specialize(FACTOR=3),
        "wgsl_unset": scry.Kernel(WGSL.replace(" = 2", "")),
        "bundled_glsl": library["in_glsl"],
        "bundled_wgsl": library["in_wgsl"],
        "cuda": cuda,
        "ptx": scry.Kernel(cuda.ptx(), language="ptx", workgroup_size=4),
    }


def errors():
    for module in pkgutil.walk_packages(scry.__path__, "scry."):
        if not module.name.endswith(("__main__", ".jax", ".pytorch", ".pytorch_direct")):
            importlib.import_module(module.name)
    found = [scry.ScryError]
    for cls in found:
        found += cls.__subclasses__()
    made = {cls.__name__: cls("the message") for cls in found}
    made["CompileError"] = scry.CompileError("the message", "a.comp", 3, 4)
    made["SanitizerError"] = scry.SanitizerError("the message", "race", "a.comp", 3)
    return {f"errors/{name}": error for name, error in made.items()}


def samples():
    """They are made in the current folder."""
    Path("in_glsl.comp").write_text(GLSL)
    Path("in_wgsl.wgsl").write_text(WGSL)
    build = "build in_glsl.comp in_wgsl.wgsl -o kernels.scry --python kernels.py --ptx sm_80"
    subprocess.run([sys.executable, "-m", "scry", *build.split()], check=True)
    library = scry.load("kernels.scry")
    library._catalog.place = Path("kernels.scry")  # So that the fixture holds no machine's path.
    padded = scry.Kernel(PADDED)
    limits = scry.Limits((1, 2, 3), 4, (5, 6, 7), *range(8, 17))
    features = frozenset({"f64"})
    return {
        **kernels(),
        **errors(),
        "library": library,
        "binding": padded.bindings[0],
        "dtype": padded.dtype("bodies"),
        "push_constants": padded.push_constants,
        "limits": limits,
        "info": scry.DeviceInfo("cuda:0", "A", "cuda", "discrete", 1, 32, limits, features, 2),
        "entry": scry.ProfileEntry("glsl", "dispatch", "cpu", 0, 0.5, 0.25, 16),
        "zeros": functools.partial(scry.zeros, 4),
    }


if __name__ == "__main__":
    with (
        zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        for name, value in samples().items():
            for protocol in PROTOCOLS:
                archive.writestr(f"{name}.{protocol}.pickle", pickle.dumps(value, protocol))
        archive.write("kernels.scry")
        archive.write("kernels.py")
