"""Expansions where they promise more than Vulkan, or where GLSL can't reach them."""

import numpy as np
import pytest
from spirv_samples import assemble

import scry

RNG = np.random.default_rng(0)
ANY_SIZE = RNG.choice([-1, 1], 4096) * 2 ** RNG.uniform(-40, 126, 4096)
SMALL = RNG.choice([-1, 1], 4096) * 2 ** RNG.uniform(-12, 0, 4096)


def run(source, values):
    with scry.device("interpreter"):
        buffer = scry.upload(values)
        scry.Kernel(source).dispatch(len(values), buffer.untyped())
    return buffer.download()


@pytest.mark.parametrize(
    ("text", "reference", "values"),
    [
        ("atan(x)", np.arctan, [*ANY_SIZE, *SMALL, np.inf, 0]),
        ("atan(0, x)", lambda x: np.arctan2(0, x), [-1, 1, 0, -np.inf]),
        ("asin(x)", np.arcsin, [*SMALL, -1, 1]),
        ("acos(x)", np.arccos, [*SMALL, -1, 1]),
        ("sinh(x)", np.sinh, [*SMALL, *SMALL * 88]),
        ("cosh(x)", np.cosh, [*SMALL, *SMALL * 88]),
        ("tanh(x)", np.tanh, [*ANY_SIZE, *SMALL, -np.inf]),
        ("asinh(x)", np.arcsinh, [*ANY_SIZE, *SMALL]),
        ("acosh(x)", np.arccosh, abs(ANY_SIZE) + 1.1),
        ("atanh(x)", np.arctanh, SMALL),
        ("pow(x, 2)", np.square, SMALL),
        ("ldexp(x, 250)", lambda x: x * 2.0**250, [2.0**-149, -(2.0**-126), 0]),
        ("ldexp(x, -140)", lambda x: x * 2.0**-140, [1, -1.75, 2.0**-9, 3e38, 1e-30, np.inf]),
        ("frexp(x, e)", lambda x: np.frexp(x)[0], [3 * 2.0**-149, -1e-40, 0]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_functions_neither_overflow_nor_cancel(text, reference, values):
    source = f"""#version 450
        layout(binding = 0) buffer Values {{ float values[]; }};
        void main() {{
            int e;
            float x = values[gl_GlobalInvocationID.x];
            values[gl_GlobalInvocationID.x] = {text};
        }}"""
    values = np.array(values, np.float32)
    expected = reference(values.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_max_ulp(run(source, values), expected, 8)


def on_pairs(type, body, values, decorations="", declarations=""):
    """Replace each pair %x, %y by %first, %second."""
    module = assemble(
        header="OpCapability Int64 | OpCapability Float16",
        interface="%group",
        decorations=f"""OpDecorate %group BuiltIn WorkgroupId | {decorations}
            OpDecorate %array ArrayStride {2 * values.itemsize} | OpDecorate %block Block
            OpMemberDecorate %block 0 Offset 0
            OpDecorate %data DescriptorSet 0 | OpDecorate %data Binding 0""",
        declarations=f"""%long = OpTypeInt 64 0 | %pair = OpTypeVector {type} 2 | {declarations}
            %array = OpTypeRuntimeArray %pair | %block = OpTypeStruct %array
            %pb = OpTypePointer StorageBuffer %block | %data = OpVariable %pb StorageBuffer
            %pi = OpTypePointer Input %uvec3 | %group = OpVariable %pi Input
            %pp = OpTypePointer StorageBuffer %pair""",
        body=f"""%ids = OpLoad %uvec3 %group | %i = OpCompositeExtract %uint %ids 0
            %at = OpAccessChain %pp %data %u0 %i | %old = OpLoad %pair %at
            %x = OpCompositeExtract {type} %old 0 | %y = OpCompositeExtract {type} %old 1
            {body} | %new = OpCompositeConstruct %pair %first %second | OpStore %at %new""",
    )
    return run(module.to_bytes(), values)


@pytest.mark.parametrize(("op", "dtype"), [("U", np.uint64), ("S", np.int64)])
def test_products_of_128_bits(op, dtype):
    values = RNG.integers(0, 2**64, (200, 2), np.uint64).view(dtype)
    body = f"""%both = Op{op}MulExtended %halves %x %y
        %first = OpCompositeExtract %long %both 0 | %second = OpCompositeExtract %long %both 1"""
    got = on_pairs("%long", body, values, declarations="%halves = OpTypeStruct %long %long")
    products = [high << 64 | low % 2**64 for low, high in got.tolist()]
    assert products == [x * y for x, y in values.tolist()]


def test_remainders_take_the_sign_of_either_operand():
    values = np.array([(x, y) for x in range(-7, 8) for y in (-3, -2, 2, 5)], np.int32)
    got = on_pairs("%int", "%first = OpSRem %int %x %y | %second = OpSMod %int %x %y", values)
    np.testing.assert_array_equal(got.T, [np.fmod(*values.T), np.mod(*values.T)])


def test_directed_rounding_to_half():
    values = np.repeat(np.append(SMALL * 9, [1e6, -1e6, 1e-9, -1e-9]), 2).reshape(-1, 2)
    values = values.astype(np.float32)
    got = on_pairs(
        "%float",
        """%down = OpFConvert %half %x | %inward = OpFConvert %half %y
        %first = OpFConvert %float %down | %second = OpFConvert %float %inward""",
        values,
        "OpDecorate %down FPRoundingMode RTN | OpDecorate %inward FPRoundingMode RTZ",
        "%half = OpTypeFloat 16",
    )
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    halves, x = np.concatenate([-halves[::-1], halves]), values[:, 0]
    below, above = halves[halves.searchsorted(x, "right") - 1], halves[halves.searchsorted(x)]
    np.testing.assert_array_equal(got.T, [below, np.where(x < 0, above, below)])
