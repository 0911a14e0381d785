"""What a program means, in plain Python, one invocation after another.

It raises AssertionError at anything that the program's language leaves undefined.
"""

import math
import operator
from typing import NamedTuple

from . import tree as t

MASK = 0xFFFFFFFF
MOST_TRIPS = 100


class Outcome(NamedTuple):
    results: list
    total: int
    cells: list


def quotient(a, b):
    if b == 0 or (a, b) == (-(2**31), -1):
        return a
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


SCALAR = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": quotient,
    "%": lambda a, b: a - b * quotient(a, b) if b and b != -1 else 0,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << b % 32,
    ">>": lambda a, b: a >> b % 32,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "^^": operator.ne,
    "negate": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
    "abs": abs,
    "min": min,
    "max": max,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "sign": lambda x: (x > 0) - (x < 0),
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    "fract": lambda x: x - math.floor(x),
    "step": operator.le,
    "fma": lambda a, b, c: a * b + c,
    "select": lambda no, yes, condition: yes if condition else no,
    "countOneBits": lambda x: (x & MASK).bit_count(),
    "reverseBits": lambda x: int(f"{x & MASK:032b}"[::-1], 2),
    "firstLeadingBit": lambda x: (~x if x < 0 else x).bit_length() - 1,
    "firstTrailingBit": lambda x: (x & -x).bit_length() - 1,
    "extractBits": lambda x, at, n: signed(x >> at, n) if n else 0,
    "extractUnsigned": lambda x, at, n: (x >> at) % 2**n,
    "insertBits": lambda x, new, at, n: x & ~(2**n - 1 << at) | new % 2**n << at,
    "convert": lambda x: x,
    "implicit": lambda x: x,
    "bitcast": lambda x: x,
    "saturate": lambda x: max(x, 0),
}
WHOLE = {
    "any": any,
    "all": all,
    "same": operator.eq,
    "dot": lambda a, b: sum(map(operator.mul, a, b)),
}
DEFINED_IN_GLSL = {
    "/": lambda a, b: b != 0 and (a, b) != (-(2**31), -1),
    "%": lambda a, b: a >= 0 and b > 0,
    "<<": lambda a, b: 0 <= b < 32,
    ">>": lambda a, b: 0 <= b < 32,
}


def signed(value, bits=32):
    half = 1 << bits - 1
    return (int(value) + half) % (2 * half) - half


def exact(value):
    """Sixteenths below 2²⁰ fit a float32, so no order of operations or fusing can round them."""
    assert abs(value) < 2**20 and value * 16 % 1 == 0, value
    return float(value)


FIT = {"bool": bool, "i32": signed, "u32": lambda value: int(value) & MASK, "f32": exact}


def zero(type):
    return tuple(map(zero, type.parts)) if type.parts else FIT[type.kind](0)


def part(value, path):
    for index in path:
        value = tuple(value[each] for each in index) if isinstance(index, tuple) else value[index]
    return value


def replaced(whole, path, value):
    if not path:
        return value
    parts, index = list(whole), path[0]
    if isinstance(index, tuple):
        for each, component in zip(index, value, strict=True):
            parts[each] = component
    else:
        parts[index] = replaced(parts[index], path[1:], value)
    return tuple(parts)


class Place(NamedTuple):
    box: list
    path: tuple = ()

    def load(self):
        assert self.box[0] is not None, "read before it is written"
        return part(self.box[0], self.path)

    def store(self, value):
        self.box[0] = replaced(self.box[0], self.path, value)


