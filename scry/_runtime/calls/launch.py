"""The general path of a dispatch: check everything, then issue the work.

A call comes here when the fast path misses: the first time with such buffers or tensors, with a
NumPy array, or when it needs more than one piece of work. Nothing reaches the device until every
check has passed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from scry._backends.base import Backend, Call, Grid, Span
from scry._runtime import grids, views
from scry._runtime.calls import indirect, placement, shortcuts
from scry._runtime.calls.arguments import Argument, Arguments, Memory
from scry._runtime.calls.fast_path import BufferPath, HandlePath, Ready, TensorPath, Uniforms
from scry._runtime.calls.host_arrays import HostArray
from scry._runtime.calls.image_arguments import Handle
from scry._runtime.calls.image_binding import BoundImages
from scry._runtime.calls.nesting import Nesting
from scry._runtime.calls.shortcuts import Given, Shape, Shortcut, Sort
from scry._runtime.calls.signature import Plan, Signature, Values, Whole
from scry._runtime.data import references
from scry._runtime.exchange.libraries import Library, library_of
from scry._runtime.pipelines import CallCache
from scry._runtime.views import HasView, View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._backends.pool import Lease
    from scry._runtime.programs.compiled import Compiled
    from scry._runtime.programs.programs import Programs
    from scry._runtime.runtime import Runtime

_NO_REFERENCES: nullcontext[Sequence[View]] = nullcontext(())
Path = BufferPath | TensorPath | HandlePath
_GIVEN = {View: Sort.VIEW, bytes: Sort.BYTES, type(None): Sort.NONE}


class Launcher:
    """Runs one kernel's calls, and makes a shortcut around itself where there is one."""

    def __init__(self, kernel: Compiled) -> None:
        self._name = kernel.name
        self._programs = kernel.programs
        self._has_references = "buffer_references" in kernel.interface.requires
        self._constants = kernel.specialized.values
        self._signature = Signature(kernel.name, kernel.interface, kernel.parameter_order)
        self._nesting = Nesting(kernel.name, (each.name for each in kernel.interface.resources))
        self._plans: dict[Shape, Plan] = {}
        self._fast_paths: dict[Shape, dict[tuple[Given, ...], Path]] = {}
        self._checked: set[tuple[Any, ...]] = set()
        self._constant_blocks: CallCache[tuple[Backend, bytes], tuple[Span, Lease]] = CallCache()

    def launch(
        self, grid: Grid | View, args: tuple[Any, ...], named: Mapping[str, Any], tried: Shortcut
    ) -> Shortcut:
        """Run a call that `tried` missed, and give the shortcut to try first next time.

        `grid` is counts of workgroups, or the view that holds them.
        """
        if self._nesting.outer and not self._nesting.outer.isdisjoint(named):
            named, tried = self._nesting.flatten(named), lambda groups, args, named: False
        for path in list(self._fast_paths.get((len(args), *named), {}).values()):
            shortcut = path.shortcut if type(grid) is tuple else path.indirect
            if shortcut and shortcut is not tried and shortcut(grid, args, named):
                return path.shortcut
        return self.check_and_run(grid, args, named) or tried

    def check_and_run(
        self, grid: Grid | View, args: tuple[Any, ...], named: Mapping[str, Any]
    ) -> Shortcut | None:
        shape, values = (len(args), *named), (*args, *named.values())
        plan = self._plans.get(shape) or self._plans.setdefault(shape, self._plan(len(args), named))
        with references.collected() if self._has_references else _NO_REFERENCES as referred:
            push = plan.push.pack(values) if plan.push else b""
            arguments = Arguments(self._name, plan, values, self._checked)
        arguments.views += referred
        runtime, buffers = arguments.runtime(grid), arguments.buffers
        programs, images = self._programs.sized(arguments.lengths), None
        debugger = runtime.debugger
        checked = debugger.checked(programs) if debugger else programs
        debugger, programs = None if checked is programs else debugger, checked
        if arguments.handles:
            images = BoundImages(runtime, programs, arguments.handles, self._constant_block)
            programs = images.programs
        program, info = programs.prepare(runtime), runtime.info
        sizes = [placement.bound_size(self._name, r, _nbytes(each), info) for r, each in buffers]
        if isinstance(grid, tuple) and 0 in grid:
            return None

        # These views must outlive the issuing of the work, or the pool could hand them out.
        held, wanted, spans = [], [], []
        for (resource, memory), size in zip(buffers, sizes, strict=True):
            held.append(_materialize(memory, runtime))
            whole = held[-1].span()
            wanted.append(whole if size == whole.size else whole.part(0, size))
            if span := placement.direct(resource, wanted[-1], info):
                spans.append(span)
        detours: list[placement.ScratchCopies | BoundImages] = []
        if len(spans) < len(wanted):
            detours.append(placement.ScratchCopies(runtime, [r for r, _ in buffers], wanted))
            spans = list(detours[0].spans)
        spans += debugger.spans if debugger else ()
        if images:
            spans += images.spans
            detours += [] if images.in_place else [images]
        call, shortcut = programs.bind(runtime, program, spans), None
        for detour in detours:
            detour.copy_in()
        with debugger.dispatching(runtime, program) if debugger else nullcontext():
            self._issue(runtime, programs, call, grid, push)
        for detour in detours:
            detour.copy_out()
        if self._has_references:  # What they reach may change, so there is no shortcut.
            runtime.router.keep(view.lease for view in referred)
        elif not (detours or arguments.on_host or debugger):
            ready = Ready(call, *programs.most_groups(runtime), None)
            table = images.table if images else None
            shortcut = self._remember(args, named, arguments, held, ready, table)
        runtime.router.catch_up()
        arguments.hand_back()
        return shortcut

    def _plan(self, positionals: int, keywords: Iterable[str]) -> Plan:
        for keyword in keywords:
            if keyword in self._constants and not self._signature.takes(keyword):
                raise ArgumentError(
                    f"{self._name}: {keyword!r} is a constant, not an argument. "
                    f"Dispatch the kernel that kernel.specialize({keyword}=...) returns."
                )
        return self._signature.plan(positionals, list(keywords))

    def _issue(
        self, runtime: Runtime, programs: Programs, call: Call, grid: Grid | View, push: bytes
    ) -> None:
        most = programs.most_groups(runtime)
        if isinstance(grid, View):
            counts = indirect.within_limits(grid, most)
            runtime.queue.dispatch_indirect(call, counts.span(), push)
        elif grid[0] <= most[0] and grid[1] <= most[1] and grid[2] <= most[2]:
            runtime.queue.dispatch(call, grid, push)
        else:
            # All are bound first, so that running out of memory leaves none of them done.
            launches = []
            for piece, offsets in grids.pieces(grid, most):
                hidden, lease = self._constant_block(runtime, offsets)
                shifted = programs.bind(runtime, programs.offset, [*call.spans, hidden])
                launches.append((shifted, piece, lease))
            for shifted, piece, _ in launches:
                runtime.queue.dispatch(shifted, piece, push)

    def _constant_block(self, runtime: Runtime, data: bytes) -> tuple[Span, Lease]:
        """Kept for the next call, since a write between dispatches costs wgpu a submission."""
        key = (runtime.backend, data)
        block = self._constant_blocks.get(key)
        if block is None:
            view = views.constant(runtime, data)
            block = view.span(), view.lease
            runtime.pool.discharge(view.lease)
            runtime.pipelines.remember(self._constant_blocks, key, block)
        return block

    def _remember(
        self,
        args: tuple[Any, ...],
        named: Mapping[str, Any],
        arguments: Arguments,
        held: Sequence[View],
        ready: Ready,
        table: Lease | None,
    ) -> Shortcut | None:
        """Hand a call to the fast path, if one of its arguments decides its device."""
        shape, values = (len(args), *named), (*args, *named.values())
        plan = self._plans[shape]
        viewed, by_source = arguments.views, arguments.by_source
        blocks = {at: data for at, data in enumerate(by_source) if isinstance(data, bytes)}
        given = _given(plan, values, by_source)
        if not viewed or given is None:
            return None
        runtime, tensors = viewed[0].runtime, any(isinstance(each, Library) for each in given)
        # A graph or a stream owns the memory of the blocks, and has to see that of the tensors.
        if (blocks or tensors) and runtime.queue is runtime.router:
            return None
        spans = zip(held, ready.call.spans, strict=False)
        if tensors and not all(view.nbytes == span.size > 0 for view, span in spans):
            return None
        if blocks:
            places = {id(r): view for (r, _), view in zip(arguments.buffers, held, strict=True)}
            memory = [places.get(id(plan.sources[at][0])) for at in blocks]
            uniforms = Uniforms(list(blocks.values()), memory)
            ready = ready._replace(uniforms=uniforms)
        paths = self._fast_paths.setdefault(shape, {})
        if given not in paths:
            kind = TensorPath if tensors else HandlePath if _has_handles(plan) else BufferPath
            paths[given] = kind(shape, plan, given)
        path = paths[given]
        if isinstance(path, TensorPath):
            path.remember(runtime, ready, args, named)
        elif isinstance(path, HandlePath):
            path.remember(viewed, ready, values, table)
        else:
            path.remember([view for view in viewed if isinstance(view, View)], ready)
        return path.shortcut


