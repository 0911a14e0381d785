"""Expressions of GLSL constants have the values that they would have at run time."""

import numpy as np
import pytest
from glsl_kernels import glsl_kernel

import scry

DECLARED = """
layout(constant_id = 0) const bool A = true;
layout(constant_id = 1) const int I = -7;
layout(constant_id = 2) const uint U = 2u;
struct Pair { int first; ivec2 second; };
const Pair PAIRS[3] = Pair[](Pair(1, ivec2(2, 3)), Pair(4, ivec2(5, 6)), Pair(7, ivec2(8, 9)));
const int GRID[2][3] = int[][](int[](1, 2, 3), int[](4, 5, 6));
const int SAME = I;
"""
LOGIC = {
    "bvec2(A, I < 0) == bvec2(true)": lambda a, i, u: a and i < 0,
    "ivec3(I, U, 1) != ivec3(-7, 2, 1)": lambda a, i, u: (i, u) != (-7, 2),
    "Pair(I, ivec2(U)) == Pair(3, ivec2(0))": lambda a, i, u: (i, u) == (3, 0),
    "A ^^ (I > 0)": lambda a, i, u: a != (i > 0),
    "!(A && I + 1 < 0)": lambda a, i, u: not (a and i + 1 < 0),
    "(false || I * I > 9) ? 5 : 6": lambda a, i, u: 5 if i * i > 9 else 6,
    "U != 0u && 6u / U > 2u": lambda a, i, u: u != 0 and 6 // u > 2,
    "bvec2(false, A).y ? I : 2": lambda a, i, u: i if a else 2,
    "bvec3(A, U, true).yx.x || I > 9": lambda a, i, u: u != 0 or i > 9,
    "ivec2(bvec2(A, U)).y": lambda a, i, u: u != 0,
    "ivec4(4, I, I, 1)[U] * 2": lambda a, i, u: (4, i, i, 1)[u] * 2,
    "ivec4(4, I, 2, 1).wyx[U] + 1": lambda a, i, u: (1, i, 4)[u] + 1,
    "int[](I, 8, SAME)[U]": lambda a, i, u: (i, 8, i)[u],
    "GRID[int(A)][U] - 1": lambda a, i, u: 3 * a + u,
    "GRID[1][U]": lambda a, i, u: 4 + u,
    "PAIRS[U] == Pair(7, ivec2(8, 9))": lambda a, i, u: u == 2,
    "(A ? PAIRS[U] : PAIRS[1]) != PAIRS[1]": lambda a, i, u: a and u != 1,
}
WIDTHS = {
    "uint8_t(I)": lambda a, i, u: i % 256,
    "uint16_t(int8_t(I))": lambda a, i, u: ((i + 128) % 256 - 128) % 65536,
    "i64vec2(uvec2(I, U)).x >> 8": lambda a, i, u: i % 2**32 >> 8,
    "uint(uint64_t(I) >> 40)": lambda a, i, u: i % 2**64 >> 40,
}


@pytest.mark.parametrize("cases", [LOGIC, WIDTHS], ids=["logic", "widths"])
def test_expressions_of_specialization_constants(device, cases):
    constants = "".join(f"const int C{at} = int({text});\n" for at, text in enumerate(cases))
    stores = "".join(f"x[row][{at}] = C{at};" for at in range(len(cases)))
    kernel = glsl_kernel(
        device,
        f"""{DECLARED}{constants}
        layout(binding = 0) buffer X {{ int x[2][{len(cases)}]; }};
        void again(int row) {{ {stores} }}
        void main() {{ int row = 0; if (x[0][0] == 0) {{ {stores} }} again(1); }}""",
        "EXT_spec_constant_composites",
        size=1,
    )
    for a, i, u in [(True, -7, 2), (False, 3, 0), (True, 200, 1)]:
        results = np.zeros((2, len(cases)), np.int32)
        scry.Kernel(kernel.specialize(A=a, I=i, U=u).spirv).dispatch(1, results)
        expected = {text: int(reference(a, i, u)) for text, reference in cases.items()}
        assert [dict(zip(cases, row, strict=True)) for row in results.tolist()] == [expected] * 2


def test_logic_and_tables_may_size_an_array(device):
    kernel = scry.Kernel(f"""#version 450
        {DECLARED}
        const bool BOTH = A && I + 1 < 0, UNUSED = !(BOTH || U * U == 1u);
        const int LENGTH = GRID[int(BOTH)][U];
        layout(binding = 0) buffer X {{ int x[]; }};
        shared int tile[LENGTH];
        void main() {{ tile[LENGTH - 1] = 1; x[0] = tile.length() * tile[LENGTH - 1]; return; }}""")
    for constants, length in [({}, 6), ({"I": 1, "U": 1}, 2)]:
        result = np.zeros(1, np.int32)
        kernel.specialize(constants).dispatch(1, result)
        assert result[0] == length


half = np.float16
HALVES = {
    "0.3hf": half(0.3),
    "1.0000001hf - 1.0hf": 0,
    "float16_t(2049)": 2048,
    "float16_t(2051.0)": 2052,
    "2048.0hf + 1.0hf - 2048.0hf": 0,
    "f16vec2(0.7, 0.3).x * 3.0hf": half(0.7) * half(3),
    "sqrt(2.0hf)": np.sqrt(half(2)),
    "max(0.1hf, 0.0hf)": half(0.1),
    "dot(f16vec2(2048, 1), f16vec2(1))": 2048,
    "isinf(300.0hf * 300.0hf)": 1,
    "float16_t(65519.0)": 65504,
    "float16_t(-65520.0)": -np.inf,
    "0.001hf * 0.001hf": half(0.001) * half(0.001),
    "float16_t(0.1) == float16_t(0.09997)": 1,
}


