"""Evaluates a table of WGSL expressions in one kernel, and compares each result with its formula.

WGSL has several stages that can evaluate an expression. A "way" says where the operands come from:

    buffer     memory, so that no compiler knows them
    let        `let`s, which compilers can see, though the rules of run time hold
    mixed      memory for the first, and literals for the others
    const      literals, in a `const`
    abstract   the same with no suffixes
    override   overrides, in another `override`

The last three are evaluated before any device sees the shader, so one device is enough for them.
"""

import functools
import itertools
import math
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pytest
from wgsl_accuracy import Real, Undefined

import scry

LATE, EARLY = ("buffer", "let", "mixed"), ("const", "override")
DTYPES = {"bool": np.bool_, "i32": np.int32, "u32": np.uint32, "f32": np.float32, "f16": np.float16}
# Every way but the first writes each row out, so it takes only the first few.
ROWS = {"buffer": 256, "let": 6, "mixed": 4, "const": 12, "abstract": 6, "override": 3}


@dataclass(frozen=True, eq=False)
class Case:
    """`text` names its operands {0}, {1}... and `types` lists their types, then the result's.

    `formula` takes a number or a `Real` for a scalar, and a flat list for a vector or a matrix. It
    gives the same, or a set of integers to choose from. `early` says whether the operands are
    allowed before run time.
    """

    text: str
    types: Sequence[str]
    formula: Callable
    rows: Sequence[tuple]
    early: Callable = lambda *operands: True


def scalar_of(type):
    return re.search(r"bool|[iuf]\d\d", type)[0]


def shape_of(type):
    return tuple(map(int, re.findall(r"\d", type.partition("<")[0]))) if "<" in type else ()


