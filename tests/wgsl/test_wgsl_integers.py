"""WGSL's operators and built-in functions on integers and booleans."""

import operator

import pytest
from wgsl_expressions import EARLY, LATE, Case, check, combinations, componentwise

MIN, MAX, ALL = -(2**31), 2**31 - 1, 2**32 - 1
VALUES = {
    "i32": [MIN, -1, 0, MAX, 1, -7, 7, 2, -3, 65536, MIN + 1, -0x12345678, 0x5A5A00F0],
    "u32": [ALL, 0, 2**31, 1, MAX, 7, 2, 3, 65536, 0xDEADBEEF, 0x12345678],
    "bool": [False, True],
}
COUNTS = [0, 1, 5, 16, 31, 32, 33, 64, 255, 2**31, ALL]
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def divisible(x, y):
    return y != 0 and (x, y) != (MIN, -1)


def quotient(x, y):
    if not divisible(x, y):
        return x
    return abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)


def remainder(x, y):
    return x - quotient(x, y) * y if divisible(x, y) else 0


def arithmetic(t):
    values, signed = VALUES[t], t == "i32"
    edges = [(MIN, -1), (-7, 0), (-7, 2), (7, -3), (-7, -3)] if signed else [(7, 0), (ALL, 2)]
    pairs, two = combinations(values, values, first=edges), f"{t} {t} {t}"
    for sign, formula, early in [
        ("+", operator.add, Case.early),
        ("-", operator.sub, Case.early),
        ("*", operator.mul, Case.early),
        ("/", quotient, divisible),
        ("%", remainder, divisible),
    ]:
        for scalar in (0, 1):
            text = f"{{0}} {sign} {{1}}"
            yield componentwise(text, two, formula, pairs, early, scalars=[scalar])[1]
        yield from componentwise(text, two, formula, pairs, early)
    for sign, formula in COMPARISONS.items():
        yield from componentwise(f"({{0}} {sign} {{1}})", f"{t} {t} bool", formula, pairs)
    yield from componentwise("min({0}, {1})", two, min, pairs)
    yield from componentwise("max({0}, {1})", two, max, pairs)
    yield from componentwise("abs({0})", f"{t} {t}", abs, [(x,) for x in values])
    yield from componentwise(
        "clamp({0}, {1}, {2})",
        f"{t} {two}",
        lambda x, low, high: min(max(x, low), high),
        combinations(values, values, values, first=[(0, 7, 2), (3, 7, 2), (9, 7, 2)]),
        lambda x, low, high: low <= high,
    )
    vectors = [tuple(zip(*pairs[at : at + 3], strict=True)) for at in range(60)]
    types = [f"vec3<{t}>", f"vec3<{t}>", t]
    yield Case("dot({0}, {1})", types, lambda u, v: sum(map(operator.mul, u, v)), vectors)
    if signed:
        rows = [(x,) for x in values]
        yield from componentwise("-{0}", "i32 i32", operator.neg, rows)
        yield from componentwise("sign({0})", "i32 i32", lambda x: (x > 0) - (x < 0), rows)


def field(offset, count):
    offset = min(offset, 32)
    return offset, min(count, 32 - offset)


def insert_bits(x, new, offset, count):
    offset, count = field(offset, count)
    mask = (1 << count) - 1 << offset
    return x & ~mask | new << offset & mask


