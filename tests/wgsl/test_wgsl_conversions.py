"""WGSL's conversions, bit casts, and packing and unpacking."""

import itertools
import math
import operator
import struct

import numpy as np
import pytest
from wgsl_accuracy import Real, require
from wgsl_expressions import EARLY, LATE, Case, check, combinations, componentwise, on_numbers

SINGLE, HALF = Real(0, 0, np.float32), Real(0, 0, np.float16)
VALUES = {
    "bool": [False, True],
    "i32": [-1, -(2**31), 2**31 - 1, 0, 16777217, 1, -2049, 65504, -7],
    "u32": [2**32 - 1, 2**31, 0, 16777217, 1, 2049, 65504, 2**31 + 129],
    "f32": [
        1e20,
        -1e20,
        -1.0,
        2.0**31,
        2.0**32,
        -3.9,
        3.9,
        -0.5,
        0.0,
        3e9,
        -(2.0**31),
        0.1,
        2049.0,
    ],
    "f16": [65504.0, -65504.0, -1.0, 0.0, -3.9, 3.9, -0.5, 2.0**-14],
}
# A float saturates at the last value that it and the integer can both hold.
SATURATED = {"i32": (-(2**31), 2**31 - 128), "u32": (0, 2**32 - 256)}
WORDS = [0x80FF7F01, 0x80008000, 0, 0xFFFFFFFF, 0x7F7F7F7F, 0x80808080, 0x7FFF8001, 0x12345678]


def conversion(source, target):
    def formula(x):
        if target == "bool":
            return x != 0
        if target[0] == "f":
            return (SINGLE if target == "f32" else HALF).like(x)
        if source[0] == "f":
            low, high = SATURATED[target]
            return min(max(math.trunc(x), low), high)
        return x

    rows = [(x,) for x in VALUES[source]]
    return componentwise(
        f"{target}({{0}})", f"{source} {target}", on_numbers(formula), rows, size=2
    )


def recast(source, target):
    """Between `struct` formats of the same size."""

    def formula(value):
        parts = [getattr(x, "low", x) for x in (value if isinstance(value, list) else [value])]
        result = struct.unpack(target, struct.pack(source, *parts))
        tiny = 2.0**-14 if "e" in target else 2.0**-126
        require(all(x == 0 or tiny <= abs(x) < math.inf for x in result))
        return list(result) if len(result) > 1 else result[0]

    return formula


def conversions():
    codes = {"i32": "i", "u32": "I", "f32": "f"}
    for source in ("bool", *codes):
        for target in ("bool", *codes):
            yield from conversion(source, target)
    for source, given in codes.items():
        rows = [(x,) for x in VALUES[source] + [0x3FC00000, 0x40490FDB]]
        for target, wanted in codes.items():
            text, formula = f"bitcast<{target}>({{0}})", recast(given, wanted)
            yield from componentwise(text, f"{source} {target}", formula, rows, size=2)
    rows = [(x,) for x in (0.1, -2049.0, 65504.0, 1e-6, 0.0, 1.00048828125, 2.0**-14, -1 / 3)]
    yield from componentwise("quantizeToF16({0})", "f32 f32", quantize, rows)


def quantize(x):
    near = HALF.like(x.low)
    return near if abs(x.low) < 2.0**-14 else {near.low, near.high}


def halves():
    for other in VALUES:
        yield from conversion(other, "f16")
        yield from conversion("f16", other)
    rows = [([0.5, -2.0, 0.1, 3.0, 7.0, 100.0],)]
    for source, target, kind in [("f32", "f16", HALF), ("f16", "f32", SINGLE)]:
        types = [f"mat2x3<{source}>", f"mat2x3<{target}>"]
        yield Case(f"{types[1]}({{0}})", types, lambda m, k=kind: [k.like(x.low) for x in m], rows)


