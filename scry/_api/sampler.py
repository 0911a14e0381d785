"""`Sampler`: how a shader reads an image between and beyond its texels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from scry._compiler.spirv.images import Address, Compare, Filter
from scry._runtime.images.samplers import HasSampler, state_of
from scry._support.pickles import VERSION, fields_of, public


@public
class Sampler(HasSampler):
    """An immutable value, which belongs to no device.

    `address` is one mode, or one for each of x, y and z. `level_filter` follows `filter` unless it
    is given. `border` may also be (0, 0, 0, 1) or (1, 1, 1, 1).
    """

    __slots__ = ()

    def __init__(
        self,
        filter: Filter = "linear",
        address: Address | Sequence[Address] = "clamp",
        *,
        level_filter: Filter | None = None,
        border: Sequence[float] = (0, 0, 0, 0),
        compare: Compare | None = None,
    ) -> None:
        self.__scry__ = state_of(filter, address, level_filter, border, compare)

    @property
    def filter(self) -> Filter:
        return self.__scry__.filter

    @property
    def level_filter(self) -> Filter:
        return self.__scry__.level_filter

    @property
    def address(self) -> tuple[Address, Address, Address]:
        return self.__scry__.address

    @property
    def border(self) -> tuple[int, int, int, int]:
        return self.__scry__.border

    @property
    def compare(self) -> Compare | None:
        return self.__scry__.compare

    def __eq__(self, other: object) -> bool:
        return self.__scry__ == other.__scry__ if isinstance(other, Sampler) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.__scry__)

    def __repr__(self) -> str:
        address = self.address if len(set(self.address)) > 1 else self.address[0]
        parts = [repr(self.filter), repr(address)]
        parts += [f"level_filter={self.level_filter!r}"] * (self.level_filter != self.filter)
        parts += [f"border={self.border}"] * any(self.border)
        parts += [f"compare={self.compare!r}"] * bool(self.compare)
        return f"scry.Sampler({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": VERSION, **self.__scry__._asdict()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        Sampler.__init__(self, **fields_of(state, "Sampler"))