class Invocation:
    def __init__(self, program, id):
        self.program, self.glsl = program, program.language == "glsl"
        self.total, self.returned = 0, None
        group, lane = divmod(id, program.size)
        start = {t.ID: id, t.LANE: lane, t.GROUP: group, t.SEED: program.data[0], t.TRACE: 0}
        start |= {program.cell: program.cells[id], program.uniform: program.given}
        if program.tile:
            start[program.tile] = None if self.glsl else zero(program.tile.type)
        # Nothing recurses, so each variable has one place at a time.
        self.places = {variable: Place([value]) for variable, value in start.items()}
        for each in program.declarations:
            if each.variable.name in program.overrides:
                self.places[each.variable] = Place([program.overrides[each.variable.name]])
            else:
                self.execute(each)

    def place(self, node):
        if isinstance(node, t.Variable):
            return self.places[node]
        if not isinstance(node, t.Part):
            return Place([self.value(node)])
        box, path = self.place(node.base)
        index = node.index
        if not isinstance(index, int | tuple):
            index = self.value(index)
            assert 0 <= index < len(node.base.type.parts)
        return Place(box, (*path, index))

    def value(self, node):
        match node:
            case t.Literal():
                return node.value
            case t.Operation():
                return self.operation(node)
            case t.Call():
                return self.call(node)
            case t.Step():
                place = self.place(node.place)
                old = place.load()
                place.store(self.apply("+", node.type, [old, node.by]))
                return place.load() if node.prefix else old
        return self.place(node).load()

    def operation(self, node):
        name, args, type = node.name, node.args, node.type
        if name == "&&":
            return self.value(args[0]) and self.value(args[1])
        if name == "||":
            return self.value(args[0]) or self.value(args[1])
        if name == "?":
            return self.value(args[1] if self.value(args[0]) else args[2])
        values = [self.value(arg) for arg in args]
        if name == "fetch":
            return self.program.data[values[0]]
        if name in WHOLE:
            return FIT[type.kind](WHOLE[name](*values))
        if name != "construct":
            return self.apply(name, type, values)
        if not values:
            return zero(type)
        if type.kind != "vector":
            return tuple(values)
        flat = [x for each in values for x in (each if isinstance(each, tuple) else [each])]
        return tuple(flat * (type.width // len(flat)))

    def apply(self, name, type, values):
        if type.parts:
            spread = [each if isinstance(each, tuple) else [each] * type.width for each in values]
            return tuple(self.apply(name, type.scalar, row) for row in zip(*spread, strict=True))
        if self.glsl and name in DEFINED_IN_GLSL:
            assert DEFINED_IN_GLSL[name](*values), (name, values)
        if self.glsl and name == "convert" and type.kind == "u32":
            assert not isinstance(values[0], float) or values[0] >= 0, values
        return FIT[type.kind](SCALAR[name](*values))

    def call(self, node):
        bound, copies = {}, []
        for parameter, arg in zip(node.function.parameters, node.args, strict=True):
            if parameter.form == "pointer":
                bound[parameter] = self.place(arg)
            elif parameter.form in ("inout", "out"):
                place = self.place(arg)
                bound[parameter] = Place([place.load() if parameter.form == "inout" else None])
                copies.append((place, bound[parameter]))
            else:
                bound[parameter] = Place([self.value(arg)])
        self.places |= bound
        assert self.run(node.function.body) or not node.type, "no value is returned"
        for place, copy in copies:
            place.store(copy.load())
        return self.returned

    def run(self, body):
        """Gives the word of the jump that ended it, if one did."""
        for statement in body:
            if jump := self.execute(statement):
                return jump
        return None

    def execute(self, node):
        match node:
            case t.Declare(variable, value):
                if variable.form == "pointer":
                    self.places[variable] = self.place(value)
                elif value:
                    self.places[variable] = Place([self.value(value)])
                else:
                    self.places[variable] = Place([None if self.glsl else zero(variable.type)])
            case t.Assign(target, value, name):
                place = self.place(target)
                if name:
                    place.store(self.apply(name, target.type, [place.load(), self.value(value)]))
                else:
                    place.store(self.value(value))
            case t.Tally(value):
                amount = self.value(value)
                self.total += amount
            case t.If(condition, then, otherwise):
                return self.run(then if self.value(condition) else otherwise)
            case t.Block(body):
                return self.run(body)
            case t.Loop():
                return self.loop(node)
            case t.Switch():
                return self.switch(node)
            case t.Jump(word, value):
                self.returned = value and self.value(value)
                return word
            case _:
                self.value(node)
        return None

    def loop(self, node):
        if node.start:
            self.execute(node.start)
        for _ in range(MOST_TRIPS):
            if node.condition and not self.value(node.condition):
                return None
            jump = self.run(node.body)
            if jump in ("break", "return"):
                return jump if jump == "return" else None
            self.run(node.continuing)
            if node.until and self.value(node.until):
                return None
        raise AssertionError("the loop doesn't end")

    def switch(self, node):
        starts = {
            label and label.value: at for at, case in enumerate(node.cases) for label in case.labels
        }
        for case in node.cases[starts.get(self.value(node.selector), starts[None]) :]:
            jump = self.run(case.body)
            if jump or not case.falls:
                return None if jump == "break" else jump
        return None


def evaluate(program):
    invocations = [Invocation(program, id) for id in range(t.GROUPS * program.size)]
    for each in invocations:
        each.run(program.functions[-1].body)
    return Outcome(
        [each.places[t.TRACE].load() for each in invocations],
        sum(each.total for each in invocations) & MASK,
        [each.places[program.cell].load() for each in invocations],
    )
