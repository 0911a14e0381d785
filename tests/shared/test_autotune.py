"""`scry.autotune` picks by time, touches no argument, and remembers."""

import numpy as np
import pytest

import scry

SOURCE = """
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint DETOUR = 0;
layout(binding = 0) buffer X { uint x[]; };
layout(push_constant) uniform P { uint n; };
void main() {
    uint i = gl_GlobalInvocationID.x, value = i;
    for (uint j = 0; j < DETOUR; j++) value = value * value + j;
    if (i < n) x[i] += value | 1;
}
"""
SLOW = 600


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("scry._api.autotune._winners", {})


def test_it_picks_the_quickest_and_then_runs_nothing(device):
    kernel, x = scry.Kernel(SOURCE, constants={0: 64}), scry.zeros(4096, np.uint32)
    candidates = {"DETOUR": [SLOW, 0, SLOW + 1]}
    best = scry.autotune(kernel, candidates, 4096, x, n=4096)
    assert best.constants["DETOUR"] == 0
    assert not x.download().any()
    with device.record() as graph:
        assert scry.autotune(kernel, candidates, 4096, x, n=4096).constants == best.constants
        with pytest.raises(scry.ArgumentError, match="Tuning"):
            scry.autotune(kernel, candidates, 64, x[:64], n=64)
    assert len(graph) == 0


def test_it_skips_what_the_device_cannot_run(device):
    kernel, x = scry.Kernel(SOURCE), np.zeros(64, np.uint32)
    too_many = 2 * device.info.limits.workgroup_invocations
    best = scry.autotune(kernel, [{0: too_many}, {0: 32}], lambda k: k.workgroup_size, x=x, n=64)
    assert best.workgroup_size == (32, 1, 1)
    assert not x.any()
    with pytest.raises(scry.UnsupportedError, match="no candidate"):
        scry.autotune(kernel, [{0: too_many}], 64, x, n=64)


def test_another_process_remembers(run_python):
    script = f"""
import numpy as np, scry
kernel, x = scry.Kernel({SOURCE!r}), scry.zeros(64, np.uint32)
with scry.profile() as profile:
    best = scry.autotune(kernel, {{0: [64], "DETOUR": [{SLOW}, 0]}}, 64, x, n=64)
print(best.constants["DETOUR"], bool(profile.entries))
"""
    outputs = [run_python(script, SCRY_DEVICE="interpreter").split() for _ in range(2)]
    assert outputs == [["0", "True"], ["0", "False"]]


@pytest.mark.parametrize("candidates", [{"DETOUR": []}, {"DETOUR": 3}, [], [3], {"WRONG": [1]}])
def test_bad_candidates(candidates):
    x = scry.device("interpreter").zeros(1, np.uint32)
    with pytest.raises(scry.ArgumentError, match="candidates must|WRONG"):
        scry.autotune(scry.Kernel(SOURCE), candidates, 1, x, n=1)


def test_it_leaves_another_librarys_tensor_alone(device):
    array = np.zeros(64, np.uint32)

    class Foreign:
        __dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, **options):
            return array.__dlpack__(**options)

    scry.autotune(scry.Kernel(SOURCE), {0: [32]}, 64, Foreign(), n=64)
    assert not array.any()
