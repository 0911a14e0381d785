"""The general path of a dispatch: check everything, then issue the work.

`Kernel.dispatch` comes here the first time that it sees a set of buffers, and for calls that need
more than one piece of work. Nothing reaches the device until every check has passed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scry import _binding, _grid, _typecheck
from scry._buffer import Buffer
from scry._hand_written import HandWrittenShader
from scry._host_arrays import HostArray, HostArrays
from scry._import import Tensors, is_tensor
from scry._indirect import IndirectGuard
from scry._programs import Programs
from scry._selection import default_device
from scry._signature import Plan, Signature, Source, Values
from scry.backends.base import Call, Grid, Program, Span
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._device import Device
    from scry.compiler import Shader
    from scry.spirv.reflect import Interface

_MAX_CHECKED = 4096

Argument = Buffer[Any] | HostArray | bytes | None


class Ready(NamedTuple):
    """A call that has been checked and bound, and the largest grid that is one launch of it."""

    call: Call
    most_x: int
    most_y: int
    most_z: int


class Launcher:
    def __init__(self, name: str, shader: Shader, interface: Interface) -> None:
        self.programs = Programs(name, shader, interface)
        make = shader.signature if isinstance(shader, HandWrittenShader) else Signature
        self.signature = make(name, interface)
        self._name = name
        self._checked: set[tuple[Any, ...]] = set()

    def launch(self, plan: Plan, values: Values, grid: Grid | Buffer[Any]) -> None:
        """`grid` is counts of workgroups, or the buffer that holds them."""
        push = plan.push(values)
        arrays, tensors = HostArrays(self._name), Tensors(self._name, values)
        arguments = [self._argument(source, values, arrays, tensors) for source in plan.sources]
        device = self._device([*arguments, grid])
        if arrays.arrays:
            device._refuse_in_graph("A NumPy array or a list as an argument")
            arrays.check_overlap()
        program = self.programs.prepare(device)
        used = [
            (s.resource, a) for s, a in zip(plan.sources, arguments, strict=True) if s.resource.used
        ]
        info = device.info
        sizes = [_binding.bound_size(self._name, r, _nbytes(a), info) for r, a in used]
        if isinstance(grid, tuple) and not all(grid):
            return

        # These buffers must outlive the issuing of the work, or the pool could hand them out.
        buffers = [_materialize(argument, device) for _, argument in used]
        views = [buffer._span().part(0, size) for buffer, size in zip(buffers, sizes, strict=True)]
        in_place = [
            _binding.direct(r, view, info) for (r, _), view in zip(used, views, strict=True)
        ]
        spans = [span for span in in_place if span is not None]
        if len(spans) == len(views):
            ready = self._run(device, plan, program, spans, grid, push)
            if plan.direct and all(type(argument) is Buffer for argument in arguments):
                device._pipelines.remember(plan, tuple(map(plan.identity, arguments)), ready)
        else:
            copies = _binding.ScratchCopies(device, [resource for resource, _ in used], views)
            copies.copy_in()
            self._run(device, plan, program, copies.spans, grid, push)
            copies.copy_out()
        tensors.hand_back()
        for array in arrays.arrays:
            array.write_back()

    def _argument(
        self, source: Source, values: Values, arrays: HostArrays, tensors: Tensors
    ) -> Argument:
        resource = source.resource
        if source.members is not None:
            return source.members.pack(values)
        value = values[source.index]
        if not isinstance(value, (Buffer, np.ndarray)) and is_tensor(value):
            value = tensors.add(resource, value, resource.stores)
        if isinstance(value, Buffer):
            if value._lease.allocation is None:
                raise ArgumentError(f"{self._name}: the buffer for {resource} was freed.")
            _, dtype, shape, typed = value._view
            key = (resource.set, resource.binding, dtype, shape)
            if typed and key not in self._checked:
                _typecheck.check(self._name, resource, dtype, shape, "buffer")
                if len(self._checked) >= _MAX_CHECKED:
                    self._checked.clear()
                self._checked.add(key)
            return value
        if value is None:
            if resource.used:
                raise ArgumentError(f"{self._name}: {resource} is used, so it can't be None.")
            return None
        is_array = isinstance(value, np.ndarray)
        if source.packer and not (is_array and _typecheck.fits(resource, value.dtype, value.shape)):
            return source.packer.whole(value)
        if is_array or isinstance(value, (list, tuple)):
            return arrays.add(resource, value)
        raise ArgumentError(
            f"{self._name}: {resource} is {resource.blocks[0].content}, which takes a Buffer or a "
            f"NumPy array, not {type(value).__name__}. Push constants and uniforms go by keyword."
        )

    def _device(self, arguments: Sequence[object]) -> Device:
        devices = {argument._device for argument in arguments if isinstance(argument, Buffer)}
        for device in devices:
            device._check()
        if len(devices) > 1:
            names = " and ".join(sorted(device.info.id for device in devices))
            raise ArgumentError(
                f"{self._name}: the buffers are on different devices, {names}. "
                "Move them to one with buffer.to(device)."
            )
        return devices.pop() if devices else default_device()

    def _run(
        self,
        device: Device,
        plan: Plan,
        program: Program,
        spans: Sequence[Span],
        grid: Grid | Buffer[Any],
        push: bytes,
    ) -> Ready:
        ready = self._bind(device, plan, program, spans)
        call, most = ready.call, ready[1:]
        if isinstance(grid, Buffer):
            counts = IndirectGuard.of(device).checked(device, grid, most)
            device._queue.dispatch_indirect(call, counts._span(), push)
        elif grid[0] <= most[0] and grid[1] <= most[1] and grid[2] <= most[2]:
            device._queue.dispatch(call, grid, push)
        else:
            offset_program = self.programs.offset
            for piece, offsets in _grid.pieces(grid, most):
                hidden = device._constant(offsets)
                call = self._bind(device, plan, offset_program, [*spans, hidden._span()]).call
                device._queue.dispatch(call, piece, push)
        return ready

    def _bind(self, device: Device, plan: Plan, program: Program, spans: Sequence[Span]) -> Ready:
        key = (program, *spans)
        ready: Ready | None = plan.calls.get(key) if spans else None
        if ready is None:
            pipeline = device._pipelines.get(program, device._pool.unwanted)
            most = _grid.most_groups(device.info.limits.workgroup_count, program.workgroup_size)
            ready = Ready(device._backend.bind(program, pipeline, spans), *most)
            if spans:
                device._pipelines.remember(plan, key, ready)
        return ready


def _nbytes(argument: Argument) -> int:
    if isinstance(argument, HostArray):
        return int(argument.packed.nbytes)
    return argument._nbytes if isinstance(argument, Buffer) else len(argument or b"")


def _materialize(argument: Argument, device: Device) -> Buffer[Any]:
    if isinstance(argument, HostArray):
        return argument.upload(device)
    return argument if isinstance(argument, Buffer) else device._constant(argument or b"")
