"""Warp operations under random control flow, against the interpreter's lanes."""

import random

import numpy as np
import pytest
from cuda_kernels import cuda  # noqa: F401

import scry

OPERATIONS = [
    "subgroupAdd(v)",
    "subgroupExclusiveAdd(v)",
    "subgroupInclusiveMax(v)",
    "subgroupMul(v | 1u)",
    "subgroupClusteredXor(v, 8)",
    "subgroupBallot((v & 2u) == 0u).x",
    "subgroupBroadcastFirst(v)",
    "uint(subgroupElect())",
    "uint(subgroupAll(v % 9u != 0u))",
    "uint(subgroupAdd(float(v & 255u)))",
]


def statements(rng, depth, leaving):
    """`leaving` holds the ways out that are allowed here."""

    def inner(ways=leaving):
        return f"{{ {statements(rng, depth - 1, ways)} }}"

    lines = []
    for _ in range(rng.randint(1, 3)):
        condition = f"(v >> {rng.randrange(12)}) % {rng.randint(2, 7)}u == 0u"
        kind = rng.randrange(7 if depth else 3)
        if kind == 0:
            lines.append(f"if ({condition}) {{ v += 7u; {rng.choice(leaving)}; }}")
        elif kind == 1:
            lines.append("v = v * 1664525u + 12345u;")
        elif kind == 2:
            lines.append(f"v = v * 31u + {rng.choice(OPERATIONS)};")
        elif kind in (3, 4):
            lines.append(f"if ({condition}) {inner()} else {inner()}")
        else:
            k, ways = f"k{depth}", ["break", "continue", *leaving]
            lines.append(f"for (uint {k} = (v >> 9) % 4u; {k} < 4u; {k}++) {inner(ways)}")
    return "\n".join(lines)


def random_kernel(seed):
    rng = random.Random(seed)
    parts = ("vote", "ballot", "arithmetic", "clustered")
    extensions = "".join(f"#extension GL_KHR_shader_subgroup_{p} : require\n" for p in parts)
    return scry.Kernel(f"""#version 450
        {extensions}
        layout(local_size_x = {rng.choice([32, 50, 64])}) in;
        layout(binding = 0) buffer Data {{ uint data[]; }};
        #define v data[gl_GlobalInvocationID.x]
        void helper() {{ {statements(rng, 3, ["return"])} }}
        void main() {{
            helper();
            {statements(rng, 3, ["return"])}
            v += subgroupInclusiveAdd(v);
        }}""")


@pytest.mark.usefixtures("cuda")
@pytest.mark.parametrize("seed", range(60))
def test_the_right_lanes_take_part(seed):
    kernel = random_kernel(seed)
    actual = np.random.default_rng(seed).integers(0, 1 << 32, 1600, np.uint32)
    expected = actual.copy()
    kernel.dispatch(len(actual), actual)
    with scry.device("interpreter", subgroup_size=32):
        kernel.dispatch(len(expected), expected)
    np.testing.assert_array_equal(actual, expected)
