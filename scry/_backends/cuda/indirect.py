"""Indirect dispatch without the host.

CUDA has no launch that reads its grid from memory. But from CUDA 12.4, a kernel in a graph can set
the grid of a later node. So an indirect dispatch is two nodes: the `Setter`, and the user's kernel.
"""

from __future__ import annotations

import struct
from typing import Any

from scry._backends.base import Span
from scry._backends.cuda.driver import Context, api
from scry._backends.cuda.memory import address_of
from scry._backends.cuda.pipeline import KernelNode, Parameters
from scry._support import locks

FIRST_VERSION = 12040

# A grid can't be empty, so for a count of zero the node is switched off.
_SETTER = b"""
.version 7.0
.target sm_70
.address_size 64
.extern .func (.param .b32 status) cudaGraphKernelNodeSetEnabled(.param .b64 node, .param .b32 on);
.extern .func (.param .b32 status) cudaGraphKernelNodeSetGridDim(
    .param .b64 node, .param .align 4 .b8 grid[12]);

.visible .entry scry_set_grid(.param .b64 counts, .param .b64 target) {
    .reg .b64 %counts, %target;
    .reg .b32 %x, %y, %z, %least;
    .reg .pred %empty;
    ld.param.b64 %counts, [counts];
    ld.param.b64 %target, [target];
    ld.u32 %x, [%counts];
    ld.u32 %y, [%counts+4];
    ld.u32 %z, [%counts+8];
    min.u32 %least, %x, %y;
    min.u32 %least, %least, %z;
    min.u32 %least, %least, 1;
    {
        .param .b64 node; .param .b32 on; .param .b32 status;
        st.param.b64 [node], %target;
        st.param.b32 [on], %least;
        call.uni (status), cudaGraphKernelNodeSetEnabled, (node, on);
    }
    setp.eq.u32 %empty, %least, 0;
    @%empty ret;
    {
        .param .b64 node; .param .align 4 .b8 grid[12]; .param .b32 status;
        st.param.b64 [node], %target;
        st.param.b32 [grid], %x;
        st.param.b32 [grid+4], %y;
        st.param.b32 [grid+8], %z;
        call.uni (status), cudaGraphKernelNodeSetGridDim, (node, grid);
    }
    ret;
}
"""
_ONE = (1, 1, 1)


class Setter:
    """The kernel that sets grids. It is loaded on first use."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = locks.lock()
        self._module: Any = None
        self._function = 0

    def node(self, counts: Span, target: int) -> KernelNode:
        """A node that gives these counts to `target`, which is from `make_settable`."""
        with self._lock:
            if not self._function:
                call = self._context.call
                self._module = self._module or call("cuModuleLoadData", _SETTER + b"\0")
                self._function = int(call("cuModuleGetFunction", self._module, b"scry_set_grid"))
        parameters = Parameters(struct.pack("=2Q", address_of(counts), target), (0, 8), b"")
        return KernelNode(self._function, _ONE, _ONE, 0, parameters)

    def make_settable(self, node: Any) -> int:
        """Let the device change a kernel's node, and give the handle by which it knows that."""
        name = api().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE
        value = api().CUkernelNodeAttrValue()
        value.deviceUpdatableKernelNode.deviceUpdatable = 1
        self._context.call("cuGraphKernelNodeSetAttribute", node, name, value)
        value = self._context.call("cuGraphKernelNodeGetAttribute", node, name)
        return int(value.deviceUpdatableKernelNode.devNode)

    def destroy(self) -> None:
        if self._module is not None:
            self._context.destroy("cuModuleUnload", self._module)
