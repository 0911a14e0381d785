"""Counted loops: those whose counters step evenly toward a limit."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from scry._compiler.ir import fold
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Op, Space, Type

_ORDERS = {Op.ULT, Op.ULE, Op.SLT, Op.SLE}


@dataclass(frozen=True)
class Test:
    """A loop ends, if it hasn't yet, when `counter` no longer lies before `limit`."""

    counter: n.Value
    limit: n.Value
    rising: bool
    signed: bool
    inclusive: bool
    statement: n.If

    @property
    def exits_if_true(self) -> bool:
        return _exit(self.statement.then) is not None

    @property
    def flip(self) -> int:
        """With these bits of both inverted, the test is an unsigned one of a rising counter."""
        return (self.signed << 31) ^ (0 if self.rising else Type.I32.mask)


@dataclass(frozen=True)
class Counted:
    """A loop in which some I32 values change by the same amount at each iteration."""

    loop: n.Loop
    test: Test
    params: dict[n.Value, tuple[n.Value, n.Value]]
    """Each parameter that does so, with its initial and its next value."""
    recipe: tuple[n.Compute | n.Load, ...]
    """What computes all such values. It may be run anywhere."""
    indices: tuple[tuple[n.Index, Space, bool], ...]
    """The indices among them, and whether each is still used when the test fails."""
    linear: frozenset[n.Value]
    """Those of the values that aren't constant."""


def recognize(loop: n.Loop, constant: Collection[n.Region]) -> Counted | None:
    """`constant` holds the regions that nothing changes while the kernel runs."""
    statements = list(n.walk(loop.body))
    changing = set(loop.params)
    definitions: dict[n.Value, n.Compute] = {}
    for s in statements:
        if isinstance(s, n.Compute):
            definitions[s.result] = s
        pure = isinstance(s, n.Compute) or (
            isinstance(s, n.Load) and not s.volatile and s.address.region in constant
        )
        if not pure or not changing.isdisjoint(n.operands(s)):
            changing.update(s.params if isinstance(s, n.Loop) else n.results(s))

    params = {
        param: (initial, following)
        for param, initial, following in zip(loop.params, loop.initial, loop.next, strict=False)
        if param.type is Type.I32 and _is_step(definitions.get(following), param, changing)
    }
    linear = set(params)
    for s in definitions.values():
        moving = [arg for arg in s.args if arg in changing]
        scaled = len(moving) == 1 and (s.op is Op.MUL or (s.op is Op.SHL and s.args[0] in moving))
        if moving and linear.issuperset(moving) and (scaled or s.op in (Op.ADD, Op.SUB)):
            linear.add(s.result)

    tests = (_test(s, definitions, linear, changing) for s in loop.body if isinstance(s, n.If))
    test = next((test for test in tests if test and _leaves(test.statement, statements)), None)
    if test is None:
        return None
    unknown = changing - linear
    leaving = test.statement.then if test.exits_if_true else test.statement.otherwise
    in_last_trip = {*statements[: statements.index(test.statement)], *leaving}
    indices = tuple(
        (index, s.address.region.space, s in in_last_trip)
        for s in statements
        if isinstance(s, n.Access)
        for index in s.address.indices
        if index.value not in unknown
    )
    needed = {test.counter, test.limit, *(following for _, following in params.values())}
    needed.update(value for index, _, _ in indices for value in (index.value, index.length))
    recipe = []
    for s in reversed(statements):
        if isinstance(s, n.Compute | n.Load) and not needed.isdisjoint(n.results(s)):
            recipe.append(s)
            needed.update(n.operands(s))
    return Counted(loop, test, params, tuple(reversed(recipe)), indices, frozenset(linear))


def _is_step(s: n.Compute | None, param: n.Value, changing: set[n.Value]) -> bool:
    if s is None or [arg for arg in s.args if arg in changing] != [param]:
        return False
    return s.op is Op.ADD or (s.op is Op.SUB and s.args[0] is param)


def _test(
    s: n.If, definitions: dict[n.Value, n.Compute], linear: set[n.Value], changing: set[n.Value]
) -> Test | None:
    comparison = definitions.get(s.condition)
    if comparison is None or comparison.op not in _ORDERS:
        return None
    low, high = comparison.args
    inclusive = comparison.op in (Op.ULE, Op.SLE)
    if _exit(s.then):  # The loop goes on while the comparison fails.
        low, high, inclusive = high, low, not inclusive
    counter, limit = (low, high) if low in linear else (high, low)
    if counter not in linear or limit in changing:
        return None
    return Test(counter, limit, counter is low, comparison.op in (Op.SLT, Op.SLE), inclusive, s)


def _exit(body: n.Body) -> n.Exit | None:
    """The exit that every lane takes which runs this body."""
    straight = not any(n.bodies(statement) for statement in body)
    return body[-1] if body and straight and isinstance(body[-1], n.Exit) else None


def _leaves(s: n.If, statements: list[n.Statement]) -> bool:
    exit = _exit(s.then) or _exit(s.otherwise)
    return exit is not None and not any(
        isinstance(block, n.Block) and block.label is exit.label for block in statements
    )


def may_end_early(counted: Counted) -> bool:
    """Whether the loop has a way out besides its test."""
    statements, test = list(n.walk(counted.loop.body)), counted.test.statement
    own = _exit(test.then) or _exit(test.otherwise)
    inner = {s.label for s in statements if isinstance(s, n.Block)}
    return any(isinstance(s, n.Exit) and s is not own and s.label not in inner for s in statements)


def trip_count(counted: Counted) -> int | None:
    """How often the test passes, if that is a constant."""
    test, params = counted.test, counted.params
    first = _evaluate(counted, {param: initial for param, (initial, _) in params.items()})
    second = _evaluate(counted, {p: first.get(after, after) for p, (_, after) in params.items()})
    values = [first.get(test.counter), second.get(test.counter), first.get(test.limit, test.limit)]
    bits = [value.bits ^ test.flip for value in values if isinstance(value, n.Const)]
    if len(bits) < len(values):
        return None
    start, following, limit = bits
    step, end = following - start, limit + test.inclusive
    if step <= 0 or end - 1 + step > Type.I32.mask:
        return None
    return len(range(start, end, step))


def _evaluate(counted: Counted, known: dict[n.Value, n.Value]) -> dict[n.Value, n.Value]:
    for s in counted.recipe:
        if isinstance(s, n.Compute):
            args = [a for arg in s.args if isinstance(a := known.get(arg, arg), n.Const)]
            if len(args) == len(s.args) and (value := fold.fold(s.op, s.result.type, args)):
                known[s.result] = value
    return known


def indexes_locals(counted: Counted) -> bool:
    """Whether its counters go into an index of a local array."""
    derived, subscripts = set(counted.params), set[n.Value]()
    for s in n.walk(counted.loop.body):
        if isinstance(s, n.Compute) and not derived.isdisjoint(s.args):
            derived.add(s.result)
        elif isinstance(s, n.Load | n.Store) and s.address.region.space is Space.LOCAL:
            subscripts.update(index.value for index in s.address.indices)
    return not derived.isdisjoint(subscripts)
