"""Which requests to unroll a loop are granted."""

import pytest
from spirv_samples import compiled, ready

import scry
from scry._compiler.spirv.names import LoopControl, Op
from scry._compiler.spirv.passes.unrolling import limit_unrolling


def source(body, top=""):
    return f"""#version 450
        #extension GL_EXT_control_flow_attributes : require
        #define FOR [[unroll]] for
        layout(constant_id = 0) const int N = 64;
        layout(binding = 0) buffer X {{ int x[]; }}; {top}
        void main() {{ {body} }}"""


def kept(body, top="", software=False):
    module = limit_unrolling(ready(compiled(source(body, top))), software=software)
    return [i.args[2] == LoopControl.Unroll for i in module.instructions if i.op == Op.LoopMerge]


@pytest.mark.parametrize("software", [False, True])
@pytest.mark.parametrize(
    ("head", "granted"),
    [
        ("int i = 0; i < N; i++", True),
        ("int i = 1 << 20; i > 0; i >>= 1", True),
        ("int i = 0, step = N * 16; i < 10000; i += step", True),
        ("int i = 0; i < N * N; i++", False),
        ("int i = 9000; i != 0; i -= 2", False),
        ("int i = 0, n = 9000; n > i; i++", False),
    ],
)
def test_a_driver_is_asked_to_unroll_only_short_loops(head, granted, software):
    assert kept(f"FOR ({head}) x[i] += 1;", software=software) == [granted]


def test_only_a_gpu_is_asked_where_the_length_is_unknown():
    body = "FOR (int i = 0; i < x[0]; i++) x[i + 1] = 1;"
    assert (kept(body), kept(body, software=True)) == ([True], [False])


def test_nested_loops_and_calls_share_one_budget():
    loop = "FOR (int i = 0; i < N; i++) "
    assert kept(f"{loop * 3} x[i] += 1;") == [False, True, True]
    function = f"void f() {{ {loop * 2} x[i] += 1; }}"
    assert kept("f();", function) == [True, True]
    assert kept("f();" * 8, function) == [False, True]


def test_ptx_grows_with_a_short_loop_but_not_with_a_long_one():
    pytest.importorskip("llvmlite")
    kernel = scry.Kernel(
        source("int v = x[0]; FOR (int i = 0; i < N; i++) v = v * v + i; x[0] = v;")
    )
    short, long = (kernel.specialize(N=n).ptx().count(".lo.s32") for n in (200, 3000))
    assert short >= 200 > long
