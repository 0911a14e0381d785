"""A cotangent as *seeds*: the gradients of a call's results, which a pullback starts from."""

from __future__ import annotations

from typing import Any

import numpy as np

from scry._api.functions.leaves import Kind, Path, Sort, flatten, kind_of
from scry._api.functions.libraries import Library
from scry._api.functions.plans import Plan
from scry._runtime.data.convert import fit
from scry._runtime.data.layouts import fields_of
from scry.errors import ArgumentError


def seeds_of(plan: Plan, library: Library, cotangent: Any) -> dict[Path, Any]:
    """The user's cotangent, checked, as leaves."""
    name, given = plan.compiled.name, cotangent
    if plan.count == 1 or cotangent is None:
        given = [cotangent] * plan.count
    if not isinstance(given, tuple | list) or len(given) != plan.count:
        raise ArgumentError(
            f"{name} has {plan.count} results, so its cotangent is a tuple of as many."
        )
    seeds = {}
    for path, leaf in flatten(enumerate(given)).items():
        if leaf is None:
            continue
        found = [each for each in plan.results if each.path == path[: len(each.path)]]
        own, shape, dtype = found[0] if found else ((), (), np.dtype(object))
        for field in path[len(own) :]:
            inner = fields_of(dtype).get(field, (np.dtype(object),))[0]
            shape, dtype = shape + inner.shape, inner.base
        kind, what = kind_of(leaf), f"{name}: the cotangent of result {'.'.join(map(str, path))}"
        if dtype.kind == "O":
            raise ArgumentError(f"{what} doesn't mirror the result.")
        if dtype.kind != "f" and not dtype.names:
            continue
        if kind.sort is Sort.NUMBERS and kind.shape in ((), shape):
            leaf = library.adopt(np.broadcast_to(fit(leaf, dtype, what), shape), dtype)
        elif (
            kind.sort is not Sort.ARRAY
            or kind.shape != shape
            or (kind.dtype.names != dtype.names)
            or (kind.dtype != dtype and not dtype.names)
        ):
            raise ArgumentError(f"{what} must be {Kind(Sort.ARRAY, dtype, shape)}, not {kind}.")
        seeds[path] = leaf if library.owns(leaf) else library.adopt(leaf, kind_of(leaf).dtype)
    return seeds


def every_seed(plan: Plan) -> dict[Path, Kind]:
    kinds = {path: Kind(Sort.ARRAY, dtype, shape) for path, shape, dtype in plan.results}
    return {
        path: kind for path, kind in kinds.items() if kind.dtype.kind == "f" or kind.dtype.names
    }
