"""What a caller asks of a generated shader, and how it must bind one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from scry._compiler.spirv.formats import Format

ENTRY = "main"
PUSH_GROUP = 1
"""Where push constants are not immediates, they are a uniform at binding 0 of this group."""

Access = Literal["uniform", "read", "read_write"]
TextureAccess = Literal["read", "write", "read_write"]


@dataclass(frozen=True)
class Options:
    push_size: int = 0
    immediates: bool = True
    float_atomics: bool = False
    """Whether the device adds f32 atomically. Otherwise that is a compare-and-swap loop."""
    uniform: frozenset[int] = frozenset()
    """The slots that are bound as uniforms."""
    writable: frozenset[int] = frozenset()
    """The slots that are bound as writable storage, though the kernel may only read them."""
    sizes_binding: int | None = None
    """If set, a uniform here in group 0 holds each slot's size in bytes, as a u32."""
    slots: int = 0
    """How many there are. An image's or a sampler's is also its binding, in group 0."""
    storage_textures: Mapping[int, tuple[Format, TextureAccess]] = field(default_factory=dict)
    """By slot."""


@dataclass(frozen=True)
class Binding:
    slot: int
    """Which is also its binding, in group 0."""
    access: Access
    unit: int
    """The bound size is a multiple of this."""
    least: int
    """The smallest size that can be bound."""
    measured: bool
    """Whether the shader sees the bound size, so that it can't be rounded up."""


@dataclass(frozen=True)
class Shader:
    text: str
    bindings: tuple[Binding, ...]
    fenced: bool = False
    """WGSL has no fence. If set, each `textureBarrier()` stands for one, and must be replaced."""
    bounded: bool = False
    """Whether it keeps all its own indices in range, so that wgpu need not check them again."""


def combined_sampler_binding(slots: int, slot: int) -> int:
    """Where the sampler of a combined image is bound. `Options.sizes_binding` comes before."""
    return slots + 1 + slot
