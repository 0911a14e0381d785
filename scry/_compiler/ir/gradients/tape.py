"""An invocation's stack of the values that going backwards needs, and can't work out again.

The top of it is a local array. When that is full, it moves to a *chunk* of a buffer that all
invocations share, so memory follows the steps that are really taken. The buffer's first word counts
the chunks that were asked for, and its second is their size. If it holds fewer, the dispatch must
be run again with more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.writing import Writer, from_words, to_words, word_count
from scry._compiler.ir.operations import AtomicOp, Op, Space, Type

HEADER = 16
"""Bytes before the chunks."""
ABREAST = 32
"""So many chunks have their words in turn, so that neighbouring lanes use neighbouring memory."""
_LINKS = 2  # A chunk also has the number of the one below, and how full it is.
_LEAST_WORDS = 126
_MOST_WITHOUT_BUFFER = 2048
_AT_ONCE = 6

_Words = Callable[[Expr], n.Address]


class Tape:
    def __init__(self, w: Writer, slot: int, largest: int, total: int | None) -> None:
        """Both count words: of one push, and of all if there is a bound on that."""
        self._w = w
        self.spills = total is None or total > _MOST_WITHOUT_BUFFER
        self._words = max(_LEAST_WORDS, 4 * largest) if self.spills else total or 1
        self._chunk_size = 4 * (self._words + _LINKS)
        self._local = n.Region(Space.LOCAL, "tape", 4 * self._words)
        self._buffer = n.Region(Space.BUFFER, "tape", HEADER, slot=slot)
        self.variables = top, below, highest = [
            (self, name) for name in ("top", "below", "highest")
        ]
        self._top, self._below, self._highest = top, below, highest
        for name in self.variables:
            w[name] = w.number(0)

    @property
    def overflowed(self) -> Expr:
        return (Expr(self._w.b, self._rows()) * ABREAST).op(Op.ULT, self._w[self._highest])

    def push(self, values: Sequence[Expr]) -> None:
        w, words = self._w, [word for value in values for word in to_words(value)]
        if self.spills and words:
            with w.when(w[self._top] > self._words - len(words)):
                self._spill()
        for at, word in enumerate(words):
            w.store(self._own(w[self._top] + at), word)
        w[self._top] += len(words)

    def pop(self, types: Sequence[Type]) -> list[Expr]:
        w, count = self._w, sum(map(word_count, types))
        if self.spills and count:
            with w.when(w[self._top].equals(0)):
                self._refill()
        w[self._top] -= count
        words = (w.load(self._own(w[self._top] + at), Type.I32)[0] for at in range(count))
        return [from_words([*islice(words, word_count(type))], type) for type in types]

    def _spill(self) -> None:
        w = self._w
        chunk = w.atomic(AtomicOp.ADD, w.address(self._buffer, 0), Type.I32, w.number(1))
        w[self._highest] = chunk + 1
        with w.when(chunk.equals(0)):
            w.store(w.address(self._buffer, 4), w.number(self._chunk_size))
        with w.when(~self.overflowed):
            w.store(self._shared(chunk, w.number(0)), w[self._below])
            w.store(self._shared(chunk, w.number(1)), w[self._top])
            self._copy(self._own, lambda at: self._shared(chunk, at + _LINKS))
        w[self._below], w[self._top] = chunk, w.number(0)

    def _refill(self) -> None:
        w, chunk = self._w, self._w[self._below]
        for at, name in enumerate((self._below, self._top)):
            (w[name],) = w.load(self._shared(chunk, w.number(at)), Type.I32)
        self._copy(lambda at: self._shared(chunk, at + _LINKS), self._own)

    def _copy(self, source: _Words, target: _Words) -> None:
        """Several loads go before their stores, so that their waits overlap."""
        w, count = self._w, self._w[self._top]
        with w.counting((count + (_AT_ONCE - 1)).op(Op.UDIV, _AT_ONCE)) as turn:
            places = [(turn * _AT_ONCE + at).op(Op.UMIN, count - 1) for at in range(_AT_ONCE)]
            words = [w.load(source(at), Type.I32) for at in places]
            for at, word in zip(places, words, strict=True):
                w.store(target(at), *word)

    def _own(self, word: Expr) -> n.Address:
        return self._w.address(self._local, 0, (word, 4, self._words))

    def _shared(self, chunk: Expr, word: Expr) -> n.Address:
        return self._w.address(
            self._buffer,
            HEADER,
            (chunk.op(Op.UDIV, ABREAST), ABREAST * self._chunk_size, self._rows()),
            (word, 4 * ABREAST, self._words + _LINKS),
            (chunk.op(Op.UREM, ABREAST), 4, ABREAST),
        )

    def _rows(self) -> n.Value:
        return self._w.b.length(self._buffer, HEADER, ABREAST * self._chunk_size)