def _given(plan: Plan, values: Values, arguments: Sequence[Argument]) -> tuple[Given, ...] | None:
    """What each argument is. None unless all its tensors are of one library that scry can read."""
    given: list[Given | None] = []
    for (_, source), argument in zip(plan.sources, arguments, strict=True):
        value = values[source.index] if isinstance(source, Whole) else None
        is_foreign = isinstance(argument, View) and not isinstance(value, HasView)
        if isinstance(argument, (Handle, list)):
            given.append(shortcuts.sort_of(value))
        else:
            given.append(library_of(value) if is_foreign else _GIVEN[type(argument)])
    streams = {each.current_stream for each in given if isinstance(each, Library)}
    if None in given or len(streams) > 1 or (streams and _has_handles(plan)):
        return None
    return tuple(filter(None, given))


def _has_handles(plan: Plan) -> bool:
    return any(resource.kind.opaque or resource.is_array for resource, _ in plan.sources)


def _nbytes(memory: Memory) -> int:
    if isinstance(memory, HostArray):
        return int(memory.packed.nbytes)
    return memory.nbytes if isinstance(memory, View) else len(memory)


def _materialize(memory: Memory, runtime: Runtime) -> View:
    if isinstance(memory, HostArray):
        return memory.upload(runtime)
    return memory if isinstance(memory, View) else views.constant(runtime, memory)
