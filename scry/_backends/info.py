"""What a device is and can do. All layers may import this module."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from scry._support.pickles import Versioned, public

DeviceKind = Literal["discrete", "integrated", "virtual", "software", "cpu"]

APPLE, NVIDIA = 0x106B, 0x10DE
METAL_BUFFERS = 27
"""Of Metal's 31 slots, four hold the push constants, the grid, and two tables of sizes."""


@public
@dataclass(frozen=True)
class Limits(Versioned):
    """The most that a device allows. Sizes are in bytes."""

    workgroup_size: tuple[int, int, int]
    workgroup_invocations: int
    workgroup_count: tuple[int, int, int]
    """For one launch. scry splits a larger direct dispatch, so this binds only indirect ones."""
    workgroup_memory: int
    buffer_size: int
    storage_binding_size: int
    uniform_binding_size: int
    storage_bindings: int
    uniform_bindings: int
    push_constant_size: int
    storage_alignment: int
    """A slice at another offset is bound through a scratch copy."""
    uniform_alignment: int
    image_size: int = 32768
    """Texels along a side of an image."""
    image_size_3d: int = 2048
    image_layers: int = 2048
    buffer_bindings: int = 1 << 16
    """Storage and uniform bindings together."""


@public
@dataclass(frozen=True)
class CooperativeMatrix(Versioned):
    """A product that a device multiplies: `a` of m × k, by `b` of k × n, plus `c` of m × n.

    The types have WGSL's names, such as "f16" and "u8", or are "bf16".
    """

    m: int
    n: int
    k: int
    a: str
    b: str
    c: str
    result: str


@public
@dataclass(frozen=True)
class DeviceInfo(Versioned):
    """One device, as one backend sees it."""

    id: str
    """The name that opens it: `scry.device(info.id)`."""
    name: str
    backend: str
    kind: DeviceKind
    """`"software"` is a driver that emulates a GPU; `"cpu"` is one of scry's own devices."""
    memory: int
    """In bytes; 0 where the backend can't tell."""
    subgroup_size: int
    limits: Limits
    features: frozenset[str]
    vendor_id: int = 0
    """The PCI vendor, or 0."""
    driver: str = ""
    properties: Mapping[str, int] = field(default_factory=dict, compare=False)
    """More that the driver tells, by its own names: on CUDA, `multiprocessor_count` and so on."""
    subgroup_sizes: tuple[int, ...] = field(default=(), compare=False)
    """Those that a kernel can require, with `Kernel(subgroup_size=)`."""
    cooperative_matrices: tuple[CooperativeMatrix, ...] = field(default=(), compare=False)

    @property
    def is_gpu(self) -> bool:
        return self.kind not in ("software", "cpu")

    def __repr__(self) -> str:
        memory = f", {self.memory / 2**30:.1f} GiB" if self.memory else ""
        subgroups = f", subgroups of {self.subgroup_size}" if "subgroups" in self.features else ""
        return f"<DeviceInfo {self.id}: {self.name}, {self.kind}{memory}{subgroups}>"
