"""A device's own images and samplers. It must give zeros outside an image, and drop stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import assert_never

from scry._compiler.codegen.spirv.code import Code, Operand
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import ImageOp, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.handles import DIMENSIONS
from scry._compiler.spirv.names import Capability, Decoration
from scry._compiler.spirv.names import ImageOperands as Extra

_DIMENSIONS = {kind: pair for pair, kind in DIMENSIONS.items()}


class Images:
    """With `coherent`, other workgroups must see what is stored, even if it isn't volatile."""

    def __init__(
        self, code: Code, operand: Callable[[n.Value], Operand], *, coherent: bool
    ) -> None:
        self._code = code
        self._operand = operand
        self._coherent = coherent
        self._variables: dict[tuple[int, int], int] = {}  # By slot and type.
        self._uses: dict[int, list[n.ImageAccess]] = {}  # Of each variable of a storage image.

    def write(self, s: n.ImageAccess) -> list[Operand]:
        code, storage = self._code, s.image.storage
        level = self._operand(s.level).id if s.level else code.word(0).id
        match s.op:
            case ImageOp.LOAD if storage:
                return self._texel(s, spv.Op.ImageRead, self._image(s), self._vector(s.coordinates))
            case ImageOp.LOAD:
                place = self._vector(s.coordinates), Extra.Lod, level
                return self._texel(s, spv.Op.ImageFetch, self._image(s), *place)
            case ImageOp.STORE:
                texel = self._vector(s.values)
                if s.image.type.sample_type == "i32":
                    texel = code.emit(spv.Op.Bitcast, self._signed(4), texel)
                code.effect(spv.Op.ImageWrite, self._image(s), self._vector(s.coordinates), texel)
                return []
            case ImageOp.SAMPLE | ImageOp.GATHER:
                return self._sample(s)
            case ImageOp.SIZE if storage:
                return self._query(s, spv.Op.ImageQuerySize)
            case ImageOp.SIZE:
                return self._query(s, spv.Op.ImageQuerySizeLod, level)
            case ImageOp.LEVELS:
                return self._query(s, spv.Op.ImageQueryLevels)
            case _:
                assert_never(s.op)

    def finish(self) -> None:
        for variable, uses in self._uses.items():
            done, volatile = {s.op for s in uses}, any(s.volatile for s in uses)
            marks = {
                Decoration.NonReadable: ImageOp.LOAD not in done,
                Decoration.NonWritable: ImageOp.STORE not in done,
                Decoration.Coherent: volatile or self._coherent,
                Decoration.Volatile: volatile,
            }
            for mark in filter(marks.get, marks):
                self._code.decorate(variable, mark)

    def _sample(self, s: n.ImageAccess) -> list[Operand]:
        code = self._code
        args = [self._sampled(s), self._vector(s.coordinates)]
        args += [self._operand(s.reference).id] if s.reference else []
        if s.op is ImageOp.SAMPLE:
            op = spv.Op.ImageSampleDrefExplicitLod if s.reference else spv.Op.ImageSampleExplicitLod
        else:
            op = spv.Op.ImageDrefGather if s.reference else spv.Op.ImageGather
            args += [] if s.reference else [code.word(s.component).id]
        extras = {  # In the order of their bits.
            Extra.Lod: [self._operand(s.level).id] if s.level else [],
            Extra.Grad: [self._vector(gradient) for gradient in s.gradients],
            **self._offset(s.offset),
            Extra.MinLod: [self._operand(s.least).id] if s.least else [],
        }
        if mask := sum(bit for bit, ids in extras.items() if ids):
            args += [mask, *(each for ids in extras.values() for each in ids)]
        return self._texel(s, op, *args)

    def _offset(self, offset: Sequence[n.Value]) -> dict[int, list[int]]:
        code, editor = self._code, self._code.editor
        if not offset:
            return {}
        type_id = self._signed(len(offset))
        known = [
            editor.integer(self._signed(1), x.signed) for x in offset if isinstance(x, n.Const)
        ]
        if len(known) < len(offset):
            code.capabilities.add(Capability.ImageGatherExtended)
            return {Extra.Offset: [code.emit(spv.Op.Bitcast, type_id, self._vector(offset))]}
        whole = editor.declare(spv.Op.ConstantComposite, type_id, *known) if known[1:] else known[0]
        return {Extra.ConstOffset: [whole]}

    def _texel(self, s: n.ImageAccess, op: int, *args: int) -> list[Operand]:
        code, type, lanes = self._code, s.results[0].type, len(s.results)
        if s.image.type.sample_type == "i32":
            signed = code.emit(op, self._signed(lanes), *args)
            op, args = spv.Op.Bitcast, (signed,)
        return code.components(code.emit(op, code.type(type, lanes), *args), type, lanes)

    def _query(self, s: n.ImageAccess, op: int, *args: int) -> list[Operand]:
        code, lanes = self._code, len(s.results)
        code.capabilities.add(Capability.ImageQuery)
        found = code.emit(op, code.type(Type.I32, lanes), self._image(s), *args)
        return code.components(found, Type.I32, lanes)

    def _image(self, s: n.ImageAccess) -> int:
        code, image, type_id = self._code, s.image, self._type(s.image)
        if code.interface.bindings[image.slot].combined:
            return code.emit(spv.Op.Image, type_id, self._combined(image))
        variable = self._variable(image.slot, type_id, image.name)
        if image.storage:
            self._uses.setdefault(variable, []).append(s)
        return code.emit(spv.Op.Load, type_id, variable)

    def _sampled(self, s: n.ImageAccess) -> int:
        code = self._code
        if s.sampler == s.image.slot:
            return self._combined(s.image)
        sampler = code.editor.declare(spv.Op.TypeSampler, 0)
        loaded = code.emit(spv.Op.Load, sampler, self._variable(s.sampler, sampler, "sampler"))
        return code.emit(spv.Op.SampledImage, self._pair(s.image), self._image(s), loaded)

    def _combined(self, image: n.Image) -> int:
        pair = self._pair(image)
        return self._code.emit(spv.Op.Load, pair, self._variable(image.slot, pair, image.name))

    def _variable(self, slot: int, type_id: int, name: str) -> int:
        if (slot, type_id) not in self._variables:
            variable = self._code.global_variable(spv.StorageClass.UniformConstant, type_id, name)
            self._code.bind(variable, slot)
            self._variables[slot, type_id] = variable
        return self._variables[slot, type_id]

    def _pair(self, image: n.Image) -> int:
        return self._code.editor.declare(spv.Op.TypeSampledImage, 0, self._type(image))

    def _type(self, image: n.Image) -> int:
        code, declared = self._code, image.type
        code.capabilities |= code.interface.image_capabilities
        plain = Type.F32 if declared.sample_type == "f32" else Type.I32
        scalar = self._signed(1) if declared.sample_type == "i32" else code.type(plain)
        dim, arrayed = _DIMENSIONS[declared.kind]
        format = declared.format.spirv if declared.format else spv.ImageFormat.Unknown
        shape = dim, int(declared.depth), arrayed, 0, 2 if image.storage else 1, format
        return code.editor.declare(spv.Op.TypeImage, 0, scalar, *shape)

    def _signed(self, lanes: int) -> int:
        scalar = self._code.editor.declare(spv.Op.TypeInt, 0, 32, 1)
        return (
            scalar if lanes == 1 else self._code.editor.declare(spv.Op.TypeVector, 0, scalar, lanes)
        )

    def _vector(self, values: Sequence[n.Value]) -> int:
        return self._code.vector([self._operand(value) for value in values])
