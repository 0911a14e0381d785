"""The compiled device's threads, signals, fallback and cache."""

import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import scry
from scry._compiler.codegen import host, llvm

pytest.importorskip("llvmlite")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")

HEAD = """#version 450
#extension GL_EXT_debug_printf : enable
#extension GL_KHR_shader_subgroup_arithmetic : enable
layout(local_size_x = 64) in;
layout(binding = 0) coherent buffer X { uint x[]; };
"""
INCREMENT = HEAD + "void main() { x[gl_GlobalInvocationID.x] += 1; }"
# Each workgroup says that it has begun, and waits for x[0].
WAIT = HEAD + "void main() { x[1 + gl_WorkGroupID.x] = 1; while (x[0] == 0) {} }"
PRINT = HEAD + 'void main() { if (gl_LocalInvocationID.x == 3) debugPrintfEXT("%u!", x[0]++); }'
ELECT = """#version 450
    #extension GL_KHR_shader_subgroup_basic : require
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer X { uint x[]; };
    void main() { if (subgroupElect()) atomicAdd(x[0], 1); }"""


@pytest.fixture
def cpu(open_device):
    device = open_device("cpu", threads=3)
    with device:
        yield device
    device.close()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
    return condition()


def workers():
    return {thread for thread in threading.enumerate() if thread.name == "scry-cpu"}


def test_workgroups_run_at_once_on_the_arrays_own_memory_without_the_gil(cpu):
    x, kernel = np.zeros(6, np.uint32), scry.Kernel(WAIT)
    kernel.prepare(cpu)

    def release():
        eventually(lambda: x.sum() == 3)
        time.sleep(0.05)
        seen = x.tolist()
        x[0] = 1
        return seen

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(release)
        kernel.dispatch_groups(5, x)
    assert watcher.result() == [0, 1, 1, 1, 0, 0]
    assert x.all()


def test_an_array_that_ends_inside_a_word_is_not_overrun(cpu):
    kernel = scry.Kernel(
        """#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 16) in;
        layout(binding = 0) buffer X { uint8_t x[]; };
        void main() { x[gl_GlobalInvocationID.x] = uint8_t(1); }"""
    )
    for start, stop in ((0, 7), (1, 9)):
        whole = np.zeros(16, np.uint8)
        kernel.dispatch(16, whole[start:stop])
        assert whole.nonzero()[0].tolist() == list(range(start, stop))


def test_a_workgroup_may_wait_for_the_one_before(cpu):
    chain = """void main() {
        uint group = gl_WorkGroupID.x, before = 0;
        if (gl_LocalInvocationID.x != 0) return;
        while (group > 0 && (before = atomicAdd(x[group - 1], 0)) == 0) {}
        atomicExchange(x[group], before + 1);
    }"""
    x = np.zeros(3000, np.uint32)
    scry.Kernel(HEAD + chain).dispatch_groups(len(x), x)
    np.testing.assert_array_equal(x, np.arange(1, len(x) + 1))


def test_eight_threads_share_the_device(cpu):
    def work(count):
        kernel, x = scry.Kernel(f"{INCREMENT} // {count}"), cpu.zeros(64 << count, np.uint32)
        for _ in range(100):
            kernel.dispatch(len(x), x)
        return (x.download() == 100).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(0, 16, 2)))


def test_closing_ends_an_endless_kernel_and_the_threads(cpu):
    before, x = workers(), cpu.zeros(9, np.uint32)
    seen = np.from_dlpack(x)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(scry.Kernel(WAIT).dispatch_groups, 8, x)
        assert eventually(seen.any)
        assert len(workers() - before) == 2
        cpu.close()
        with pytest.raises(scry.DeviceError, match="closed"):
            running.result(30)
    assert eventually(lambda: workers() <= before)


