"""Lets a short loop that only reads have the loads of several iterations in flight at once.

A driver unrolls such a loop itself only if its counter can't wrap, which C assumes and the IR
doesn't. So a copy goes first, which takes four iterations at a time for as long as that is safe.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import Counted, recognize, trip_count
from scry._compiler.ir.fold import integer
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.ir.passes.dead_code import drop_dead_code
from scry._compiler.ir.passes.rewriting import rewrite

_COPIES = 4
_LARGEST = 24  # Statements. A longer loop has enough else to do.

_Names = dict[n.Value, n.Value]


def read_ahead(function: n.Function) -> n.Function:
    changed = rewrite(function, _with_copy)
    return function if changed is function else drop_dead_code(changed)


def _with_copy(loop: n.Statement) -> Iterable[n.Statement]:
    if not isinstance(loop, n.Loop) or loop.unroll is False or len(loop.body) > _LARGEST:
        return (loop,)
    work = [s for s in loop.body if isinstance(s, n.Compute | n.Load)]
    loads = [s for s in work if isinstance(s, n.Load)]
    if len(work) != len(loop.body) - 1 or any(s.volatile for s in loads):
        return (loop,)
    spaces = {s.address.region: s.address.region.space for s in loads}
    counted = recognize(loop, [region for region, space in spaces.items() if space is Space.PUSH])
    if not counted or trip_count(counted) is not None:
        return (loop,)
    test = counted.test
    streams = any(
        space is Space.BUFFER and x.value in counted.linear for x, space, _ in counted.indices
    )
    if not streams or (test.statement.otherwise if test.exits_if_true else test.statement.then):
        return (loop,)
    return _copy_and_rest(counted, work)


def _copy_and_rest(counted: Counted, work: list[n.Compute | n.Load]) -> tuple[n.Block, n.Loop]:
    loop = counted.loop
    params = tuple(n.Value(param.type) for param in loop.params)
    label = n.Label(tuple(n.Value(param.type) for param in params))
    body: list[n.Statement] = []
    safe = _has_room(counted, dict(zip(loop.params, params, strict=True)), body)
    body.append(n.If(safe, (), (n.Exit(label, params),)))
    waiting = {
        new for old, new in zip(loop.params, params, strict=True) if old not in counted.params
    }
    values, later = params, []
    for _ in range(_COPIES):
        names: _Names = dict(zip(loop.params, values, strict=True))
        for s in (_copied(each, names) for each in work):
            if waiting.isdisjoint(n.operands(s)):
                body.append(s)
            else:
                later.append(s)
                waiting.update(n.results(s))
        values = tuple(names.get(value, value) for value in loop.next)
    ahead = n.Loop(params, loop.initial, (*body, *later), values, False, loop.location)
    return n.Block(label, (ahead,)), replace(loop, initial=label.results, unroll=False)


def _has_room(counted: Counted, first: _Names, body: list[n.Statement]) -> n.Value:
    """Whether the test will pass so many times more."""
    test = counted.test

    def op(op: Op, x: n.Value, y: n.Value | int, type: Type = Type.I32) -> n.Value:
        result = n.Value(type)
        body.append(n.Compute(result, op, (x, integer(x.type, y) if isinstance(y, int) else y)))
        return result

    body += [_copied(s, first) for s in counted.recipe]
    second = {param: first[following] for param, (_, following) in counted.params.items()}
    body += [_copied(s, second) for s in counted.recipe]
    given = first[test.counter], second[test.counter], first.get(test.limit, test.limit)
    start, following, limit = (op(Op.XOR, value, test.flip) for value in given)
    share = op(Op.UDIV, op(Op.SUB, limit, start), _COPIES)
    fits = op(Op.ULE, op(Op.SUB, following, start), share, Type.BOOL)
    return op(Op.AND, op(Op.ULT, start, limit, Type.BOOL), fits, Type.BOOL)


def _copied(s: n.Compute | n.Load, names: _Names) -> n.Compute | n.Load:
    def get(value: n.Value) -> n.Value:
        return names.get(value, value)

    names.update({result: n.Value(result.type) for result in n.results(s)})
    if isinstance(s, n.Compute):
        return replace(s, result=get(s.result), args=tuple(map(get, s.args)))
    indices = (replace(x, value=get(x.value), length=get(x.length)) for x in s.address.indices)
    address = replace(s.address, indices=tuple(indices))
    return replace(s, results=tuple(x and get(x) for x in s.results), address=address)
