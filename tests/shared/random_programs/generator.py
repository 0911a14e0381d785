"""A whole random program: its types, constants, memory and functions."""

import random

from . import tree as t
from .expressions import Context
from .layout import layout
from .statements import Statements
from .tree import BOOL, F32, I32, U32, Literal

# Each program has only some of these. One feature can hide another's fault: workgroup memory, for
# one, keeps WGSL from going to wgpu as it is written.
FEATURES = {
    "indexes": 0.7,
    "bare variables": 0.7,
    "zero values": 0.6,
    "vector divisors and shifts": 0.7,  # Of any value, not only of those that GLSL defines.
    "side effects": 0.7,
    "swizzle stores": 0.5,
    "workgroup memory": 0.3,
    "constant built-ins": 0.8,
    "overrides": 0.5,
    "pointers": 0.8,
    "pointers to parts": 0.8,
    "pointers to shared memory": 0.6,
    "layout attributes": 0.4,
    "nested uniforms": 0.5,
    "bools in buffers": 0.5,
    "functions that end in loops": 0.5,
}
SIZES = (3, 5, 4, 35, 7, 2, 6, 8, 5, 24, 3, 4, 9, 6, 5, 64)  # Whole subgroups, and ragged ones.


def generate(language, seed, without=(), statements=8):
    """The same arguments always give the same program."""
    source = random.Random(f"{language} {seed}")
    features = {name for name, share in FEATURES.items() if source.random() < share}
    program = t.Program(language, SIZES[seed % len(SIZES)])
    Generator(source, program, features - set(without)).fill(statements)
    return program


