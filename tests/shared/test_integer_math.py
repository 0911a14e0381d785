"""Integer, bit, extended and packed arithmetic against Python's unbounded integers."""

import operator

import numpy as np
import pytest
from glsl_kernels import GLSL_TYPES, evaluate, random_integers

import scry
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.negations import hide_negations

COUNT = 512


def check(device, dtype, cases, extensions=()):
    """A reference takes x, y and z, or the first of them; None marks an undefined result."""
    inputs = random_integers(np.random.default_rng(0), dtype, (len(cases), 3, COUNT))
    results = evaluate(device, list(cases), inputs, extensions=extensions)
    modulus, wrong = 1 << np.iinfo(dtype).bits, {}
    for (text, reference), row, got in zip(cases.items(), inputs, results, strict=True):
        arity = reference.__code__.co_argcount if hasattr(reference, "__code__") else 2
        for args, result in zip(row[:arity].T.tolist(), got.tolist(), strict=True):
            expected = reference(*args)
            if expected is not None and (result - expected) % modulus:
                wrong.setdefault(text, f"of {args} is {result}, not {expected}")
    assert not wrong


def wrap(value, bits, signed=True):
    value %= 1 << bits
    return value - (value >> bits - 1 << bits) if signed else value


@pytest.mark.parametrize("dtype", [t for t in GLSL_TYPES if np.issubdtype(t, np.integer)])
def test_arithmetic_at_every_width(device, dtype):
    info = np.iinfo(dtype)

    def divide(x, y):
        if y == 0 or (x, y) == (info.min, -1):
            return None
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    count = f"(y & T({info.bits - 1}))"
    cases = {
        "x + y": operator.add,
        "x - y": operator.sub,
        "x * y": operator.mul,
        "x / y": divide,
        "x / T(7)": lambda x: divide(x, 7),
        "x / T(8)": lambda x: divide(x, 8),
        "x % y": lambda x, y: None if divide(x, y) is None else x % y,
        "x % T(8)": lambda x: x % 8,
        "x % T(7)": lambda x: x % 7,
        "-x ^ (~y | z)": lambda x, y, z: -x ^ (~y | z),
        f"x << {count}": lambda x, y: x << y % info.bits,
        f"x >> {count}": lambda x, y: x >> y % info.bits,
        "x < y": operator.lt,
        "x >= y": operator.ge,
        "(x + y) > z": lambda x, y, z: wrap(x + y, info.bits, info.min < 0) > z,
        "min(x, y)": min,
        "max(x, y)": max,
        "clamp(x, min(y, z), max(y, z))": lambda x, y, z: sorted((x, y, z))[1],
        "int(x) >> 4": lambda x: wrap(x, 32) >> 4,
        "uint(x) >> 4": lambda x: wrap(x, 32, signed=False) >> 4,
    }
    if info.min:
        cases |= {"abs(x)": lambda x: abs(x), "sign(x)": lambda x: (x > 0) - (x < 0)}
        cases |= {
            "x % T(-8)": lambda x: x % -8,
            f"x % (T(1) << {info.bits - 1})": lambda x: x % info.min,
        }
    check(device, dtype, cases)


REMAINDERS = {
    "glsl": """#version 450
        layout(binding = 0) buffer Rows { ivec4 rows[][3]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            rows[i][2] = rows[i][0] % rows[i][1].x;
            rows[i][0] %= rows[i][1];
        }""",
    "wgsl": """
        @group(0) @binding(0) var<storage, read_write> rows: array<array<vec4i, 3>>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
            rows[id.x][2] = rows[id.x][0] % rows[id.x][1].x;
            rows[id.x][0] %= rows[id.x][1];
        }""",
}


@pytest.mark.parametrize(("language", "reference"), [("glsl", np.mod), ("wgsl", np.fmod)])
def test_remainders_of_vectors_of_either_sign(device, language, reference):
    rows = random_integers(np.random.default_rng(1), np.int32, (64, 3, 4))
    rows[:, 1][np.isin(rows[:, 1], (0, -1))] = -3
    a, b = rows[:, 0].copy(), rows[:, 1].copy()
    scry.Kernel(REMAINDERS[language]).dispatch(len(rows), rows)
    np.testing.assert_array_equal(rows[:, 0], reference(a, b))
    np.testing.assert_array_equal(rows[:, 2], reference(a, b[:, :1]))


