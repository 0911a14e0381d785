"""Filtering by a texture object, which the emulation of images asks for where it has one."""

from __future__ import annotations

from collections.abc import Sequence

from scry._compiler.codegen.builder import Builder, Operand
from scry._compiler.codegen.ptx.instructions import PURE
from scry._compiler.ir.operations import Type

_TEXEL = "{float, float, float, float}"


def sample(b: Builder, texture: Operand, point: Sequence[Operand]) -> list[Operand]:
    """Four channels. No call writes an image that it samples, so LLVM may move this freely."""
    x, y = point
    assembly = '"tex.2d.v4.f32.f32 {$0, $1, $2, $3}, [$4, {$5, $6}];", "=f,=f,=f,=f,l,f,f"'
    texel = b.assign(f"call {_TEXEL} asm {assembly}({texture}, {x}, {y}) {PURE}")
    return [b.emit(Type.F32, 1, f"extractvalue {_TEXEL} {texel}, {at}") for at in range(4)]
