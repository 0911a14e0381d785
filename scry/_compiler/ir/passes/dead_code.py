"""Drops all that no effect depends on: values, branches, loops, and memory that nothing reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Space
from scry._compiler.ir.passes.rewriting import rewrite

_Node = n.Statement | n.Value | n.Region | n.Label


def drop_dead_code(function: n.Function) -> n.Function:
    """It takes every loop to end."""
    live = _live(function.body)
    # Inner bodies are rewritten first, so a statement with bodies is known by something else.
    labels = {s.label: s for s in n.walk(function.body) if isinstance(s, n.Block)}
    kept = {label: n.Label(tuple(r for r in label.results if r in live)) for label in labels}

    def those(owners: Iterable[n.Value], values: Iterable[n.Value]) -> tuple[n.Value, ...]:
        return tuple(value for owner, value in zip(owners, values, strict=True) if owner in live)

    def rule(s: n.Statement) -> Iterator[n.Statement]:
        if isinstance(s, n.If):
            yield from [s] * bool(s.then or s.otherwise)
        elif isinstance(s, n.Block):
            yield from [replace(s, label=kept[s.label])] * (s.label in live)
        elif isinstance(s, n.Loop):
            params, initial, following = (those(s.params, x) for x in (s.params, s.initial, s.next))
            yield from [replace(s, params=params, initial=initial, next=following)] * bool(s.body)
        elif s not in live:
            return
        elif isinstance(s, n.Exit):
            yield replace(s, label=kept[s.label], values=those(s.label.results, s.values))
        elif isinstance(s, n.Load):
            yield replace(s, results=tuple(r if r in live else None for r in s.results))
        else:
            yield s

    return rewrite(function, rule)


def _live(body: n.Body) -> set[_Node]:
    needs: dict[_Node, list[_Node]] = defaultdict(list)
    pending: list[_Node] = []
    for s in n.walk(body):
        for inner in n.bodies(s):
            for child in inner:
                needs[child].append(s)
        for result in n.results(s):
            needs[result].append(s)
        if isinstance(s, n.Block):
            needs[s].append(s.label)
        elif isinstance(s, n.Exit):
            needs[s.label].append(s)
            for result, value in zip(s.label.results, s.values, strict=True):
                needs[result].append(value)
        elif isinstance(s, n.Loop):
            for param, *sources in zip(s.params, s.initial, s.next, strict=True):
                needs[param] += sources
        else:
            needs[s] += n.operands(s)
        if isinstance(s, n.Load | n.Atomic):
            for result in n.results(s):
                needs[result].append(s.address.region)
        if isinstance(s, n.Store | n.Atomic):
            shows = s.address.region.space is Space.BUFFER
            (pending if shows else needs[s.address.region]).append(s)
        elif isinstance(s, n.Barrier | n.Print) or (isinstance(s, n.ImageAccess) and s.values):
            pending.append(s)
    live: set[_Node] = set()
    for node in pending:
        if node not in live:
            live.add(node)
            pending += needs.get(node, ())
    return live