@pytest.mark.parametrize("dtype", [np.uint32, np.int32])
def test_bit_functions(device, dtype):
    signed = dtype is np.int32

    def field(z):
        """An offset and a width that fit, from nothing to all 32 bits."""
        width = (z & 63) % 33
        return (z >> 6 & 63) % (33 - width), width

    def extract(x, y, z):
        offset, width = field(z)
        return wrap(x >> offset, width, signed) if width else 0

    def insert(x, y, z):
        offset, width = field(z)
        mask = (1 << width) - 1 << offset
        return x & ~mask | y << offset & mask

    place = "int(z >> 6 & 63) % (33 - int(z & 63) % 33), int(z & 63) % 33"
    multiply = "imulExtended" if signed else "umulExtended"
    cases = {
        "bitCount(x)": lambda x: (x % 2**32).bit_count(),
        "bitfieldReverse(x)": lambda x: int(f"{x % 2**32:032b}"[::-1], 2),
        "findLSB(x)": lambda x: (x & -x).bit_length() - 1,
        "findMSB(x)": lambda x: max(x, ~x).bit_length() - 1,
        f"bitfieldExtract(x, {place})": extract,
        f"bitfieldInsert(x, y, {place})": insert,
        f"({multiply}(x, y, t, u), t)": lambda x, y: x * y >> 32,
        f"({multiply}(x, y, t, u), u)": operator.mul,
    }
    if signed:
        cases["findMSB(int(-0.25 - float(1 << (x & 15))))"] = lambda x: (x & 15) - 1
    else:
        cases |= {
            "uaddCarry(x, y, t) ^ t": lambda x, y: x + y ^ x + y >> 32,
            "usubBorrow(x, y, t) ^ t": lambda x, y: x - y ^ (x < y),
        }
    check(device, dtype, cases)


def test_reinterpreting_between_widths(device):
    cases = {
        "unpack32(x).y": lambda x: x >> 32,
        "pack64(u32vec2(x, y))": lambda x, y: x % 2**32 | y << 32,
        "unpack16(x).z": lambda x: x >> 32 & 0xFFFF,
        "pack32(unpack8(uint(x)).wzyx)": lambda x: int.from_bytes(x.to_bytes(8, "little")[:4]),
        "unpackDouble2x32(uint64BitsToDouble(x >> 2 | 1ul << 60)).x": lambda x: (x >> 2) % 2**32,
    }
    check(device, np.uint64, cases)


def test_packed_dot_products(device):
    def dot(x, y, signs):
        return sum(wrap(x >> k, 8, signs[0]) * wrap(y >> k, 8, signs[1]) for k in (0, 8, 16, 24))

    cases = {
        "dotPacked4x8EXT(x, y)": lambda x, y: dot(x, y, (False, False)),
        "dotPacked4x8EXT(int(x), int(y))": lambda x, y: dot(x, y, (True, True)),
        "dotPacked4x8EXT(int(x), y)": lambda x, y: dot(x, y, (True, False)),
        "dotPacked4x8AccSatEXT(x, y, z)": lambda x, y, z: min(
            dot(x, y, (False, False)) + z, 2**32 - 1
        ),
        "dotPacked4x8AccSatEXT(int(x), int(y), int(z))": lambda x, y, z: max(
            min(dot(x, y, (True, True)) + wrap(z, 32), 2**31 - 1), -(2**31)
        ),
    }
    check(device, np.uint32, cases, ["EXT_integer_dot_product"])


@pytest.mark.parametrize("hidden", [False, True])
def test_extremes_of_negated_values(device, hidden):
    """Each is one instruction on a new NVIDIA card. `hidden` tries the cure for that everywhere."""
    kernel = scry.Kernel("""#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer X { ivec4 x[]; };
    layout(binding = 1) buffer Y { int y[][8]; };
    int larger(int a, int b) { if (a > b) return a; return b; }
    void main() {
        uint i = gl_GlobalInvocationID.x;
        ivec4 a = x[4 * i], b = x[4 * i + 1], c = x[4 * i + 2], d = x[4 * i + 3];
        ivec2 pair = min(min(a.zw, ivec2(0, 3) - b.zw), c.zw);
        y[i] = int[8](
            max(max(a.x, -b.x), c.x), min(min(b.y * -1, a.y), c.y), pair.x, pair.y,
            max(abs(d.x), abs(d.y)), larger(larger(-d.z, d.w), a.x), -(a.y / 2 + 56),
            max(max(int(0u - uint(a.z)), b.x), c.y));
    }""")
    if hidden:
        kernel = scry.Kernel(hide_negations(Module.parse(kernel.spirv)).to_bytes())
    x, y = (
        np.random.default_rng(0).integers(-99, 99, (64, 4, 4), np.int32),
        np.zeros((64, 8), np.int32),
    )
    kernel.dispatch(64, x.reshape(-1, 4), y)
    a, b, c, d = x.transpose(1, 2, 0)
    expected = [
        np.max([a[0], -b[0], c[0]], 0),
        np.min([-b[1], a[1], c[1]], 0),
        np.min([a[2], -b[2], c[2]], 0),
        np.min([a[3], 3 - b[3], c[3]], 0),
        np.max(abs(d[:2]), 0),
        np.max([-d[2], d[3], a[0]], 0),
        -(np.trunc(a[1] / 2) + 56),
        np.max([-a[2], b[0], c[1]], 0),
    ]
    np.testing.assert_array_equal(y.T, expected)
