"""Each kind of entry survives a killed writer, damage, a full disk and a read-only folder."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and limits file sizes")

# Each job is a forked child, so that it starts with nothing remembered.
SCRIPT = '''
import errno, importlib.util, os, resource, signal, sys, traceback
from pathlib import Path
import numpy as np, scry
from scry._support import cache

SOURCE = """#version 450
layout(local_size_x = 8) in;
layout(constant_id = 0) const uint UNUSED = 0;
layout(binding = 0) buffer Y { uint y[]; };
void main() { y[gl_LocalInvocationID.x] += gl_LocalInvocationID.x; }"""
ROOT = Path(os.environ["SCRY_CACHE_DIR"])

def job():
    y = scry.zeros(8, np.uint32)
    kernel = scry.Kernel(scry.Kernel(SOURCE).spirv)
    scry.autotune(kernel, {"UNUSED": [0]}, 8, y).dispatch(8, y)
    assert y.download().tolist() == list(range(8))
    if y.device.info.backend == "cpu" and importlib.util.find_spec("llvmlite"):
        assert ".entry" in kernel.ptx()

def run(name, before=lambda: None):
    if not (child := os.fork()):
        try:
            os.environ["SCRY_CACHE_DIR"] = str(ROOT / name)
            before()
            job()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def files(name, pattern="*.scry"):
    return sorted((ROOT / name).glob(f"*/{pattern}"))

def kill_each_writer():
    write, store = Path.write_bytes, cache.store
    def write_half(path, data):
        write(path, data[: len(data) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    def store_in_a_child(*arguments):
        if not (writer := os.fork()):
            Path.write_bytes = write_half
            store(*arguments)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(writer, 0)[1]) == -signal.SIGKILL
    cache.store = store_in_a_child

def fill_the_disk():
    store = cache.store
    def store_in_20_bytes(*arguments):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, before[1]))
        store(*arguments)
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    cache.store = store_in_20_bytes

def refuse_writes():  # Permissions wouldn't stop root.
    def refuse(*arguments, **named):
        raise OSError(errno.EROFS, "Read-only file system")
    Path.mkdir = Path.write_bytes = Path.replace = Path.unlink = refuse

def contents(name):
    return {path: path.read_bytes() for path in files(name, "*")}

assert run("full", fill_the_disk) == 0 and not files("full", "*")

assert run("killed", kill_each_writer) == 0 and files("killed", "*.tmp") and not files("killed")
assert run("killed") == 0
print(*{path.parent.name for path in files("killed")})

for path, data in contents("killed").items():
    middle = len(data) * 2 // 3
    path.write_bytes(data[:middle] + bytes(byte ^ 0xCC for byte in data[middle:]))
damaged = contents("killed")
assert run("killed", refuse_writes) == 0 and contents("killed") == damaged
assert run("killed") == 0
assert all(path.read_bytes() != damaged[path] for path in files("killed"))
'''
OWN_KINDS = {"vulkan": {"vulkan"}, "wgpu": {"wgpu"}, "cuda": {"ptx"}}


def test_a_failing_cache_only_costs_time(backend, open_device, run_python, tmp_path):
    kinds = run_python(SCRIPT, SCRY_DEVICE=backend, SCRY_CACHE_DIR=str(tmp_path / "cache")).split()
    compiled = backend == "cpu" and open_device(backend).info.driver.startswith("LLVM")
    own = {"cpu", "ptx"} if compiled else OWN_KINDS.get(backend, set())
    if backend == "wgpu" and "subgroups" not in open_device(backend).info.features:
        own = set()  # All that it keeps is the subgroup size.
    assert set(kinds) >= {"shaders", "validated", "autotune", *own}