def bits(t):
    values, signed = VALUES[t], t == "i32"

    def extract_bits(x, offset, count):
        offset, count = field(offset, count)
        found = x >> offset & (1 << count) - 1
        return found - (1 << count) if signed and count and found >> count - 1 else found

    def fits(x, count):
        return count < 32 and (MIN <= x << count <= MAX if signed else x << count <= ALL)

    def inside(*operands):
        return sum(operands[-2:]) <= 32

    pairs = combinations(values, values)
    for sign, formula in [("&", operator.and_), ("|", operator.or_), ("^", operator.xor)]:
        yield from componentwise(f"{{0}} {sign} {{1}}", f"{t} {t} {t}", formula, pairs)
    shifts = combinations(values, COUNTS, first=[(1, 32), (values[0], 33), (1, 31), (7, ALL)])
    types = f"{t} u32 {t}"
    yield from componentwise("{0} << {1}", types, lambda x, n: x << n % 32, shifts, fits)
    yield from componentwise(
        "{0} >> {1}", types, lambda x, n: x >> n % 32, shifts, lambda x, n: n < 32
    )
    for text, formula in {
        "~{0}": operator.invert,
        "countOneBits({0})": lambda x: (x & ALL).bit_count(),
        "countLeadingZeros({0})": lambda x: 32 - (x & ALL).bit_length(),
        "countTrailingZeros({0})": lambda x: (x & -x).bit_length() - 1 if x else 32,
        "firstLeadingBit({0})": lambda x: max(x, ~x).bit_length() - 1,
        "firstTrailingBit({0})": lambda x: (x & -x).bit_length() - 1,
        "reverseBits({0})": lambda x: int(f"{x & ALL:032b}"[::-1], 2),
    }.items():
        yield from componentwise(text, f"{t} {t}", formula, [(x,) for x in values], size=4)
    edges = [(0, 32), (32, 0), (28, 8), (4, 0), (31, 1), (40, 3), (1, ALL), (4, 8)]
    fields = combinations(COUNTS, COUNTS, first=edges)
    some = [values[-2], values[-1], values[1]]
    yield from componentwise(
        "extractBits({0}, {1}, {2})",
        f"{t} u32 u32 {t}",
        extract_bits,
        [(x, *where) for x in some[:2] for where in fields][:256],
        inside,
        scalars=[1, 2],
    )
    yield from componentwise(
        "insertBits({0}, {1}, {2}, {3})",
        f"{t} {t} u32 u32 {t}",
        insert_bits,
        [(some[at], some[at - 1], *where) for at in (1, 2) for where in fields][:256],
        inside,
        scalars=[2, 3],
    )


def logic():
    truths = VALUES["bool"]
    pairs = combinations(truths, truths)
    yield from componentwise("!{0}", "bool bool", operator.not_, [(False,), (True,)], size=2)
    for sign, formula in [("&", min), ("|", max), ("==", operator.eq), ("!=", operator.ne)]:
        yield from componentwise(f"{{0}} {sign} {{1}}", "bool bool bool", formula, pairs, size=4)
    yield Case("{0} && {1}", ["bool"] * 3, min, pairs)
    yield Case("{0} || {1}", ["bool"] * 3, max, pairs)
    triples = [(row,) for row in combinations(truths, truths, truths)]
    for function in (all, any):
        text = f"{function.__name__}({{0}})"
        yield Case(text, ["vec3<bool>", "bool"], function, triples)
        yield Case(text, ["bool", "bool"], bool, [(False,), (True,)])
    for t, values in {**VALUES, "f32": [0.5, -3.0, 1e30]}.items():
        rows = combinations(values[:4], values[:4], truths)
        case = "select({0}, {1}, {2})", f"{t} {t} bool {t}", lambda x, y, c: y if c else x, rows
        yield from componentwise(*case)
        yield componentwise(*case, scalars=[2])[1]


GROUPS = {
    **{
        f"{group.__name__}-{t}": [*group(t)] for group in (arithmetic, bits) for t in ("i32", "u32")
    },
    "logic": [*logic()],
}


@pytest.mark.parametrize("way", LATE)
@pytest.mark.parametrize("group", GROUPS)
def test_at_run_time(open_device, backend, group, way):
    check(open_device(backend), GROUPS[group], way)


@pytest.mark.parametrize("way", EARLY)
@pytest.mark.parametrize("group", GROUPS)
def test_before_run_time(open_device, group, way):
    check(open_device("interpreter"), GROUPS[group], way)
