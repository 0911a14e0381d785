"""A device's pipelines, shared by all kernels that come to the same program."""

from __future__ import annotations

import weakref
from collections import deque
from typing import TYPE_CHECKING, Any

from scry._backends.base import Backend, Program
from scry._compiler.spirv.analysis.inlining import MAX_OPERATIONS, inlined_size
from scry._compiler.spirv.kinds import KINDS
from scry._compiler.spirv.types import largest_local
from scry._support import locks
from scry.errors import LimitError, UnsupportedError

if TYPE_CHECKING:
    from scry._backends.info import DeviceInfo
    from scry._compiler.spirv.reflect import Interface
    from scry._runtime.calls.signature import Plan

_MAX_CALLS = 1024  # For each shape of call.
_MAX_LOCAL_BYTES = 512 << 10
_MAX_LOCAL_BYTES_IN_SOFTWARE = 64 << 10  # Past this, lavapipe compiles for minutes.
_MAX_INLINED_IN_SOFTWARE = 200_000  # Likewise, of the operations that inlining adds.


class Owned:
    """A backend's pipeline or graph, released some time after the last reference to this goes."""

    __slots__ = ("__weakref__", "_unwanted", "handle")

    def __init__(self, handle: Any, unwanted: deque[Any]) -> None:
        self.handle = handle
        self._unwanted = unwanted

    def __del__(self) -> None:
        if self.handle is not None:
            self._unwanted.append(self.handle)


class Pipelines:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock = locks.lock()
        self._by_key: weakref.WeakValueDictionary[str, Owned] = weakref.WeakValueDictionary()
        # A program belongs to its kernel, so these entries go when the kernel does.
        self._by_program: weakref.WeakKeyDictionary[Program, Owned] = weakref.WeakKeyDictionary()
        self._plans: weakref.WeakSet[Plan] = weakref.WeakSet()

    def get(self, program: Program, unwanted: deque[Any]) -> Any:
        with self._lock:
            owned = self._by_program.get(program) or self._by_key.get(program.key)
            if owned is not None:
                self._by_program[program] = owned
                return owned.handle
        # Built outside the lock, so that threads build in parallel. A twin is simply released.
        built = Owned(self._backend.build(program), unwanted)
        with self._lock:
            owned = self._by_program[program] = self._by_key.setdefault(program.key, built)
        return owned.handle

    def remember(self, plan: Plan, key: tuple[Any, ...], ready: Any) -> None:
        with self._lock:
            if len(plan.calls) >= _MAX_CALLS:
                plan.calls.clear()
            plan.calls[key] = ready
            self._plans.add(plan)

    def forget_calls(self) -> None:
        """Drop the cached calls, which would otherwise keep freed blocks reachable."""
        with self._lock:
            for plan in self._plans:
                plan.calls.clear()
            self._plans.clear()

    def clear(self) -> None:
        self.forget_calls()
        with self._lock:
            for owned in self._by_key.values():
                owned.handle = None
            self._by_program.clear()

    def after_fork(self) -> None:
        self._lock = locks.lock()


def check_limits(kernel: str, interface: Interface, info: DeviceInfo) -> None:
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
        ("bytes in one local array", largest_local(interface.module), local_bytes),
        ("bytes of push constants", interface.push_size, limits.push_constant_size),
        *(
            (
                limit.replace("_", " "),
                sum(r.count for r in used if r.kind.count_limit == limit),
                getattr(limits, limit),
            )
            for limit in dict.fromkeys(kind.count_limit for kind in KINDS)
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
