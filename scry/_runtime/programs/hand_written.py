"""Kernels in PTX or CUDA C, described as shaders are, so that calls get the same checks.

Each pointer is a storage binding, and the other parameters are the push constants.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scry._backends.base import Grid, NativeCode
from scry._compiler.frontends import Shader, files, options
from scry._compiler.frontends.languages import Language
from scry._compiler.spirv import types
from scry._compiler.spirv.kinds import STORAGE
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.reflect import Block, Interface, Resource
from scry._runtime import grids
from scry._support import cache
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._compiler.frontends.cuda.compile import HandWritten
    from scry._compiler.frontends.cuda.ptx_entries import Parameter

_BYTE = types.Scalar("u", 1)
_NO_MODULE = Module((1, 0), 1, ())


@dataclass(frozen=True, kw_only=True)
class HandWrittenShader(Shader):
    kernel: HandWritten
    workgroup_size: Grid

    def interface(self) -> Interface:
        pointers = [parameter for parameter in self.kernel.signature if parameter.pointer]
        fields = self._fields()
        names = frozenset(member.name for member in fields.members)
        return Interface(
            entry=self.kernel.name,
            module=_NO_MODULE,
            resources=tuple(_resource(*pair) for pair in enumerate(pointers)),
            push=Block(("push_constants",), fields, fields, names) if names else None,
            push_size=types.round_up(types.extent(fields), 4),
            workgroup_size=self.workgroup_size,
            workgroup_memory=0,
            requires=frozenset({"cuda"}),
        )

    def native(self) -> NativeCode:
        offsets = {member.name: member.offset for member in self._fields().members}
        places = tuple(offsets.get(parameter.name) for parameter in self.kernel.signature)
        key = cache.key(repr(self.kernel), repr(self.workgroup_size))
        return NativeCode(key, self.kernel.symbol, places, self.kernel.image, self.kernel.ptx)

    def _fields(self) -> types.Struct:
        members, end = [], 0
        for parameter in self.kernel.signature:
            if not parameter.pointer:
                type_ = _element(parameter) or types.Array(_BYTE, parameter.count, 1)
                offset = types.round_up(end, types.alignment(type_))
                members.append(types.Member(parameter.name, offset, type_))
                end = offset + types.extent(type_)
        return types.Struct("", tuple(members))


def load(
    source: object, path: object, language: Language, workgroup_size: Any, given: dict[str, Any]
) -> Shader:
    """Compile a source or a file. `given` holds the compiler's options."""
    chosen = options.check(None, path, **given)
    file = "<source>" if chosen.path is None else files.printable(chosen.path)
    if chosen.path is not None:
        try:
            source = files.read(chosen.path)
        except OSError as error:
            raise ArgumentError(f"Cannot read the kernel '{file}': {error.strerror}.") from None
    if not isinstance(source, str | bytes):
        hint = " For a file, use Kernel.from_file." if isinstance(source, os.PathLike) else ""
        raise ArgumentError(f"source is a {type(source).__name__}, but must be text.{hint}")
    text = files.decode(source.rstrip(b"\0") if isinstance(source, bytes) else source, file)
    kernel = language.compile(files.Includer(file, text, chosen.path, chosen.include_dirs), chosen)
    return HandWrittenShader(
        language.name,
        file,
        _NO_MODULE.to_bytes(),
        kernel.name,
        kernel=kernel,
        workgroup_size=_size(kernel, workgroup_size),
    )


def _size(kernel: HandWritten, given: Any) -> Grid:
    def grid(lengths: Any) -> Grid:
        return grids.workgroups(f"{kernel.name}: workgroup_size", lengths, (1, 1, 1), (1, 1, 1))

    if given is None and kernel.workgroup_size is None:
        raise ArgumentError(
            f"{kernel.name}: a hand-written kernel doesn't say how large its workgroups (blocks) "
            "are. Pass workgroup_size=, an int or (x, y, z)."
        )
    size = grid(kernel.workgroup_size if given is None else given)
    if not all(size):
        raise ArgumentError(f"{kernel.name}: workgroup_size can't hold a zero: {given!r}.")
    if kernel.workgroup_size and size != grid(kernel.workgroup_size):
        raise ArgumentError(
            f"{kernel.name}: workgroup_size is {size}, but the kernel's .reqntid demands "
            f"{kernel.workgroup_size}."
        )
    return size


def _element(parameter: Parameter) -> types.Scalar | types.Vector | None:
    if not parameter.scalar:
        return None
    scalar = types.Scalar(parameter.scalar[0], int(parameter.scalar[1:]))
    return types.Vector(scalar, parameter.count) if parameter.count > 1 else scalar


def _resource(binding: int, parameter: Parameter) -> Resource:
    element = _element(parameter)
    array = types.Array(element or _BYTE, None, types.extent(element or _BYTE))
    fields = types.Struct("", (types.Member(parameter.name, 0, array),))
    block = Block((parameter.name,), array, fields, frozenset(), typed=element is not None)
    return Resource(0, binding, STORAGE, parameter.writable, True, parameter.writable, (block,))
