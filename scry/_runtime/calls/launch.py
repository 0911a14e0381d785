"""The general path of a dispatch: check everything, then issue the work.

A call comes here when the fast path misses: the first time with a set of buffers, with an array or
a tensor, or when it needs more than one piece of work. Nothing reaches the device until every check
has passed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import Backend, Call, Grid, Span
from scry._runtime import grids, views
from scry._runtime.calls import indirect, placement
from scry._runtime.calls.fast_path import FastPath, Given, Ready, Shortcut, Uniforms
from scry._runtime.calls.host_arrays import HostArray, HostArrays
from scry._runtime.calls.signature import Members, Plan, Signature, Source, Values
from scry._runtime.data import typecheck
from scry._runtime.exchange.importing import Tensors, is_tensor
from scry._runtime.pipelines import CallCache
from scry._runtime.selection import default_runtime
from scry._runtime.views import HasView, View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._backends.pool import Lease
    from scry._compiler.spirv.reflect import Resource
    from scry._runtime.programs.compiled import Compiled
    from scry._runtime.runtime import Runtime

_MAX_CHECKED = 4096

Shape = tuple[object, ...]
"""Of a call: how many positionals it has, and then its keywords."""
Argument = View | HostArray | bytes | None
_GIVEN = {View: Given.VIEW, bytes: Given.BYTES, type(None): Given.NONE}


class Launcher:
    """Runs one kernel's calls, and puts a way around itself into `shortcuts` where there is one."""

    def __init__(self, kernel: Compiled, shortcuts: dict[Shape, Shortcut]) -> None:
        self._name = kernel.name
        self._programs = kernel.programs
        self._constants = kernel.specialized.values
        self._signature = Signature(kernel.name, kernel.interface, kernel.parameter_order)
        self._shortcuts = shortcuts
        self._plans: dict[Shape, Plan] = {}
        self._fast_paths: dict[tuple[Shape, tuple[Given, ...]], FastPath] = {}
        self._checked: set[tuple[Any, ...]] = set()
        self._offsets: CallCache[tuple[Backend, bytes], tuple[Span, Lease]] = CallCache()

    def launch(self, grid: Grid | View, args: tuple[Any, ...], named: Mapping[str, Any]) -> None:
        """`grid` is counts of workgroups, or the view that holds them."""
        shape, values = (len(args), *named), (*args, *named.values())
        plan = self._plans.get(shape) or self._plans.setdefault(shape, self._plan(len(args), named))
        push = plan.push.pack(values) if plan.push else b""
        arrays, tensors = HostArrays(self._name), Tensors(self._name, values)
        arguments = [
            self._argument(resource, source, values, arrays, tensors)
            for resource, source in plan.sources
        ]
        runtime = self._runtime([*arguments, grid])
        if arrays.arrays:
            runtime.refuse_in_graph("A NumPy array or a list as an argument")
            arrays.check_overlap(
                [
                    (resource, argument)
                    for (resource, _), argument in zip(plan.sources, arguments, strict=True)
                    if resource.stores and isinstance(argument, View)
                ]
            )
        program, info = self._programs.prepare(runtime), runtime.info
        sizes = [
            placement.bound_size(self._name, resource, _nbytes(arguments[at]), info)
            for at, resource in plan.used
        ]
        if isinstance(grid, tuple) and 0 in grid:
            return

        # These views must outlive the issuing of the work, or the pool could hand them out.
        held: dict[int, View] = {}
        wanted, spans = [], []
        for (at, resource), size in zip(plan.used, sizes, strict=True):
            view = held[at] = _materialize(arguments[at], runtime)
            whole = view.span()
            wanted.append(whole if size == whole.size else whole.part(0, size))
            if span := placement.direct(resource, wanted[-1], info):
                spans.append(span)
        most = self._programs.most_groups(runtime)
        if len(spans) < len(wanted):
            copies = placement.ScratchCopies(runtime, [each for _, each in plan.used], wanted)
            call = self._programs.bind(runtime, program, copies.spans)
            copies.copy_in()
            self._issue(runtime, call, most, grid, push)
            copies.copy_out()
        else:
            call = self._programs.bind(runtime, program, spans)
            self._issue(runtime, call, most, grid, push)
            if not (arrays.arrays or tensors.taken):
                self._remember(shape, arguments, held, Ready(call, *most, None))
        runtime.router.catch_up()
        tensors.hand_back()
        for array in arrays.arrays:
            array.write_back()

    def _plan(self, positionals: int, keywords: Iterable[str]) -> Plan:
        for keyword in keywords:
            if keyword in self._constants and not self._signature.takes(keyword):
                raise ArgumentError(
                    f"{self._name}: {keyword!r} is a constant, not an argument. "
                    f"Dispatch the kernel that kernel.specialize({keyword}=...) returns."
                )
        return self._signature.plan(positionals, list(keywords))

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
        if isinstance(value, HasView):
            value = value.__scry__
        elif not isinstance(value, np.ndarray) and is_tensor(value):
            value = tensors.add(resource, value, resource.stores)
        if isinstance(value, View):
            self._check_view(resource, value)
            return value
        if value is None:
            if resource.used:
                raise ArgumentError(f"{self._name}: {resource} is used, so it can't be None.")
            return None
        return source.convert(value) if source.convert else arrays.add(resource, value)

    def _check_view(self, resource: Resource, view: View) -> None:
        if view.lease.allocation is None:
            raise ArgumentError(f"{self._name}: the buffer for {resource} was freed.")
        _, dtype, shape, typed = view.layout
        key = (resource.set, resource.binding, dtype, shape)
        if typed and key not in self._checked:
            typecheck.check(self._name, resource, dtype, shape, "buffer")
            if len(self._checked) >= _MAX_CHECKED:
                self._checked.clear()
            self._checked.add(key)

    def _runtime(self, arguments: Sequence[object]) -> Runtime:
        runtimes = {argument.runtime for argument in arguments if isinstance(argument, View)}
        for runtime in runtimes:
            runtime.check()
        if len(runtimes) > 1:
            names = " and ".join(sorted(runtime.info.id for runtime in runtimes))
            raise ArgumentError(
                f"{self._name}: the buffers are on different devices, {names}. "
                "Move them to one with buffer.to(device)."
            )
        return runtimes.pop() if runtimes else default_runtime()

    def _issue(
        self, runtime: Runtime, call: Call, most: Grid, grid: Grid | View, push: bytes
    ) -> None:
        if isinstance(grid, View):
            counts = indirect.within_limits(grid, most)
            runtime.queue.dispatch_indirect(call, counts.span(), push)
        elif grid[0] <= most[0] and grid[1] <= most[1] and grid[2] <= most[2]:
            runtime.queue.dispatch(call, grid, push)
        else:
            program = self._programs.offset
            # All are bound first, so that running out of memory leaves none of them done.
            launches = []
            for piece, offsets in grids.pieces(grid, most):
                hidden, lease = self._offset_block(runtime, offsets)
                shifted = self._programs.bind(runtime, program, [*call.spans, hidden])
                launches.append((shifted, piece, lease))
            for shifted, piece, _ in launches:
                runtime.queue.dispatch(shifted, piece, push)

    def _offset_block(self, runtime: Runtime, offsets: bytes) -> tuple[Span, Lease]:
        """Kept for the next call, since a write between dispatches costs wgpu a submission."""
        key = (runtime.backend, offsets)
        shared = runtime.queue is not runtime.router  # A graph or stream needs memory of its own.
        block = self._offsets.get(key) if shared else None
        if block is None:
            view = views.constant(runtime, offsets)
            block = view.span(), view.lease
            if shared:
                runtime.pool.discharge(view.lease)
                runtime.pipelines.remember(self._offsets, key, block)
        return block

    def _remember(
        self, shape: Shape, arguments: Sequence[Argument], held: Mapping[int, View], ready: Ready
    ) -> None:
        """Hand a call to the fast path, if a buffer decides its device."""
        viewed = [argument for argument in arguments if isinstance(argument, View)]
        blocks = {at: data for at, data in enumerate(arguments) if isinstance(data, bytes)}
        if not viewed:
            return
        if blocks:
            runtime = viewed[0].runtime
            if runtime.queue is runtime.router:  # A graph or a stream now owns their memory.
                return
            uniforms = Uniforms(list(blocks.values()), [held.get(at) for at in blocks])
            ready = ready._replace(uniforms=uniforms)
        given = tuple(_GIVEN[type(argument)] for argument in arguments)
        path = self._fast_paths.get((shape, given))
        if path is None:
            path = self._fast_paths[shape, given] = FastPath(self._plans[shape], given)
        path.remember(viewed, ready)
        self._shortcuts[shape] = path.shortcut


def _nbytes(argument: Argument) -> int:
    if isinstance(argument, HostArray):
        return int(argument.packed.nbytes)
    return argument.nbytes if isinstance(argument, View) else len(argument or b"")


def _materialize(argument: Argument, runtime: Runtime) -> View:
    if isinstance(argument, HostArray):
        return argument.upload(runtime)
    return argument if isinstance(argument, View) else views.constant(runtime, argument or b"")
