"""Samples and gathers: choosing levels and texels, borders, comparisons and filters."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial, reduce

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.branching import choose
from scry._compiler.ir.building.expressions import Expr, Vector, dot, total, unwrap, wrap
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.emulation import conversion, cubes
from scry._compiler.ir.emulation.conversion import clamp, to_float, to_int
from scry._compiler.ir.emulation.footprints import WEIGHT_BITS, Footprint, Method, footprint, split
from scry._compiler.ir.emulation.texels import Level, Texels, X, Z
from scry._compiler.ir.operations import Op
from scry._compiler.spirv.images import Address, Compare, SamplerState

# Each takes the reference and the texel.
_COMPARISONS: dict[Compare, Callable[[Expr, Expr], Expr]] = {
    "never": lambda _, texel: texel.like(1) < 0,
    "less": Expr.__lt__,
    "equal": Expr.equals,
    "less-equal": Expr.__le__,
    "greater": Expr.__gt__,
    "not-equal": lambda reference, texel: ~reference.equals(texel),
    "greater-equal": Expr.__ge__,
    "always": lambda _, texel: texel.like(1) > 0,
}
_GATHERED = (2, 3, 1, 0)  # Of four texels with x changing first.


class Sampling:
    """One statement that reads an image with a sampler."""

    def __init__(self, b: FlowBuilder, s: n.ImageAccess, image: Texels, state: SamplerState):
        self._b = b
        self._s = s
        self._image = image
        self._state = state
        self._kind = kind = s.image.type.kind
        self._compare = state.compare if s.reference else None
        self._exact = image.format.sample_type != "f32"
        self._point = self._direction = wrap(b, s.coordinates)
        self._layer: Expr | None = None
        if kind.endswith("array"):
            layers = image.base.extent[Z].op(Op.UDIV, cubes.FACES if kind == "cube-array" else 1)
            self._layer = to_int(clamp(self._point.pop(), 0, to_float(layers - 1)).op(Op.RINT))
        self._face = cubes.Face.towards(self._direction) if kind.startswith("cube") else None
        if self._face:
            self._point = cubes.point(self._face, self._direction)

    def gather(self) -> list[Expr]:
        level = self._image.base
        places = _corners(self._footprints(level, "gather"))
        if self._face:
            texels = self._on_cube(level, self._face, places)
        else:
            texels = [self._on_plane(level, place) for place in places]
        return [self._finish(texels[at])[self._s.component] for at in _GATHERED]

    def sample(self) -> list[Expr]:
        image, given = self._image, self._s.level
        if not image.mipmapped or (isinstance(given, n.Const) and given.number <= 0):
            return self._finish(self._filter(None))
        level = clamp(self._level_of_detail(), 0, to_float(image.levels - 1))
        if self._exact or self._state.level_filter == "nearest":
            return self._finish(self._filter(to_int((level - 0.5).op(Op.CEIL))))
        below, above, weight = split(level * (1 << WEIGHT_BITS))
        above = above.op(Op.UMIN, image.levels - 1) if self._b.slopes else above
        return self._finish(self._blend(self._filter(below), lambda: self._filter(above), weight))

    def _level_of_detail(self) -> Expr:
        if self._s.level:
            return Expr(self._b, self._s.level)
        squares = []
        for given in self._s.gradients:
            change = wrap(self._b, given)
            if self._face:
                change = cubes.gradient(self._face, self._direction, change)
            pairs = zip(change, self._image.base.extent, strict=False)
            in_texels = [part * to_float(size) for part, size in pairs]
            squares.append(dot(in_texels, in_texels))
        level = squares[0].op(Op.FMAX, squares[1]).op(Op.LOG2) * 0.5
        return level.op(Op.FMAX, Expr(self._b, self._s.least)) if self._s.least else level

    def _filter(self, number: Expr | None) -> list[Expr]:
        method = "nearest" if self._exact else self._state.filter
        level = self._image.level(number, self._kind)
        axes = self._footprints(level, method)
        if not self._face:
            return self._along(level, axes, ())
        texels = self._on_cube(level, self._face, _corners(axes))
        for weight in filter(None, (axis.weight for axis in axes)):
            texels = [_mix(x, y, weight) for x, y in zip(texels[::2], texels[1::2], strict=True)]
        return texels[0]

    def _along(self, level: Level, axes: list[Footprint], rest: tuple[Expr, ...]) -> list[Expr]:
        """Filter along the first axes. `rest` is the position along the others."""
        if not axes:
            return self._on_plane(level, rest)
        *inner, (indices, weight) = axes
        sides = [partial(self._along, level, inner, (index, *rest)) for index in indices]
        return self._blend(sides[0](), sides[1], weight) if weight else sides[0]()

    def _blend(self, first: Vector, second: Callable[[], Vector], weight: Expr) -> list[Expr]:
        """Shaders often sample at a texel's centre, or along a row. Then `second` is skipped."""
        if self._b.slopes:
            return _mix(first, second(), weight)
        case = (weight > 0).value, lambda: unwrap(_mix(first, second(), weight))
        return wrap(self._b, choose(self._b, [case], lambda: unwrap(first)))

    def _footprints(self, level: Level, method: Method) -> list[Footprint]:
        modes: tuple[Address, ...] = self._state.address
        if self._face:
            modes = ("clamp" if method == "nearest" else "border",) * 2
        offsets = [*wrap(self._b, self._s.offset), None, None, None]
        axes = zip(self._point, level.extent, modes, offsets, strict=False)
        return [footprint(point, size, method, mode, offset) for point, size, mode, offset in axes]

    def _on_plane(self, level: Level, place: Vector) -> list[Expr]:
        at = dict(enumerate(place))
        bordered = (axis for axis in at if self._state.address[axis] == "border")
        tests = [at[axis].op(Op.ULT, level.extent[axis]) for axis in bordered]
        if self._layer:
            at[Z] = self._layer
        image = self._image
        raw = image.read(image.inner_address(level, at, tests))
        for channel, border in enumerate(self._state.border[: len(raw)]):
            if tests and border:  # Otherwise the zeros of a load out of bounds are right.
                one = conversion.unit(image.format, channel)
                raw[channel] = reduce(Expr.__and__, tests).select(raw[channel], one)
        return self._compared(raw)

    def _on_cube(
        self, level: Level, face: cubes.Face, places: list[tuple[Expr, ...]]
    ) -> list[list[Expr]]:
        texels, corners = [], []
        for x, y in places:
            at = [x, y, face.number]
            if len(places) > 1:
                at, corner = cubes.across_edge(face, x, y, level.extent[X])
                corners.append(corner)
            if self._layer:
                at[Z] += self._layer * cubes.FACES
            address = self._image.inner_address(level, dict(enumerate(at)), ())
            texels.append(self._compared(self._image.read(address)))
        if self._exact or not corners:
            return texels
        # What lies off a corner is the mean of the other three.
        return [
            [
                corner.select(total(t[channel] for t in texels if t is not own) * (1 / 3), value)
                for channel, value in enumerate(own)
            ]
            for own, corner in zip(texels, corners, strict=True)
        ]

    def _compared(self, raw: list[Expr]) -> list[Expr]:
        if not (self._compare and self._s.reference):
            return raw
        format, reference = self._image.format, Expr(self._b, self._s.reference)
        if format.number == "unorm":
            reference = clamp(reference, 0, 1)
        passes = _COMPARISONS[self._compare](reference, conversion.normalize(format, raw)[0])
        return [passes.select(reference.like(1), 0)]

    def _finish(self, raw: Vector) -> list[Expr]:
        scaled = raw if self._compare else conversion.normalize(self._image.format, raw)
        return conversion.complete(scaled)


def _corners(axes: list[Footprint]) -> list[tuple[Expr, ...]]:
    """Every texel of a footprint, with x changing first."""
    return [at[::-1] for at in itertools.product(*(axis.indices for axis in axes[::-1]))]


def _mix(first: Vector, second: Vector, weight: Expr) -> list[Expr]:
    return [x + (y - x) * weight for x, y in zip(first, second, strict=True)]
