"""What decides where a function reads, and how long its loops run.

Where that is only ids, sizes and some integers in buffers, each call with the same ones does the
same, and so what was measured of one call holds for the next.
"""

from __future__ import annotations

from collections.abc import Iterable

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Builtin, Space


class Causes:
    def __init__(self, steps: list[flat.Step]) -> None:
        self._sources: dict[n.Value, tuple[n.Value, ...]] = {}
        self._regions: dict[n.Value, n.Region] = {}
        for step in flat.walk(steps):
            if isinstance(step, flat.Repeat):
                loop, entered = step.loop, step.entered
                self._sources[entered] = step.guard, step.again
                for param, *given in zip(loop.params, loop.initial, loop.next, strict=True):
                    self._sources[param] = entered, *given
                self._sources |= {outer: (entered, inner) for outer, inner in step.outputs.items()}
                continue
            for s in step.statements:
                region = s.address.region if isinstance(s, n.Load) else None
                if region and region.space in (Space.BUFFER, Space.PUSH):
                    self._regions |= dict.fromkeys(n.results(s), region)
                elif not (isinstance(s, n.Compute) or (region and region.space is Space.CONSTANT)):
                    continue
                self._sources |= dict.fromkeys(n.results(s), (step.guard, *n.operands(s)))

    def of(self, values: Iterable[n.Value]) -> set[n.Region] | None:
        """The regions whose contents decide them, or None if anything else has a say.

        Floats count as that, since a driver may round them otherwise in another pipeline.
        """
        pending, seen = list(values), set[n.Value]()
        for value in pending:
            if value in seen or isinstance(value, n.Const | n.Length):
                continue
            seen.add(value)
            if isinstance(value, n.Input) and value.builtin is not Builtin.SUBGROUP_SIZE:
                continue
            if value.type.is_float or value not in self._sources:
                return None
            pending += self._sources[value]
        return {self._regions[value] for value in seen if value in self._regions}
