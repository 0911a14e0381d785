"""The SPIR-V made from WGSL leans on nothing that Vulkan leaves undefined.

A driver may happen to give WGSL's answer anyway, so running the shader wouldn't show it.
"""

import pytest

import scry
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import GLSL, Op

SHIFTS = (Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic)


def compiled(statement):
    kernel = scry.Kernel(f"""
        @group(0) @binding(0) var<storage, read_write> n: vec2i;
        @group(0) @binding(1) var<storage, read_write> x: vec2f;
        @compute @workgroup_size(1) fn main() {{ {statement}; }}""")
    return Module.parse(kernel.spirv)


def calls(module, function):
    return [i.args[2:] for i in module.instructions if i.op == Op.ExtInst and i.args[1] == function]


@pytest.mark.parametrize(
    ("statement", "masked"),
    [
        ("n.x <<= u32(n.y)", True),
        ("n >>= vec2u(n)", True),
        ("n.x = i32(u32(n.x) >> u32(n.y))", True),
        ("n.x <<= 31", False),
        ("n >>= vec2(1, 2)", False),
    ],
)
def test_a_shift_is_masked_unless_its_count_is_known(statement, masked):
    module = compiled(statement)
    (count,) = (module.defs[inst.args[1]] for inst in module.instructions if inst.op in SHIFTS)
    assert (count.op == Op.BitwiseAnd) == masked


def test_clamp_is_kept_only_for_bounds_that_are_known_to_be_in_order():
    assert not calls(compiled("x = clamp(x, x.yx, vec2(1))"), GLSL.FClamp)
    assert calls(compiled("x = clamp(x, vec2(-1), vec2(1))"), GLSL.FClamp)


def test_smoothstep_gets_rising_edges():
    module = compiled("x.x = smoothstep(2, x.y, x.x)")
    ((start, end, _),) = calls(module, GLSL.SmoothStep)
    assert (module.defs[start].args, module.defs[end].args) == ((0,), (0x3F800000,))


def test_a_nan_differs_from_itself():
    assert Op.FUnordNotEqual in {inst.op for inst in compiled("n = vec2i(x != x)").instructions}
