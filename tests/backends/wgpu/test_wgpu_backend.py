"""Adapters, options, the two ways of pushing constants, and what a device keeps."""

import gc
import time

import numpy as np
import pytest

import scry

COUNT = """
    @group(0) @binding(0) var<storage, read_write> y: array<u32>;
    @compute @workgroup_size(1) fn main() { y[0] += %du; }
"""


@pytest.fixture
def opened(open_device):
    devices = []

    def open_(**options):
        devices.append(open_device("wgpu", limits={}, **options))
        return devices[-1]

    yield open_
    for device in devices:
        device.close()


@pytest.fixture
def texts(opened, monkeypatch):
    """Each shader that wgpu is given."""
    opened()
    from scry._backends.wgpu.pipeline import Builder

    seen, make = [], Builder._module
    monkeypatch.setattr(Builder, "_module", lambda self, s: seen.append(s.text) or make(self, s))
    return seen


def test_a_card_is_listed_once(opened):
    import wgpu

    info = opened().info
    assert info in scry.devices()
    theirs = [dict(adapter.info) for adapter in wgpu.gpu.enumerate_adapters_sync()]
    same = [each for each in theirs if info.driver.startswith(each["backend_type"][:2].title())]
    ours = [each for each in scry.devices() if each.backend == "wgpu"]
    assert sorted(each.name for each in ours) == sorted(each["device"] for each in same)
    match = next(each for each in same if each["device"] == info.name)
    assert info.vendor_id == match["vendor_id"]
    assert info.is_gpu == (match["adapter_type"] != "CPU" and match["backend_type"] != "OpenGL")


@pytest.mark.parametrize("options", [{"disable": "colour"}, {"disable": 3}, {"speed": 1}])
def test_bad_options_are_refused(opened, options):
    opened()
    with pytest.raises(scry.ArgumentError, match="disable"):
        opened(**options)


def test_a_feature_that_is_disabled_is_named(opened):
    kernel = scry.Kernel("enable f16;" + COUNT.replace("%du", "u32(f16(y[1]) * 2h)"))
    with pytest.raises(scry.UnsupportedError, match="f16"):
        kernel.prepare(opened(disable="f16"))


def test_the_older_naga_in_wgpu_never_sees_a_users_text(opened, texts):
    device = opened()
    kernel = scry.Kernel(
        """
        override step: u32; @id(7) override wide = 1u;
        struct P { v: vec3u } var<push_constant> p: P;
        @group(1) @binding(3) var<storage, read_write> own_name: array<u32>;
        @group(0) @binding(0) var<storage, read> unused: array<u32>;
        @compute @workgroup_size(wide) fn go(@builtin(local_invocation_index) i: u32) {
            own_name[i] = step * i + p.v.z;
        }""",
        constants={"step": 3, 7: 4},
    )
    y = device.zeros(4, np.uint32)
    kernel.dispatch(4, own_name=y, v=(0, 0, 1))
    assert y.download().tolist() == [1, 4, 7, 10]
    assert len(texts) == 1 and "override" not in texts[0]


@pytest.mark.parametrize(("words", "disable"), [(4, ()), (4, "immediates"), (1000, ())])
def test_each_dispatch_keeps_its_push_constants(opened, texts, words, disable):
    device = opened(disable=disable)
    kernel = scry.Kernel(f"""#version 450
        layout(push_constant) uniform P {{ uint at; uint values[{words}]; }};
        layout(binding = 0) buffer Y {{ uint y[]; }};
        void main() {{ y[at] = values[at % {words}u] + values[{words - 1}]; }}""")
    y, values = device.zeros(600, np.uint32), np.arange(words, dtype=np.uint32)
    for at in range(600):
        kernel.dispatch(1, y, at=at, values=values + at)
    at = np.arange(600)
    np.testing.assert_array_equal(y.download(), at % words + words - 1 + 2 * at)
    assert ("var<immediate>" in texts[0]) == (words == 4 and not disable)


