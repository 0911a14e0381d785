"""Subgroup operations as warp operations.

Each is given the mask of the lanes that are active at it, which the emitter works out: the lanes
that the hardware happens to run together may be fewer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from scry._compiler.codegen.arithmetic import compute
from scry._compiler.codegen.builder import Builder, Operand, literal, number
from scry._compiler.codegen.ptx.abi import WARP_SIZE
from scry._compiler.codegen.ptx.instructions import EXACT
from scry._compiler.ir import fold
from scry._compiler.ir.nodes import Subgroup
from scry._compiler.ir.operations import Op, SubgroupOp, Type

FULL = number(Type.I32, -1)

_LAST_LANE = WARP_SIZE - 1
_REDUX_ARCH = 80
_REDUX = {
    Op.ADD: "add",
    Op.AND: "and",
    Op.OR: "or",
    Op.XOR: "xor",
    Op.SMIN: "min",
    Op.SMAX: "max",
    Op.UMIN: "umin",
    Op.UMAX: "umax",
}


class Warp:
    """Writes operations among the lanes of `mask`."""

    def __init__(self, b: Builder, arch: int, mask: Operand) -> None:
        self._b = b
        self._arch = arch
        self._mask = mask

    def ballot(self, condition: Operand) -> Operand:
        return self._b.call(Type.I32, 1, "llvm.nvvm.vote.ballot.sync", self._mask, condition)

    def barrier(self) -> None:
        self._b.do(f"call void @llvm.nvvm.bar.warp.sync({self._mask})")

    def operate(self, s: Subgroup, args: Sequence[Operand]) -> list[Operand]:
        b, x = self._b, args[0]
        if s.op is SubgroupOp.BALLOT:
            return [self.ballot(x), *[number(Type.I32, 0)] * 3]
        if s.op is SubgroupOp.FIRST:
            return [self._shuffle("idx", x, b.intrinsic("cttz", self._mask, "i1 false"))]
        if s.op is SubgroupOp.SHUFFLE:
            return [self._shuffle("idx", x, args[1])]
        combine = s.combine or Op.ADD
        if x.type is Type.BOOL:
            vote = "all" if combine is Op.AND else "any"
            return [b.call(Type.BOOL, 1, f"llvm.nvvm.vote.{vote}.sync", self._mask, x)]
        width = min(s.cluster or WARP_SIZE, WARP_SIZE)
        whole = s.op is SubgroupOp.REDUCE and width == WARP_SIZE
        if whole and x.type is Type.I32 and combine in _REDUX and self._arch >= _REDUX_ARCH:
            return [b.call(Type.I32, 1, f"llvm.nvvm.redux.sync.{_REDUX[combine]}", x, self._mask)]
        dense = partial(Warp(b, self._arch, FULL).combine_all, s.op, combine, x, width)
        if self._mask == FULL:
            return [dense()]
        sparse = partial(self._combine_some, s.op, combine, x, width)
        return [self._either(b.compare("eq", self._mask, FULL), dense, sparse)]

    def combine_all(self, op: SubgroupOp, combine: Op, x: Operand, width: int) -> Operand:
        """A reduction or a scan, where all lanes are active."""
        b = self._b
        distances = [number(Type.I32, 1 << step) for step in range(width.bit_length() - 1)]
        if op is SubgroupOp.REDUCE:
            for distance in reversed(distances):
                x = self._apply(combine, x, self._shuffle("bfly", x, distance))
            return x
        lane = self._register("laneid")
        for distance in distances:
            joined = self._apply(combine, self._shuffle("up", x, distance), x)
            x = b.select(b.compare("uge", lane, distance), joined, x)
        if op is SubgroupOp.INCLUSIVE:
            return x
        below = self._shuffle("up", x, distances[0])
        return b.select(b.compare("eq", lane, 0), literal(fold.identity(combine, x.type)), below)

    def _combine_some(self, op: SubgroupOp, combine: Op, x: Operand, width: int) -> Operand:
        """A scan by pointer jumping: each lane links to the nearest active one below it."""
        b, lane, peers = self._b, self._register("laneid"), self._mask
        if width < WARP_SIZE:
            cluster = b.binary("shl", number(Type.I32, 2**width - 1), b.binary("and", lane, -width))
            peers = b.binary("and", peers, cluster)
        link = nearest = self._highest(b.binary("and", peers, self._register("lanemask.lt")))
        for _ in range(width.bit_length() - 1):
            linked = b.compare("sge", link, 0)
            source = b.select(linked, link, lane)
            x = b.select(linked, self._apply(combine, self._shuffle("idx", x, source), x), x)
            link = self._shuffle("idx", link, source)
        if op is SubgroupOp.REDUCE:
            return self._shuffle("idx", x, self._highest(peers))
        if op is SubgroupOp.INCLUSIVE:
            return x
        linked = b.compare("sge", nearest, 0)
        below = self._shuffle("idx", x, b.select(linked, nearest, lane))
        return b.select(linked, below, literal(fold.identity(combine, x.type)))

    def _either(
        self, condition: Operand, then: Callable[[], Operand], otherwise: Callable[[], Operand]
    ) -> Operand:
        b = self._b
        labels, end, incoming = (b.label(), b.label()), b.label(), []
        b.branch(condition, *labels)
        for label, write in zip(labels, (then, otherwise), strict=True):
            b.begin(label)
            incoming.append((write(), b.block))
            b.jump(end)
        b.begin(end)
        return b.phi(incoming)

    def _shuffle(self, mode: str, x: Operand, lane: Operand) -> Operand:
        b = self._b
        if x.type.bits == 64:
            pair = b.emit(Type.I32, 2, f"bitcast {x} to <2 x i32>")
            pair = b.pack([self._shuffle(mode, b.extract(pair, half), lane) for half in (0, 1)])
            return b.emit(x.type, 1, f"bitcast {pair} to {x.llvm_type}")
        limit = number(Type.I32, 0 if mode == "up" else _LAST_LANE)
        return b.call(
            x.type, 1, f"llvm.nvvm.shfl.sync.{mode}.{x.suffix}", self._mask, x, lane, limit
        )

    def _apply(self, op: Op, x: Operand, y: Operand) -> Operand:
        # Fused with an earlier product, a sum would round differently from lane to lane.
        return compute(self._b, op, x.type, (x, y), precise=True, native=EXACT)

    def _highest(self, bits: Operand) -> Operand:
        """The position of the highest set bit, or -1."""
        zeros = self._b.intrinsic("ctlz", bits, "i1 false")
        return self._b.binary("sub", number(Type.I32, _LAST_LANE), zeros)

    def _register(self, name: str) -> Operand:
        return self._b.call(Type.I32, 1, f"llvm.nvvm.read.ptx.sreg.{name}")
