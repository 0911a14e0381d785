"""Recorded commands as CUDA graphs."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from itertools import groupby, product
from typing import Any

from scry._backends.base import Command, Grid, Span
from scry._backends.cuda.driver import Context, api
from scry._backends.cuda.memory import address_of
from scry._backends.cuda.pipeline import Launch, Parameters

_WIDEST_WAVE = 32  # It bounds the search for hazards.


class Graph:
    """Executable CUDA graphs, and between them the commands that need the host."""

    def __init__(self, context: Context, commands: Sequence[Command]) -> None:
        self._context = context
        self.parts: list[Any] = []
        try:
            for on_host, run in groupby(commands, _needs_host):
                steps = list(run)
                self.parts += steps if on_host else [_instantiate(context, steps)]
        except BaseException:
            self.destroy()
            raise

    def destroy(self) -> None:
        while self.parts:
            part = self.parts.pop()
            if not isinstance(part, Command):
                self._context.destroy("cuGraphExecDestroy", part)


def _needs_host(command: Command) -> bool:
    return command.method == "dispatch_indirect"


def _instantiate(context: Context, commands: Sequence[Command]) -> Any:
    graph = context.call("cuGraphCreate", 0)
    try:
        nodes = _Nodes(context, graph)
        for method, args in commands:
            getattr(nodes, method)(*args)
        return context.call("cuGraphInstantiate", graph, 0)
    finally:
        context.destroy("cuGraphDestroy", graph)


class _Nodes:
    """Adds commands in waves. Those of one wave are independent, and follow the wave before."""

    def __init__(self, context: Context, graph: Any) -> None:
        self._context = context
        self._graph = graph
        self._before: list[Any] = []
        self._wave: list[Any] = []
        self._uses: list[Span] = []
        self._writes: list[Span] = []

    def dispatch(self, call: Launch, groups: Grid, push: bytes) -> None:
        node, parameters = api().CUDA_KERNEL_NODE_PARAMS(), Parameters(call, push)
        node.func = api().CUfunction(call.handle)
        node.gridDimX, node.gridDimY, node.gridDimZ = groups
        node.blockDimX, node.blockDimY, node.blockDimZ = call.program.workgroup_size
        node.sharedMemBytes = call.shared
        node.kernelParams = ctypes.cast(ctypes.c_char_p(parameters.pointers), ctypes.c_void_p).value
        self._add("cuGraphAddKernelNode", call.spans, call.writes, node)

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
        pairs = (*product(uses, self._writes), *product(writes, self._uses))
        if len(self._wave) == _WIDEST_WAVE or any(a.overlaps(b) for a, b in pairs):
            wave = self._wave
            self._before = wave if len(wave) <= 2 else [self._node("cuGraphAddEmptyNode", wave)]
            self._wave, self._uses, self._writes = [], [], []
        self._wave.append(self._node(function, self._before, *details))
        self._uses += uses
        self._writes += writes

    def _node(self, function: str, after: list[Any], *details: object) -> Any:
        return self._context.call(function, self._graph, after or None, len(after), *details)