def flat(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def combinations(*values, first=()):
    """The rows of `first`, then each combination of `values` in a fixed shuffled order."""
    rows = list(itertools.product(*values))
    random.Random(0).shuffle(rows)
    return [*first, *rows][: ROWS["buffer"]]


def componentwise(text, types, formula, rows, early=Case.early, *, size=3, scalars=()):
    """A case on scalars, and the same on vectors. The operands listed in `scalars` stay scalar."""
    case = Case(text, types.split(), formula, rows, early)

    def lanes(operands):
        spread = [[x] * size if at in scalars else x for at, x in enumerate(operands)]
        return zip(*spread, strict=True)

    defined = [row for row, _ in answers(case)]
    groups = (defined[at : at + size] for at in range(0, len(defined) - size + 1, size))
    wide = Case(
        re.sub(r"\b(bool|[iuf]32|f16)\b", rf"vec{size}<\1>", text),
        [each if at in scalars else f"vec{size}<{each}>" for at, each in enumerate(case.types)],
        lambda *operands: [formula(*lane) for lane in lanes(operands)],
        [
            tuple(x[0] if at in scalars else x for at, x in enumerate(zip(*group, strict=True)))
            for group in groups
        ],
        lambda *operands: all(early(*lane) for lane in lanes(operands)),
    )
    return [case, wide]


def each_value(function, row, types):
    """`row` with `function(value, scalar type)` in place of each number."""
    return tuple(
        [function(x, scalar_of(type)) for x in value] if shape_of(type) else function(value, type)
        for value, type in zip(row, types, strict=False)
    )


def exact(value, type):
    return Real(value, value, DTYPES[type]) if type[0] == "f" else value


@functools.cache
def answers(case):
    """Each row that has a defined result, with its numbers rounded to their types."""
    found = []
    for given in case.rows:
        row = each_value(lambda x, type: DTYPES[type](x).item(), given, case.types)
        try:
            found.append((row, flat(case.formula(*each_value(exact, row, case.types)))))
        except Undefined:
            continue
    assert found, f"{case.text} has no defined row"
    return found


def literal(value, type):
    if type == "bool":
        return str(value).lower()
    if type == "i32" and value == -(2**31):
        return f"i32({value})"
    return f"({value!r}{'h' if type == 'f16' else type[0]})"


def to_word(value, type):
    return int(np.float32(value).view(np.uint32)) if type[0] == "f" else int(value) % 2**32


def from_word(word, type):
    if type[0] == "f":
        return float(np.uint32(word).view(np.float32))
    return int(np.uint32(word).view(np.int32)) if type == "i32" else int(word)


def components(name, type):
    indices = itertools.product(*map(range, shape_of(type)))
    return [name + "".join(f"[{i}]" for i in index) for index in indices]


def expression(case, operands, way=None):
    def construct(parts, type):
        name = type.partition("<")[0] if way == "abstract" else type
        if way == "const" and shape_of(type) in [(3,), (4,)]:  # naga keeps such parts nested.
            parts = [f"vec2({parts[0]}, {parts[1]})", *parts[2:]]
        return f"{name}({', '.join(parts)})" if shape_of(type) else parts

    return case.text.format(*map(construct, operands, case.types))


class Program:
    """Lane 0 evaluates the rows that are written out. For "buffer", each lane has a row."""

    def __init__(self, cases, way):
        self.way = way
        self.lanes = ROWS["buffer"] if way == "buffer" else 1
        self.declarations, self.body, self.constants, self.loaded = [], [], {}, {}
        self.inputs, self.checks, self.outputs = [[0] * self.lanes], [], 0
        for case in cases:
            rows = answers(case)
            if way not in ("buffer", "let"):
                rows = [(row, wanted) for row, wanted in rows if case.early(*row)]
            if way == "buffer":
                self.add(case, rows)
                continue
            count = ROWS[way] // (3 if shape_of(case.types[-1]) else 1)
            for row in rows[:count]:
                self.add(case, [row])

    def load(self, values, type):
        words = tuple(to_word(value, type) for value in values)
        if (words, type) not in self.loaded:
            word = f"given[{len(self.inputs) * self.lanes}u + lane]"
            name = self.loaded[words, type] = f"x{len(self.inputs)}"
            self.inputs.append(np.resize(np.array(words, np.uint32), self.lanes))
            value = f"bitcast<f32>({word})" if type[0] == "f" else word
            self.body.append(f"let {name} = {type}({value});")
        return self.loaded[words, type]

    def operand(self, position, values, type):
        if self.way == "buffer" or (self.way == "mixed" and position == 0):
            return self.load(values, type)
        text = literal(values[0], type)
        if self.way == "abstract":
            return re.sub(r"[iuf]\)$", ")", text)
        if self.way == "let":
            self.body.append(f"let l{len(self.body)} = {text};")
            return f"l{len(self.body) - 1}"
        if self.way == "override":
            name = f"{type}_{to_word(values[0], type):x}"
            if name not in self.constants:
                self.declarations.append(f"override {name}: {type};")
                self.constants[name] = values[0]
            return name
        return text

    def add(self, case, rows):
        operands = []
        for at, type in enumerate(case.types[:-1]):
            columns = zip(*(flat(row[at]) for row, _ in rows), strict=True)
            parts = [self.operand(at, values, scalar_of(type)) for values in columns]
            operands.append(parts if shape_of(type) else parts[0])
        text = expression(case, operands, self.way)
        name, result = f"r{self.outputs}", case.types[-1]
        scalar, parts = scalar_of(result), components(name, result)
        if self.way == "override":  # An override is a scalar.
            for at, part in enumerate(components(f"({text})", result)):
                parts[at] = f"{name}_{at}"
                self.declarations.append(f"override {parts[at]}: {scalar} = {part};")
        elif self.way in ("const", "abstract"):
            self.declarations.append(f"const {name}: {result} = {text};")
        else:
            self.body.append(f"let {name}: {result} = {text};")
        self.checks.append((case, rows, self.outputs))
        for part in parts:
            word = f"bitcast<u32>(f32({part}))" if scalar[0] == "f" else f"u32({part})"
            self.body.append(f"found[{self.outputs * self.lanes}u + lane] = {word};")
            self.outputs += 1

    @functools.cached_property
    def kernel(self):
        lines = [
            "@group(0) @binding(0) var<storage> given: array<u32>;",
            "@group(0) @binding(1) var<storage, read_write> found: array<u32>;",
            "override first = 0u;  // With one of these, naga evaluates each function again.",
            *self.declarations,
            f"@compute @workgroup_size({min(self.lanes, 64)})",
            "fn main(@builtin(global_invocation_id) id: vec3u) { let lane = first + id.x;",
            *self.body,
            "}",
        ]
        if any("f16" in type for case, _, _ in self.checks for type in case.types):
            lines.insert(0, "enable f16;")
        return scry.Kernel("\n".join(lines), language="wgsl", constants=self.constants)

    def mistakes(self, device):
        """The first wrong row of each expression."""
        if not self.checks:
            return
        found = device.upload(np.full((self.outputs, self.lanes), 0xDEADBEEF, np.uint32))
        self.kernel.dispatch(self.lanes, device.upload(np.array(self.inputs, np.uint32)), found)
        words = found.download()
        for case, rows, start in self.checks:
            scalar = scalar_of(case.types[-1])
            size = math.prod(shape_of(case.types[-1]))
            for lane, (row, wanted) in enumerate(rows):
                got = [from_word(word, scalar) for word in words[start : start + size, lane]]
                if not all(allowed(*pair, scalar) for pair in zip(got, wanted, strict=True)):
                    text = expression(case, each_value(literal, row, case.types))
                    yield f"{text} is {got}, not {wanted}"
                    break


def allowed(got, wanted, type):
    if isinstance(wanted, Real):
        return got in wanted
    choices = wanted if isinstance(wanted, set) else {wanted}
    return got in choices if type[0] == "f" else any((got - x) % 2**32 == 0 for x in choices)


program = functools.cache(Program)


def check(device, cases, way):
    cases = tuple(cases)
    if "f16" not in device.info.features and any("f16" in str(case.types) for case in cases):
        pytest.skip("the device lacks f16")
    assert program(cases, way).checks
    try:
        mistakes = list(program(cases, way).mistakes(device))
    except scry.ScryError as whole:
        mistakes = [*one_by_one(device, cases, way)] or [str(whole)]
    if mistakes:
        pytest.fail("\n".join(mistakes), pytrace=False)


def one_by_one(device, cases, way):
    """One refusal would hide what is wrong with the other cases."""
    for case in cases:
        try:
            yield from Program([case], way).mistakes(device)
        except scry.ScryError as error:
            yield f"{case.text} on {' '.join(case.types[:-1])} is refused: {error}"


def on_numbers(formula):
    """For a formula that is exact, and so needs no ranges."""
    return lambda *operands: formula(*(x.low if isinstance(x, Real) else x for x in operands))