def test_a_fence_in_divergent_code_publishes_a_workgroups_result(opened):
    kernel = scry.Kernel("""#version 450
        layout(local_size_x = 32) in;
        layout(binding = 0) coherent buffer S { uint ticket, total, parts[]; };
        void main() {
            if (gl_LocalInvocationIndex != 3u) return;
            parts[gl_WorkGroupID.x] = gl_WorkGroupID.x + 1u;
            memoryBarrierBuffer();
            if (atomicAdd(ticket, 1u) + 1u != gl_NumWorkGroups.x) return;
            memoryBarrierBuffer();
            uint sum = 0u;
            for (uint i = 0u; i < gl_NumWorkGroups.x; i++) sum += parts[i];
            total = sum;
        }""")
    state = opened().zeros(1002, np.uint32)
    kernel.dispatch_groups(1000, state.untyped())
    assert state.download()[:2].tolist() == [1000, 500500]


def test_a_fence_beside_a_compare_and_swap_is_refused_by_name(opened):
    kernel = scry.Kernel("""#version 450
        layout(binding = 0) coherent buffer S { uint lock, value; };
        void main() { if (atomicCompSwap(lock, 0u, 1u) == 0u) { memoryBarrier(); value++; } }""")
    with pytest.raises(scry.UnsupportedError, match="memory barrier"):
        kernel.prepare(opened())


def test_long_chains_of_branches_and_tables(opened):
    cases = "".join(f"case {i}u: r = table[{i} + y[1]] + y[2]++; break;" for i in range(300))
    tests = " else ".join(f"if (y[0] == {130 + i}u) y[3] = {i}u + y[2]++;" for i in range(30))
    kernel = scry.Kernel(f"""#version 450
        layout(binding = 0) buffer Y {{ uint y[]; }};
        const uint table[300] = uint[]({", ".join(f"{7 * i}u" for i in range(300))});
        void main() {{ uint r; switch (y[0]) {{ {cases} }} {tests} y[1] = r; }}""")
    y = opened().upload(np.array([150, 1, 0, 0], np.uint32))
    kernel.dispatch(1, y)
    assert y.download().tolist() == [150, 7 * 151, 2, 21]


def test_recorded_work_starts_unprompted(opened):
    device = opened()
    y, submitter = device.zeros(1, np.uint32), device.__scry__.backend._submitter
    kernel = scry.Kernel(COUNT % 1).prepare(device)
    device.synchronize()
    time.sleep(0.2)  # The flusher is asleep by now.
    before, deadline = submitter.submitted, time.monotonic() + 20
    kernel.dispatch(1, y)
    while submitter.submitted == before and time.monotonic() < deadline:
        time.sleep(0.005)
    assert submitter.submitted > before


def test_handles_stay_flat(opened):
    device = opened()

    def churn(first):
        for number in range(first, first + 15):
            y = device.zeros(1 + 300 * number, np.uint32)
            scry.Kernel(COUNT % number).dispatch(1, y)
            assert y.download()[0] == number
        del y
        gc.collect()
        device.memory.trim()
        device.zeros(1, np.uint32).download()
        return len(device.__scry__.backend._gpu._kinds)

    assert churn(0) >= churn(15)


def test_more_timestamps_than_a_query_set_holds(opened):
    device = opened()
    y, kernel, timers = device.zeros(1, np.uint32), scry.Kernel(COUNT % 1), []
    with device.timer() as whole:
        for _ in range(1100):
            with device.timer() as timer:
                kernel.dispatch(1, y)
            timers.append(timer)
    assert 0 < sum(timer.seconds for timer in timers) <= whole.seconds


def test_loops_over_local_arrays_are_written_out(opened, texts):
    kernel = scry.Kernel("""#version 450
        layout(binding = 0) buffer Y { int y[]; };
        void main() {
            int a[6], i, total = 0;
            for (i = 5; i >= 0; i--) { a[i] = y[i]; if (a[i] == 3) continue; total += i * a[i]; }
            for (int j = 0; j < 6; j += 2) for (int k = 0; k < 2; k++) y[j + k] = a[5 - j - k] + i;
            y[6] = total;
        }""")
    y = opened().upload(np.arange(7, dtype=np.int32))
    kernel.dispatch(1, y)
    assert y.download().tolist() == [4, 3, 2, 1, 0, -1, 46]
    assert texts[0].count("local0[") + texts[0].count("local1[") >= 12
