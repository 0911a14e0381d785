"""The constants that the shaders are built with, and the choice of them for a device."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from scry import Device, DeviceInfo

_NVIDIA = 0x10DE
_OPERATIONS = 0b11101  # Vulkan's bits for basic, arithmetic, ballot and shuffle.
ANY_SIZE = 0


class Tile(NamedTuple):
    """Invocations in a workgroup, and how many items each takes."""

    group: int
    items: int

    @property
    def size(self) -> int:
        return self.group * self.items


class Blocking(NamedTuple):
    """A product's tile for a workgroup, the depth of one step, and the tile for an invocation."""

    rows: int
    columns: int
    depth: int
    own_rows: int
    own_columns: int


class FewRows(NamedTuple):
    """How a product with few rows is taken, by dots.comp or sums.comp."""

    for_dots: int
    """The most rows, as is `for_sums`."""
    for_sums: int
    width: int
    loads: int
    """How many cells an invocation reads at once."""
    group: int
    """For dots: a workgroup, and the `columns` of a team."""
    columns: int
    across: int
    """For sums: a workgroup is `across` × `down`, and an invocation takes `own` cells of a row."""
    down: int
    own: int
    alone: int = 1
    """What `down` is multiplied by for a single row."""


NARROW_PRODUCT = Blocking(32, 32, 8, 4, 4)  # For numbers of 64 bits.


@dataclass(frozen=True)
class Tuning:
    lanes: int
    """The invocations that cooperate through subgroup operations; 1 uses none."""
    ranking_lanes: int
    """The same for sorting and compacting, which take some such operations for each element."""
    look_back: bool
    """Whether a workgroup may wait for one that started before it."""
    busy_groups: int
    """About how many workgroups it takes to fill the device."""
    elementwise: int
    reduce: tuple[Tile, ...]
    """Largest first, as for `scan`."""
    scan: tuple[Tile, ...]
    sort: Tile
    digit_bits: int
    stencil: Tile
    transpose: Tile
    products: tuple[Blocking, ...]
    """Largest first."""
    vector_tiles: bool
    """Whether invocations may store to different parts of one vector in workgroup memory."""
    few_rows: FewRows
    known_lanes: int = ANY_SIZE
    """The invocations of a team, where that is known."""
    core_products: tuple[Blocking, ...] = ()
    """For cooperative matrices, largest first. A subgroup has what an invocation has elsewhere."""
    panels: Blocking | None = None
    """For the CPU. An invocation's columns lie a vector apart."""

    def pick(self, tiles: tuple[Tile, ...], items: int) -> Tile:
        """The largest tile of which so many items make enough to fill the device."""
        return next((each for each in tiles if items >= each.size * self.busy_groups), tiles[-1])


# Within the least that Vulkan and WebGPU promise: 128 invocations and 16 KiB for a workgroup.
PORTABLE = Tuning(
    lanes=1,
    ranking_lanes=1,
    look_back=False,
    busy_groups=32,
    elementwise=128,
    reduce=(Tile(128, 8),),
    scan=(Tile(128, 4),),
    sort=Tile(64, 16),
    digit_bits=4,
    stencil=Tile(128, 2),
    transpose=Tile(128, 8),
    products=(Blocking(64, 64, 8, 8, 4),),
    vector_tiles=False,
    few_rows=FewRows(4, 8, 4, 4, group=128, columns=1, across=8, down=16, own=1),
)

SUBGROUPS = replace(PORTABLE, lanes=ANY_SIZE, ranking_lanes=ANY_SIZE)
# A driver that emulates a GPU loops over the lanes for each operation.
EMULATED = replace(SUBGROUPS, ranking_lanes=1)

# These GPUs have one subgroup size, fill subgroups in order, and never starve a running workgroup.
NVIDIA = Tuning(
    lanes=32,
    ranking_lanes=32,
    look_back=True,
    busy_groups=128,
    elementwise=256,
    reduce=(Tile(256, 16), Tile(256, 4)),
    scan=(Tile(256, 16), Tile(512, 4)),
    sort=Tile(256, 20),
    digit_bits=8,
    stencil=Tile(128, 4),
    transpose=Tile(512, 8),
    products=(Blocking(128, 128, 8, 8, 16), Blocking(64, 64, 16, 4, 4), Blocking(32, 32, 16, 4, 4)),
    vector_tiles=True,
    few_rows=FewRows(8, 16, 4, 8, group=128, columns=1, across=8, down=64, own=1, alone=2),
    known_lanes=32,
    core_products=(
        Blocking(128, 256, 64, 64, 64),
        Blocking(128, 128, 32, 64, 64),
        Blocking(64, 64, 32, 32, 32),
    ),
)


def tuning_for(device: Device) -> Tuning:
    info = device.info
    if not _has_teams(info):
        return PORTABLE
    if info.kind == "software":
        return EMULATED
    if bits := info.properties.get("vector_bits"):
        return _for_cpu(info.subgroup_size, bits, info.limits.workgroup_memory)
    fits = (
        info.vendor_id == _NVIDIA
        and info.is_gpu
        and info.subgroup_size == NVIDIA.lanes
        and min(info.limits.workgroup_invocations, info.limits.workgroup_size[0]) >= 1024
        and info.limits.workgroup_memory >= 48 << 10
    )
    return NVIDIA if fits else SUBGROUPS


@cache
def _for_cpu(lanes: int, vector_bits: int, memory: int) -> Tuning:
    """The sums take three quarters of the registers, of which AVX2 has 16 and the others 32."""
    vectors = max((2 if vector_bits == 256 else 4) * vector_bits // (32 * lanes), 1)
    panels = Blocking(192, 0, 128, 6, vectors) if memory >= 256 << 10 else None
    few_rows = FewRows(4, 4, 1, 16, group=4 * lanes, columns=4, across=lanes, down=1, own=16)
    return replace(SUBGROUPS, known_lanes=lanes, few_rows=few_rows, panels=panels, busy_groups=8)


def _has_teams(info: DeviceInfo) -> bool:
    operations = info.properties.get("subgroupSupportedOperations", _OPERATIONS)
    most = 64 if info.backend == "cpu" else 128  # With more, that device would interpret.
    return (
        "subgroups" in info.features
        and not info.properties.get("emulated_subgroups")
        and operations & _OPERATIONS == _OPERATIONS
        and 4 <= info.subgroup_size <= most
    )
