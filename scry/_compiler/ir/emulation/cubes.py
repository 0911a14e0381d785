"""A cube's faces: which one a direction meets, and what lies over a face's edge."""

from __future__ import annotations

from typing import NamedTuple

from scry._compiler.ir.building.expressions import Expr, Vector
from scry._compiler.ir.fold import integer
from scry._compiler.ir.operations import Op, Type

FACES = 6


class Face(NamedTuple):
    """For each lane, one of +x, -x, +y, -y, +z and -z."""

    on_y: Expr
    on_z: Expr
    negative: Expr

    @classmethod
    def towards(cls, direction: Vector) -> Face:
        """In a tie z wins over y, and y over x."""
        x, y, z = map(abs, direction)
        on_z = (z >= x) & (z >= y)
        on_y = ~on_z & (y >= x)
        return cls(on_y, on_z, on_z.select(direction[2], on_y.select(*direction[1::-1])) < 0)

    @property
    def number(self) -> Expr:
        zero = Expr(self.on_y.b, integer(Type.I32, 0))
        axis = self.on_z.select(zero + 4, self.on_y.select(zero + 2, 0))
        return axis + self.negative.select(zero + 1, 0)

    def project(self, vector: Vector) -> tuple[Expr, Expr, Expr]:
        """Its parts along the face's s, along its t, and outwards."""
        x, y, z = vector
        s = self.on_y.select(x, self._signed(self.on_z.select(x, -z)))
        t = self.on_y.select(self._signed(z), -y)
        return s, t, self._signed(self.on_z.select(z, self.on_y.select(y, x)))

    def unproject(self, s: Expr, t: Expr, outwards: Expr) -> list[Expr]:
        major, across = self._signed(outwards), self._signed(s)
        x = self.on_y.select(s, self.on_z.select(across, major))
        z = self.on_z.select(major, self.on_y.select(self._signed(t), -across))
        return [x, self.on_y.select(major, -t), z]

    def _signed(self, value: Expr) -> Expr:
        return self.negative.select(-value, value)


def point(face: Face, direction: Vector) -> list[Expr]:
    """Where the direction meets the face, from 0 to 1."""
    s, t, outwards = face.project(direction)
    return [part / outwards * 0.5 + 0.5 for part in (s, t)]


def gradient(face: Face, direction: Vector, change: Vector) -> list[Expr]:
    """How that point moves as the direction changes."""
    (*parts, outwards), (*changes, growth) = face.project(direction), face.project(change)
    scale = 0.5 / (outwards * outwards)
    return [(outwards * d - part * growth) * scale for part, d in zip(parts, changes, strict=True)]


def across_edge(face: Face, x: Expr, y: Expr, size: Expr) -> tuple[list[Expr], Expr]:
    """The x, y and face of a texel that may be one step off its face, and whether it is a corner.

    No texel lies off a corner. For that one it gives one of the three that meet there.
    """
    off_x, off_y = (size.op(Op.ULE, index) for index in (x, y))
    y = off_x.select(y.op(Op.SMIN, size - 1).op(Op.SMAX, 0), y)
    # In half texels from the cube's centre. Off the edge, it is bent round onto the next face.
    s, t = (index * 2 + 1 - size for index in (x, y))
    direction = face.unproject(s, t, (off_x | off_y).select(size - 1, size))
    reached = Face.towards(direction)
    places = [part + size >> 1 for part in reached.project(direction)[:2]]
    return [*places, reached.number], off_x & off_y
