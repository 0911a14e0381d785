"""Whether a device has the features and the room that a kernel needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scry._compiler.spirv.analysis.inlining import MAX_OPERATIONS, inlined_size
from scry._compiler.spirv.kinds import BUFFER_KINDS
from scry._compiler.spirv.types import local_sizes
from scry.errors import LimitError, UnsupportedError

if TYPE_CHECKING:
    from scry._backends.base import Slot
    from scry._backends.info import DeviceInfo
    from scry._compiler.spirv.reflect import Interface

_MAX_LOCAL_BYTES = 512 << 10
_MAX_LOCAL_BYTES_IN_SOFTWARE = 64 << 10  # Past this, lavapipe compiles for minutes.
_MAX_INLINED_IN_SOFTWARE = 200_000  # Likewise, of the operations that inlining adds.


def check_limits(
    kernel: str, interface: Interface, slots: Sequence[Slot], info: DeviceInfo
) -> None:
    """Raise unless the device has the features and the room that the kernel needs."""
    missing = interface.requires - info.features
    if missing:
        raise UnsupportedError(
            f"{kernel} needs {', '.join(sorted(missing))}, which {info.id} ({info.name}) lacks. "
            "Choose a device with scry.device(requires=kernel.requires)."
        )
    most = MAX_OPERATIONS
    if info.kind == "software":
        most = min(most, len(interface.module.instructions) + _MAX_INLINED_IN_SOFTWARE)
    if inlined_size(interface.module) > most:
        raise UnsupportedError(
            f"{kernel} has more than {most:,} operations after inlining, the limit on {info.id}. "
            "Turn repeated calls into loops, or split the kernel."
        )
    limits, size = info.limits, interface.workgroup_size
    used = [resource for resource in interface.resources if resource.used]
    local_bytes = _MAX_LOCAL_BYTES_IN_SOFTWARE if info.kind == "software" else _MAX_LOCAL_BYTES
    demands = [
        (
            f"invocations a workgroup {size}",
            size[0] * size[1] * size[2],
            limits.workgroup_invocations,
        ),
        *(
            (f"invocations in a workgroup's {axis}", length, most)
            for axis, length, most in zip("xyz", size, limits.workgroup_size, strict=True)
        ),
        ("bytes of workgroup memory", interface.workgroup_memory, limits.workgroup_memory),
        ("bytes in one local array", max(local_sizes(interface.module), default=0), local_bytes),
        ("bytes of push constants", interface.push_size, limits.push_constant_size),
        *(
            (
                limit.replace("_", " "),
                sum(slot.kind.count_limit == limit for slot in slots),
                getattr(limits, limit),
            )
            for limit in dict.fromkeys(kind.count_limit for kind in BUFFER_KINDS)
        ),
        (
            "storage and uniform bindings",
            sum(not slot.kind.opaque for slot in slots),
            limits.buffer_bindings,
        ),
        *(
            (f"bytes in {r}", r.fixed_size, getattr(limits, r.kind.size_limit))
            for r in used
            if r.kind.by_value
        ),
    ]
    for what, needed, most in demands:
        if needed > most:
            raise LimitError(f"{kernel} has {needed} {what}, but the limit on {info.id} is {most}.")


def check_subgroup_size(
    kernel: str, interface: Interface, required: int | None, info: DeviceInfo
) -> None:
    lanes = required or info.subgroup_size
    if "cooperative_matrix" in interface.requires and interface.workgroup_size[0] % lanes:
        raise UnsupportedError(
            f"{kernel} uses cooperative matrices, so on {info.id} its workgroup "
            f"size in x must be a multiple of {lanes}."
        )
    if required and required not in info.subgroup_sizes:
        offered = ", ".join(map(str, info.subgroup_sizes)) or "no size"
        raise UnsupportedError(
            f"{kernel} requires subgroups of {required}, but {info.id} ({info.name}) can "
            f"promise {offered}."
        )
