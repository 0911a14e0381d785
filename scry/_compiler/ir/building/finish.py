"""Freezes a draft into a `Function`, without its dead code and needless blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import assert_never

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.accesses import regions_used
from scry._compiler.ir.building.draft import Arm, Cycle, Frame, Jump, Scalars, Target


def finish(root: Frame, name: str, workgroup_size: tuple[int, int, int]) -> n.Function:
    live = _live_values(root)
    body = _Freezer(live).body(root)
    inputs = tuple(value for value in live if isinstance(value, n.Input | n.Length))
    return n.Function(name, workgroup_size, tuple(regions_used(body, inputs)), inputs, body)


def freeze(root: Frame) -> n.Body:
    """The statements alone, for a pass to put among others."""
    return _Freezer(_live_values(root)).body(root)


def _live_values(root: Frame) -> dict[n.Value, None]:
    """The values that an effect or a branch depends on, in a repeatable order."""
    sources: dict[n.Value, Scalars] = {}
    needed: list[n.Value] = []
    frames = [root]
    for frame in frames:
        for item in frame.body:
            if isinstance(item, n.Compute):
                sources[item.result] = item.args
            elif isinstance(item, n.Load | n.Subgroup):
                sources.update(dict.fromkeys(n.results(item), n.operands(item)))
            elif isinstance(item, n.ImageAccess) and item.results:
                sources.update(dict.fromkeys(item.results, n.operands(item)))
            elif isinstance(item, Frame):
                frames.append(item)
            elif not isinstance(item, Jump):
                needed += n.operands(item)
        if isinstance(frame, Arm):
            needed.append(frame.condition)
        elif isinstance(frame, Target):
            columns = zip(*(jump.values for jump in frame.jumps), strict=True)
            sources.update(zip(frame.results, columns, strict=True))
        elif isinstance(frame, Cycle):
            columns = zip(frame.initial, frame.next, strict=True)
            sources.update(zip(frame.params, columns, strict=True))
    live: dict[n.Value, None] = {}
    for value in needed:
        if value not in live:
            live[value] = None
            needed += sources.get(value, ())
    return live


class _Freezer:
    def __init__(self, live: dict[n.Value, None]) -> None:
        self.live = live
        self.labels: dict[Target, n.Label] = {}
        self.exits: Counter[n.Label] = Counter()

    def body(self, frame: Frame) -> n.Body:
        live = self.live
        out: list[n.Statement] = []
        for item in frame.body:
            match item:
                case n.Compute() | n.Subgroup():
                    if any(result in live for result in n.results(item)):
                        out.append(item)
                case n.ImageAccess():
                    if not item.results or any(result in live for result in item.results):
                        out.append(item)
                case n.Load():
                    used = tuple(result if result in live else None for result in item.results)
                    if any(used):
                        out.append(item if all(used) else replace(item, results=used))
                case n.Atomic() if item.result not in live:
                    out.append(replace(item, result=None))
                case Arm():
                    out.append(n.If(item.condition, self.body(item), (), item.location))
                case Target():
                    out += self._block(item)
                case Cycle():
                    out.append(self._loop(item))
                case Jump():
                    label = self.labels[item.target]
                    self.exits[label] += 1
                    values = self._where_live(item.target.results, item.values)
                    out.append(n.Exit(label, values, item.location))
                case n.Store() | n.Atomic() | n.Barrier() | n.Print():
                    out.append(item)
                case _:
                    assert_never(item)
        return tuple(out)

    def _loop(self, cycle: Cycle) -> n.Loop:
        params, initial, following = (
            self._where_live(cycle.params, values)
            for values in (cycle.params, cycle.initial, cycle.next)
        )
        return n.Loop(params, initial, self.body(cycle), following, cycle.unroll, cycle.location)

    def _block(self, target: Target) -> n.Body:
        label = self.labels[target] = n.Label(self._where_live(target.results, target.results))
        body = self.body(target)
        if not label.results:
            body = self._as_branch(self._drop_last_exit(body, label), label)
        return (n.Block(label, body, target.location),) if self.exits[label] else body

    def _drop_last_exit(self, body: n.Body, label: n.Label) -> n.Body:
        if _ends_in_exit(body, label):
            self.exits[label] -= 1
            return body[:-1]
        return body

    def _as_branch(self, body: n.Body, label: n.Label) -> n.Body:
        """Turn `if c {a; exit}; b` into `if c {a} else {b}`, where that was the only exit."""
        if self.exits[label] == 1:
            for at, statement in enumerate(body):
                if isinstance(statement, n.If) and _ends_in_exit(statement.then, label):
                    if statement.otherwise:
                        break
                    then = self._drop_last_exit(statement.then, label)
                    return (*body[:at], replace(statement, then=then, otherwise=body[at + 1 :]))
        return body

    def _where_live(self, owners: Iterable[n.Value], values: Iterable[n.Value]) -> Scalars:
        pairs = zip(owners, values, strict=True)
        return tuple(value for owner, value in pairs if owner in self.live)


def _ends_in_exit(body: n.Body, label: n.Label) -> bool:
    return bool(body) and isinstance(body[-1], n.Exit) and body[-1].label is label
