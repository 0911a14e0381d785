"""Counted loops: which to unroll, and which can have their indices checked once, beforehand."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from scry.ir import fold
from scry.ir import nodes as n
from scry.ir.operations import Op, Space, Type

FULLY = '!"llvm.loop.unroll.full"'
NEVER = '!"llvm.loop.unroll.disable"'
_PARTLY = '!"llvm.loop.unroll.count", i32'

# Sizes are in statements.
_UNROLLED_SIZE = 1_000
_WANTED_UNROLLED_SIZE = 20_000  # If the shader asks, or it keeps an array in registers.
_COPIED_SIZE = 400
_PARTLY_UNROLLED_SIZE = 256
_MOST_COPIES = 8
_FEW_TRIPS = 16  # No more are quicker to check one by one.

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


class Loops:
    """`constant` holds the regions that nothing changes while the kernel runs."""

    def __init__(self, body: n.Body, constant: Collection[n.Region]) -> None:
        self._unrolling: dict[n.Loop, str] = {}
        self.checked_ahead: dict[n.Loop, Counted] = {}
        self.unanimous: set[n.If] = set()
        """Tests that all lanes in the loop pass or fail alike, as its trip count is a constant."""
        self._constant = constant
        self._size(body)

    def unrolling(self, loop: n.Loop) -> str | None:
        """LLVM's metadata. It is given only where LLVM can obey, as otherwise that warns."""
        return NEVER if loop.unroll is False else self._unrolling.get(loop)

    def _size(self, body: n.Body) -> int:
        total = 0
        for statement in body:
            inner = sum(map(self._size, n.bodies(statement)))
            total += 1 + (self._plan(statement, inner) if isinstance(statement, n.Loop) else inner)
        return total

    def _plan(self, loop: n.Loop, size: int) -> int:
        """Returns the size that it comes to."""
        counted = _count(loop, self._constant) if size <= _WANTED_UNROLLED_SIZE else None
        if counted is None:
            return size
        trips = _trips(counted)
        test = counted.test.statement
        if trips is not None and not any(map(n.bodies, (*test.then, *test.otherwise))):
            self.unanimous.add(test)
        spaces = {space for index, space, _ in counted.indices if index.value in counted.linear}
        # Lanes choose between the two copies of the loop on their own, so can't cooperate in it.
        alone = not any(isinstance(s, n.Loop | n.Barrier | n.Subgroup) for s in n.walk(loop.body))
        if trips is None:  # With constant bounds, LLVM drops a workgroup array's clamps itself.
            worthwhile = bool(spaces & {Space.BUFFER, Space.WORKGROUP})
        else:
            worthwhile = trips > _FEW_TRIPS and Space.BUFFER in spaces
        if alone and worthwhile and size <= _COPIED_SIZE:
            self.checked_ahead[loop] = counted
        if trips is not None and loop.unroll is not False:
            wanted = loop.unroll or _indexes_locals(counted)
            if trips * size <= (_WANTED_UNROLLED_SIZE if wanted else _UNROLLED_SIZE):
                self._unrolling[loop] = FULLY
                return trips * size
        copies = min(_PARTLY_UNROLLED_SIZE // size, _MOST_COPIES)
        if alone and copies > 1 and (trips is not None or loop in self.checked_ahead):
            self._unrolling[loop] = f"{_PARTLY} {1 << copies.bit_length() - 1}"
        return size


def _count(loop: n.Loop, constant: Collection[n.Region]) -> Counted | None:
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
        if isinstance(s, n.Load | n.Store | n.Atomic)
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


def _trips(counted: Counted) -> int | None:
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


def _indexes_locals(counted: Counted) -> bool:
    """Whether its counters go into an index of a local array."""
    derived, subscripts = set(counted.params), set[n.Value]()
    for s in n.walk(counted.loop.body):
        if isinstance(s, n.Compute) and not derived.isdisjoint(s.args):
            derived.add(s.result)
        elif isinstance(s, n.Load | n.Store) and s.address.region.space is Space.LOCAL:
            subscripts.update(index.value for index in s.address.indices)
    return not derived.isdisjoint(subscripts)