def half_casts():
    pairs = [(row,) for row in combinations(VALUES["f16"], VALUES["f16"])]
    for t, code in {"i32": "i", "u32": "I", "f32": "f"}.items():
        words = [(recast("2e", code)(list(pair)),) for (pair,) in pairs if pair[1]]
        yield Case(f"bitcast<{t}>({{0}})", ["vec2<f16>", t], recast("2e", code), pairs)
        yield Case("bitcast<vec2<f16>>({0})", [t, "vec2<f16>"], recast(code, "2e"), words)
        wide, four = f"vec2<{t}>", "vec4<f16>"
        rows = [(x + y,) for (x,), (y,) in itertools.pairwise(pairs)]
        yield Case(f"bitcast<{wide}>({{0}})", [four, wide], recast("4e", f"2{code}"), rows)
        rows = [(x + y,) for x, y in itertools.pairwise(words)]
        yield Case(f"bitcast<{four}>({{0}})", [wide, four], recast(f"2{code}", "4e"), rows)
    yield from componentwise("bitcast<f16>({0})", "f16 f16", lambda x: x, [(0.5,), (-3.0,), (7.0,)])


def join(choices, width):
    """Each word that can be made of one of the `choices` for each field."""
    words = {0}
    for at, fields in enumerate(choices):
        words = {word | field % 2**width << at * width for word in words for field in fields}
    return words


def split(word, width, signed):
    fields = [word >> at & 2**width - 1 for at in range(0, 32, width)]
    return [x - (x >> width - 1 << width) * signed for x in fields]


def normalized(count, signed):
    width = 32 // count
    name, scale = f"{count}x{width}{'us'[signed]}norm", 2 ** (width - signed) - 1

    def pack(vector):
        scaled = (x.like(min(max(x.low, -signed), 1)) * scale + 0.5 for x in vector)
        return join([{math.floor(x.low), math.floor(x.high)} for x in scaled], width)

    def unpack(word):
        return [SINGLE.near(max(x / scale, -1), ulps=3) for x in split(word, width, signed)]

    values = [-0.5, 0.5, 1.0, -1.0, 0.0, 2.0, -1e30, 0.25, -0.1, 0.999, 0.002]
    rows = [(row,) for row in combinations(*[values] * count, first=[values[:count]])]
    yield Case(f"pack{name}({{0}})", [f"vec{count}<f32>", "u32"], pack, rows)
    yield Case(f"unpack{name}({{0}})", ["u32", f"vec{count}<f32>"], unpack, [(x,) for x in WORDS])


def packed_bytes(signed):
    t, name = ("i32", "I8") if signed else ("u32", "U8")
    low, high, vector = -128 * signed, 255 - 128 * signed, f"vec4<{t}>"
    rows = [(row,) for row in combinations(*[[*VALUES[t][:4], 127, 128, 255, 256]] * 4)]

    def dot(x, y):
        return sum(map(operator.mul, split(x, 8, signed), split(y, 8, signed)))

    def clamped(v):
        return join([{min(max(x, low), high)} for x in v], 8)

    yield Case(f"pack4x{name}({{0}})", [vector, "u32"], lambda v: join([{x} for x in v], 8), rows)
    yield Case(f"pack4x{name}Clamp({{0}})", [vector, "u32"], clamped, rows)
    words = [(x,) for x in WORDS]
    yield Case(f"unpack4x{name}({{0}})", ["u32", vector], lambda x: split(x, 8, signed), words)
    yield Case(
        f"dot4{name}Packed({{0}}, {{1}})", ["u32", "u32", t], dot, combinations(WORDS, WORDS)
    )


def packing():
    for signed in (False, True):
        yield from normalized(2, signed)
        yield from normalized(4, signed)
        yield from packed_bytes(signed)

    def pack(vector):
        nearest = (quantize(x) for x in vector)
        return join([{int(np.float16(x).view(np.uint16)) for x in each} for each in nearest], 16)

    values = [1.0, -2.5, 0.1, 65504.0, -2049.0, 2.0**-14]
    rows = [(row,) for row in combinations(values, values)]
    yield Case("pack2x16float({0})", ["vec2<f32>", "u32"], pack, rows)
    words = [(x,) for x in (0x3C00C100, 0x7BFFFBFF, 0, 0x04008400, 0x12345678)]
    yield Case("unpack2x16float({0})", ["u32", "vec2<f32>"], recast("I", "2e"), words)


GROUPS = {group.__name__: [*group()] for group in (conversions, halves, half_casts, packing)}


@pytest.mark.parametrize("way", LATE)
@pytest.mark.parametrize("group", GROUPS)
def test_at_run_time(open_device, backend, group, way):
    check(open_device(backend), GROUPS[group], way)


@pytest.mark.parametrize("way", EARLY)
@pytest.mark.parametrize("group", GROUPS)
def test_before_run_time(open_device, group, way):
    check(open_device("interpreter"), GROUPS[group], way)