def test_16_bit_floats_are_rounded_at_each_step(device):
    stores = "".join(
        f"wide[{at}] = float({text}); narrow[{at}] = float16_t({text});"
        for at, text in enumerate(HALVES)
    )
    kernel = glsl_kernel(
        device,
        f"""layout(constant_id = 0) const float16_t H = 0.3hf;
        layout(binding = 0) buffer Wide {{ float wide[]; }};
        layout(binding = 1) buffer Narrow {{ float16_t narrow[]; }};
        void main() {{ {stores} }}""",
        size=1,
    )
    wide, narrow = np.zeros(len(HALVES), np.float32), np.zeros(len(HALVES), half)
    kernel.dispatch(1, wide, narrow)
    expected = np.array(list(HALVES.values()), half)
    normal = abs(expected) >= np.finfo(half).smallest_normal  # A device may flush the others.
    np.testing.assert_array_equal(wide, expected)
    np.testing.assert_array_equal(narrow[normal], expected[normal])
    assert kernel.constants["H"] == float(half(0.3))


def test_abs_and_sign_of_constants_of_every_width(device):
    numbers = {"int8_t(-100)": -100, "-300s": -300, "256s": 256, "-7": -7, "-(1l << 32)": -(2**32)}
    pairs = ", ".join(f"abs({text}), sign({text})" for text in numbers)
    kernel = glsl_kernel(
        device,
        f"""const int64_t ALL[] = int64_t[]({pairs});
        layout(binding = 0) buffer X {{ int64_t x[]; }};
        void main() {{ for (int i = 0; i < ALL.length(); i++) x[i] = ALL[i]; }}""",
        size=1,
    )
    results = np.zeros((len(numbers), 2), np.int64)
    kernel.dispatch(1, results)
    assert results.tolist() == [[abs(each), np.sign(each)] for each in numbers.values()]


CALLS = {
    "mix(ivec2(1, 2), ivec2(3, 4), bvec2(false, true)).y": 4,
    "mix(7u, 8u, false)": 7,
    "mix(false, true, true)": 1,
    "fma(vec2(2, 3), vec2(4), vec2(-1)).y": 11,
    "bitCount(-2)": 31,
    "findLSB(uvec2(0, 40)).x": -1,
    "findLSB(uvec2(0, 40)).y": 3,
    "findMSB(-1)": -1,
    "findMSB(-9)": 3,
    "findMSB(0x80000001u)": 31,
    "bitfieldReverse(0x50000000)": 10,
    "bitfieldExtract(ivec2(0, 0xE0), 4, 4).y": -2,
    "bitfieldExtract(0xE0u, 4, 4)": 14,
    "bitfieldExtract(-5, 0, 32)": -5,
    "bitfieldExtract(-5, 32, 0)": 0,
    "bitfieldInsert(uvec2(0xFFF), uvec2(0, 0x15), 4, 4).y": 0xF5F,
    "bitfieldInsert(1, -7, 0, 32)": -7,
}


def test_built_in_functions_of_constants_are_constants(device):
    results = np.zeros(len(CALLS), np.int32)
    scry.Kernel(f"""#version 450
        const int ALL[] = int[]({", ".join(f"int({text})" for text in CALLS)});
        layout(binding = 0) buffer X {{ int x[]; }};
        void main() {{ for (int i = 0; i < ALL.length(); i++) x[i] = ALL[i]; }}
        """).dispatch(1, results)
    assert dict(zip(CALLS, results.tolist(), strict=True)) == CALLS


def test_a_conversion_to_float_rounds(device):
    kernel = glsl_kernel(
        device,
        """const double WHOLE = 0.1lf;
        const float HIGH = float(WHOLE), LOW = float(WHOLE - HIGH);
        layout(binding = 0) buffer X { float x[]; };
        void main() { x[0] = LOW; x[1] = float(16777217) - 16777216.0; }""",
        size=1,
    )
    results = np.ones(2, np.float32)
    kernel.dispatch(1, results)
    assert results.tolist() == [np.float32(0.1 - float(np.float32(0.1))), 0]


def test_a_comparison_of_composites_is_one_bool(device):
    results = np.zeros(4, np.int32)
    scry.Kernel("""
        struct Pair { bvec2 first; int second; };
        layout(binding = 0) buffer X { ivec4 x; };
        void main() {
            x = ivec4((vec2(1) == vec2(2)) == false, true != (int[](1, 2) != int[](1, 3)),
                (Pair(bvec2(true), 1) == Pair(bvec2(true), 1)) == (mat2(1) != mat2(2)),
                bvec2(ivec3(1) == ivec3(1), true) == bvec2(true));
        }""").dispatch(1, results)
    assert results.tolist() == [1, 0, 1, 1]


def test_the_length_of_an_array_is_signed_whatever_sizes_it(device):
    kernel = scry.Kernel(f"""#version 450
        {DECLARED}
        layout(binding = 0) buffer X {{ int x[]; }};
        shared int tile[U];
        void main() {{ int twice[2 * tile.length()]; x[0] = (twice.length() - 10) / 2; }}""")
    result = np.zeros(1, np.int32)
    kernel.specialize(U=3).dispatch(1, result)
    assert result[0] == -2


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("switch (1) { case I: break; }", "a label can't be a specialization constant"),
        ("int both[U] = {1, 2};", "arrays sized with a specialization constant"),
    ],
)
def test_where_a_specialization_constant_is_forbidden(statement, message):
    source = f"#version 450{DECLARED}void main() {{ {statement} }}"
    with pytest.raises(scry.CompileError, match=message) as caught:
        scry.Kernel(source)
    assert caught.value.line == source.count("\n") + 1
