"""With no Vulkan loader and none of the extras, scry works, and says how to get each."""

import sys
from pathlib import Path

import pytest

QUICK_START = Path(__file__).parents[2] / "examples/quickstart.py"

BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["wgpu", "llvmlite", "cuda", "slangpy"]))
"""


@pytest.fixture
def run_bare(run_python, tmp_path):
    if sys.platform != "linux":
        pytest.skip("it hides the loader through LD_LIBRARY_PATH")
    for name in ("libvulkan.so", "libvulkan.so.1"):
        (tmp_path / name).touch()
    environment = {"LD_LIBRARY_PATH": str(tmp_path), "SCRY_DEVICE": "", "COLUMNS": "500"}
    return lambda script: run_python(BARE + script, **environment)


def test_the_quick_start_and_the_ops_run(run_bare):
    script = f"""
runpy.run_path({str(QUICK_START)!r}, run_name="__main__")
import numpy as np, scry, scry.ops
assert scry.device().info.id == "cpu"
x = np.arange(100, dtype=np.float32)[::-1]
assert np.array_equal(np.asarray(scry.ops.sort(scry.upload(x))), np.sort(x))
"""
    run_bare(script)


def test_scry_devices_says_what_to_install(run_bare):
    script = "sys.argv[1:] = ['devices']; runpy.run_module('scry', run_name='__main__')"
    output = " ".join(run_bare(script).split())
    for remedy in ("libvulkan1", "install wgpu", "install cuda-bindings", "install llvmlite"):
        assert remedy in output


def test_a_folder_named_wgpu_is_not_the_package(run_python):
    run_python("""
        import sys, types, scry
        sys.modules["wgpu"] = types.ModuleType("wgpu")
        assert "wgpu" not in {info.backend for info in scry.devices()}
    """)
