"""Which indices need no clamp. Each `tile` is as short as its index allows, and then shorter."""

import pytest
from spirv_samples import compiled, ready

from scry._compiler.ir import lower
from scry._compiler.ir.analysis.accesses import accesses
from scry._compiler.ir.analysis.proofs import Proofs
from scry._compiler.ir.operations import Space


def is_proven(body, length):
    module = compiled(f"""#version 450
        layout(local_size_x = 64, local_size_y = 2) in;
        layout(push_constant) uniform P {{ int n; uint u; }};
        shared int tile[{length}];
        #define USE(index) atomicAdd(tile[index], 1)
        void main() {{ int t = int(gl_LocalInvocationID.x); {body} }}""")
    function = lower(ready(module), [])
    (use,) = (s for s in accesses(function.body) if s.address.region.space is Space.WORKGROUP)
    return (use, *use.address.indices) in Proofs(function).proven


@pytest.mark.parametrize(
    ("body", "highest"),
    [
        ("USE(gl_LocalInvocationIndex);", 127),
        ("USE(t / 16 * 8 + t % 8);", 31),
        ("USE(u >> 28);", 15),
        ("USE(clamp(n, 0, 9));", 9),
        ("if (t < 5) USE(t);", 4),
        ("uint v = u; if (t > 5 || v > 3) return; USE(t + v);", 8),
        ("if (t < 5) barrier(); USE(t);", 63),
        ("if (t < 5) barrier(); else USE(t);", 63),
        ("for (int i = 0; i < 10; i++) USE(i);", 9),
        ("for (int i = 0; i <= 10; i += 5) for (int j = 0; j < i; j++) USE(j);", 9),
        ("for (int step = 32; step > 0; step >>= 1) if (t < step) USE(t + step);", 63),
        ("for (int i = 0; i < n; i++) { if (t > 3) break; barrier(); } USE(t);", 63),
    ],
)
def test_an_index_is_proven_only_in_an_array_that_holds_its_highest_value(body, highest):
    assert (is_proven(body, highest + 1), is_proven(body, highest)) == (True, False)


@pytest.mark.parametrize(
    "body",
    [
        "if (n < 4) USE(n);",
        "USE(t - 1);",
        "USE(t % u);",
        "USE(min(n, 3));",
        "if (u < 4 || t < 4) USE(u);",
        "for (int i = 0; i < 4; i--) USE(i);",
        "for (int i = 0; i < 4; i += n) USE(i);",
        "for (int i = 0; i < 4; i += 0x7FFFFFFE) USE(i + 0x7FFFFFFE);",
        "for (int i = 1, j = 1; j < n; j++, i = j >> 1) USE(i);",
        "int a = 0, b = 0, c = 0, d = 0; while (a < 4) { USE(a); a = b; b = c; c = d; d = n; }",
    ],
)
def test_an_index_that_can_be_anything_is_not_proven(body):
    assert not is_proven(body, 1000)
