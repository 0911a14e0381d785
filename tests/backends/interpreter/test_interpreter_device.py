import _thread
import os
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
from checked_shaders import run, source

import scry

ENDLESS = source("glsl", "while (x[0] != 0) y[i]++;")


@pytest.fixture(params=["interpreter", "sanitizer"])
def cpu(request):
    return scry.device(request.param)


@pytest.mark.parametrize("size", [None, 1, 8, 128])
def test_subgroup_size(size):
    device = scry.device("interpreter", subgroup_size=size)
    assert device.info.subgroup_size == (size or 32)
    y = run(device, source("glsl", "if (l != 1) y[i] = subgroupAdd(1u) + 1000 * gl_SubgroupSize;"))
    lane = np.arange(192) % 64
    width = min(size or 32, 64)
    expected = (width - (lane // width == 1 // width) + 1000 * (size or 32)) * (lane != 1)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subgroup_size": 24}, "power of two"),
        ({"step_limit": 0}, "above 0"),
        ({"step_limit": "9"}, "whole number"),
        ({"colour": 1}, "no option 'colour'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(scry.ArgumentError, match=message):
        scry.device("interpreter", **options)


def test_the_interpreter_takes_a_step_limit():
    with pytest.raises(scry.SanitizerError) as caught:
        run(scry.device("interpreter", step_limit=100), ENDLESS)
    assert caught.value.kind == "timeout"


def test_ctrl_c_leaves_the_device_usable(cpu):
    kernel, x = scry.Kernel(ENDLESS), cpu.upload(np.ones(64, np.uint32))
    kernel.prepare(cpu)
    y, errors = x.copy(), np.geterr()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        kernel.dispatch(64, x, y)
    assert np.geterr() == errors
    assert (run(cpu, source("glsl", "y[i] = 4;")) == 4).all()


def test_close_ends_an_endless_kernel():
    device = scry.device("interpreter", subgroup_size=32)
    threading.Timer(0.2, device.close).start()
    with pytest.raises(scry.DeviceError, match="closed"):
        run(device, ENDLESS)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_during_a_dispatch():
    device = scry.device("interpreter", subgroup_size=32)
    x = device.upload(np.arange(1, 65, dtype=np.uint32))
    kernel, y = scry.Kernel(ENDLESS), x.copy()
    kernel.prepare(device)
    thread = threading.Thread(
        target=pytest.raises, args=(scry.DeviceError, kernel.dispatch, 64, x, y)
    )
    thread.start()
    thread.join(0.1)
    child = os.fork()
    if not child:
        threading.Timer(20, os._exit, [2]).start()
        os._exit(int(x.download()[5] != 6))
    device.close()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_numpy_warnings_stay_inside(cpu):
    body = """float z = float(x[i] - x[i]); uint big = 0xffffffffu - g;
    y[i] = uint(isinf(1.0 / z)) + uint(isnan(sqrt(z - 1.0)));
    x[i] = big * big + i / uint(z) + uint(1.0 / z);"""
    with warnings.catch_warnings(), np.errstate(all="raise"):
        warnings.simplefilter("error")
        assert (run(cpu, source("glsl", body)) == 2).all()


def test_printf(cpu, capsys):
    body = r"""if (l == 1 && g > 0) debugPrintfEXT("%u: %d %5.2f%% [%v2f] %#x %lu {} %s %d\n",
        i, -int(g), 0.5 * g, vec2(g, 1), 255u, uint64_t(g) << 40);"""
    run(cpu, source("glsl", body))
    assert capsys.readouterr().out == (
        "65: -1  0.50% [1.000000, 1.000000] 0xff 1099511627776 {} %s %d\n"
        "129: -2  1.00% [2.000000, 1.000000] 0xff 2199023255552 {} %s %d\n"
    )


@pytest.mark.parametrize(
    ("declarations", "body", "groups"),
    [
        ("", "uint a[8192]; a[x[i] % 8192] = i; y[i] = a[(i + 1) % 8192];", 400),
        ("shared uint big[65536];", "big[l] = i; barrier(); y[i] = big[l];", 2000),
        ("", "uint v = i;" + "v = v * v + i;" * 1500 + "y[i] = i + uint(v != v);", 1024),
    ],
    ids=["local", "workgroup", "values"],
)
def test_working_memory_is_bounded(declarations, body, groups):
    tracemalloc.start()
    try:
        y = run(scry.device("interpreter"), source("glsl", body, declarations), groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(y, np.arange(64 * groups))
    assert peak < 256 << 20


def test_a_workgroup_larger_than_the_bound_runs_in_parts(cpu):
    body = "uint a[100000]; a[x[i]] = i; y[i] = a[i + 1] + subgroupAdd(1u);"
    text = source("glsl", body).replace("local_size_x = 64", "local_size_x = 1024")
    x = cpu.upload(np.arange(1, 1025, dtype=np.uint32))
    y = cpu.empty(1024, np.uint32)
    scry.Kernel(text).dispatch(1024, x, y)
    np.testing.assert_array_equal(y.download(), np.arange(1024) + 32)


def test_freed_memory_goes(cpu):
    tracemalloc.start()
    try:
        y = cpu.zeros(1 << 24, np.uint32)
        scry.Kernel(source("glsl", "y[i] = i;")).dispatch(64, y=y)
        y.free()
        cpu.memory.trim()
        assert tracemalloc.get_traced_memory()[0] < 32 << 20
    finally:
        tracemalloc.stop()
