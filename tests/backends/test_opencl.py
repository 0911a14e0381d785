"""What only the OpenCL backend has."""

import struct
import subprocess
import sys

import numpy as np
import pytest

import scry
from scry._compiler.codegen import opencl
from scry._compiler.codegen.opencl.subgroups import Shuffles

SOURCE = """#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer X { int x[]; };
layout(push_constant) uniform P { int by; };
void main() { x[gl_GlobalInvocationID.x] *= by; }"""


@pytest.mark.parametrize("backend", ["opencl"], indirect=True)
def test_emitted_code_runs_under_pyopencl(backend, tmp_path):
    cl = pytest.importorskip("pyopencl")
    (tmp_path / "scale.comp").write_text(SOURCE)
    command = ["-m", "scry", "build", "scale.comp", "--emit", "opencl", "-o", "out"]
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    program = cl.Program(queue.context, (tmp_path / "out/scale.cl").read_text()).build()
    x = np.arange(8, dtype=np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x)
    view = struct.pack("=2Q", 8, 12)  # Three elements, after two.
    program.scry_main(queue, (4,), (4,), buffer, view, np.int32(10))
    cl.enqueue_copy(queue, x, buffer)
    assert x.tolist() == [0, 1, 20, 30, 40, 5, 6, 7]


def test_a_missing_platform_says_what_to_install(tmp_path, monkeypatch):
    pytest.importorskip("pyopencl")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    command = [sys.executable, "-c", "import scry; scry.device('opencl')"]
    assert "pocl" in subprocess.run(command, capture_output=True, text=True, check=False).stderr


@pytest.fixture
def generate_with(backend, open_device, monkeypatch):
    """Changes the options of the code that follows, and gives the list of its texts."""
    texts, generate = [], opencl.generate

    def change(**changes):
        def changed(program, options):
            texts.append(generate(program, options._replace(**changes)))
            return texts[-1]

        monkeypatch.setattr(opencl, "generate", changed)
        return texts

    with open_device(backend):
        yield change


@pytest.mark.parametrize("backend", ["opencl"], indirect=True)
@pytest.mark.parametrize(
    ("kind", "test", "goes_on"),
    [
        ("int", "i < end", int.__lt__),
        ("uint", "i <= end", int.__le__),
        ("int", "i > end", int.__gt__),
    ],
)
def test_loops_that_read_ahead(generate_with, kind, test, goes_on):
    texts = generate_with(gpu=True)
    kernel = scry.Kernel(f"""#version 450
    layout(local_size_x = 1) in;
    layout(binding = 0) buffer X {{ uint x[]; }};
    layout(binding = 1) buffer Y {{ uint y; }};
    layout(push_constant) uniform P {{ {kind} start, end, step; }};
    void main() {{
        uint s = 1;
        for ({kind} i = start; {test}; i += step) s = s * 3 + x[i];
        y = s;
    }}""")
    x, y, way = np.arange(100, 140, dtype=np.uint32), np.zeros(1, np.uint32), 1 - 2 * (">" in test)
    spans = [(0, last, step) for last in (0, 3, 4, 5, 11, 12, 13, 50) for step in (1, 3)]
    for low, high, step in [*spans, (9, 2, 1), (2**31 - 20, 2**31 - 4, 3), (0, 2**30, 2**29)]:
        start, end = (low, high)[::way]
        kernel.dispatch(1, x, y, start=start, end=end, step=way * step)
        expected = 1
        while goes_on(start, end):
            expected = expected * 3 + (100 + start) * (0 <= start < 40)
            start += way * step
        assert y[0] == expected % 2**32
    assert texts[0].count("? ~0u") == 5


@pytest.mark.parametrize("backend", ["opencl"], indirect=True)
@pytest.mark.parametrize("shuffles", [None, Shuffles.INTEL])
def test_the_devices_own_subgroups(generate_with, shuffles):
    """Two subgroups need the extension that fixes their size. One fits PoCL's own choice."""
    driver = scry.device("opencl").__scry__.backend._driver
    needed = "cl_intel_required_subgroup_size" if shuffles else "cl_khr_subgroup_shuffle"
    if needed not in driver.extensions and (shuffles or not driver.nvidia):
        pytest.skip(f"It lacks {needed}.")
    texts = generate_with(**{"shuffles": shuffles, "sized": True} if shuffles else {})
    size = 64 if shuffles else 32
    kernel = scry.Kernel(f"""#version 450
    #extension GL_KHR_shader_subgroup_arithmetic : require
    #extension GL_KHR_shader_subgroup_ballot : require
    layout(local_size_x = {size}) in;
    layout(binding = 0) buffer X {{ ivec4 x[]; }};
    void main() {{
        int i = int(gl_GlobalInvocationID.x);
        for (int k = 0; k < i % 3; k++)
            x[i] = ivec4(subgroupAdd(i), subgroupExclusiveMax(float(i)) > 0,
                         subgroupBroadcastFirst(i), subgroupBallotBitCount(subgroupBallot(true)));
    }}""")
    x, expected = np.zeros((128, 4), np.int32), np.zeros((128, 4), np.int32)
    kernel.dispatch(128, x)
    for i in (each for each in range(128) if each % 3):
        peers = [j for j in range(i & -32, (i & -32) + 32) if j % 3 >= i % 3]
        expected[i] = sum(peers), peers[0] < i, peers[0], len(peers)
    np.testing.assert_array_equal(x, expected)
    assert opencl.uses_subgroups(texts[-1])
