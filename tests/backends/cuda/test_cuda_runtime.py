"""What only the CUDA backend has: contexts, aliasing, graphs of nodes, a lost device."""

import threading

import numpy as np
import pytest
from cuda_kernels import AXPY, LONG, SLOW, cuda  # noqa: F401

import scry

pytestmark = pytest.mark.usefixtures("cuda")


def test_the_properties_are_the_drivers():
    from cuda.bindings import driver

    info = scry.device().info
    count = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
    assert info.properties["multiprocessor_count"] == driver.cuDeviceGetAttribute(count, 0)[1]
    assert info.memory == driver.cuDeviceTotalMem(0)[1] and info.is_gpu


@pytest.mark.parametrize("size", [1, 32 << 10, (32 << 10) + 1, 1 << 20, (1 << 20) + 1, 77_777_777])
def test_each_size_of_transfer(size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    sent, view = data.copy(), scry.zeros(size + 3, np.uint8)[3:]
    SLOW.dispatch(1, scry.zeros(1, np.float32), steps=LONG // 10)
    view.upload(sent)
    sent[:] = 0
    np.testing.assert_array_equal(view.download(), data)


def test_a_store_is_seen_through_an_overlapping_input():
    kernel = scry.Kernel("""#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) readonly buffer X { uint x[]; };
        layout(binding = 1) buffer Y { uint y[]; };
        void main() { for (uint i = 0; i < y.length(); i++) y[i] = x[i] + 1; }""")
    buffer = scry.zeros(404, np.uint32)
    kernel.dispatch(1, buffer, buffer[4:])
    np.testing.assert_array_equal(buffer.download(), np.arange(404) // 4)


def test_workgroup_memory_past_48_kib():
    count = scry.device().info.limits.workgroup_memory // 4
    kernel = scry.Kernel(f"""
        var<workgroup> cells: array<u32, {count}>;
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(1024) fn main(@builtin(local_invocation_index) i: u32) {{
            cells[{count - 1} - i] += i;
            workgroupBarrier();
            out[i] = cells[{count - 1024} + i];
        }}""")
    out = scry.zeros(1024, np.uint32)
    with scry.device().record() as graph:
        kernel.dispatch(1024, out)
    graph.replay()
    np.testing.assert_array_equal(out.download(), np.arange(1024)[::-1])


def test_a_thread_keeps_its_own_context():
    from cuda.bindings import driver

    x, y, seen = scry.upload(np.ones(4, np.float32)), scry.zeros(4, np.float32), []

    def work(own_context):
        parameters = (None,) if driver.CUDA_VERSION >= 13000 else ()
        context = own_context and driver.cuCtxCreate(*parameters, 0, 0)[1]
        AXPY.dispatch(4, x, y, a=1.0)
        y.device.synchronize()
        seen.append(y.download()[0])
        if context:
            seen.append(int(driver.cuCtxGetCurrent()[1]) == int(context))
            driver.cuCtxDestroy(context)

    for own_context in (False, True):
        thread = threading.Thread(target=work, args=(own_context,))
        thread.start()
        thread.join()
    assert seen == [1, 2, True]


def test_a_graph_of_wide_waves_copies_fills_and_indirect_work():
    device = scry.device()
    rows, total = scry.zeros((70, 64), np.float32), scry.zeros(70 * 64, np.float32)
    one, counts = scry.empty(64, np.float32), scry.upload(np.array([1, 1, 1], np.uint32))
    with device.record() as graph:
        one.fill(1)
        for row in range(70):
            AXPY.dispatch(64, one, rows[row], a=float(row))
        total.copy_from(rows.reshape(-1))
        AXPY.dispatch_indirect(counts, rows.reshape(-1), total, a=1.0)
        one.fill(0)
    counts.upload(np.array([2, 1, 1], np.uint32))
    graph.replay(3)
    expected = np.repeat(3.0 * np.arange(70), 64)
    expected[:512] *= 2
    np.testing.assert_array_equal(total.download(), expected)


def test_streams_really_overlap():
    device = scry.device()
    slow, quick = scry.zeros(1, np.float32), scry.zeros(1, np.float32)
    SLOW.dispatch(1, quick, steps=1)
    with device.stream() as first:
        SLOW.dispatch(1, slow, steps=4 * LONG)
    with device.stream() as second:
        SLOW.dispatch(1, quick, steps=1)
    second.synchronize()
    assert not first.event().done()
    assert (slow.download()[0], quick.download()[0]) == (1, 2)


@pytest.mark.parametrize("function", ["launch", "query_stream"])
def test_a_lost_device_raises_from_then_on_and_reopens(function):
    device = scry.device("cuda", limits={})
    x = device.zeros(4, np.float32)
    AXPY.dispatch(4, x, x, a=1.0)
    setattr(device.__scry__.backend._context, function, lambda *args: 700)
    with pytest.raises(scry.DeviceError, match="CUDA_ERROR_ILLEGAL_ADDRESS.*lost"):
        AXPY.dispatch(4, x, x, a=1.0)
        device.synchronize()
    for use in (x.download, x.copy, device.synchronize, lambda: AXPY.dispatch(4, x, x, a=1.0)):
        with pytest.raises(scry.DeviceError, match="lost"):
            use()
    device.close()
    fresh = scry.device("cuda", limits={})
    assert fresh.upload([1, 2], np.int32).download().tolist() == [1, 2]
    fresh.close()


def test_running_out_of_memory_leaves_the_device_usable():
    with pytest.raises(scry.OutOfMemoryError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        scry.empty(scry.device().info.memory, np.uint8)
    assert scry.zeros(3, np.int32).download().tolist() == [0, 0, 0]


SAXPY = """
extern "C" __global__ void saxpy(int n, float a, const float* x, char step, float4* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) { float4 v = y[i]; v.w += a * x[i] + step; y[i] = v; }
}"""


@pytest.mark.parametrize("language", ["cuda", "ptx"])
def test_a_hand_written_kernel(language):
    kernel = scry.Kernel(SAXPY, language="cuda", workgroup_size=32)
    if language == "ptx":  # Of a version that any driver takes.
        text = kernel.ptx("sm_75").split(".target")[1]
        kernel = scry.Kernel(f".version 7.0\n.target{text}", language="ptx", workgroup_size=32)
    x, y = scry.upload(np.arange(100, dtype=np.float32)), scry.zeros(401, np.float32)[1:]
    kernel.dispatch(100, 100, 2.0, x, 1, y)
    with scry.device().record() as graph:
        kernel.dispatch(
            100, x, y, **dict(zip(kernel.push_constants.names, (100, 1, 2), strict=True))
        )
    graph.replay()
    np.testing.assert_array_equal(y.download()[3::4], 3 * np.arange(100) + 3)
    if language == "cuda":
        with pytest.raises(scry.ArgumentError, match="holds int32"):
            kernel.dispatch(100, 100, 2.0, x.view(np.int32), 1, y)


def test_bad_ptx_is_explained_by_the_driver():
    text = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry f() { frobnicate; }"
    with pytest.raises(scry.CompileError, match="frobnicate"):
        scry.Kernel(text, language="ptx", workgroup_size=1).prepare()