class Generator(Statements):
    def __init__(self, random, program, features):
        super().__init__(random, program.language, features)
        self.program, self.functions = program, program.functions

    def fill(self, statements):
        self.memory()
        self.constants()
        for _ in range(self.random.randint(1, 2)):
            type = self.pick([self.any_type(), self.pick(self.types), self.program.cell.type])
            variable = t.Variable(type, self.name("g"), "var", "private", writable=True)
            given = self.glsl or self.chance(0.6)
            stage = t.CONSTANT if self.glsl else self.pick([t.CONSTANT, t.OVERRIDE])
            self.declare(variable, given and self.expression(variable.type, Context(1, stage)))
        for _ in range(self.random.randint(1, 2)):
            self.helper(self.random.randint(1, statements // 2))
        self.entry(statements)

    def declare(self, variable, value):
        self.program.declarations.append(t.Declare(variable, value or None))
        self.visible.append(variable)

    def new_type(self, depth, scalars):
        roll = self.random.random()
        if depth and roll < 0.25:
            return t.Type("array", (self.new_type(depth - 1, scalars),) * self.random.randint(2, 3))
        if depth and roll < 0.45:
            return self.struct(depth - 1, scalars)
        if depth and roll < 0.5:
            return t.Type("matrix", (t.vector(F32, self.random.randint(2, 3)),) * 2)
        return t.vector(self.pick(scalars), self.pick([1, 1, 1, 2, 3, 4]))

    def struct(self, depth, scalars, attributes=True):
        known = len(self.program.structs)
        parts = [self.new_type(depth, scalars) for _ in range(self.random.randint(2, 3))]
        if sum(part.scalars for part in parts) > 12:
            del self.program.structs[known:]
            return self.struct(depth, scalars, attributes)
        chosen = []
        for part in parts:
            align, size, _ = layout(part, False)
            odd = attributes and not self.glsl and self.chance(0.4, "layout attributes")
            choices = [(2 * align, 0), (max(align, 32), 0), (0, size + 12)]
            chosen.append(self.pick(choices) if odd else (0, 0))
        type = t.Type("struct", tuple(parts), self.name("S"), tuple(chosen))
        self.program.structs.append(type)
        return type

    def memory(self):
        program, count = self.program, t.GROUPS * self.program.size
        stored = [I32, U32, F32] + [BOOL] * (self.glsl and "bools in buffers" in self.features)
        cell = self.struct(2, stored)
        nested = "nested uniforms" in self.features
        given = self.struct(int(nested), stored, attributes=nested)
        if nested and self.chance(0.5):
            given = self.pick([each for each in cell.inside if each.kind == "struct"])
        local = self.struct(1, [I32, U32, F32, BOOL])
        loose = [self.new_type(1, [I32, U32, F32, BOOL]) for _ in range(2)]
        self.types = [*cell.inside, *given.inside, *local.inside, *loose * 2]
        program.data = [self.value(U32) for _ in range(count + 8)]
        program.cell = t.Variable(cell, "cells[id]", "var", "storage", writable=True)
        program.cells = [self.value(cell) for _ in range(count)]
        program.uniform = t.Variable(given, "given", "var", "uniform")
        program.given = self.value(given)
        self.visible += [t.ID, t.TRACE, program.uniform, program.cell]
        if "workgroup memory" in self.features:
            type = self.pick(self.types)
            program.tile = t.Variable(type, "tile[lane]", "var", "workgroup", writable=True)
            self.visible.append(program.tile)

    def constants(self):
        for _ in range(self.random.randint(0, 2)):
            variable = t.Variable(self.any_type(), self.name("C"), "const", stage=t.CONSTANT)
            self.declare(variable, self.expression(variable.type, Context(3, t.CONSTANT)))
        if "overrides" not in self.features:
            return
        for _ in range(self.random.randint(1, 3)):
            type = self.pick([I32, U32, I32, U32, F32, BOOL])
            variable = t.Variable(type, self.name("K"), "override", stage=t.OVERRIDE)
            is_set = self.chance(0.5)
            if is_set:
                self.program.overrides[variable.name] = self.value(type)
            has_default = self.glsl or not is_set or self.chance(0.7)
            self.declare(variable, has_default and Literal(type, self.value(type)))
        type = t.vector(self.pick([I32, U32, BOOL]), self.pick([1, 1, 2, 3]) if self.glsl else 1)
        form = "const" if self.glsl else "override"
        variable = t.Variable(type, self.name("D"), form, stage=t.OVERRIDE)
        self.declare(variable, self.expression(type, Context(3, t.OVERRIDE)))

    def parameter(self):
        type, name = self.any_type(), self.name("p")
        if not self.chance(0.6, "pointers"):
            form = self.pick(["var", "let"]) if self.glsl else "let"
            return t.Variable(type, name, form, writable=form == "var")
        if self.glsl:
            return t.Variable(type, name, self.pick(["inout", "inout", "out"]), writable=True)
        spaces = [
            "private",
            *["storage", "workgroup"] * self.chance(1, "pointers to shared memory"),
        ]
        targets = [each for each in self.visible if each.writable and each.space in spaces]
        if not targets or self.chance(0.5):
            return t.Variable(type, name, "pointer", writable=True)
        target = self.pick(targets)
        # WGSL forbids a function to name what one of its pointers points into.
        self.visible.remove(target)
        type = target.type
        while type.parts and type.kind != "vector" and self.chance(0.6):
            type = self.pick(type.parts)
        return t.Variable(type, name, "pointer", target.space, writable=True)

    def helper(self, statements):
        with self.scope():
            parameters = [self.parameter() for _ in range(self.random.randint(1, 3))]
            result = self.pick([None, I32, U32, U32, BOOL, self.any_type(), self.any_type()])
            function = self.function = t.Function(self.name("f"), parameters, result)
            self.budget, body = statements, function.body
            self.visible += [each for each in parameters if each.form != "out"]
            for each in parameters:
                if each.form == "out":
                    body.append(t.Assign(each, self.expression(each.type, Context(1))))
                    self.visible.append(each)
                elif each.writable:
                    body.append(self.assignment(each))
            if not any(each.writable for each in self.visible):
                body += self.declaration(type=U32)
            body += self.block(0, ("return",))
            if self.chance(0.4, "functions that end in loops"):
                body += self.loop(2, ("return",), last=True)
            elif result and self.chance(0.2):
                body.append(t.If(self.condition(), [self.jump("return")], [self.jump("return")]))
            elif result:
                body.append(self.jump("return"))
        self.functions.append(function)

    def entry(self, statements):
        program = self.program
        function = self.function = t.Function("run", [], None)
        self.budget, body = statements, function.body
        if self.glsl and program.tile:
            type = program.tile.type
            body.append(t.Assign(program.tile, Literal(type, self.value(type))))
        for helper in self.functions:
            for each in helper.parameters:
                if each.form not in ("var", "let") and each.space == "function":
                    holders = [type for type in self.types if each.type in type.parts]
                    holders = [type for type in holders if self.glsl or type.kind != "vector"]
                    holders += [t.Type("array", (each.type,) * 2), each.type]
                    parts = self.glsl or "pointers to parts" in self.features
                    body += self.declaration(type=self.pick(holders) if parts else each.type)
        body += self.block(0, ("return",))
        for helper in reversed(self.functions):
            if not any(helper in each.calls for each in [function, *self.functions]):
                body += self.invocation(self.call(helper, effects=False, rationed=False))
        body += [self.mark(each) for each in self.visible if self.is_unseen(each)]
        self.functions.append(function)

    def is_unseen(self, variable):
        changes = variable.writable or variable.name[0] in "rDC"
        return changes and variable is not self.program.cell
