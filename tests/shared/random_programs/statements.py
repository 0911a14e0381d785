"""Random statements. Every loop ends, and what they compute finds its way into `trace`."""

import itertools
from contextlib import contextmanager

from . import tree as t
from .expressions import Context, Expressions
from .tree import BOOL, F32, I32, U32, Literal, Operation

DEEPEST = 3


def leaves(node):
    if not node.type.parts:
        yield node
    for at, part in enumerate(node.type.parts):
        yield from leaves(t.Part(part, node, at))


class Statements(Expressions):
    def __init__(self, random, language, features):
        super().__init__(random, language, features)
        self.numbers = itertools.count()
        self.budget = 0  # The statements that this function may still have.

    def name(self, letter):
        name = f"{letter}{next(self.numbers)}"
        return f"{name}_" if name in ("f16", "f32", "f64") else name

    def any_type(self):
        return self.pick([self.pick([I32, U32, I32, U32, F32, BOOL]), self.pick(self.types)])

    def full(self, type, depth=2):
        """An expression that is the only one in its statement."""
        return self.expression(type, Context(depth, effects=self.chance(0.5, "side effects")))

    @contextmanager
    def scope(self):
        outer = list(self.visible)
        yield
        self.visible = outer

    def block(self, depth, jumps, first=(), shadows=False):
        """`jumps` holds the words that may leave it."""
        with self.scope():
            outer, body = list(self.visible), [*first]
            if self.chance(0.7 if "continue" in jumps else 0.3):
                body += self.declaration(shadows)
            for _ in range(self.random.randint(1, 2) if depth else self.budget):
                if self.budget > 0 or not body:
                    body += self.statement(depth, jumps)
            declared = [each for each in self.visible if each not in outer]
            return body + [self.mark(each) for each in declared or [self.word()]]

    def statement(self, depth, jumps):
        self.budget -= 1
        roll = self.random.random()
        if depth < DEEPEST and self.budget > 0 and roll < 0.45 - 0.08 * depth:
            nested = self.pick([self.branch, self.branch, *[self.loop] * 3, self.switch])
            return nested(depth + 1, jumps)
        if depth and jumps and self.chance(0.3 + 0.2 * ("continue" in jumps)):
            return self.leave(jumps)
        if self.functions and self.chance(0.2):
            return self.invocation(self.call(self.pick(self.functions)))
        if self.chance(0.05):
            return [t.Tally(self.expression(U32, Context(2)))]
        return self.declaration() if self.chance(0.25) else [self.assignment()]

    def mark(self, node):
        """Mixes some of the scalars of a value into the trace."""
        value = Operation(U32, "*", (t.TRACE, Literal(U32, 31)))
        for leaf in self.random.sample(list(leaves(node)), min(node.type.scalars, 3)):
            scalar = leaf.type
            if scalar == F32:
                leaf = Operation(I32, "convert", (self.combined(leaf, "*", 4.0),))
            leaf = leaf if scalar == U32 else Operation(U32, "convert", (leaf,))
            value = Operation(U32, "+", (value, leaf))
        return t.Assign(t.TRACE, value)

    def invocation(self, call):
        if call and call.type:
            variable = t.Variable(call.type, self.name("r"), "let")
            self.visible.append(variable)
            return [t.Declare(variable, call)]
        return [call] if call else []

    def declaration(self, shadows=False, type=None):
        form = "var" if type else self.pick(["var"] * 5 + ["let", "const", "pointer"])
        type = type or self.any_type()
        variable = t.Variable(type, self.name("v"), form)
        if form == "pointer":
            value = not self.glsl and self.place(type, whole=True)
            if not value:
                return self.declaration(shadows, type)
            variable.target, variable.space = value.root, value.root.space
        elif form == "const":
            variable.stage = t.CONSTANT
            value = self.expression(type, Context(2, t.CONSTANT))
        else:
            value = (
                None if form == "var" and self.chance(0.4, "bare variables") else self.full(type)
            )
            if self.glsl and form == "let":
                variable.stage = max(value.stage, t.RUN_TIME)
        variable.writable = form in ("var", "pointer")
        hidden = [each for each in self.visible if each.name[0] == "v"]
        if shadows and hidden and self.chance(0.3):
            variable.name = self.pick(hidden).name
            self.visible = [each for each in self.visible if each.name != variable.name]
        body = [t.Declare(variable, value, typed=not value or self.chance(0.5))]
        if self.glsl and not value:
            body.append(t.Assign(variable, self.full(type)))
        self.visible.append(variable)
        if variable.writable and self.chance(0.7):
            body.append(self.assignment(variable))
        return body

    def assignment(self, variable=None):
        variable = variable or self.pick([each for each in self.visible if each.writable])
        type = self.pick(variable.type.inside)
        if type.kind == "vector" and self.chance(0.5, "swizzle stores"):
            type = t.vector(type.scalar, self.random.randint(2, type.width))
        effects = self.chance(0.5, "side effects")
        context = Context(2, effects=effects and not self.glsl)
        place = self.place(type, context, lambda each: each is variable)
        if type.scalar in (I32, U32) and self.chance(0.6):
            if not type.parts and self.chance(0.2):
                return t.Step(place, self.pick([1, -1]))
            name = self.pick(["+", "+", "+", "-", "-", "*", "^", "^", "|", "&", "/", ">>", "<<"])
            name = "%" if self.chance(0.1) and not (self.glsl and type.scalar == I32) else name
            return t.Assign(place, self.right(type, name, context), name)
        if place is variable:
            context = Context(3, effects=effects)
        return t.Assign(place, self.expression(type, context))

    def condition(self):
        """One that is seldom the same everywhere, or little of the program would run."""
        for _ in range(3):
            if (node := self.full(BOOL)).stage > t.CONSTANT:
                break
        return node

    def jump(self, word):
        result = self.function.result
        return t.Jump(word, self.full(result, 1) if word == "return" and result else None)

    def leave(self, jumps):
        weights = [{"return": 1, "break": 2, "continue": 4}[word] for word in jumps]
        jump = self.jump(*self.random.choices(jumps, weights))
        few = Operation(BOOL, "==", (self.combined(self.word(), "%", 3), Literal(U32, 1)))
        if self.chance(0.3):
            few = Operation(BOOL, "&&", (few, self.condition()))
        return [t.If(few, [jump])]

    def arm(self, depth, jumps):
        body = self.block(depth, jumps, shadows=True)
        ends = [word for word in jumps if word != "return"]
        return [*body, self.jump(self.pick(ends))] if ends and self.chance(0.15) else body

    def branch(self, depth, jumps):
        if self.chance(0.08):
            return [t.Block(self.block(depth, jumps, shadows=True))]
        node = t.If(self.condition(), self.arm(depth, jumps))
        if self.budget > 0 and self.chance(0.5):
            chained = self.chance(0.3)
            node.otherwise = self.branch(depth, jumps) if chained else self.arm(depth, jumps)
        return [node]

    def switch(self, depth, jumps):
        type = self.pick([I32, U32])
        mixed = Operation(U32, "^", (self.word(), self.expression(U32, Context(1))))
        selector, values = self.combined(mixed, "%", 5), range(5)
        if type == I32:
            selector = self.combined(Operation(I32, "convert", (selector,)), "-", 2)
            values = range(-2, 3)
        labels = [None, *(Literal(type, each) for each in self.random.sample(values, 3))]
        self.random.shuffle(labels)
        cuts = [0, *sorted(self.random.sample([1, 2, 3], self.random.randint(1, 2))), 4]
        inside = (*(word for word in jumps if word != "break"), "break")
        cases = [
            t.Case(labels[a:b], self.arm(depth, inside), self.glsl and self.chance(0.35))
            for a, b in itertools.pairwise(cuts)
        ]
        return [t.Switch(selector, cases)]

    def loop(self, depth, jumps, last=False):
        """If `last`, only a return leaves it, so a function may end with it."""
        type = self.pick([I32, U32])
        limit = t.Variable(type, self.name("n"), "let")
        trips = Operation(type, "convert", (self.combined(self.word(), "%", 4),))
        before = [t.Declare(limit, Literal(type, 3) if self.chance(0.25) else trips)]
        counter = t.Variable(type, self.name("k"), "var")
        bare = not self.glsl and self.chance(0.5, "bare variables")
        start = t.Declare(counter, None if bare else Literal(type, 0))
        step = self.pick([t.Step(counter, 1), t.Assign(counter, Literal(type, 1), "+")])
        more, done = (Operation(BOOL, name, (counter, limit)) for name in ("<", ">="))
        inside = (
            *(word for word in jumps if word == "return"),
            "continue",
            *["break"] * (not last),
        )
        form = "endless" if last else self.pick(["for", "for", "while", "endless", "tested last"])
        with self.scope():
            self.visible.append(counter)
            if form in ("for", "while") and self.chance(0.2):
                more = Operation(BOOL, "&&", (more, self.condition()))
            if form == "for":
                steps = [step, self.assignment()] if self.glsl and self.chance(0.3) else [step]
                return [*before, t.Loop("for", self.block(depth, inside), start, more, steps)]
            if form == "while":
                loop = t.Loop("while", self.block(depth, inside, [step]), condition=more)
            elif form == "endless":
                first = [t.If(done, [self.jump("return" if last else "break")]), step]
                loop = t.Loop(self.pick(["loop", "for"]), self.block(depth, inside, first))
            elif self.glsl:
                loop = t.Loop("loop", self.block(depth, inside, [step]), until=done)
            else:
                first = self.declaration()  # `continuing` sees what no `continue` can skip.
                body = self.block(depth, inside, first)
                continuing = self.block(max(depth, DEEPEST - 1), (), [step])
                loop = t.Loop("loop", body, continuing=continuing, until=done)
        return [*before, start, loop]
