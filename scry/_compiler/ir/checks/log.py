"""The buffer that a device prints to, and the pass that has each `Print` write a record there.

It is words: a header, then the findings, and then the lines. Each of those is a *record*. That has
a header of its own, and then its values' bits. Its *site* is a checksum of its `Print`.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from itertools import count
from math import prod

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.finish import freeze
from scry._compiler.ir.building.writing import Writer, to_words
from scry._compiler.ir.operations import GROUP_IDS, AtomicOp, Builtin, Op, Space, Type
from scry._compiler.ir.passes.rewriting import rewrite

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
    """`grid` is the slot that places this piece of a grid, if it is one."""
    log = n.Region(Space.BUFFER, "log", 4 * WORDS, slot=slot)
    places = (each for each in function.regions if each.slot == grid)
    piece = next(places, None) or n.Region(Space.BUFFER, "grid", 32, slot=grid or 0)
    inputs = {value.builtin: value for value in function.inputs if isinstance(value, n.Input)}

    def supplied(w: Writer, builtin: Builtin) -> Expr:
        return Expr(w.b, inputs.setdefault(builtin, n.Input(Type.I32, builtin)))

    def rule(s: n.Statement) -> Iterator[n.Statement]:
        if not isinstance(s, n.Print):
            yield s
            return
        w = Writer()
        group = [supplied(w, builtin) for builtin in GROUP_IDS]
        if grid is not None:
            group = [*map(Expr.__add__, group, w.load(w.address(piece, 0), Type.I32, 3))]
        local = supplied(w, Builtin.LOCAL_INDEX)

        def header(word: int) -> n.Address:
            return w.address(log, 4 * word)

        values = [word for arg in s.args for value in arg for word in to_words(Expr(w.b, value))]
        values = values[: FINDING - RECORD] if is_finding(s) else values
        length = w.number(RECORD + len(values))

        def write(start: Expr) -> None:
            call = [w.atomic(AtomicOp.LOAD, header(word), Type.I32) for word in (SERIAL, CALLER)]
            words = length, w.number(site_of(s)), *call, *group, local, *values
            for at, word in zip(count(), words):
                w.store(w.address(log, 0, (start + at, 4, WORDS)), word)

        if is_finding(s):
            # Only one that comes before all so far is kept, so the first is always among them.
            order = (group[2] << 28) + (group[1] << 22) + group[0] * prod(function.workgroup_size)
            rank = ~(order + local).op(Op.UMIN, -3) - 1
            with w.when(w.atomic(AtomicOp.UMAX, header(EARLIEST), Type.I32, rank).op(Op.ULT, rank)):
                number = w.atomic(AtomicOp.ADD, header(FOUND), Type.I32, w.number(1))
                with w.when(number.op(Op.ULT, FINDINGS)):
                    write(number * FINDING + HEADER)
        else:
            # Once it is full the count stands still, so that it can't wrap.
            w["start"] = w.atomic(AtomicOp.LOAD, header(PRINTED), Type.I32)
            with w.when(w["start"].op(Op.ULT, WORDS)):
                w["start"] = w.atomic(AtomicOp.ADD, header(PRINTED), Type.I32, length)
            fits = w["start"].op(Op.ULE, WORDS - LINES - RECORD - len(values))
            with w.when(fits):
                write(w["start"] + LINES)
            with w.when(~fits):
                before = w.atomic(AtomicOp.ADD, header(DROPPED), Type.I32, w.number(1))
                with w.when(before.equals(-1)):
                    w.atomic(AtomicOp.ADD, header(DROPPED_HIGH), Type.I32, w.number(1))
        yield from freeze(w.b.frame)

    return rewrite(function, rule)
