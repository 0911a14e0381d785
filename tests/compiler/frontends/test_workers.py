"""glslang and the validator run in worker processes, which no source lets take Python along."""

import os
import signal
import sys
import time

import pytest

import scry
from scry._compiler.frontends.native import workers

INTRINSIC = """#version 460
#extension GL_EXT_spirv_intrinsics : enable
spirv_instruction(id = 12) int extended();
layout(binding = 0) buffer B { int x[]; };
void main() {
    for (int i = 0; i < 2; i++) {
        x[i] = 1;
        x[i] += extended();
    }
    x[3] = 1;
}"""
AFTER_AN_ERROR = "#version 460\nstruct S { vec2 b[]; };\nvoid main() {\n  S(0);\n  int a;\n}"
INCLUDING = '#version 450\n#extension GL_GOOGLE_include_directive : enable\n#include "a.h"\n'


@pytest.mark.parametrize(("source", "line"), [(INTRINSIC, 8), (AFTER_AN_ERROR, 4)])
def test_a_crash_of_glslang_is_an_error_with_its_line(source, line):
    with pytest.raises(scry.CompileError, match="glslang.* crashed") as caught:
        scry.Kernel(source)
    assert caught.value.line == line
    assert (
        scry.Kernel(f"layout(local_size_x = {line}) in; void main() {{}}").workgroup_size[0] == line
    )


def test_an_interrupt_ends_the_worker_and_the_next_call_gets_its_own_answer():
    def interrupt(*_):
        busy.extend(workers._all.difference(workers._idle))
        raise KeyboardInterrupt

    busy = []
    with pytest.raises(KeyboardInterrupt):
        workers.call("preprocess_glsl", INCLUDING, 3, interrupt)
    assert [worker.process.poll() is None for worker in busy] == [False]
    assert "int found;" in workers.call(
        "preprocess_glsl", INCLUDING, 3, lambda *_: ("a", "int found;\n")
    )


def test_a_worker_that_died_while_idle_is_replaced():
    workers.call("preprocess_glsl", "#version 450\n", 3, print)
    for worker in workers._idle:
        worker.process.kill()
        worker.process.wait()
    assert "int a" in workers.call("preprocess_glsl", "#version 450\nint a;", 3, print)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_worker_ends_with_its_parent(run_python):
    pid = run_python("""
        import os
        from scry._compiler.frontends.native import workers
        workers.call("preprocess_glsl", "#version 450\\n", 3, print)
        print(workers._idle[0].process.pid, flush=True)
        os._exit(0)
    """).strip()
    for _ in range(500):
        try:
            with open(f"/proc/{pid}/stat") as status:
                if status.read().rpartition(")")[2].split()[0] == "Z":
                    return
        except (FileNotFoundError, ProcessLookupError):
            return
        time.sleep(0.02)
    os.kill(int(pid), signal.SIGKILL)
    pytest.fail("The worker outlived its parent.")


def test_a_frozen_application_compiles_in_its_own_process(run_python, tmp_path):
    script = """
        import sys, scry
        sys.executable = "/nowhere/application"
        scry.Kernel("void main() {}")
        try:
            scry.Kernel("void main() { nothing; }")
        except scry.CompileError as error:
            print(error.line, "scry._native" in sys.modules)
    """
    assert run_python(script, SCRY_CACHE_DIR=str(tmp_path / "cache")).split() == ["1", "True"]
