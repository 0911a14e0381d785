"""What a `Function` runs, with the plans that it has made, and its calls on real arrays."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scry._api.buffer import Buffer
from scry._api.device import Device
from scry._api.functions import elementwise, pullbacks
from scry._api.functions.cotangents import every_seed, seeds_of
from scry._api.functions.forms import Overload
from scry._api.functions.leaves import Kind, Path, Sort, flatten, kind_of, nest
from scry._api.functions.libraries import Library, library_of, runtime_of
from scry._api.functions.plans import Plan
from scry._api.functions.whole import Whole, WholeKernel
from scry.errors import ArgumentError

_MOST_PLANS = 256

BODIES: weakref.WeakValueDictionary[str, Body] = weakref.WeakValueDictionary()
"""By key, which is how a framework's graph names one."""


class Body:
    def __init__(self, code: Sequence[Overload] | WholeKernel) -> None:
        self.code = code
        self.name = (code if isinstance(code, WholeKernel) else code[0]).compiled.name
        self.key = uuid.uuid4().hex
        self.kept: dict[object, Any] = {}
        """What a framework wants to live as long as the function does."""
        self.direct: Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any] | None] | None = None
        """A framework's short way for calls like those it has seen. None says that it has none."""
        self._plans: dict[object, Plan] = {}
        BODIES[self.key] = self

    def plan(self, paths: Sequence[Path], leaves: Sequence[Any], split: bool) -> Plan:
        """With `split`, each field of a struct is a result of its own."""
        code, kinds = self.code, tuple(map(kind_of, leaves))
        sizes = code.sizes(paths, leaves) if isinstance(code, WholeKernel) else None
        key = tuple(paths), kinds, sizes, split
        plan = self._plans.get(key)
        if plan is None:
            if isinstance(code, WholeKernel):
                assert sizes
                plan = Whole(code, paths, kinds, sizes, split)
            else:
                plan = elementwise.choose(code, paths, kinds, split)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def call(self, paths: Sequence[Path], leaves: list[Any], out: Any) -> Any:
        outs = (
            {}
            if out is None
            else flatten(enumerate(out if isinstance(out, tuple | list) else [out]), (), False)
        )
        library = library_of(leaves if out is None else list(outs.values()))
        given = library_of(leaves)
        split = not library.has_records or any(len(path) > 1 for path in outs)
        plan = self.plan(paths, leaves, split)
        if out is None:
            return plan.arranged(plan.forward(library, leaves))
        targets = _targets(plan, outs, library)
        others = [each for each in (*leaves, *targets) if isinstance(each, Buffer)]
        if (
            isinstance(targets[0], Buffer)
            and given.has_records
            and all(sum(target.overlaps(other) for other in others) <= 1 for target in targets)
        ):
            plan.forward(library, leaves, targets)
        else:
            results = plan.forward(library, [_bindable(given, library, leaf) for leaf in leaves])
            for target, result in zip(targets, results, strict=True):
                library.assign(target, result)
        return out

    def vjp(self, paths: Sequence[Path], leaves: list[Any]) -> tuple[Any, Callable[[Any], Any]]:
        library, device = library_of(leaves), Device(runtime_of(leaves))
        plan, wanted = self.plan(paths, leaves, not library.has_records), range(len(leaves))
        pullbacks.pullback_of(plan, leaves, wanted, every_seed(plan), device.info)
        # The user may change the arguments before asking for their gradients.
        kept = [
            library_of([leaf]).adopt(leaf, kind.dtype) if kind.sort is Sort.ARRAY else leaf
            for leaf, kind in zip(leaves, plan.kinds, strict=True)
        ]

        def pullback(cotangent: Any) -> dict[str, Any]:
            seeds = seeds_of(plan, library, cotangent)
            kinds = {path: kind_of(seed) for path, seed in seeds.items()}
            with device:
                found = pullbacks.pullback_of(plan, kept, wanted, kinds, device.info)
                return nest(found.run(library, device.__scry__, kept, seeds).items())

        return plan.arranged(plan.forward(library, leaves)), pullback


def _bindable(given: Library, library: Library, leaf: Any) -> Any:
    return given.bindable(leaf) if given.owns(leaf) and not library.owns(leaf) else leaf


def _targets(plan: Plan, outs: dict[Path, Any], library: Library) -> list[Any]:
    name = plan.compiled.name
    if not outs or outs.keys() != {result.path for result in plan.results}:
        form = "one array" if plan.count == 1 else f"a tuple of {plan.count} arrays"
        raise ArgumentError(f"{name}: out must mirror the result, which is {form}.")
    for path, shape, dtype in plan.results:
        target, wanted = outs[path], Kind(Sort.ARRAY, dtype, shape)
        if kind_of(target) != wanted:
            raise ArgumentError(f"{name}: out must be {wanted}, not {kind_of(target)}.")
        if not library.owns(target):
            raise ArgumentError(f"{name}: the arrays in out must all be of one library.")
        if isinstance(target, np.ndarray) and not target.flags.writeable:
            raise ArgumentError(f"{name}: out is read-only.")
    return [outs[result.path] for result in plan.results]