@posix
def test_ctrl_c_stops_an_endless_or_long_kernel(run_python):
    script = f"""
    import os, signal, threading, numpy as np, scry
    device = scry.device("cpu", threads=3)
    x = device.zeros(64, np.uint32)
    # The calling thread ends its own workgroup, and is left waiting for another's.
    late = "void main() {{ for (uint i = 0; i < 999999 || gl_WorkGroupID.x > x[0]; i++) x[9]++; }}"
    for source, groups in [
        ({WAIT!r}, 1),
        ({WAIT!r}, 8),
        ({HEAD!r} + late, 2),
        ({HEAD!r} + "void main() {{ while (x[0] == 0) barrier(); }}", 2),
        ({HEAD!r} + "void main() {{ x[9] = 1; }}", (2**25, 2**30, 2**30)),
    ]:
        kernel = scry.Kernel(source)
        kernel.prepare(device)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            kernel.dispatch_groups(groups, x)
        except KeyboardInterrupt:
            print("stopped")
    x = device.zeros(1 << 20, np.uint32)
    scry.Kernel({INCREMENT!r}).dispatch(len(x), x)
    print(x.download().sum())
    """
    assert run_python(script).split() == ["stopped"] * 5 + [str(1 << 20)]


@posix
def test_a_forked_child_compiles_and_has_threads_of_its_own(run_python):
    script = f"""
    import os, threading, numpy as np, scry
    x = scry.device("cpu").zeros(1 << 20, np.uint32)
    kernel = scry.Kernel({INCREMENT!r})
    kernel.dispatch(len(x), x)
    if os.fork() == 0:
        kernel.dispatch(len(x), x)
        scry.Kernel({INCREMENT.replace("+= 1", "*= 5")!r}).dispatch(len(x), x)
        print(set(x.download().tolist()), threading.active_count(), flush=True)
        os._exit(0)
    os.wait()
    kernel.dispatch(len(x), x)
    print(set(x.download().tolist()), threading.active_count())
    """
    assert run_python(script, SCRY_CPU_THREADS="4").splitlines() == ["{10} 4", "{2} 4"]


@pytest.mark.parametrize("barrier", ["", "barrier();"])
def test_large_arrays_stay_off_the_stack(cpu, barrier):
    kernel = scry.Kernel(
        HEAD
        + f"""shared uint common_[250000];
        void main() {{
            uint own[100000], i = gl_GlobalInvocationID.x, l = gl_LocalInvocationID.x;
            for (uint k = 0; k < 100000; k++) own[k] = k + i;
            common_[l * 3900] = l;
            {barrier}
            x[i] = own[x[i]] + common_[l * 3900];
        }}"""
    )
    i = np.arange(256, dtype=np.uint32)
    x = cpu.upload(i * 390)
    kernel.prepare(cpu)
    usual = threading.stack_size(256 << 10)
    try:
        with ThreadPoolExecutor() as pool:
            pool.submit(kernel.dispatch, 256, x).result()
    finally:
        threading.stack_size(usual)
    np.testing.assert_array_equal(x.download(), i * 391 + i % 64)


def test_printing_is_compiled_out(cpu, caplog, capsys):
    x = np.array([7], np.uint32)
    scry.Kernel(PRINT).dispatch(64, x)
    assert (capsys.readouterr().out, caplog.text, x[0]) == ("", "", 8)


def test_what_isnt_compiled_is_interpreted_and_logged(caplog):
    x = np.array([7], np.uint32)
    with scry.device("cpu", subgroup_size=1):
        scry.Kernel(ELECT, name="voter").dispatch(64, x)
    assert x[0] == 7 + 64
    assert "voter is interpreted on cpu" in caplog.text


def test_misaligned_atomics_are_interpreted(cpu, caplog):
    kernel = scry.Kernel(HEAD + "void main() { atomicAdd(x[0], 1); }")
    whole = cpu.zeros(16, np.uint8)
    kernel.dispatch(64, whole[4:8].untyped())
    assert not caplog.text
    kernel.dispatch(128, whole[9:13].untyped())
    assert whole.download().tolist() == [0] * 4 + [64] + [0] * 4 + [128] + [0] * 6
    assert "multiple of 4 bytes" in caplog.text


def test_the_fallback_can_be_forbidden(monkeypatch):
    monkeypatch.setenv("SCRY_CPU_FALLBACK", "0")
    with pytest.raises(scry.UnsupportedError, match="SCRY_CPU_FALLBACK"):
        scry.Kernel(ELECT).prepare(scry.device("cpu", subgroup_size=1))


