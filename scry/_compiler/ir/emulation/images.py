"""What stands in the place of each `ImageAccess`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import assert_never

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, unwrap, wrap
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.emulation import conversion, cubes
from scry._compiler.ir.emulation.sampling import Sampling
from scry._compiler.ir.emulation.texels import AXES, Texels, Z
from scry._compiler.ir.fold import constant
from scry._compiler.ir.operations import ImageOp, Op, Space
from scry._compiler.spirv.images import ROW_SIZE, Emulation, SamplerState


class Emulator:
    """Make it at the start of the function. `names` has each image's, by slot."""

    def __init__(self, b: FlowBuilder, emulation: Emulation, names: Mapping[int, str]) -> None:
        self._b = b
        size = ROW_SIZE * len(emulation.images)
        table = n.Region(Space.BUFFER, "images", size, slot=emulation.table)
        self._images = {
            image.slot: Texels(b, image, names[image.slot], table, ROW_SIZE * row)
            for row, image in enumerate(emulation.images)
        }

    def run(self, s: n.ImageAccess, state: SamplerState) -> Scalars:
        """Write the statements that do what `s` says, and give the values of its results."""
        image = self._images[s.image.slot]
        if not self._fits(s.image):
            return tuple(constant(result.type, 0) for result in n.results(s))
        return unwrap(self._results(s, image, state)[: len(s.results)])

    def atomic_address(self, image: n.Image, coordinates: Scalars) -> n.Address | None:
        """None if the image that is bound has no atomics."""
        texels = self._images[image.slot]
        if not self._fits(image) or texels.format.bits != (32,):
            return None
        return self._address(image, coordinates, None)

    def _fits(self, image: n.Image) -> bool:
        """One binding may be declared with several types, of which the image has only one."""
        return self._images[image.slot].format.sample_type == image.type.sample_type

    def _results(self, s: n.ImageAccess, image: Texels, state: SamplerState) -> list[Expr]:
        match s.op:
            case ImageOp.LOAD:
                address = self._address(s.image, s.coordinates, s.level)
                raw = image.read(address, volatile=s.volatile)
                return conversion.complete(conversion.normalize(image.format, raw))
            case ImageOp.STORE:
                address = self._address(s.image, s.coordinates, s.level)
                image.write(address, wrap(self._b, s.values), volatile=s.volatile)
                return []
            case ImageOp.SAMPLE if image.texture and not (s.offset and state.filter == "nearest"):
                return self._by_texture(s, image)
            case ImageOp.SAMPLE:
                return Sampling(self._b, s, image, state).sample()
            case ImageOp.GATHER:
                return Sampling(self._b, s, image, state).gather()
            case ImageOp.SIZE:
                kind = s.image.type.kind
                number = Expr(self._b, s.level) if s.level else None
                extent = list(image.level(number, kind).extent)
                extent[Z] = extent[Z].op(Op.UDIV, cubes.FACES if kind == "cube-array" else 1)
                return [extent[axis] for axis in AXES[kind]]
            case ImageOp.LEVELS:
                return [image.levels]
            case _:
                assert_never(s.op)

    def _address(self, image: n.Image, coordinates: Scalars, level: n.Value | None) -> n.Address:
        texels, kind = self._images[image.slot], image.type.kind
        at = dict(zip(AXES[kind], wrap(self._b, coordinates), strict=True))
        if level is None or level == constant(level.type, 0):
            return texels.address(texels.base, at)
        number = Expr(self._b, level)
        return texels.address(texels.level(number, kind), at, number.op(Op.ULT, texels.levels))

    def _by_texture(self, s: n.ImageAccess, image: Texels) -> list[Expr]:
        """A texture object filters. It knows no offsets, nor what missing channels are."""
        point = wrap(self._b, s.coordinates)
        for axis, offset in enumerate(wrap(self._b, s.offset)):
            point[axis] += conversion.to_float(offset) / conversion.to_float(
                image.base.extent[axis]
            )
        plain = replace(s, offset=(), level=None, gradients=(), least=None)
        self._b.emit(replace(plain, coordinates=unwrap(point), texture=image.texture))
        return conversion.complete(wrap(self._b, n.results(s)[: image.format.channels]))
