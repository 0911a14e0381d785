"""The words of a `SanitizerError`."""

from __future__ import annotations

import struct
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scry._backends import printing
from scry._backends.base import Grid, Program
from scry._backends.interpreter.frames import Frame
from scry._backends.interpreter.lanes import GROUP, LOCAL, Lanes
from scry._compiler.ir.emulation.texels import AXES
from scry._compiler.ir.nodes import Access, Address, Atomic, Load, Region, Statement
from scry._compiler.ir.operations import AtomicOp
from scry._compiler.spirv.images import ROW_EXTENT, ROW_SIZE, ROW_STARTS, ImageKind
from scry.errors import SanitizerError


class Invocation(NamedTuple):
    """The position of its workgroup in the grid, and its own in the workgroup, both x first."""

    group: int
    local: int


class Side(NamedTuple):
    """What one invocation does, as in `writes tile[3]`."""

    invocation: Invocation
    action: str
    statement: Statement


class Culprit:
    """The first lane of a frame for which `mask` is true."""

    def __init__(self, frame: Frame, mask: Lanes = np.True_) -> None:
        self._frame = frame
        self._position = int(frame.spread(mask).argmax())
        group, local = self.pick(frame[GROUP]), self.pick(frame[LOCAL])
        self.invocation = Invocation(frame.batch.rows[group], frame.batch.columns[local])

    def pick(self, value: Lanes) -> int:
        return int(self._frame.spread(value)[self._position])


@dataclass(frozen=True)
class Reporter:
    program: Program
    groups: Grid
    table: bytes = b""
    """The rows that describe the program's images."""

    def is_image(self, region: Region) -> bool:
        return self._row(region) is not None

    def name_at(self, address: Address, byte: int) -> str:
        """The name of what an address points to when it covers this byte of its region."""
        row, emulation = self._row(address.region), self.program.emulation
        if row is None or emulation is None:
            return _element_name(address, byte)
        image = emulation.images[row]
        declared = self.program.slots[image.slot].image
        assert declared
        texel = _texel_name(self.table, row, declared.kind, byte // image.format.size)
        return f"{texel} of {address.name}"

    def _row(self, region: Region) -> int | None:
        images = self.program.emulation.images if self.program.emulation else ()
        return next((row for row, image in enumerate(images) if image.slot == region.slot), None)

    def error(self, kind: str, headline: str, sides: Sequence[Side], advice: str) -> SanitizerError:
        """The error is located at the first side."""
        lines = [f"{self.program.name}: {kind}: {headline}"]
        for invocation, action, statement in sides:
            group = printing.unravel(invocation.group, self.groups)
            lines.append(f"  {printing.invocation(self.program, group, invocation.local)} {action}")
            lines.append(printing.source(self.program, statement.location))
        file, line = sides[0].statement.location or (None, None)
        return SanitizerError("\n".join([*lines, advice]), kind, file, line)


def verb(statement: Access) -> str:
    if not isinstance(statement, Atomic):
        return "reads" if isinstance(statement, Load) else "writes"
    verbs = {AtomicOp.LOAD: "reads", AtomicOp.STORE: "writes"}
    return f"atomically {verbs.get(statement.op, 'updates')}"


def subscripted(address: Address, subscripts: Sequence[int]) -> str:
    """An address's name, with a number for each of its indices that has a stride."""
    name = address.name or "an unnamed variable"
    for subscript in subscripts:
        name = name.replace("[]", f"[{subscript}]", 1)
    return name


def _texel_name(table: bytes, row: int, kind: ImageKind, index: int) -> str:
    """By the coordinates that a shader would give."""
    *extent, levels = struct.unpack_from("<4I", table, row * ROW_SIZE + ROW_EXTENT)
    starts = struct.unpack_from(f"<{levels}I", table, row * ROW_SIZE + ROW_STARTS)
    level = max(bisect(starts, index) - 1, 0)
    width, height = (max(size >> level, 1) for size in extent[:2])
    rows, x = divmod(index - starts[level], width)
    position = x, rows % height, rows // height
    place = ", ".join(str(position[axis]) for axis in AXES[kind])
    return f"texel ({place}) at level {level}" if levels > 1 else f"texel ({place})"


def _element_name(address: Address, byte: int) -> str:
    indices = [index for index in address.indices if index.stride]
    rest, subscripts = byte - address.offset, {}
    for index in sorted(indices, key=lambda index: -index.stride):
        subscripts[index], rest = divmod(rest, index.stride)
    return subscripted(address, [subscripts[index] for index in indices])
