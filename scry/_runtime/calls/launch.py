"""The general path of a dispatch: check everything, then issue the work.

A call comes here when the fast path misses: the first time with such buffers or tensors, with a
NumPy array, or when it needs more than one piece of work. Nothing reaches the device until every
check has passed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import Backend, Call, Grid, Span
from scry._runtime import grids, views
from scry._runtime.calls import indirect, placement
from scry._runtime.calls.fast_path import BufferPath, Ready, TensorPath, Uniforms
from scry._runtime.calls.host_arrays import HostArray, HostArrays
from scry._runtime.calls.shortcuts import Given, Shape, Shortcut, Sort
from scry._runtime.calls.signature import Members, Plan, Signature, Source, Values, Whole
from scry._runtime.data import typecheck
from scry._runtime.exchange.importing import Tensors, is_tensor
from scry._runtime.exchange.libraries import Library, library_of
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

Argument = View | HostArray | bytes | None
_GIVEN = {View: Sort.VIEW, bytes: Sort.BYTES, type(None): Sort.NONE}


class Launcher:
    """Runs one kernel's calls, and makes a shortcut around itself where there is one."""

    def __init__(self, kernel: Compiled) -> None:
        self._name = kernel.name
        self._programs = kernel.programs
        self._constants = kernel.specialized.values
        self._signature = Signature(kernel.name, kernel.interface, kernel.parameter_order)
        self._plans: dict[Shape, Plan] = {}
        self._fast_paths: dict[Shape, dict[tuple[Given, ...], BufferPath | TensorPath]] = {}
        self._checked: set[tuple[Any, ...]] = set()
        self._offsets: CallCache[tuple[Backend, bytes], tuple[Span, Lease]] = CallCache()

    def launch(
        self, grid: Grid | View, args: tuple[Any, ...], named: Mapping[str, Any], tried: Shortcut
    ) -> Shortcut:
        """Run a call that `tried` missed, and give the shortcut to try first next time.

        `grid` is counts of workgroups, or the view that holds them.
        """
        if type(grid) is tuple and (paths := self._fast_paths.get((len(args), *named))):
            for path in list(paths.values()):
                if path.shortcut is not tried and path.shortcut(grid, args, named):
                    return path.shortcut
        return self.check_and_run(grid, args, named) or tried

    def check_and_run(
        self, grid: Grid | View, args: tuple[Any, ...], named: Mapping[str, Any]
    ) -> Shortcut | None:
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
            return None

        # These views must outlive the issuing of the work, or the pool could hand them out.
        held: dict[int, View] = {}
        wanted, spans = [], []
        for (at, resource), size in zip(plan.used, sizes, strict=True):
            view = held[at] = _materialize(arguments[at], runtime)
            whole = view.span()
            wanted.append(whole if size == whole.size else whole.part(0, size))
            if span := placement.direct(resource, wanted[-1], info):
                spans.append(span)
        most, shortcut = self._programs.most_groups(runtime), None
        if len(spans) < len(wanted):
            copies = placement.ScratchCopies(runtime, [each for _, each in plan.used], wanted)
            call = self._programs.bind(runtime, program, copies.spans)
            copies.copy_in()
            self._issue(runtime, call, most, grid, push)
            copies.copy_out()
        else:
            call = self._programs.bind(runtime, program, spans)
            self._issue(runtime, call, most, grid, push)
            if not arrays.arrays:
                shortcut = self._remember(args, named, arguments, held, Ready(call, *most, None))
        runtime.router.catch_up()
        tensors.hand_back()
        for array in arrays.arrays:
            array.write_back()
        return shortcut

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
        self,
        args: tuple[Any, ...],
        named: Mapping[str, Any],
        arguments: Sequence[Argument],
        held: Mapping[int, View],
        ready: Ready,
    ) -> Shortcut | None:
        """Hand a call to the fast path, if a buffer or a tensor decides its device."""
        shape, values = (len(args), *named), (*args, *named.values())
        plan = self._plans[shape]
        viewed = [argument for argument in arguments if isinstance(argument, View)]
        blocks = {at: data for at, data in enumerate(arguments) if isinstance(data, bytes)}
        given = _given(plan, values, arguments)
        if not viewed or given is None:
            return None
        runtime, tensors = viewed[0].runtime, any(isinstance(each, Library) for each in given)
        # A graph or a stream owns the memory of the blocks, and has to see that of the tensors.
        if (blocks or tensors) and runtime.queue is runtime.router:
            return None
        spans = zip(held.values(), ready.call.spans, strict=True)
        if tensors and not all(view.nbytes == span.size > 0 for view, span in spans):
            return None
        if blocks:
            uniforms = Uniforms(list(blocks.values()), [held.get(at) for at in blocks])
            ready = ready._replace(uniforms=uniforms)
        paths = self._fast_paths.setdefault(shape, {})
        if given not in paths:
            paths[given] = (TensorPath if tensors else BufferPath)(shape, plan, given)
        path = paths[given]
        if isinstance(path, TensorPath):
            path.remember(runtime, ready, args, named)
        else:
            path.remember(viewed, ready)
        return path.shortcut


def _given(plan: Plan, values: Values, arguments: Sequence[Argument]) -> tuple[Given, ...] | None:
    """What each argument is. None unless all its tensors are of one library that scry can read."""
    given: list[Given | None] = []
    for (_, source), argument in zip(plan.sources, arguments, strict=True):
        value = values[source.index] if isinstance(source, Whole) else None
        is_foreign = isinstance(argument, View) and not isinstance(value, HasView)
        given.append(library_of(value) if is_foreign else _GIVEN[type(argument)])
    streams = {each.current_stream for each in given if isinstance(each, Library)}
    return None if None in given or len(streams) > 1 else tuple(filter(None, given))


def _nbytes(argument: Argument) -> int:
    if isinstance(argument, HostArray):
        return int(argument.packed.nbytes)
    return argument.nbytes if isinstance(argument, View) else len(argument or b"")


def _materialize(argument: Argument, runtime: Runtime) -> View:
    if isinstance(argument, HostArray):
        return argument.upload(runtime)
    return argument if isinstance(argument, View) else views.constant(runtime, argument or b"")
