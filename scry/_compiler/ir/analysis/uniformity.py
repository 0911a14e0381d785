"""How each value differs between the lanes of a gang, and where lanes may part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.ranges import Facts
from scry._compiler.ir.operations import AtomicOp, Op, Space, SubgroupOp, Type

_BITS = 32
_MOST_STEP = 1 << 20


class Shape(NamedTuple):
    """Each active lane holds `base + lane * step`, wrapping. Only an I32 has a step other than 0.

    An exact shape is kept as its scalar base. Otherwise the value is a vector, and a step is a
    guess, which an access tests as it runs.
    """

    step: int | None
    exact: bool = False
    zeros: int = 0
    """How many low bits of an exact base are known to be 0."""

    @property
    def uniform(self) -> bool:
        return self.exact and self.step == 0

    def join(self, other: Shape) -> Shape:
        if self.step != other.step:
            return VARYING
        return Shape(self.step, self.exact and other.exact, min(self.zeros, other.zeros))


VARYING = Shape(None)
UNIFORM = Shape(0, True)


class Shapes:
    """`given` has the shapes of the inputs that aren't uniform."""

    def __init__(
        self, body: n.Body, lanes: int, given: Mapping[n.Value, Shape], facts: Facts
    ) -> None:
        self.divergent: set[n.Label] = set()
        """Of the blocks that some lanes may leave before others."""
        self._lanes = lanes
        self._shapes = dict(given)
        self._facts = facts
        self._partings: dict[n.Label, int] = {}
        # What flows round a loop starts at its best, and only ever gets worse.
        self._changed = lanes > 1
        while self._changed:
            self._changed = False
            self._body(body, 0)

    def __getitem__(self, value: n.Value) -> Shape:
        if const := self.constant(value):
            return Shape(0, True, _trailing_zeros(const.bits))
        return self._shapes.get(value, UNIFORM)

    def constant(self, value: n.Value) -> n.Const | None:
        return self._facts.constant(value)

    def _body(self, body: n.Body, partings: int) -> None:
        """`partings` counts the statements around, at whose ends other lanes may be waiting."""
        for s in body:
            match s:
                case n.Compute():
                    self._shapes[s.result] = self._compute(s)
                case n.Load() | n.Atomic() | n.Subgroup():
                    self._shapes.update(dict.fromkeys(n.results(s), self._effect(s)))
                case n.If():
                    for inner in n.bodies(s):
                        self._body(inner, partings + (not self[s.condition].uniform))
                case n.Block():
                    self._partings[s.label] = partings + (s.label in self.divergent)
                    self._body(s.body, self._partings[s.label])
                case n.Exit():
                    if partings > self._partings[s.label] and s.label not in self.divergent:
                        self.divergent.add(s.label)
                        self._changed = True
                    self._flow(s.label.results, s.values, exact=s.label not in self.divergent)
                case n.Loop():
                    self._flow(s.params, s.initial)
                    self._body(s.body, partings)
                    self._flow(s.params, s.next)

    def _flow(
        self, targets: Sequence[n.Value], sources: Sequence[n.Value], *, exact: bool = True
    ) -> None:
        for target, source in zip(targets, sources, strict=False):
            shape = self[source] if exact else Shape(self[source].step)
            known = self._shapes.get(target)
            self._shapes[target] = joined = known.join(shape) if known else shape
            self._changed |= known is not None and joined != known

    def _effect(self, s: n.Load | n.Atomic | n.Subgroup) -> Shape:
        if isinstance(s, n.Subgroup):
            if s.op is SubgroupOp.SHUFFLE:
                return UNIFORM if self[s.args[1]].uniform else VARYING
            scans = s.op in (SubgroupOp.INCLUSIVE, SubgroupOp.EXCLUSIVE)
            return VARYING if scans or 0 < s.cluster < self._lanes else UNIFORM
        changes = isinstance(s, n.Atomic) and s.op is not AtomicOp.LOAD
        if changes or s.address.region.space is Space.LOCAL:
            return VARYING
        indices = [self[index.value] for index in s.address.indices]
        if any(shape.step != 0 for shape in indices):
            return VARYING
        return Shape(0, all(shape.exact for shape in indices))

    def _compute(self, s: n.Compute) -> Shape:
        shapes = [self[arg] for arg in s.args]
        if s.result.type is Type.I32 and (shape := self._integer(s, shapes)):
            return shape if abs(shape.step or 0) <= _MOST_STEP else VARYING
        if any(shape.step != 0 for shape in shapes):
            return VARYING
        return Shape(0, all(shape.exact for shape in shapes))

    def _integer(self, s: n.Compute, shapes: list[Shape]) -> Shape | None:
        """The shape of an operation that keeps a step, or whose zeros matter."""
        if len(shapes) < 2:
            return None
        op, (x, y), right = self._facts.unsigned(s), shapes[-2:], self.constant(s.args[-1])
        if op is Op.SELECT and shapes[0].uniform and x.step == y.step:
            return x.join(y)
        if x.step is None or y.step is None:
            return None
        exact = x.exact and y.exact
        if op in (Op.ADD, Op.SUB):
            step = x.step + y.step if op is Op.ADD else x.step - y.step
            return Shape(step, exact, min(x.zeros, y.zeros))
        if op in (Op.MUL, Op.AND) and (left := self.constant(s.args[0])):
            x, y, right = y, x, left
        if op is Op.MUL and (right or not (x.step or y.step)):
            step = (x.step or 0) * (right.signed if right else 0)
            return Shape(step, exact, min(x.zeros + y.zeros, _BITS))
        if op is Op.SHL and right:
            shift = right.bits % _BITS
            return Shape((x.step or 0) << shift, exact, min(x.zeros + shift, _BITS))
        if not (x.step or y.step):
            return None
        return (right and self._split(op, x, right.bits)) or _guess(op, x, y)

    def _split(self, op: Op, x: Shape, by: int) -> Shape | None:
        """Parts of an id, such as `id / 32` and `id % 32`, when no gang lies across the cut."""
        if not x.exact or x.step is None or x.step < 0:
            return None
        varying_bits = ((self._lanes - 1) * x.step).bit_length()
        if varying_bits > x.zeros:
            return None
        if op in (Op.LSHR, Op.ASHR):
            return UNIFORM if by % _BITS >= varying_bits else None
        multiple = _trailing_zeros(by) >= varying_bits
        if op in (Op.UDIV, Op.AND) and multiple and by:
            return UNIFORM
        if op is Op.UREM and multiple and by:
            return x._replace(zeros=min(x.zeros, _trailing_zeros(by)))
        return x if op is Op.AND and _trailing_zeros(~by) >= varying_bits else None


def _guess(op: Op, x: Shape, y: Shape) -> Shape | None:
    """Clamping and wrapping leave most gangs consecutive, and dividing leaves most uniform."""
    if op in (Op.UMIN, Op.UMAX, Op.SMIN, Op.SMAX, Op.SELECT, Op.AND, Op.OR):
        return Shape(x.step or y.step)
    if op in (Op.UREM, Op.SREM) and not y.step:
        return Shape(x.step)
    return Shape(0) if op in (Op.UDIV, Op.SDIV) and not y.step else None


def _trailing_zeros(bits: int) -> int:
    return min((bits & -bits).bit_length() - 1, _BITS) if bits else _BITS
