"""A function while it is being built: bodies that can still grow, and blocks that gain results."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from scry._compiler.ir import nodes as n

Scalars: TypeAlias = tuple[n.Value, ...]
Variables: TypeAlias = dict[int, Scalars]


@dataclass(slots=True, eq=False)
class Frame:
    """A body. Until it is finished each one ends in a `Jump`, a loop, or a loop's back edge."""

    parent: Frame | None
    location: n.Location | None
    body: list[Item] = field(default_factory=list)
    open: bool = True
    dissolved: bool = False
    """Its statements have moved into its parent."""

    @property
    def host(self) -> Frame:
        """The frame that now holds its statements."""
        frame = self
        while frame.dissolved and frame.parent:
            frame = frame.parent
        return frame

    def lineage(self) -> list[Frame]:
        """Its host and the frames around that, from the inside out."""
        frames = [self.host]
        while parent := frames[-1].parent:
            frames.append(parent.host)
        return frames


@dataclass(slots=True, eq=False, kw_only=True)
class Arm(Frame):
    """Becomes an `If`."""

    condition: n.Value
    variables: Variables
    """As they were before it, for the lanes that skip it."""


@dataclass(slots=True, eq=False, kw_only=True)
class Target(Frame):
    """Becomes a `Block`."""

    first_write: int
    jumps: list[Jump] = field(default_factory=list)
    results: list[n.Value] = field(default_factory=list)
    exported: dict[n.Value, n.Value] = field(default_factory=dict)


@dataclass(slots=True, eq=False, kw_only=True)
class Cycle(Frame):
    """Becomes a `Loop`."""

    keys: list[int]
    initial: Scalars
    params: Scalars
    unroll: bool | None
    next: Scalars = ()


@dataclass(slots=True, eq=False)
class Jump:
    """Becomes an `Exit`."""

    target: Target
    frame: Frame
    variables: Variables
    location: n.Location | None
    values: list[n.Value] = field(default_factory=list)


Item: TypeAlias = n.Leaf | Arm | Target | Cycle | Jump
