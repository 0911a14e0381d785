"""How each value differs between lanes, and where lanes may part.

It looks at a *gang*: some consecutive invocations that run together, such as those of one vector.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, assert_never

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.ranges import Ranges
from scry._compiler.ir.operations import LOCAL_IDS, AtomicOp, Builtin, Op, Space, SubgroupOp, Type

_BITS = 32
_MOST_STEP = 1 << 20


class Pattern(NamedTuple):
    """Each active lane holds `base + lane * step`, wrapping. Only an I32 has a step other than 0.

    An exact pattern is kept as its scalar base. Otherwise the value is a vector, and a step is a
    guess, which an access tests as it runs.
    """

    step: int | None
    exact: bool = False
    zeros: int = 0
    """How many low bits of an exact base are known to be 0."""

    @property
    def uniform(self) -> bool:
        return self.exact and self.step == 0

    def join(self, other: Pattern) -> Pattern:
        if self.step != other.step:
            return VARYING
        return Pattern(self.step, self.exact and other.exact, min(self.zeros, other.zeros))


VARYING = Pattern(None)
UNIFORM = Pattern(0, True)


class Uniformity:
    """`given` has the patterns of the inputs that aren't uniform.

    Unless a gang runs in `lockstep`, its lanes may each see another value of what is changing.
    """

    def __init__(
        self,
        body: n.Body,
        lanes: int,
        given: Mapping[n.Value, Pattern],
        ranges: Ranges,
        lockstep: bool = True,
    ) -> None:
        self._lockstep = lockstep
        self.divergent: set[n.Label] = set()
        """Of the blocks that some lanes may leave before others."""
        self._lanes = lanes
        self._patterns = dict(given)
        self._ranges = ranges
        self._partings: dict[n.Label, int] = {}
        self._held: dict[n.Region, Pattern] = {}
        """A guess for what each local array holds, which is good for a table of offsets."""
        # What flows round a loop starts at its best, and only ever gets worse.
        self._changed = lanes > 1
        while self._changed:
            self._changed = False
            self._body(body, 0)
        self.thinning: set[n.Statement] = set()
        """The statements that some lanes may leave by an exit, while others go on."""
        if self.divergent:
            self._find_thinning(body)

    def __getitem__(self, value: n.Value) -> Pattern:
        if const := self.constant(value):
            return Pattern(0, True, _trailing_zeros(const.bits))
        return self._patterns.get(value, UNIFORM)

    def constant(self, value: n.Value) -> n.Const | None:
        return self._ranges.constant(value)

    def _body(self, body: n.Body, partings: int) -> None:
        """`partings` counts the statements around, at whose ends other lanes may be waiting."""
        for s in body:
            match s:
                case n.Compute():
                    self._patterns[s.result] = self._compute(s)
                case n.Load() | n.Atomic() | n.Subgroup():
                    self._patterns.update(dict.fromkeys(n.results(s), self._effect(s)))
                case n.ImageAccess():
                    self._patterns.update(dict.fromkeys(s.results, VARYING))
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
                case n.Store():
                    self._store(s)
                case n.Barrier() | n.Print():
                    pass
                case _:
                    assert_never(s)

    def _find_thinning(self, body: n.Body) -> set[n.Label]:
        """Returns the divergent blocks around the body that it has exits to."""
        exits: set[n.Label] = set()
        for s in body:
            leaves = set[n.Label]().union(*map(self._find_thinning, n.bodies(s)))
            if isinstance(s, n.Exit) and s.label in self.divergent:
                leaves.add(s.label)
            elif isinstance(s, n.Block):
                leaves.discard(s.label)
            if leaves:
                self.thinning.add(s)
                exits |= leaves
        return exits

    def _flow(
        self, targets: Sequence[n.Value], sources: Sequence[n.Value], *, exact: bool = True
    ) -> None:
        for target, source in zip(targets, sources, strict=False):
            pattern = self[source] if exact else Pattern(self[source].step)
            known = self._patterns.get(target)
            self._patterns[target] = joined = known.join(pattern) if known else pattern
            self._changed |= known is not None and joined != known

    def _store(self, s: n.Store) -> None:
        if (region := s.address.region).space is not Space.LOCAL:
            return
        alike = all(self[value].uniform for value in n.operands(s))
        known = self._held.get(region)
        self._held[region] = Pattern(0) if alike and known is not VARYING else VARYING
        self._changed |= known is not None and known != self._held[region]

    def _effect(self, s: n.Load | n.Atomic | n.Subgroup) -> Pattern:
        if isinstance(s, n.Subgroup):
            if s.op is SubgroupOp.SHUFFLE:
                return UNIFORM if self[s.args[1]].uniform else VARYING
            scans = s.op in (SubgroupOp.INCLUSIVE, SubgroupOp.EXCLUSIVE)
            return VARYING if scans or 0 < s.cluster < self._lanes else UNIFORM
        changes = isinstance(s, n.Atomic) and s.op is not AtomicOp.LOAD
        changes |= not self._lockstep and (isinstance(s, n.Atomic) or s.volatile)
        indices = [self[index.value] for index in s.address.indices]
        if changes or any(pattern.step != 0 for pattern in indices):
            return VARYING
        if s.address.region.space is Space.LOCAL:
            return self._held.get(s.address.region, VARYING) if s.type is Type.I32 else VARYING
        return Pattern(0, all(pattern.exact for pattern in indices))

    def _compute(self, s: n.Compute) -> Pattern:
        patterns = [self[arg] for arg in s.args]
        if s.result.type is Type.I32 and (pattern := self._integer(s, patterns)):
            return pattern if abs(pattern.step or 0) <= _MOST_STEP else VARYING
        if any(pattern.step != 0 for pattern in patterns):
            return VARYING
        return Pattern(0, all(pattern.exact for pattern in patterns))

    def _integer(self, s: n.Compute, patterns: list[Pattern]) -> Pattern | None:
        """The pattern of an operation that keeps a step, or whose zeros matter."""
        if len(patterns) < 2:
            return None
        op, (x, y), right = self._ranges.unsigned(s), patterns[-2:], self.constant(s.args[-1])
        if op is Op.SELECT and patterns[0].uniform and x.step == y.step:
            return x.join(y)
        if x.step is None or y.step is None:
            return None
        exact = x.exact and y.exact
        if op in (Op.ADD, Op.SUB):
            step = x.step + y.step if op is Op.ADD else x.step - y.step
            return Pattern(step, exact, min(x.zeros, y.zeros))
        if op in (Op.MUL, Op.AND) and (left := self.constant(s.args[0])):
            x, y, right = y, x, left
        if op is Op.MUL and (right or not (x.step or y.step)):
            step = (x.step or 0) * (right.signed if right else 0)
            return Pattern(step, exact, min(x.zeros + y.zeros, _BITS))
        if op is Op.SHL and right:
            shift = right.bits % _BITS
            return Pattern((x.step or 0) << shift, exact, min(x.zeros + shift, _BITS))
        if not (x.step or y.step):
            return None
        return (right and self._split(op, x, right.bits)) or _guess(op, x, y)

    def _split(self, op: Op, x: Pattern, by: int) -> Pattern | None:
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


def in_subgroups(function: n.Function, lanes: int) -> Uniformity:
    """With a GPU's subgroups as the gangs."""
    counting = Pattern(1, True, _trailing_zeros(lanes))
    in_rows = function.workgroup_size[0] % lanes == 0
    patterns = {Builtin.LOCAL_X: counting} if in_rows else dict.fromkeys(LOCAL_IDS, VARYING)
    patterns[Builtin.LOCAL_INDEX] = counting
    inputs = (value for value in function.inputs if isinstance(value, n.Input))
    given: dict[n.Value, Pattern] = {
        x: patterns[x.builtin] for x in inputs if x.builtin in patterns
    }
    return Uniformity(function.body, lanes, given, Ranges(function.body, {}), lockstep=False)


def _guess(op: Op, x: Pattern, y: Pattern) -> Pattern | None:
    """Clamping and wrapping leave most gangs consecutive, and dividing leaves most uniform."""
    if op in (Op.UMIN, Op.UMAX, Op.SMIN, Op.SMAX, Op.SELECT, Op.AND, Op.OR):
        return Pattern(x.step or y.step)
    if op in (Op.UREM, Op.SREM) and not y.step:
        return Pattern(x.step)
    return Pattern(0) if op in (Op.UDIV, Op.SDIV) and not y.step else None


def _trailing_zeros(bits: int) -> int:
    return min((bits & -bits).bit_length() - 1, _BITS) if bits else _BITS
