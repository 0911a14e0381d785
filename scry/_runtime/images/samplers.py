"""The checks of a sampler's options, and the sampler of an image that is given alone."""

from __future__ import annotations

from typing import Any, get_args

from scry._compiler.spirv.images import Address, Compare, Filter, SamplerState
from scry._runtime.data.convert import show
from scry.errors import ArgumentError

NEAREST = SamplerState("nearest", "nearest")

_BORDERS = ((0, 0, 0, 0), (0, 0, 0, 1), (1, 1, 1, 1))


class HasSampler:
    """It is how this layer knows a `Sampler` when it is given one."""

    __slots__ = ("__scry__",)
    __scry__: SamplerState


def state_of(
    filter_: object, address: Any, level_filter: object, border: Any, compare: object
) -> SamplerState:
    axes = address if isinstance(address, (tuple, list)) else [address] * 3
    if not 1 <= len(axes) <= 3:
        raise ArgumentError(f"address is one mode, or one for each of x, y and z: {show(address)}.")
    x, y, z = (_choice("address", each, Address) for each in (*axes, "clamp", "clamp")[:3])
    try:
        colour = _BORDERS[_BORDERS.index(tuple(border))]
    except (TypeError, ValueError):
        known = ", ".join(map(str, _BORDERS))
        raise ArgumentError(f"border is one of {known}, not {show(border)}.") from None
    return SamplerState(
        _choice("filter", filter_, Filter),
        _choice("level_filter", filter_ if level_filter is None else level_filter, Filter),
        (x, y, z),
        colour,
        None if compare is None else _choice("compare", compare, Compare),
    )


def _choice(option: str, value: object, choices: Any) -> Any:
    names = get_args(choices)
    if not isinstance(value, str) or value not in names:
        raise ArgumentError(f"{option} is one of {', '.join(names)}, not {show(value)}.")
    return names[names.index(value)]
