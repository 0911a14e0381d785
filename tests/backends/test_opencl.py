"""What only the OpenCL backend has."""

import struct
import subprocess
import sys

import numpy as np
import pytest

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
