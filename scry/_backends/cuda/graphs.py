"""Recorded commands as CUDA graphs."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

from scry._backends.base import Command, Grid, Span
from scry._backends.cuda.driver import Context, api, direct
from scry._backends.cuda.indirect import Setter
from scry._backends.cuda.memory import address_of
from scry._backends.cuda.pipeline import Launch
from scry._support import locks

_WIDEST_WAVE = 32  # It bounds the search for hazards.
_EDGE_DATA_VERSION = 12030
_EARLY_EDGE = bytes([1, 0, 1, 0, 0, 0, 0, 0])  # A CUgraphEdgeData: programmatic port and type.
_ANY_GRID = (1, 1, 1)


class _Indirect(NamedTuple):
    setter: Any
    kernel: Any
    target: int


class Executable:
    """One CUDA graph, ready to launch."""

    def __init__(
        self, context: Context, setter: Setter | None, commands: Sequence[Command]
    ) -> None:
        self._context = context
        self._setter = setter
        self._lock = locks.lock()
        self._graph = context.call("cuGraphCreate", 0)
        try:
            nodes = _Nodes(context, setter, self._graph)
            for method, args in commands:
                getattr(nodes, method)(*args)
            self._handle = context.call("cuGraphInstantiate", self._graph, 0)
        except BaseException:
            context.destroy("cuGraphDestroy", self._graph)
            raise
        self._indirect = nodes.indirect
        self._needs_upload = bool(nodes.indirect)  # The device can change only what it holds.
        if not nodes.indirect:
            context.destroy("cuGraphDestroy", self._graph)

    def launch(self, stream: Any) -> None:
        if self._needs_upload:
            self._context.call("cuGraphUpload", self._handle, stream)
            self._needs_upload = False
        self._context.call("cuGraphLaunch", self._handle, stream)

    def launch_as(self, call: Launch, counts: Span, push: bytes, stream: Any) -> None:
        """Launch a graph of one indirect dispatch, with other arguments for the same function."""
        assert self._setter
        ((setter, kernel, target),) = self._indirect
        changes = (setter, self._setter.node(counts, target)), (kernel, call.node(_ANY_GRID, push))
        with self._lock:
            for node, new in changes:
                self._context.call("cuGraphExecKernelNodeSetParams", self._handle, node, new.fields)
            self._needs_upload = True
            self.launch(stream)

    def destroy(self) -> None:
        self._context.destroy("cuGraphExecDestroy", self._handle)
        if self._indirect:
            self._context.destroy("cuGraphDestroy", self._graph)


class Graph:
    """Executable graphs, between which an old driver has the host do indirect dispatches."""

    def __init__(
        self, context: Context, setter: Setter | None, commands: Sequence[Command]
    ) -> None:
        self.parts: list[Executable | Command] = []
        runs = groupby(commands, lambda each: not setter and each.method == "dispatch_indirect")
        try:
            for on_host, run in runs:
                steps = list(run)
                self.parts += steps if on_host else [Executable(context, setter, steps)]
        except BaseException:
            self.destroy()
            raise

    def destroy(self) -> None:
        while self.parts:
            if isinstance(part := self.parts.pop(), Executable):
                part.destroy()


class IndirectLaunches:
    """Indirect dispatches outside a recording. Each function has one graph, which they reuse."""

    def __init__(self, context: Context, setter: Setter) -> None:
        self._context = context
        self._setter = setter
        self._lock = locks.lock()
        self._graphs: dict[object, dict[tuple[int, int], Executable]] = {}  # By pipeline.

    def launch(self, call: Launch, counts: Span, push: bytes, stream: Any) -> None:
        key = call.handle, int(stream)
        with self._lock:
            graphs = self._graphs.setdefault(call.pipeline, {})
            if key not in graphs:
                command = Command("dispatch_indirect", (call, counts, push))
                graphs[key] = Executable(self._context, self._setter, [command])
        graphs[key].launch_as(call, counts, push, stream)

    def forget(self, pipeline: object) -> None:
        for graph in self._graphs.pop(pipeline, {}).values():
            graph.destroy()


class _Nodes:
    """Adds commands in waves. Those of one wave are independent, and follow the wave before."""

    def __init__(self, context: Context, setter: Setter | None, graph: Any) -> None:
        self.indirect: list[_Indirect] = []
        self._context = context
        self._setter = setter
        self._graph = graph
        self._before: list[Any] = []
        self._wave: list[Any] = []
        self._uses: list[Span] = []
        self._writes: list[Span] = []
        self._last_dispatch: Any = None

    def dispatch(self, call: Launch, groups: Grid, push: bytes) -> None:
        self._begin(call.spans, call.writes)
        before, node = self._before, call.node(groups, push)
        follows_kernel = len(before) == 1 and before[0] is self._last_dispatch
        early = (
            call.starts_early(groups)
            and follows_kernel
            and self._context.version >= _EDGE_DATA_VERSION
        )
        self._wave.append(self._node("cuGraphAddKernelNode", [] if early else before, node.fields))
        if early:
            self._link(before[0], self._wave[-1], _EARLY_EDGE)
        self._last_dispatch = self._wave[-1]

    def dispatch_indirect(self, call: Launch, counts: Span, push: bytes) -> None:
        assert self._setter
        self._begin((*call.spans, counts), call.writes)
        node = call.node(_ANY_GRID, push)
        kernel = self._node("cuGraphAddKernelNode", [], node.fields)
        target = self._setter.make_settable(kernel)
        node = self._setter.node(counts, target)
        setter = self._node("cuGraphAddKernelNode", self._before, node.fields)
        self._link(setter, kernel, None)
        self._wave.append(kernel)
        self.indirect.append(_Indirect(setter, kernel, target))

    def copy(self, target: Span, source: Span) -> None:
        node = api().CUDA_MEMCPY3D()
        node.srcMemoryType = node.dstMemoryType = api().CUmemorytype.CU_MEMORYTYPE_DEVICE
        node.srcDevice, node.dstDevice = address_of(source), address_of(target)
        node.WidthInBytes, node.Height, node.Depth = source.size, 1, 1
        self._add("cuGraphAddMemcpyNode", (source, target), (target,), node, self._context.handle)

    def fill(self, target: Span, word: int) -> None:
        node = api().CUDA_MEMSET_NODE_PARAMS()
        node.dst, node.value = address_of(target), word
        node.elementSize, node.width, node.height = 4, target.size // 4, 1
        self._add("cuGraphAddMemsetNode", (target,), (target,), node, self._context.handle)

    def _add(
        self, function: str, uses: Sequence[Span], writes: Sequence[Span], *details: object
    ) -> None:
        self._begin(uses, writes)
        self._wave.append(self._node(function, self._before, *details))

    def _begin(self, uses: Sequence[Span], writes: Sequence[Span]) -> None:
        """Start a new wave, unless a command with these spans fits in the present one."""
        pairs = (*product(uses, self._writes), *product(writes, self._uses))
        if len(self._wave) == _WIDEST_WAVE or any(a.overlaps(b) for a, b in pairs):
            wave = self._wave
            self._before = wave if len(wave) <= 2 else [self._node("cuGraphAddEmptyNode", wave)]
            self._wave, self._uses, self._writes = [], [], []
        self._uses += uses
        self._writes += writes

    def _node(self, function: str, after: list[Any], *details: object) -> Any:
        return self._context.call(function, self._graph, after or None, len(after), *details)

    def _link(self, first: Any, second: Any, data: bytes | None) -> None:
        # The bindings give this function another name in each major version.
        add = direct("cuGraphAddDependencies", _EDGE_DATA_VERSION)
        start, end = (struct.pack("P", int(node)) for node in (first, second))
        if result := add(int(self._graph), start, end, data, 1):
            raise self._context.failure("cuGraphAddDependencies", result)
