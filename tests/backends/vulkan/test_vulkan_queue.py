"""What the Vulkan backend records, and how it meets a driver's failures."""

import threading
import time

import numpy as np
import pytest

import scry
from scry._support import cache

COPY = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { uint x[]; };  // Only read, though not declared so.
layout(binding = 1) buffer Y { uint y[]; };
void main() { y[gl_GlobalInvocationID.x] = x[gl_GlobalInvocationID.x] + 1; }
"""


@pytest.fixture
def vulkan(open_device):
    device = open_device("vulkan", disable=["unified_memory"])
    yield device
    device.close()


@pytest.fixture
def kernel():
    return scry.Kernel(COPY, name="copy")


@pytest.fixture
def buffers(vulkan, kernel):
    made = [vulkan.zeros(256, np.uint32) for _ in range(4)]
    kernel.prepare(vulkan)
    vulkan.synchronize()
    return made


def recorder_of(device):
    return device.__scry__.backend.queue.submitter.recorder


def count_barriers(recorder):
    calls, real = [], recorder._cmd_barrier
    recorder._cmd_barrier = lambda *args: calls.append(real(*args))
    return calls


def test_barriers_stand_only_at_hazards(vulkan, kernel, buffers):
    a, b, c, d = buffers
    vulkan.__scry__.backend._flusher.stop()  # Work that is seen to finish needs no barrier at all.
    barriers = count_barriers(recorder_of(vulkan))
    steps = [
        ((a, b), 0),
        ((a, c[:64]), 0),  # Both only read `a`.
        ((a, c[64:128]), 0),  # Another part of `c`.
        ((b, d), 1),  # Reads what was written.
        ((c, b), 2),  # Writes what was read.
        ((a, b), 3),  # Writes what was written.
        ((a, b), 4),
    ]
    for arguments, expected in steps:
        kernel.dispatch(64, *arguments)
        assert len(barriers) == expected


def test_independent_dispatches_in_a_graph_have_no_barrier(vulkan, kernel, buffers, monkeypatch):
    from scry._backends.vulkan import backend

    counted = []

    class Counting(backend.Recorder):
        def __init__(self, gpu):
            super().__init__(gpu)
            counted.append(count_barriers(self))

    monkeypatch.setattr(backend, "Recorder", Counting)
    outputs = [vulkan.empty(64, np.uint32) for _ in range(200)]
    with vulkan.record() as graph:
        for output in outputs:
            kernel.dispatch(64, buffers[0], output)
    graph.replay()
    assert len(counted[0]) == 1  # The one that ends the graph.
    assert all((output.download() == 1).all() for output in outputs)


@pytest.mark.parametrize("barriers", [True, False], ids=["kept", "removed"])
@pytest.mark.parametrize(
    ("operand", "hazard"),
    [("x[gl_GlobalInvocationID.x]", "READ_AFTER_WRITE"), ("x.length()", "WRITE_AFTER_WRITE")],
    ids=["element", "length"],  # The layer sees no access in a length, as in a cooperative matrix.
)
def test_the_layer_catches_only_a_removed_barrier(
    vulkan, kernel, buffers, submitter, validation_messages, monkeypatch, barriers, operand, hazard
):
    from scry._backends.vulkan.instance import instance

    if not instance().validating:
        pytest.skip("needs the validation layer, which tools/drivers installs")
    a, b, c, _ = buffers
    second = scry.Kernel(COPY.replace("x[gl_GlobalInvocationID.x]", operand))
    # Both must go in one batch: once the host has seen the first finish, there is no hazard.
    monkeypatch.setattr("scry._backends.vulkan.submitter._RESTED", 1e15)
    if not barriers:
        submitter.recorder._cmd_barrier = lambda *args: None
    kernel.dispatch(64, a, b)
    second.dispatch(64, b, c)
    assert submitter.count == 2
    vulkan.synchronize()
    assert [hazard in message for message in validation_messages] == ([] if barriers else [True])
    validation_messages.clear()


def test_recorded_work_starts_by_itself(vulkan, kernel, buffers):
    submitter = vulkan.__scry__.backend.queue.submitter
    for pause in (0, 0.3):  # The second time, the thread has gone to sleep.
        time.sleep(pause)
        before, deadline = submitter.submitted, time.monotonic() + 30
        kernel.dispatch(64, *buffers[:2])
        while submitter.submitted == before:
            assert time.monotonic() < deadline
            time.sleep(0.001)


def test_batches_are_recycled(vulkan, kernel, buffers):
    submitter = vulkan.__scry__.backend.queue.submitter
    for _ in range(10_000):
        kernel.dispatch(64, *buffers[:2])
    assert submitter.submitted > 70
    assert len(submitter._flying) + len(submitter._spare) <= 35


@pytest.mark.parametrize("function", ["_submit", "_status"])
def test_a_lost_device_stays_lost_and_its_name_opens_another(open_device, kernel, function):
    device = open_device("vulkan")
    from vulkan import VK_ERROR_DEVICE_LOST

    x, y = device.zeros(64, np.uint32), device.zeros(64, np.uint32)
    kernel.dispatch(64, x, y)
    device.synchronize()
    submitter = device.__scry__.backend.queue.submitter
    setattr(submitter, function, lambda *args: VK_ERROR_DEVICE_LOST)
    with pytest.raises(scry.DeviceError, match="VK_ERROR_DEVICE_LOST"):
        kernel.dispatch(64, x, y)
        device.synchronize()
    for call in (y.download, device.synchronize, y.copy, lambda: kernel.dispatch(64, x, y)):
        with pytest.raises(scry.DeviceError, match="lost"):
            call()
    fresh = scry.device("vulkan")
    assert fresh is not device
    result = np.zeros(64, np.uint32)
    kernel.dispatch(64, fresh.zeros(64, np.uint32), result)
    assert (result == 1).all()
    device.close()


def test_a_full_driver_trims_the_pool_and_recovers(vulkan):
    from vulkan import VK_ERROR_OUT_OF_DEVICE_MEMORY

    functions = vulkan.__scry__.backend._gpu.functions
    vulkan.empty(20 << 20, np.uint8)
    real, functions.vkAllocateMemory = (
        functions.vkAllocateMemory,
        lambda *args: VK_ERROR_OUT_OF_DEVICE_MEMORY,
    )
    with pytest.raises(scry.OutOfMemoryError, match="VK_ERROR_OUT_OF_DEVICE_MEMORY"):
        vulkan.empty(30 << 20, np.uint8)
    assert vulkan.memory.reserved == 0
    functions.vkAllocateMemory = real
    assert not vulkan.zeros(9, np.uint8).download().any()


def test_kernel_names_reach_debug_labels(vulkan, kernel, buffers):
    from scry._backends.vulkan.api import text

    gpu, names = vulkan.__scry__.backend._gpu, []
    if not gpu.labels:
        pytest.skip("labels are written only when a tool or the validation layer is there")
    real = gpu.functions.vkCmdBeginDebugUtilsLabelEXT

    def begin(commands, label):
        names.append(text(label.pLabelName))
        real(commands, label)

    gpu.functions.vkCmdBeginDebugUtilsLabelEXT = begin
    kernel.dispatch(64, *buffers[:2])
    assert names == ["copy"]


def test_pool_blocks_can_be_exported(vulkan):
    import os

    block = vulkan.zeros(64, np.uint32).__scry__.span().allocation.block
    exported = vulkan.__scry__.backend.export(block)
    if exported is None:
        pytest.skip("this driver doesn't export memory as file descriptors")
    assert exported.size >= vulkan.memory.reserved and len(exported.device_uuid) == 16
    os.close(exported.fd)


def test_the_pipeline_cache_is_saved_and_survives_damage(open_device, tmp_path, monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path))

    def run():
        device = open_device("vulkan", limits={})
        y = np.zeros(64, np.uint32)
        scry.Kernel(COPY).dispatch(64, device.zeros(64, np.uint32), y)
        device.close()
        assert (y == 1).all()

    run()
    (entry,) = (tmp_path / "vulkan").iterdir()
    written = entry.stat().st_ino
    run()
    assert entry.stat().st_ino == written
    entry.write_bytes(entry.read_bytes()[:-3])
    run()
    assert cache.load("vulkan", entry.stem)


def test_a_huge_binding_gets_its_length_as_a_constant(vulkan, monkeypatch):
    from scry._backends.vulkan import backend, pipeline

    for module in (backend, pipeline):
        monkeypatch.setattr(module, "HUGE", 1024)
    kernel = scry.Kernel("""#version 450
        layout(binding = 3) readonly buffer X { uvec4 header; uvec2 x[]; };
        layout(binding = 5) buffer Y { uint y[]; };
        void main() { y[0] = x.length() + header.x; y[1] = y.length(); }
    """)
    y = vulkan.zeros(2, np.uint32)
    for size in (1024, 4000, 800, 1024):
        kernel.dispatch(1, vulkan.zeros(size, np.uint8).untyped(), y)
        assert y.download().tolist() == [(size - 16) // 8, 2]
    assert len(vulkan.__scry__.backend._builder._pipelines) == 3


def test_closing_ends_the_thread(open_device):
    before = threading.active_count()
    open_device("vulkan", limits={}).close()
    assert threading.active_count() <= before


@pytest.mark.parametrize("limits", [{}, {"storage_binding_size": 2048, "storage_alignment": 256}])
def test_copies_by_shader_at_any_offsets(open_device, limits):
    device = open_device("vulkan", limits=limits)
    device.__scry__.backend.shader_copies_from = 64
    rng = np.random.default_rng(0)
    model = rng.integers(0, 256, 9999, np.uint8)
    buffer = device.upload(model)
    for step in range(200):
        size = rng.integers(64, 5000)
        target, source = rng.integers(0, len(model) - size + 1, 2) & -rng.choice([1, 4, 16])
        source = len(model) - size if step % 10 == 0 else source
        buffer[target : target + size].copy_from(buffer[source : source + size])
        model[target : target + size] = model[source : source + size].copy()
        assert np.array_equal(buffer.download(), model)
    device.close()


@pytest.fixture
def submitter(vulkan, buffers):
    vulkan.__scry__.backend._flusher.stop()
    return vulkan.__scry__.backend.queue.submitter


def test_a_device_that_has_rested_gets_work_at_once(vulkan, kernel, buffers, submitter):
    time.sleep(0.01 + 20 * submitter._cost)
    before = submitter.submitted
    kernel.dispatch(64, *buffers[:2])
    assert (submitter.submitted, submitter.count) == (before + 1, 0)


def test_a_tight_loop_goes_in_growing_batches(kernel, buffers, submitter, monkeypatch):
    monkeypatch.setattr("scry._backends.vulkan.submitter._RESTED", 1e15)
    before = submitter.submitted
    for _ in range(16 + 32 + 5):
        kernel.dispatch(64, *buffers[:2])
    assert (submitter.submitted, submitter.count) == (before + 2, 5)


def test_large_work_is_submitted_at_once(vulkan, kernel, submitter, monkeypatch):
    monkeypatch.setattr("scry._backends.vulkan.submitter._RESTED", 1e15)
    x, y = vulkan.empty(4 << 20, np.uint32), vulkan.empty(4 << 20, np.uint32)
    submitter._cost = 1e-6
    kernel.dispatch(64, x, y)  # It can touch little of them.
    assert submitter.count == 1
    kernel.dispatch(1 << 16, x, y)
    assert submitter.count == 0
    vulkan.synchronize()
    submitter._cost = 1e-3  # Now it isn't worth a submission.
    kernel.dispatch(1 << 16, x, y)
    assert submitter.count == 1


def test_kernels_in_turn_keep_their_own_buffers_and_order(vulkan, kernel, buffers):
    other = scry.Kernel(COPY.replace("+ 1", "* 2"))
    a, b, c, _ = buffers
    for _ in range(3):
        for each, source, target in ((kernel, a, b), (other, a, b), (kernel, b, c), (kernel, c, a)):
            each.dispatch(64, source, target)
    assert [buffer.download()[0] for buffer in (a, b, c)] == [14, 12, 13]
