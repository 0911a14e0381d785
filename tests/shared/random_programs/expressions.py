"""Random expressions of a given type, whose values the language defines.

Every float that is stored or passed on is a multiple of a quarter, at most 255 in size.
"""

from dataclasses import dataclass, replace

from . import tree as t
from .tree import BOOL, F32, I32, U32, Literal, Operation, Part

EDGES = {
    "u32": [0, 1, 2, 3, 7, 16, 31, 32, 100, 2**31, 0x9E3779B9, 2**32 - 1],
    "i32": [0, 1, -1, 2, -2, 3, -5, 7, 32, -100, 0x12345679, 2**31 - 1, -(2**31)],
}
HEAVIEST = 6  # Devices inline every call, so the calls in a function are rationed.


@dataclass(frozen=True)
class Context:
    depth: int
    stage: int = t.RUN_TIME
    effects: bool = False
    """Whether a side effect here has a defined order."""


class Expressions:
    def __init__(self, random, language, features):
        self.random, self.features, self.glsl = random, features, language == "glsl"
        self.pick = random.choice
        self.visible, self.functions, self.types = [], [], []
        self.function = t.Function("", [], None)

    def chance(self, probability, feature=None):
        return self.random.random() < probability and (not feature or feature in self.features)

    def value(self, type):
        if type.parts:
            return tuple(map(self.value, type.parts))
        if type == BOOL:
            return self.chance(0.5)
        if type == F32:
            return self.random.randint(-80, 80) / self.pick([1, 4])
        if self.chance(0.6):
            return self.pick(EDGES[type.kind])
        return self.random.getrandbits(32) - 2**31 * (type == I32)

    def inner(self, context, ordered=False):
        """WGSL evaluates all operands from left to right, and GLSL only some."""
        effects = context.effects and (ordered or not self.glsl)
        return Context(max(context.depth - self.pick([1, 1, 2]), 0), context.stage, effects)

    def builds_in(self, context):
        """Whether built-in functions may be called. GLSL has few operations on its overrides."""
        return not (self.glsl and context.stage == t.OVERRIDE)

    def expression(self, type, context):
        if context.depth and context.effects and self.chance(0.3) and (x := self.effect(type)):
            return x
        if not context.depth or self.chance(0.1):
            return self.leaf(type, context)
        inner = self.inner(context)
        if self.glsl and self.chance(0.08) and (self.builds_in(context) or not type.parts):
            inner = self.inner(context, ordered=True)
            return self.operation(type, "?", inner, BOOL, type, type)
        if type.parts and (type.kind != "vector" or self.chance(0.3)):
            return self.construct(type, inner) if self.chance(0.6) else self.leaf(type, context)
        if self.chance(0.08) and self.builds_in(context):
            return self.folded(self.operation(type, "select", inner, type, type, type.of(BOOL)))
        if self.chance(0.08):
            wide = t.vector(type.scalar, self.random.randint(2, 4))
            return self.swizzle(self.expression(wide, inner), type)
        if type.scalar == BOOL:
            return self.logic(type, context)
        return self.real(type, inner) if type.scalar == F32 else self.integer(type, inner)

    def operation(self, type, name, context, *operands):
        return Operation(type, name, tuple(self.expression(each, context) for each in operands))

    def leaf(self, type, context):
        found = self.chance(0.9) and self.access(type, context, lambda variable: True)
        if found:
            return found
        if context.stage < t.RUN_TIME or type.scalars > 4 or self.chance(0.3):
            return Literal(type, self.value(type))
        if type.parts:
            return self.construct(type, context)
        word = self.word()
        if type == BOOL:
            return Operation(BOOL, "<", (self.masked(word, 7), Literal(U32, 4)))
        return Operation(type, "convert", (self.masked(word, 255) if type == F32 else word,))

    def word(self):
        """A u32 that no compiler knows."""
        if self.chance(0.5):
            return self.pick([t.ID, t.LANE, t.GROUP, t.SEED, t.TRACE, t.TRACE])
        offset = self.pick([Literal(U32, self.random.randrange(8)), self.masked(t.TRACE, 7)])
        return Operation(U32, "fetch", (Operation(U32, "+", (t.ID, offset)),))

    def access(self, type, context, allowed, *, components=True, distinct=False):
        """A part of some variable. With `distinct`, a swizzle names no component twice."""

        def holds(outer):
            if outer.kind == "vector" and outer != type:
                wide_enough = not distinct or outer.width >= type.width
                return components and outer.scalar == type.scalar and wide_enough
            return outer == type or any(map(holds, dict.fromkeys(outer.parts)))

        visible = (each for each in self.visible if each.stage <= context.stage and allowed(each))
        found = [each for each in visible if holds(each.type)]
        if not found:
            return None
        node = self.pick(found + found[-3:] * 2)  # Mostly the nearest.
        self.function.touches.add(node.root)
        while node.type != type:
            outer = node.type
            if outer.kind == "vector" and type.parts:
                return self.swizzle(node, type, distinct)
            index = self.pick([at for at, part in enumerate(outer.parts) if holds(part)])
            part = outer.parts[index]
            if outer.kind != "struct" and self.builds_in(context) and self.chance(0.4, "indexes"):
                index = self.index(outer.width, context)
            node = Part(part, node, index)
        return node

    def index(self, length, context):
        nested = context.depth and self.chance(0.5)
        if nested or context.stage < t.RUN_TIME:
            value = self.expression(U32, self.inner(context)) if nested else Literal(U32, 5)
        else:
            value = self.word()
        index = Operation(U32, "%", (value, Literal(U32, length)))
        return Operation(I32, "convert", (index,)) if self.chance(0.2) else index

    def swizzle(self, base, type, distinct=False):
        choose = self.random.sample if distinct else self.random.choices
        index = choose(range(base.type.width), k=type.width)
        return Part(type, base, tuple(index) if type.parts else index[0])

    def construct(self, type, context):
        if not self.glsl and self.chance(0.1, "zero values"):
            return Operation(type, "construct", ())
        parts = type.parts
        if type.kind == "vector" and self.chance(0.5):
            split = self.random.randrange(1, type.width)
            halves = (t.vector(type.scalar, split), t.vector(type.scalar, type.width - split))
            parts = self.pick([halves, parts[:1]])
        if type.scalars > 4:
            context = replace(context, depth=min(context.depth, 1) * self.chance(0.3))
        return self.operation(type, "construct", context, *parts)

    def effect(self, type):
        if self.glsl and type.scalar in (I32, U32) and self.chance(0.4):
            place = self.place(type)
            return place and t.Step(place, self.pick([1, -1]), self.chance(0.5))
        found = [each for each in self.functions if each.result and type in each.result.inside]
        node = found and self.call(self.pick(found))
        while node and node.type != type:
            parts = node.type.parts
            index = self.pick([at for at, part in enumerate(parts) if type in part.inside])
            node = Part(parts[index], node, index)
        return node

    def place(self, type, context=Context(1), allowed=lambda variable: True, whole=False):
        """Something to write to. If `whole`, not a component, to which no pointer can point."""
        components = not whole and (not type.parts or "swizzle stores" in self.features)
        return self.access(
            type,
            context,
            lambda variable: variable.writable and allowed(variable),
            components=components,
            distinct=True,
        )

    def call(self, function, effects=True, rationed=True):
        if rationed and self.function.weight + function.weight > HEAVIEST:
            return None
        self.function.weight += function.weight
        args, taken = [], set() if self.glsl else set(function.touches)
        for parameter in function.parameters:
            if parameter.form in ("var", "let"):
                args.append(self.expression(parameter.type, Context(1, effects=effects)))
                continue
            # GLSL doesn't say if an `inout` is read before or after the arguments that follow it.
            effects = effects and not self.glsl

            def allowed(variable, parameter=parameter):
                whole = variable.type == parameter.type and not variable.target
                fits = whole or "pointers to parts" in self.features
                return variable.root not in taken and (
                    self.glsl or (fits and variable.space == parameter.space)
                )

            place = self.place(parameter.type, Context(1, effects=effects), allowed, not self.glsl)
            if not place:
                self.function.weight -= function.weight
                return None
            taken.add(place.root)
            args.append(place)
        self.function.touches |= function.touches
        self.function.calls.add(function)
        return t.Call(function, tuple(args))

    def constant(self, type, value):
        return Literal(type, (value,) * type.width if type.parts else value)

    def combined(self, node, name, value):
        """`node` with a constant, in an operation that keeps its type."""
        if name in ("<<", ">>"):
            return Operation(node.type, name, (node, self.constant(node.type.of(U32), value)))
        return Operation(node.type, name, (node, self.constant(node.type, value)))

    def masked(self, node, mask):
        return self.combined(node, "&", mask)

    def right(self, type, name, context):
        """The right operand of an operator on integers, whatever the left one is."""
        if name in ("<<", ">>"):
            type = type.of(self.pick([I32, U32]) if self.glsl else U32)
        elif (self.glsl or name in "+-*/%") and self.chance(0.3):
            type = type.scalar
        if name in "+-*&|^" and not type.parts and self.chance(0.25):
            return Literal(type, self.value(type), bare=True)
        if name in "+-*&|^" and self.glsl and type.scalar == U32 and self.chance(0.3):
            return self.operation(type, "implicit", context, type.of(I32))
        node = self.expression(type, context)
        # WGSL defines every divisor and shift, but refuses the odd ones if they are constants.
        any_value = not self.glsl and node.stage == t.RUN_TIME and self.chance(0.5)
        if type.parts and "vector divisors and shifts" not in self.features:
            any_value = False
        if name in "+-*&|^" or any_value:
            return node
        if name in ("<<", ">>"):
            return self.masked(node, 31)
        if type.scalar == I32 and (name == "/" or not self.glsl):
            return self.combined(self.masked(self.combined(node, ">>", 25), -4), "|", 2)
        return self.combined(self.masked(node, self.pick([7, 255, 2**30 - 1])), "+", 1)

    def integer(self, type, context):
        roll, other = self.random.random(), type.of(U32 if type.scalar == I32 else I32)
        if roll < 0.6:
            name = self.pick(["+", "+", "-", "-", "*", "*", "/", "%", "&", "|", "^", "<<", ">>"])
            left, right = self.expression(type, context), self.right(type, name, context)
            if name == "%" and self.glsl and type.scalar == I32:
                left = self.masked(left, 2**31 - 1)
            if name == "<<" and not self.glsl and max(left.stage, right.stage) < t.RUN_TIME:
                left, right = self.masked(left, 0xFFFF), self.masked(right, 15)
            return Operation(type, name, (left, right))
        if roll < 0.66:
            name = "negate" if (self.glsl or type.scalar == I32) and self.chance(0.5) else "~"
            return self.operation(type, name, context, type)
        if roll < 0.76 or not self.builds_in(context):
            if not self.glsl and self.chance(0.3):
                return self.folded(self.operation(type, "bitcast", context, other))
            return self.operation(type, "convert", context, self.pick([other, type.of(BOOL)]))
        if roll < 0.86:
            real = self.expression(type.of(F32), context)
            if type.scalar == U32 and not self.glsl and real.stage == t.RUN_TIME:
                return Operation(type, "saturate", (real,))
            real = Operation(real.type, "abs", (real,)) if type.scalar == U32 else real
            return Operation(type, "convert", (real,))
        return self.folded(self.built_in(type, context))

    def folded(self, node):
        """A call of a built-in function, or a literal if that mustn't be a constant expression."""
        if node.stage == t.RUN_TIME or "constant built-ins" in self.features:
            return node
        return Literal(node.type, self.value(node.type))

    def built_in(self, type, context):
        unary = ["countOneBits", "reverseBits", "firstLeadingBit", "firstTrailingBit"]
        unary += ["abs", "sign"] * (type.scalar == I32)
        name = self.pick([*unary, "min", "max", "min", "max", "extractBits", "insertBits", "dot"])
        if name == "dot" and not (self.glsl or type.parts):
            wide = t.vector(type, self.random.randint(2, 4))
            return self.operation(type, name, context, wide, wide)
        if name in unary:
            return self.operation(type, name, context, type)
        if name not in ("extractBits", "insertBits"):
            return self.operation(type, name.replace("dot", "min"), context, type, type)
        args = [self.expression(type, context) for _ in range(1 + (name == "insertBits"))]
        args += [self.masked(self.leaf(I32 if self.glsl else U32, context), 15) for _ in range(2)]
        unsigned = name == "extractBits" and type.scalar == U32
        return Operation(type, "extractUnsigned" if unsigned else name, tuple(args))

    def real(self, type, context):
        if not self.builds_in(context):
            return self.leaf(type, context)
        roll = self.random.random()
        if roll < 0.25:
            whole = self.expression(type.of(self.pick([I32, U32])), context)
            return Operation(type, "convert", (self.combined(whole, ">>", 24),))
        if roll < 0.45:
            name = self.pick(["negate", "abs", "sign", "floor", "ceil", "trunc", "round", "fract"])
            return self.operation(type, name, context, type)
        if roll < 0.55:
            return self.operation(type, self.pick(["min", "max", "step"]), context, type, type)
        name = self.pick(["+", "-", "+", "-", "*", "*", "fma", "dot"])
        if name == "fma":
            node = self.folded(self.operation(type, name, context, type, type, type))
        elif name == "dot" and not type.parts:
            wide = t.vector(F32, self.random.randint(2, 4))
            node = self.folded(self.operation(type, name, context, wide, wide))
        else:
            left, other = self.expression(type, context), self.pick([type, F32])
            if self.glsl and self.chance(0.3):
                whole = self.combined(self.expression(other.of(I32), context), ">>", 26)
                right = Operation(other, "implicit", (whole,))
            else:
                right = self.expression(other, context)
            node = Operation(type, name.replace("dot", "*"), (left, right))
        if name not in "+-":
            node = self.combined(Operation(type, "floor", (node,)), "*", 0.25)
        limits = (self.constant(type, -255.0), self.constant(type, 255.0))
        return Operation(type, "clamp", (node, *limits))

    def logic(self, type, context):
        roll, inner, free = self.random.random(), self.inner(context), self.builds_in(context)
        if type.parts and not free:
            return self.construct(type, inner)
        if roll < 0.25 and not type.parts:
            name = self.pick(["&&", "||"])
            return self.operation(type, name, self.inner(context, ordered=True), BOOL, BOOL)
        if roll < 0.32:
            return self.operation(type, "!", inner, type)
        if roll < 0.4 and not (self.glsl and type.parts):
            name = self.pick(["^^", "=="] if self.glsl else ["&", "|", "!="])
            return self.folded(self.operation(type, name, inner, type, type))
        if roll < 0.47 and not type.parts and free:
            wide = t.vector(BOOL, self.random.randint(2, 4))
            return self.operation(type, self.pick(["any", "all"]), inner, wide)
        if roll < 0.54 and not type.parts and self.glsl and free:
            other = self.pick(self.types)
            return Operation(type, "same", (self.leaf(other, inner), self.leaf(other, inner)))
        operand = type.of(self.pick([I32, U32, F32] if free else [I32, U32]))
        if roll < 0.65 and operand.scalar != F32:
            bit = self.masked(self.expression(operand, inner), self.pick([1, 2, 4]))
            return Operation(type, "convert", (bit,))
        name = self.pick(["<", "<=", ">", ">=", "<", ">", "==", "!="])
        return self.operation(type, name, inner, operand, operand)
