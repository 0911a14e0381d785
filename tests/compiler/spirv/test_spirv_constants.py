import numpy as np
import pytest
from spirv_samples import RICH, assemble, compiled, complaint

from scry._compiler.spirv.constants import (
    constant_value,
    freeze,
    local_size,
    set_defaults,
    spec_constants,
)
from scry._compiler.spirv.folding import SPEC_CONSTANTS
from scry._compiler.spirv.names import Decoration, Op
from scry.errors import ArgumentError

TYPED = """
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(constant_id = 0) const bool B = true;
layout(constant_id = 1) const int16_t S = int16_t(-3);
layout(constant_id = 2) const uint64_t L = 5000000000ul;
layout(constant_id = 3) const float16_t H = 1.5hf;
layout(constant_id = 9) const double D = 0.1lf;
void main() {}
"""


def frozen_value(module, name):
    (result,) = (key for key, text in module.names.items() if text == name)
    frozen = freeze(module)
    assert not list(frozen.find(*SPEC_CONSTANTS))
    return constant_value(frozen, result)


def test_defaults_are_listed_and_set():
    module = compiled(TYPED)
    assert spec_constants(module) == (
        (0, "B", "bool", True),
        (1, "S", "int16", -3),
        (2, "L", "uint64", 5_000_000_000),
        (3, "H", "float16", 1.5),
        (9, "D", "float64", 0.1),
    )
    values = {0: False, 1: -32768, 2: 2**64 - 1, 3: -0.25, 9: 1e300}
    changed = set_defaults(module, values)
    assert {each.id: each.value for each in spec_constants(changed)} == values
    assert not complaint(changed)


@pytest.mark.parametrize(("a", "b"), [(7, 2), (-7, 2), (7, 31), (-(2**31), 3), (2**31 - 1, 5)])
def test_integer_operations_match_numpy(a, b):
    x, y = np.array([a], np.int32), np.array([b], np.int32)
    ux, uy = x.view(np.uint32), y.view(np.uint32)
    expected = {
        "IAdd %int": x + y,
        "ISub %int": x - y,
        "IMul %int": x * y,
        "SDiv %int": (x - np.fmod(x, y)) // y,
        "SRem %int": np.fmod(x, y),
        "SMod %int": x % y,
        "UDiv %uint": ux // uy,
        "UMod %uint": ux % uy,
        "ShiftLeftLogical %int": x << y,
        "ShiftRightLogical %uint": ux >> uy,
        "ShiftRightArithmetic %int": x >> y,
        "BitwiseXor %int": x ^ y,
        "SLessThan %bool": x < y,
        "ULessThan %bool": ux < uy,
        "SGreaterThanEqual %bool": x >= y,
    }
    lines = [f"%a = OpSpecConstant %int {a} | %b = OpSpecConstant %int {b}"]
    for at, key in enumerate(expected):
        op, result_type = key.split()
        lines.append(f"%r{at} = OpSpecConstantOp {result_type} {op} %a %b")
    names = "|".join(f'OpName %r{at} "{key}"' for at, key in enumerate(expected))
    module = assemble(decorations=names, declarations="|".join(lines))
    assert {key: frozen_value(module, key) for key in expected} == {
        key: value[0] for key, value in expected.items()
    }


def test_composites_with_undefined_parts_fold():
    module = assemble(
        decorations='OpName %y "y" | OpName %z "z" | OpName %q "q"',
        declarations="""
        %a = OpSpecConstant %uint 5 | %none = OpUndef %uint | %null = OpConstantNull %uvec3
        %pair = OpTypeStruct %uvec3 %uint | %empty = OpUndef %pair
        %v = OpSpecConstantComposite %uvec3 %a %u2 %none
        %w = OpSpecConstantOp %uvec3 VectorShuffle %v %null 1 0 0xFFFFFFFF
        %sum = OpSpecConstantOp %uvec3 IAdd %v %w
        %in = OpSpecConstantOp %pair CompositeInsert %sum %empty 0
        %deep = OpSpecConstantOp %pair CompositeInsert %a %in 0 2
        %y = OpSpecConstantOp %uint CompositeExtract %deep 0 1
        %z = OpSpecConstantOp %uint CompositeExtract %deep 0 2
        %third = OpSpecConstant %float 0.3333 | %q = OpSpecConstantOp %float QuantizeToF16 %third
        """,
    )
    assert [frozen_value(module, name) for name in "yzq"] == [7, 5, float(np.float16(0.3333))]
    assert not complaint(freeze(module))


def test_the_workgroup_size_becomes_a_local_size():
    frozen = freeze(set_defaults(compiled(RICH), {0: 48}))
    assert local_size(frozen) == (48, 2, 1)
    assert not any(inst.args[1] == Decoration.SpecId for inst in frozen.find(Op.Decorate))
    assert not complaint(frozen)
    assert freeze(frozen) is frozen


def test_local_size_id_becomes_a_local_size():
    module = assemble(
        "vulkan1.3",
        "OpExecutionModeId %main LocalSizeId %x %u2 %u1",
        declarations="%n = OpSpecConstant %uint 3 | %x = OpSpecConstantOp %uint IMul %n %n",
    )
    assert local_size(freeze(module)) == (9, 2, 1)
    assert not complaint(freeze(module))


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ({0: 0}, "workgroup size in x comes out as 0 with constant 0 = 0"),
        ({1: -1}, "length comes out as -2 with N = -1"),
    ],
)
def test_an_extent_below_one_names_its_constants(values, text):
    with pytest.raises(ArgumentError, match=text):
        freeze(set_defaults(compiled(RICH), values))


def test_a_division_by_zero_matters_only_where_it_is_chosen():
    source = """
    #version 450
    layout(constant_id = 0) const int N = 2;
    shared float tile[{}];
    void main() {{ tile[0] = 0; }}
    """
    guarded = set_defaults(compiled(source.format("N == 0 ? 3 : 64 / N")), {0: 0})
    frozen = freeze(guarded)
    assert [constant_value(frozen, inst.args[1]) for inst in frozen.find(Op.TypeArray)] == [3]
    with pytest.raises(ArgumentError, match="division by zero with N = 0"):
        freeze(set_defaults(compiled(source.format("1 + 64 / N")), {0: 0}))
