"""Loads whose lanes lie close together, as texels do: read the stretch whole, and pick from it.

That is several times as fast as a gather. Each of the CPU's vectors has a window of its own, twice
as long as it is, which starts at its first lane's element.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from scry._compiler.codegen.builder import INTEGERS, Operand, number
from scry._compiler.codegen.host.vectors import Vectors
from scry._compiler.ir.operations import Type


def vector_lanes(b: Vectors, type: Type) -> int:
    """The lanes that share a window, or 0 if the CPU can't pick scalars of this type from one."""
    lanes = min(b.lanes, b.target.vector_bits // 32)
    return lanes if lanes >= 8 and type.size <= 4 else 0


class Windows:
    """For one index of each lane into `length` elements, given `lanes` from `vector_lanes`."""

    def __init__(self, b: Vectors, indices: Operand, length: Operand, lanes: int) -> None:
        self._b = b
        self._size = 2 * lanes
        self._starts: list[Operand] = []
        self._picks: list[Operand] = []
        limit = b.intrinsic("usub.sat", length, number(Type.I32, self._size - 1))
        tests: list[Operand] = []
        for first in range(0, b.lanes, lanes):
            own = b.shuffle(indices, None, range(first, first + lanes))
            start = b.extract(own, 0)
            picks = b.binary("sub", own, b.splat(start, lanes))
            tests += b.compare("ult", start, limit), b.all(b.compare("ult", picks, self._size))
            self._starts.append(start)
            self._picks.append(picks)
        self.hold = reduce(b.both, tests)
        """Whether the windows are in bounds and hold every lane's element."""

    def load(self, pointer: str, stride: int, type: Type, parts: Sequence[int]) -> list[Operand]:
        """Some scalars of each lane's element. Elements lie `stride` bytes apart, with no gaps."""
        b, step, bits = self._b, stride // type.size, INTEGERS[type.bits]
        found: list[list[Operand]] = [[] for _ in parts]
        for start, picks in zip(self._starts, self._picks, strict=True):
            offset = b.binary("mul", b.cast("zext", start, Type.I64), stride)
            first = b.at(pointer, offset)
            window = b.load(bits, self._size * step, first)
            b.prefetch(first)
            for vectors, part in zip(found, parts, strict=True):
                halves = (
                    b.shuffle(window, None, range(at + part, at + picks.lanes * step, step))
                    for at in (0, picks.lanes * step)
                )
                low, high = (self._as(half, Type.I32) for half in halves)
                vectors.append(self._pick(low, high, picks))
        return [self._as(self._join(vectors), type) for vectors in found]

    def _pick(self, low: Operand, high: Operand, picks: Operand) -> Operand:
        b, lanes = self._b, picks.lanes
        if b.target.mask_registers:
            name = f"llvm.x86.avx512.vpermi2var.d.{32 * lanes}"
            return b.call(Type.I32, lanes, name, low, picks, high)
        low, high = (b.call(Type.I32, lanes, "llvm.x86.avx2.permd", v, picks) for v in (low, high))
        return b.select(b.compare("ult", picks, lanes), low, high)

    def _join(self, vectors: list[Operand]) -> Operand:
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self._b.shuffle(x, y, range(2 * x.lanes)) for x, y in pairs]
        return vectors[0]

    def _as(self, value: Operand, type: Type) -> Operand:
        """The same bits, with zeros added or dropped."""
        b, bits = self._b, INTEGERS[type.bits]
        if value.type is not bits:
            value = b.cast("zext" if bits.bits > value.type.bits else "trunc", value, bits)
        return value if type is bits else b.cast("bitcast", value, type)
