"""A device's own textures and samplers. What WGSL can't say is refused, and then emulated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import assert_never

from scry._compiler.codegen.wgsl import scalars
from scry._compiler.codegen.wgsl.code import WgslCode
from scry._compiler.codegen.wgsl.interface import Options, combined_sampler_binding
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import ImageOp, Space
from scry._compiler.spirv.images import ImageKind
from scry.errors import UnsupportedError

_AXES: dict[ImageKind, int] = {"2d": 2, "2d-array": 2, "3d": 3, "cube": 3, "cube-array": 3}
_OFFSETS = range(-8, 8)


class Textures:
    def __init__(self, code: WgslCode, function: n.Function, options: Options) -> None:
        self._code = code
        self._options = options
        self.declarations: dict[str, str] = {}
        """By name, of those that have been used."""
        statements = list(n.walk(function.body))
        uses = [s for s in statements if isinstance(s, n.ImageAccess)]
        stores = any(s.op is ImageOp.STORE for s in uses)
        orders = any(isinstance(s, n.Barrier) and Space.BUFFER in s.spaces for s in statements)
        if stores and (orders or any(s.volatile and s.op is ImageOp.LOAD for s in uses)):
            raise _lacking("texels that invocations pass to each other")

    def write(self, s: n.ImageAccess) -> None:
        code, name = self._code, self._texture(s.image)
        match s.op:
            case ImageOp.LOAD:
                texel, (inside, place) = code.name(), self._place(s, name)
                code.add(f"var {texel}: vec4<{s.image.type.sample_type}>;")
                with code.block(f"if {inside}"):
                    code.add(f"{texel} = textureLoad({name}, {place});")
                self._define_texel(s, texel)
            case ImageOp.STORE:
                inside, place = self._place(s, name)
                texel = self._vector(s.values)
                if s.image.type.sample_type == "i32":
                    texel = f"bitcast<vec4i>({texel})"
                with code.block(f"if {inside}"):
                    code.add(f"textureStore({name}, {place}, {texel});")
            case ImageOp.SAMPLE | ImageOp.GATHER:
                self._define_texel(s, code.let(self._sampled(s, name)))
            case ImageOp.SIZE:
                size, layered = self._size(s, name), s.image.type.kind.endswith("array")
                for result, axis in zip(s.results[: len(s.results) - layered], "xyz", strict=False):
                    code.define(result, f"{size}.{axis}")
                if layered:
                    code.define(s.results[-1], f"textureNumLayers({name})")
            case ImageOp.LEVELS:
                code.define(s.results[0], f"textureNumLevels({name})")
            case _:
                assert_never(s.op)

    def _sampled(self, s: n.ImageAccess, name: str) -> str:
        code, axes = self._code, _AXES[s.image.type.kind]
        if s.reference or s.least:
            raise _lacking("comparisons, or a least level")
        args = [name, self._sampler(s), self._vector(s.coordinates[:axes])]
        for layer in s.coordinates[axes:]:
            args.append(f"min(u32(max(round({code[layer]}), 0f)), textureNumLayers({name}) - 1u)")
        if s.op is ImageOp.GATHER:
            function, args = "textureGather", [str(s.component), *args]
        elif s.image.type.sample_type != "f32":
            raise _lacking("samples of integers")
        elif s.level:
            function, args = "textureSampleLevel", [*args, code[s.level]]
        else:
            function, args = "textureSampleGrad", [*args, *map(self._vector, s.gradients)]
        if s.offset:
            known = [x.signed for x in map(code.resolve, s.offset) if isinstance(x, n.Const)]
            if len(known) < len(s.offset) or not all(x in _OFFSETS for x in known):
                raise _lacking("offsets that vary, or are far")
            args.append(f"vec{len(known)}i({', '.join(map(str, known))})")
        return f"{function}({', '.join(args)})"

    def _place(self, s: n.ImageAccess, name: str) -> tuple[str, str]:
        """Whether a texel exists, and the arguments that name it."""
        code, axes = self._code, _AXES[s.image.type.kind]
        args = [code.let(self._vector(s.coordinates[:axes]))]
        tests = [f"all({args[0]} < {self._size(s, name)})"]
        for layer in s.coordinates[axes:]:
            args.append(code[layer])
            tests.append(f"({code[layer]} < textureNumLayers({name}))")
        if not s.image.storage:
            args.append(code[s.level] if s.level else "0u")
            tests += [f"({args[-1]} < textureNumLevels({name}))"] * (args[-1] != "0u")
        return " & ".join(tests), ", ".join(args)

    def _size(self, s: n.ImageAccess, name: str) -> str:
        if s.level is None or self._code[s.level] == "0u":
            return self._code.let(f"textureDimensions({name})")
        level = f"min({self._code[s.level]}, textureNumLevels({name}) - 1u)"
        return self._code.let(f"textureDimensions({name}, {level})")

    def _define_texel(self, s: n.ImageAccess, texel: str) -> None:
        for result, channel in zip(s.results, "xyzw", strict=True):
            part = f"{texel}.{channel}"
            signed = s.image.type.sample_type == "i32"
            self._code.define(result, f"bitcast<u32>({part})" if signed else part)

    def _vector(self, values: Sequence[n.Value]) -> str:
        parts = ", ".join(self._code[value] for value in values)
        return f"vec{len(values)}<{scalars.NAMES[values[0].type]}>({parts})"

    def _texture(self, image: n.Image) -> str:
        kind, sample_type = image.type.kind, image.type.sample_type
        if kind not in _AXES or (image.storage and kind.startswith("cube")):
            raise _lacking(f"such {kind} images")
        shape = kind.replace("-", "_")
        if not image.storage:
            return self._declare("texture", image.slot, f"texture_{shape}<{sample_type}>")
        format, access = self._options.storage_textures[image.slot]
        return self._declare("texture", image.slot, f"texture_storage_{shape}<{format}, {access}>")

    def _sampler(self, s: n.ImageAccess) -> str:
        binding = s.sampler
        if binding == s.image.slot:
            binding = combined_sampler_binding(self._options.slots, binding)
        return self._declare("sampler", binding, "sampler")

    def _declare(self, prefix: str, binding: int, type: str) -> str:
        name = f"{prefix}{binding}"
        line = f"@group(0) @binding({binding}) var {name}: {type};"
        if self.declarations.setdefault(name, line) != line:
            raise _lacking("one binding with two types of image")
        return name


def _lacking(what: str) -> UnsupportedError:
    return UnsupportedError(f"WGSL's textures can't have {what}")
