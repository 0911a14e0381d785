"""Eager calls with gradients that go round the operators, whose wrappers cost more than a kernel.

A call's first time goes through them, and is checked there. Any later one of the same kind comes
here, unless something is watching PyTorch's operators.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from scry._api.functions.leaves import Path
from scry._api.functions.libraries import Library, library_of, runtime_of
from scry._api.functions.plans import Plan
from scry._api.functions.pullbacks import Pullback
from scry._runtime.runtime import Runtime

_TENSORS = (torch.Tensor, torch.nn.Parameter)
_NUMBERS = (bool, int, float)
_MOST_ROUTES = 256


class _Route(NamedTuple):
    plan: Plan
    pullback: Pullback
    library: Library
    runtime: Runtime
    operator: Callable[..., list[Any]]
    """Takes the gradients in all cases: from the tensors, numbers, needs and cotangents."""


class Direct:
    def __init__(self) -> None:
        self._routes: dict[object, _Route] = {}

    def learn(
        self,
        paths: Sequence[Path],
        leaves: list[Any],
        plan: Plan,
        pullback: Pullback,
        operator: Callable[..., list[Any]],
    ) -> None:
        names = [path[0] for path in paths if isinstance(path[0], str)]
        if (key := _key(leaves, names)) and max(map(len, paths)) == 1:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            self._routes[key] = _Route(
                plan, pullback, library_of(leaves), runtime_of(leaves), operator
            )

    def __call__(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any] | None:
        leaves = [*args, *named.values()]
        route = self._routes.get(_key(leaves, named))
        if route is None or not torch.is_grad_enabled() or _is_watched():
            return None
        if runtime_of(leaves) is not route.runtime:
            return None
        return (route.plan.arranged(_Step.apply(route, *leaves)),)


def _key(leaves: list[Any], names: Any) -> tuple[Any, ...] | None:
    key = [*names]
    for leaf in leaves:
        if type(leaf) in _TENSORS:
            key.append((leaf.dtype, leaf.shape, leaf.device, leaf.requires_grad))
        elif type(leaf) in _NUMBERS:
            key.append(type(leaf))
        else:
            return None
    return tuple(key)


def _is_watched() -> bool:
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


class _Step(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, route: _Route, *leaves: Any) -> tuple[Any, ...]:
        ctx.route, ctx.numbers = route, [None if type(x) in _TENSORS else x for x in leaves]
        ctx.save_for_backward(*(leaf for leaf in leaves if type(leaf) in _TENSORS))
        ctx.set_materialize_grads(False)
        return tuple(route.plan.forward(route.library, leaves))

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        (plan, pullback, library, runtime, operator), tensors = ctx.route, ctx.saved_tensors
        saved, needs = iter(tensors), ctx.needs_input_grad[1:]
        leaves = [next(saved) if number is None else number for number in ctx.numbers]
        is_plain = all(type(each) is torch.Tensor for each in cotangents)
        if is_plain and not (torch.is_grad_enabled() or _is_watched()):
            seeds = {each.path: seed for each, seed in zip(plan.results, cotangents, strict=True)}
            found = pullback.run(library, runtime, leaves, seeds)
            given = zip(plan.paths, leaves, needs, strict=True)
            return None, *(found[path].to(x.device) if need else None for path, x, need in given)
        places = [at for at, number in enumerate(ctx.numbers) if number is None]
        numbers = [number for number in ctx.numbers if number is not None]
        gradients = operator(list(tensors), numbers, [needs[at] for at in places], cotangents)
        return None, *map(dict(zip(places, gradients, strict=True)).get, range(len(leaves)))
