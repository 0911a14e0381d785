"""Specialization constants and overrides reach the device."""

import pickle

import numpy as np
import pytest

import scry
from scry._backends.faults import known_fault

GLSL = """#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int COUNT = 2;
layout(constant_id = 2) const float SCALE = 1.5;
layout(constant_id = 3) const bool NEGATE = false;
layout(binding = 0) buffer Out { float result[]; };
void main() {
    float table[COUNT + 1];
    result[gl_GlobalInvocationID.x] = table.length() * (NEGATE ? -SCALE : SCALE);
}
"""
WGSL = """
@id(0) override size: u32 = 1;
override COUNT: i32 = 2;
@id(2) override SCALE = 1.5;
override NEGATE = false;
@group(0) @binding(0) var<storage, read_write> result: array<f32>;
@compute @workgroup_size(size) fn main(@builtin(global_invocation_id) id: vec3u) {
    result[id.x] = f32(COUNT + 1) * select(SCALE, -SCALE, NEGATE);
}
"""


def run(kernel):
    result = np.zeros(4, np.float32)
    kernel.dispatch(1, result)
    return result.tolist()


@pytest.mark.parametrize("source", [GLSL, WGSL], ids=["glsl", "wgsl"])
def test_variants_are_independent(device, source):
    base = scry.Kernel(source)
    given = scry.Kernel(source, constants={0: 2, "COUNT": 3})
    chained = given.specialize({2: 2}, NEGATE=True).specialize({0: 3})
    assert run(given) == [6, 6, 0, 0]
    assert run(chained) == [-8, -8, -8, 0]
    assert run(pickle.loads(pickle.dumps(chained))) == [-8, -8, -8, 0]
    assert run(scry.Kernel(chained.spirv)) == [-8, -8, -8, 0]
    assert run(base) == [4.5, 0, 0, 0]
    if not known_fault(device.info):  # Old lavapipe drops the sign of zero.
        zeros = [run(base.specialize(SCALE=zero))[0] for zero in (0.0, -0.0)]
        assert np.signbit(zeros).tolist() == [False, True]


def test_an_override_may_stay_unset_until_dispatch(device):
    kernel = scry.Kernel(WGSL.replace("i32 = 2", "i32").replace("u32 = 1", "u32"))
    partly = pickle.loads(pickle.dumps(kernel.specialize(size=2)))
    assert partly.constants["COUNT"] is None
    for unset in (kernel, partly):
        with pytest.raises(scry.ArgumentError, match="'COUNT'.* no default"):
            run(unset)
        with pytest.raises(scry.ArgumentError, match="'COUNT'.* no default"):
            unset.prepare(device)
    with pytest.raises(scry.ArgumentError, match="'COUNT' is a constant, not an argument"):
        partly.dispatch(1, np.zeros(4, np.float32), COUNT=1)
    assert run(partly.specialize(COUNT=1)) == [3, 3, 0, 0]


def test_a_constant_sizes_a_binding(device):
    kernel = scry.Kernel("""#version 450
        layout(constant_id = 0) const int N = 2;
        layout(binding = 0) buffer Out { float result[N]; };
        void main() { result[N - 1] = N; }""")
    assert run(kernel.specialize(N=4)) == [0, 0, 0, 4]
    with pytest.raises(scry.ArgumentError, match="takes 20 bytes"):
        run(kernel.specialize(N=5))


@pytest.mark.parametrize("source", [GLSL, WGSL], ids=["glsl", "wgsl"])
def test_a_workgroup_past_the_limit_gives_the_limit(device, source):
    most = device.info.limits.workgroup_invocations
    with pytest.raises(scry.UnsupportedError, match=f"limit on .* is {most}"):
        run(scry.Kernel(source, constants={0: most + 1}))


def test_workgroup_memory_past_the_limit_gives_the_limit(device):
    most = device.info.limits.workgroup_memory
    source = """#version 450
        layout(constant_id = 0) const int N = 2;
        layout(binding = 0) buffer Out { float result[]; };
        shared float tile[N];
        void main() { tile[N - 1] = 1; result[0] = tile[N - 1]; }"""
    with pytest.raises(scry.UnsupportedError, match=f"workgroup memory.* is {most}"):
        run(scry.Kernel(source, constants={"N": most // 4 + 1}))


SHARED_ID = """#version 450
layout(constant_id = 0) const int WIDTH = {};
layout(local_size_x_id = 0) in;
layout(binding = 0) buffer Out {{ float result[]; }};
void main() {{ result[gl_LocalInvocationIndex] = WIDTH + gl_WorkGroupSize.x; }}
"""


def test_constants_that_share_an_id_have_one_value(device):
    kernel = scry.Kernel(SHARED_ID.format(3))
    for each in (kernel, kernel.specialize(dict(kernel.constants)), scry.Kernel(kernel.spirv)):
        assert (each.constants, each.workgroup_size) == ({"WIDTH": 3}, (3, 1, 1))
        assert run(each) == [6, 6, 6, 0]
    assert run(scry.Kernel(SHARED_ID.format(0)).specialize(WIDTH=2)) == [4, 4, 0, 0]


def test_an_unset_override_may_be_given_back_as_it_is_reported():
    kernel = scry.Kernel(WGSL.replace("i32 = 2", "i32"))
    assert kernel.specialize(dict(kernel.constants)).constants == kernel.constants
