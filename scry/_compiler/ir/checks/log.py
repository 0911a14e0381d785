"""The buffer that a device prints to, and the pass that has each `Print` write a record there.

It is words: a header, then the findings, and then the lines. Each of those is a *record*. That has
a header of its own, and then its values' bits. Its *site* is a checksum of its `Print`.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from math import prod

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.finish import freeze
from scry._compiler.ir.building.writing import Writer, to_words
from scry._compiler.ir.operations import GROUP_IDS, AtomicOp, Builtin, Op, Space, Type
from scry._compiler.ir.passes.rewriting import rewrite, rewrite_bodies

SERIAL, CALLER, EARLIEST, FOUND, PRINTED, DROPPED, DROPPED_HIGH = range(7)
"""The header. `core/begin_checked.comp` counts the dispatches, and says who made this one."""
HEADER = 8
FINDING = 32
"""The words that a finding takes."""
FINDINGS = 2048
LINES = HEADER + FINDING * FINDINGS
WORDS = 1 << 22
RECORD = 8
"""A record's header: its length, site, serial and caller, its workgroup, and its local index."""


def site_of(s: n.Print) -> int:
    types = [[value.type.label for value in arg] for arg in s.args]
    return zlib.crc32(ascii((s.format, s.location, s.finding, types)).encode())


def is_finding(s: n.Print) -> bool:
    return s.finding not in ("", "step")


def print_to_log(function: n.Function, slot: int, grid: int | None) -> n.Function:
    """`grid` is the slot that places this piece of a grid, if it is one.

    An invocation holds on to its first finding until it ends. Atomics at each check would keep a
    driver from unrolling loops and overlapping their loads.
    """
    log = _Log(function, slot, grid)
    findings = [s for s in n.walk(function.body) if isinstance(s, n.Print) and is_finding(s)]
    if not findings:
        return rewrite(function, log.line)
    size = 2 + max(len(_words(Writer(), s)) for s in findings)
    held = n.Region(Space.LOCAL, "finding", 4 * size)
    """Its record's length, which is 0 until there is one, its site, and its values."""

    def hold(s: n.Statement) -> Iterator[n.Statement]:
        if not (isinstance(s, n.Print) and is_finding(s)):
            yield from log.line(s)
            return
        w = Writer()
        with w.when(w.load(w.address(held, 0), Type.I32)[0].equals(0)):
            values = _words(w, s)
            for at, word in enumerate(
                [w.number(RECORD + len(values)), w.number(site_of(s)), *values]
            ):
                w.store(w.address(held, 4 * at), word)
        yield from freeze(w.b.frame)

    def around(body: n.Body) -> n.Body:
        if body != whole.body:
            return body
        first, last = Writer(), Writer()
        for at in range(size):
            first.store(first.address(held, 4 * at), first.number(0))
        length, *rest = (last.load(last.address(held, 4 * at), Type.I32)[0] for at in range(size))
        with last.when(length.op(Op.NE, 0)):
            log.finding(last, [length, *rest])
        return *freeze(first.b.frame), n.Block(n.Label(), body), *freeze(last.b.frame)

    whole = rewrite(function, hold)
    return rewrite_bodies(whole, around)


def _words(w: Writer, s: n.Print) -> list[Expr]:
    words = [word for arg in s.args for value in arg for word in to_words(Expr(w.b, value))]
    return words[: FINDING - RECORD] if is_finding(s) else words


class _Log:
    def __init__(self, function: n.Function, slot: int, grid: int | None) -> None:
        self._region = n.Region(Space.BUFFER, "log", 4 * WORDS, slot=slot)
        self._invocations = prod(function.workgroup_size)
        self._inputs = {v.builtin: v for v in function.inputs if isinstance(v, n.Input)}
        self._piece = None
        if grid is not None:
            known = (each for each in function.regions if each.slot == grid)
            self._piece = next(known, None) or n.Region(Space.BUFFER, "grid", 32, slot=grid)

    def line(self, s: n.Statement) -> Iterator[n.Statement]:
        if not isinstance(s, n.Print):
            yield s
            return
        w = Writer()
        values = _words(w, s)
        length = w.number(RECORD + len(values))
        # Once it is full the count stands still, so that it can't wrap.
        w["start"] = self._atomic(w, AtomicOp.LOAD, PRINTED)
        with w.when(w["start"].op(Op.ULT, WORDS)):
            w["start"] = self._atomic(w, AtomicOp.ADD, PRINTED, length)
        fits = w["start"].op(Op.ULE, WORDS - LINES - RECORD - len(values))
        with w.when(fits):
            self._write(w, w["start"] + LINES, [length, w.number(site_of(s)), *values])
        with w.when(~fits), w.when(self._atomic(w, AtomicOp.ADD, DROPPED, w.number(1)).equals(-1)):
            self._atomic(w, AtomicOp.ADD, DROPPED_HIGH, w.number(1))
        yield from freeze(w.b.frame)

    def finding(self, w: Writer, words: list[Expr]) -> None:
        """Only one that comes before all so far is kept, so the first is always among them."""
        x, y, z, local = self._who(w)
        rank = ~((z << 28) + (y << 22) + x * self._invocations + local).op(Op.UMIN, -3) - 1
        with w.when(self._atomic(w, AtomicOp.UMAX, EARLIEST, rank).op(Op.ULT, rank)):
            number = self._atomic(w, AtomicOp.ADD, FOUND, w.number(1))
            with w.when(number.op(Op.ULT, FINDINGS)):
                self._write(w, number * FINDING + HEADER, words)

    def _write(self, w: Writer, start: Expr, words: list[Expr]) -> None:
        call = [self._atomic(w, AtomicOp.LOAD, word) for word in (SERIAL, CALLER)]
        for at, word in enumerate([*words[:2], *call, *self._who(w), *words[2:]]):
            w.store(w.address(self._region, 0, (start + at, 4, WORDS)), word)

    def _who(self, w: Writer) -> list[Expr]:
        *group, local = (
            Expr(w.b, self._inputs.setdefault(builtin, n.Input(Type.I32, builtin)))
            for builtin in (*GROUP_IDS, Builtin.LOCAL_INDEX)
        )
        if self._piece:
            group = [*map(Expr.__add__, group, w.load(w.address(self._piece, 0), Type.I32, 3))]
        return [*group, local]

    def _atomic(self, w: Writer, op: AtomicOp, word: int, *args: Expr) -> Expr:
        return w.atomic(op, w.address(self._region, 4 * word), Type.I32, *args)
