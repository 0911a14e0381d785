"""The general path of a dispatch: check everything, then issue the work.

`Kernel.dispatch` comes here the first time that it sees a set of buffers, and for calls that need
more than one piece of work. Nothing reaches the device until every check has passed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._api.buffer import Buffer
from scry._api.selection import default_device
from scry._backends.base import Grid, Program, Span
from scry._runtime.calls import grids, placement, repeat
from scry._runtime.calls.host_arrays import HostArray, HostArrays
from scry._runtime.calls.indirect import IndirectGuard
from scry._runtime.calls.repeat import Ready, Uniforms
from scry._runtime.calls.signature import Members, Plan, Signature, Source, Values
from scry._runtime.data import typecheck
from scry._runtime.exchange.importing import Tensors, is_tensor
from scry._runtime.programs.hand_written import HandWrittenShader
from scry._runtime.programs.programs import Programs
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._api.device import Device
    from scry._backends.pool import Lease
    from scry._compiler.frontends import Shader
    from scry._compiler.spirv.reflect import Interface, Resource

_MAX_CHECKED = 4096

Argument = Buffer[Any] | HostArray | bytes | None
_REPEATABLE = frozenset({Buffer, bytes, type(None)})


class Launcher:
    rebind = staticmethod(repeat.rebind)

    def __init__(self, name: str, shader: Shader, interface: Interface) -> None:
        self.programs = Programs(name, shader, interface)
        make = shader.signature if isinstance(shader, HandWrittenShader) else Signature
        self.signature = make(name, interface)
        self._name = name
        self._checked: set[tuple[Any, ...]] = set()

    def launch(self, plan: Plan, values: Values, grid: Grid | Buffer[Any]) -> None:
        """`grid` is counts of workgroups, or the buffer that holds them."""
        push = plan.push.pack(values) if plan.push else b""
        arrays, tensors = HostArrays(self._name), Tensors(self._name, values)
        arguments = [
            self._argument(resource, source, values, arrays, tensors)
            for resource, source in plan.sources
        ]
        device = self._device([*arguments, grid])
        if arrays.arrays:
            device._refuse_in_graph("A NumPy array or a list as an argument")
            arrays.check_overlap(
                [
                    (resource, argument)
                    for (resource, _), argument in zip(plan.sources, arguments, strict=True)
                    if resource.stores and isinstance(argument, Buffer)
                ]
            )
        program, info = self.programs.prepare(device), device.info
        sizes = [
            placement.bound_size(self._name, resource, _nbytes(arguments[at]), info)
            for at, resource in plan.used
        ]
        if isinstance(grid, tuple) and 0 in grid:
            return

        # These buffers must outlive the issuing of the work, or the pool could hand them out.
        buffers: dict[int, Buffer[Any]] = {}
        views, spans = [], []
        for (at, resource), size in zip(plan.used, sizes, strict=True):
            buffer = buffers[at] = _materialize(arguments[at], device)
            view = buffer._span()
            views.append(view if size == view.size else view.part(0, size))
            if span := placement.direct(resource, views[-1], info):
                spans.append(span)
        if len(spans) < len(views):
            copies = placement.ScratchCopies(device, [resource for _, resource in plan.used], views)
            copies.copy_in()
            self._run(device, plan, self._bind(device, plan, program, copies.spans), grid, push)
            copies.copy_out()
        else:
            ready = self._bind(device, plan, program, spans)
            self._run(device, plan, ready, grid, push)
            _remember(device, plan, values, arguments, buffers, ready)
        device._router.catch_up()
        tensors.hand_back()
        for array in arrays.arrays:
            array.write_back()

    def _argument(
        self,
        resource: Resource,
        source: Source,
        values: Values,
        arrays: HostArrays,
        tensors: Tensors,
    ) -> Argument:
        if isinstance(source, Members):
            return source.pack(values)
        value = values[source.index]
        if not isinstance(value, (Buffer, np.ndarray)) and is_tensor(value):
            value = tensors.add(resource, value, resource.stores)
        if isinstance(value, Buffer):
            self._check_buffer(resource, value)
            return value
        if value is None:
            if resource.used:
                raise ArgumentError(f"{self._name}: {resource} is used, so it can't be None.")
            return None
        return source.convert(value) if source.convert else arrays.add(resource, value)

    def _check_buffer(self, resource: Resource, buffer: Buffer[Any]) -> None:
        if buffer._lease.allocation is None:
            raise ArgumentError(f"{self._name}: the buffer for {resource} was freed.")
        _, dtype, shape, typed = buffer._view
        key = (resource.set, resource.binding, dtype, shape)
        if typed and key not in self._checked:
            typecheck.check(self._name, resource, dtype, shape, "buffer")
            if len(self._checked) >= _MAX_CHECKED:
                self._checked.clear()
            self._checked.add(key)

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
        self, device: Device, plan: Plan, ready: Ready, grid: Grid | Buffer[Any], push: bytes
    ) -> None:
        call, most = ready.call, ready[1:4]
        if isinstance(grid, Buffer):
            counts = IndirectGuard.of(device).checked(device, grid, most)
            device._queue.dispatch_indirect(call, counts._span(), push)
        elif grid[0] <= most[0] and grid[1] <= most[1] and grid[2] <= most[2]:
            device._queue.dispatch(call, grid, push)
        else:
            offset_program = self.programs.offset
            # All are bound first, so that running out of memory leaves none of them done.
            launches = []
            for piece, offsets in grids.pieces(grid, most):
                hidden, lease = _offset_block(device, plan, offsets)
                shifted = self._bind(device, plan, offset_program, [*call.spans, hidden])
                launches.append((shifted.call, piece, lease))
            for shifted_call, piece, _ in launches:
                device._queue.dispatch(shifted_call, piece, push)

    def _bind(self, device: Device, plan: Plan, program: Program, spans: Sequence[Span]) -> Ready:
        key = (program, *spans)
        ready: Ready | None = plan.calls.get(key) if spans else None
        if ready is None:
            pipeline = device._pipelines.get(program, device._pool.unwanted)
            most = grids.most_groups(device.info.limits.workgroup_count, program.workgroup_size)
            ready = Ready(device._backend.bind(program, pipeline, spans), *most)
            if spans:
                device._pipelines.remember(plan, key, ready)
        return ready


def _offset_block(device: Device, plan: Plan, offsets: bytes) -> tuple[Span, Lease]:
    """It is kept for the next call, since a write between dispatches costs wgpu a submission."""
    key = (device._backend, offsets)
    shared = device._queue is not device._router  # A graph or a stream needs memory of its own.
    block: tuple[Span, Lease] | None = plan.calls.get(key) if shared else None
    if block is None:
        buffer = device._constant(offsets)
        block = buffer._span(), buffer._lease
        if shared:
            device._pool.discharge(buffer._lease)
            device._pipelines.remember(plan, key, block)
    return block


def _remember(
    device: Device,
    plan: Plan,
    values: Values,
    arguments: Sequence[Argument],
    buffers: Mapping[int, Buffer[Any]],
    ready: Ready,
) -> None:
    """Hand the call to the fast path, if a buffer decides its device and no array is in it."""
    kinds = tuple(map(type, arguments))
    if Buffer not in kinds or not _REPEATABLE.issuperset(kinds):
        return
    if bytes in kinds:
        if device._queue is device._router:  # A graph or a stream now owns the uniforms' memory.
            return
        blocks = {at: data for at, data in enumerate(arguments) if isinstance(data, bytes)}
        uniforms = Uniforms(device, list(blocks.values()), [buffers.get(at) for at in blocks])
        ready = Ready(*ready[:4], uniforms)
    repeat.remember(device, plan, values, kinds, ready)


def _nbytes(argument: Argument) -> int:
    if isinstance(argument, HostArray):
        return int(argument.packed.nbytes)
    return argument._nbytes if isinstance(argument, Buffer) else len(argument or b"")


def _materialize(argument: Argument, device: Device) -> Buffer[Any]:
    if isinstance(argument, HostArray):
        return argument.upload(device)
    return argument if isinstance(argument, Buffer) else device._constant(argument or b"")
