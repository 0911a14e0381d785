"""Every call of the driver exists in CUDA 12.0, the oldest that scry runs on. It needs no GPU."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import scry

OLDEST = 12000
SOURCES = [*(Path(scry.__file__).parent / "_backends").rglob("*.py")]
# A driver that has every function, and says in which version the bindings ask for each.
STAND_IN = r"""
#include <stdio.h>
static int nothing(void) { return 0; }
int cuGetProcAddress_v2(const char *name, void **found, int version, long flags, int *status) {
    printf("%s %d\n", name, version);
    *found = nothing;
    return 0;
}
"""


@pytest.fixture
def versions(tmp_path, run_python):
    pytest.importorskip("cuda.bindings")
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("it needs a C compiler, on Linux")
    (tmp_path / "driver.c").write_text(STAND_IN)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1", "driver.c"],
        cwd=tmp_path,
        check=True,
    )
    script = "from cuda.bindings import driver; driver.cuInit(0)"
    lines = run_python(script, LD_LIBRARY_PATH=str(tmp_path)).splitlines()
    asked = {}
    for name, version in map(str.split, lines):
        asked[name] = max(asked.get(name, 0), int(version))
    return asked | {"cuGraphInstantiate": asked["cuGraphInstantiateWithFlags"]}


def test_each_call_through_the_bindings_is_in_the_oldest_driver(versions):
    text = "\n".join(path.read_text("utf-8") for path in SOURCES)
    # `direct` looks a function up itself, by default in the oldest version.
    text = re.sub(r'(direct|failure)\(\s*"cu\w+"', "", text)
    called = set(re.findall(r'[".](cu[A-Z]\w+)', text))
    assert len(called) > 40 and versions["cuEventElapsedTime"] > OLDEST
    assert {name: versions[name] for name in called if versions[name] > OLDEST} == {}


def test_the_ptx_is_of_a_version_that_it_reads():
    pytest.importorskip("llvmlite")
    kernel = scry.Kernel("layout(local_size_x = 1) in; void main() {}")
    for arch in ("sm_70", "sm_80", "sm_89", "sm_90"):
        assert float(re.search(r"\.version (\S+)", kernel.ptx(arch))[1]) <= 8.0
