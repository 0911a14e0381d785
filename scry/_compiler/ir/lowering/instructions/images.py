"""Loads, stores, samples and queries of images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import unwrap, wrap
from scry._compiler.ir.emulation.conversion import complete
from scry._compiler.ir.emulation.texels import AXES
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.opaque import Opaque
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.operations import ImageOp, Op, Type
from scry._compiler.spirv.module import Instruction, name_of
from scry._compiler.spirv.names import ImageOperands as Extra
from scry._compiler.spirv.names import Op as Spv

# How many ids each image operand brings, in their order.
_EXTRAS = {
    Extra.Lod: 1,
    Extra.Grad: 2,
    Extra.ConstOffset: 1,
    Extra.Offset: 1,
    Extra.ConstOffsets: 1,
    Extra.MinLod: 1,
    Extra.MakeTexelAvailable: 1,
    Extra.MakeTexelVisible: 1,
    Extra.NonPrivateTexel: 0,
    Extra.VolatileTexel: 0,
    Extra.SignExtend: 0,
    Extra.ZeroExtend: 0,
    Extra.Nontemporal: 0,
}
_VOLATILE = {Extra.MakeTexelAvailable, Extra.MakeTexelVisible, Extra.VolatileTexel}


class _Operands:
    """An instruction's image, and the optional operands in `words`. Values are made 32 bits."""

    def __init__(self, c: Context, id: int, words: Sequence[int] = ()) -> None:
        self._c = c
        self.opaque = c.opaque(id)
        self.image = c.images.declared(self.opaque)
        self.type = Type.F32 if self.image.type.sample_type == "f32" else Type.I32
        mask, *ids = words or (0,)
        if unknown := mask & ~sum(_EXTRAS):
            raise Lacking(f"the image operand {name_of(Extra, unknown & -unknown)}")
        rest = iter(ids)
        self._extras = {
            bit: [self.get(next(rest)) for _ in range(count)]
            for bit, count in _EXTRAS.items()
            if mask & bit
        }
        self.level, self.least = (next(iter(self[bit]), None) for bit in (Extra.Lod, Extra.MinLod))
        self.gradients = tuple(self._extras.get(Extra.Grad, ()))
        self.offset = self[Extra.ConstOffset] or self[Extra.Offset]

    def __getitem__(self, bit: int) -> Scalars:
        return self._extras.get(bit, [()])[0]

    def get(self, id: int) -> Scalars:
        signed = self._c.shapes.of(id).signed
        values = wrap(self._c.b, self._c.get(id))
        return unwrap(x.resize(Type.F32 if x.type.is_float else Type.I32, signed) for x in values)

    def position(self, id: int) -> Scalars:
        """A texel's, with the offset applied."""
        at = list(self.get(id)[: len(AXES[self.image.type.kind])])
        for axis, offset in enumerate(self.offset):
            at[axis] = self._c.b.op(Op.ADD, at[axis], offset)
        return tuple(at)

    def node(self, op: ImageOp, type: Type, count: int, at: Scalars = ()) -> n.ImageAccess:
        return n.ImageAccess(
            tuple(n.Value(type) for _ in range(count)),
            op,
            self.image,
            at,
            level=self.level,
            volatile=not _VOLATILE.isdisjoint(self._extras),
            location=self._c.b.location,
        )

    def do(self, s: n.ImageAccess) -> Scalars:
        return self._c.images.access(self.opaque, s)

    def result(self, inst: Instruction, values: Scalars) -> Scalars:
        shape = self._c.shapes[inst.type]
        return unwrap(x.resize(shape.scalar) for x in wrap(self._c.b, values[: shape.count]))


def _load(c: Context, inst: Instruction) -> Scalars:
    o = _Operands(c, inst.args[0], inst.args[2:])
    return o.result(inst, o.do(o.node(ImageOp.LOAD, o.type, 4, o.position(inst.args[1]))))


def _store(c: Context, inst: Instruction) -> None:
    o = _Operands(c, inst.args[0], inst.args[3:])
    values = unwrap(complete(wrap(c.b, o.get(inst.args[2]))))
    o.do(replace(o.node(ImageOp.STORE, o.type, 0, o.position(inst.args[1])), values=values))


def _point_size(image: n.Image) -> int:
    return len(AXES[image.type.kind]) + (image.type.kind == "cube-array")


def _sample(*, compares: bool = False, projects: bool = False) -> Handler:
    def handler(c: Context, inst: Instruction) -> Scalars:
        o = _Operands(c, inst.args[0], inst.args[2 + compares :])
        given, size = o.get(inst.args[1]), _point_size(o.image)
        at = (*given[:size], *(o.get(inst.args[2]) if compares else ()))
        if projects:
            at = tuple(c.b.op(Op.FDIV, part, given[size]) for part in at)
        s = o.node(ImageOp.SAMPLE, o.type, 1 if compares else 4, at[:size])
        s = replace(s, gradients=o.gradients, least=o.least, offset=o.offset)
        return o.result(inst, o.do(replace(s, reference=at[-1] if compares else None)))

    return handler


def _gather(c: Context, inst: Instruction) -> Scalars:
    o = _Operands(c, inst.args[0], inst.args[3:])
    if o.level:
        raise Lacking("a gather from a chosen level")
    s = o.node(ImageOp.GATHER, o.type, 4, o.get(inst.args[1])[: _point_size(o.image)])
    if inst.op == Spv.ImageDrefGather:
        s = replace(s, reference=o.get(inst.args[2])[0])
    else:
        s = replace(s, component=min(c.literal(inst.args[2]), 3))
    if four := o[Extra.ConstOffsets]:  # Each names the first texel of a gather of its own.
        each = (o.do(replace(s, offset=four[at : at + 2]))[3] for at in range(0, 8, 2))
        return o.result(inst, tuple(each))
    return o.result(inst, o.do(replace(s, offset=o.offset)))


def _size(c: Context, inst: Instruction) -> Scalars:
    o = _Operands(c, inst.args[0])
    s = o.node(ImageOp.SIZE, Type.I32, c.shapes[inst.type].count)
    level = o.get(inst.args[1])[0] if inst.args[1:] else None
    return o.result(inst, o.do(replace(s, level=level)))


def _levels(c: Context, inst: Instruction) -> Scalars:
    o = _Operands(c, inst.args[0])
    return o.result(inst, o.do(o.node(ImageOp.LEVELS, Type.I32, 1)))


def _texel_pointer(c: Context, inst: Instruction) -> Opaque:
    o = _Operands(c, inst.args[0])
    return replace(o.opaque, texel=o.position(inst.args[1]))


def _pair(c: Context, inst: Instruction) -> Opaque:
    return Opaque(c.opaque(inst.args[0]).image, c.opaque(inst.args[1]).sampler)


HANDLERS: dict[int, Handler] = {
    Spv.SampledImage: _pair,
    Spv.Image: lambda c, inst: c.opaque(inst.args[0]),
    Spv.ImageTexelPointer: _texel_pointer,
    Spv.ImageRead: _load,
    Spv.ImageFetch: _load,
    Spv.ImageWrite: _store,
    Spv.ImageSampleExplicitLod: _sample(),
    Spv.ImageSampleDrefExplicitLod: _sample(compares=True),
    Spv.ImageSampleProjExplicitLod: _sample(projects=True),
    Spv.ImageSampleProjDrefExplicitLod: _sample(compares=True, projects=True),
    Spv.ImageGather: _gather,
    Spv.ImageDrefGather: _gather,
    Spv.ImageQuerySize: _size,
    Spv.ImageQuerySizeLod: _size,
    Spv.ImageQueryLevels: _levels,
}