def test_without_llvmlite_it_interprets_and_says_so(run_python):
    script = f"""
    import logging, sys
    sys.modules["llvmlite"] = None
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    import numpy as np, scry
    with scry.device("cpu") as device:
        x = np.zeros(64, np.uint32)
        scry.Kernel({INCREMENT!r}).dispatch(64, x)
    print(device.info.id, x.sum(), device.info.name)
    """
    logged, printed = run_python(script, SCRY_CPU_FALLBACK="").splitlines()
    assert "cpu is the scry interpreter (llvmlite is missing" in logged
    assert printed.startswith("cpu 64 scry interpreter (llvmlite is missing")


@pytest.mark.parametrize(("size", "compiled"), [(1, False), (2, True), (64, True), (128, False)])
def test_the_subgroup_size_can_be_chosen(size, compiled, caplog):
    body = "void main() { x[gl_LocalInvocationID.x] = subgroupInclusiveAdd(gl_SubgroupSize); }"
    x = np.zeros(64, np.uint32)
    with scry.device("cpu", subgroup_size=size) as device:
        scry.Kernel(HEAD + body).dispatch(64, x)
    assert device.info.subgroup_size == size
    np.testing.assert_array_equal(x, (np.arange(64) % size + 1) * size)
    assert ("is interpreted" not in caplog.text) == compiled


def test_a_step_limit_gives_the_interpreter(caplog):
    with caplog.at_level(logging.INFO), scry.device("cpu", step_limit=50) as device:
        assert "interpreter (step_limit" in device.info.name
        assert "interpreter (step_limit" in caplog.text
        with pytest.raises(scry.SanitizerError, match="step_limit"):
            scry.Kernel(WAIT).dispatch(64, np.zeros(2, np.uint32))


@pytest.mark.parametrize("text", ["0", "-1", "many"])
def test_a_bad_thread_count_is_refused(monkeypatch, text):
    monkeypatch.setenv("SCRY_CPU_THREADS", text)
    with pytest.raises(scry.ArgumentError, match="SCRY_CPU_THREADS"):
        scry.device("cpu", limits={})


def test_cached_code_isnt_compiled_again_unless_damaged(cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("SCRY_CACHE_DIR", os.fspath(tmp_path))
    compiled, optimize = [], llvm.optimize
    monkeypatch.setattr(llvm, "optimize", lambda *args: compiled.append(optimize(*args)))
    x = np.zeros(64, np.uint32)

    def run():
        with scry.device("cpu", threads=1):
            scry.Kernel(INCREMENT).dispatch(64, x)
        return len(compiled)

    assert (run(), run()) == (1, 1)
    (entry,) = (tmp_path / "cpu").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert run() == 2
    assert (x == 3).all()


@pytest.mark.parametrize("limit", ["_MOST_OPTIMIZED", "_MOST_COMPILED"])
def test_a_very_large_kernel_skips_the_optimizer_or_is_interpreted(cpu, monkeypatch, caplog, limit):
    monkeypatch.setattr(host, limit, 10)
    x = np.zeros(100_001, np.uint32)
    scry.Kernel(f"{INCREMENT} // {limit}").dispatch(len(x), x)
    assert (x == 1).all()
    assert ("is interpreted" in caplog.text) == (limit == "_MOST_COMPILED")


def test_kernels_share_the_pass_builder_that_llvmlite_never_wholly_frees(
    cpu, monkeypatch, tmp_path
):
    monkeypatch.setenv("SCRY_CACHE_DIR", os.fspath(tmp_path))
    made, create = [], llvm.binding().create_pass_builder
    monkeypatch.setattr(
        llvm.binding(), "create_pass_builder", lambda *args: made.append(1) or create(*args)
    )
    source = "#version 450\nlayout(binding = 0) buffer Y { uint y[]; }; void main() { y[0] = N; }"
    y = cpu.zeros(1, np.uint32)
    for number in range(6):
        scry.Kernel(source, defines={"N": number}).dispatch(1, y)
        assert y.item() == number
    assert len(made) <= 2
