"""A function's parameters as NumPy types, and how an argument's memory fits one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scry._api.functions.leaves import Path, Shape, is_aligned
from scry._compiler.frontends import probes
from scry._compiler.frontends.renaming import SUFFIX
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.types import Scalar, TypeReader
from scry._runtime.data.convert import unpadded
from scry._runtime.data.layouts import DType, fields_of, subarray, unpadded_shape
from scry._runtime.data.numbers import NUMBERS
from scry._runtime.programs.compiled import Compiled
from scry.errors import UnsupportedError


class MismatchError(Exception):
    """Arguments don't fit one overload."""


class Form(NamedTuple):
    """Some of a variable, as an array. A field of an array of structs is an array too."""

    variable: int
    dtype: DType
    positions: NDArray[Any]
    """Of the same shape and fields: where each scalar is among the variable's."""

    @property
    def shape(self) -> Shape:
        return self.positions.shape

    def field(self, name: str) -> Form:
        return Form(self.variable, self.dtype[name].base, self.positions[name])

    def leaves(self, path: Path = ()) -> Iterator[tuple[Path, Form]]:
        if self.dtype.names is None:
            yield path, self
        for name in self.dtype.names or ():
            yield from self.field(name).leaves((*path, name))

    def scalars(self, dtype: DType, what: str, start: int = 0) -> tuple[tuple[int, int], ...]:
        """Each position, with its offset in an array of `dtype` that has this shape."""
        if not is_aligned(dtype):
            raise MismatchError(f"the fields of {what} aren't aligned. Give its dtype align=True")
        offsets = start + dtype.itemsize * np.arange(prod(self.shape)).reshape(self.shape)
        return tuple(self._scalars(dtype, np.asarray(offsets), what))

    def _scalars(self, dtype: DType, offsets: NDArray[Any], what: str) -> Iterator[tuple[int, int]]:
        if self.dtype.names is None:
            if dtype != self.dtype:
                raise MismatchError(f"{what} must hold {self.dtype}, not {dtype}")
            yield from zip(self.positions.ravel().tolist(), offsets.ravel().tolist(), strict=True)
        for name in self.dtype.names or ():
            if name not in (dtype.names or ()):
                raise MismatchError(f"{what} needs the fields {', '.join(self.dtype.names or ())}")
            (given, start), shape = fields_of(dtype)[name], self.dtype[name].shape
            if shape not in (given.shape, unpadded_shape(given)):
                raise MismatchError(f"{what}[{name!r}] must have shape {shape}, not {given.shape}")
            within = unpadded(np.arange(prod(given.shape)).reshape(given.shape), shape)
            inner = np.add.outer(offsets, start + given.base.itemsize * within)
            field = self.field(name)
            yield from field._scalars(given.base, np.asarray(inner), f"{what}[{name!r}]")


class Overload:
    def __init__(self, compiled: Compiled, text: str) -> None:
        self.compiled = compiled
        self.text = text.replace(SUFFIX, "")
        self.shared: dict[object, Any] = {}
        module = compiled.interface.module
        variables = {module.names.get(inst.id): inst.id for inst in module.find(Op.Variable)}
        parameters = probes.parse(self.text, compiled.shader.language).parameters

        def form(index: int, returned: bool) -> Form:
            return form_of(module, variables[probes.variable(index, returned=returned)])

        self.inputs: dict[str, Form | None] = {
            each.name: None if each.resource else form(at, False)
            for at, each in enumerate(parameters)
            if each.passed
        }
        """None for an image, a sampler or a buffer."""
        self.outputs = (
            [form_of(module, variables[probes.RESULT])] if probes.RESULT in variables else []
        )
        self.outputs += [form(at, True) for at, each in enumerate(parameters) if each.returned]


def form_of(module: Module, variable: int) -> Form:
    dtype = _dtype(module, module.defs[module.defs[variable].type].args[1])
    layout = _numbered(dtype)
    numbers = np.arange(layout.itemsize // 4, dtype=np.int32)
    return Form(variable, dtype.base, np.ndarray(layout.shape, layout.base, numbers))


def _numbered(dtype: DType) -> DType:
    fields = [(name, _numbered(field)) for name, (field, _) in fields_of(dtype.base).items()]
    base = np.dtype(fields or np.int32)
    return np.dtype((base, dtype.shape)) if dtype.shape else base


def _dtype(module: Module, type_id: int) -> DType:
    inst = module.defs[type_id]
    if inst.op in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray):
        length = constant_value(module, inst.args[1]) if inst.op == Op.TypeArray else inst.args[1]
        return subarray(_dtype(module, inst.args[0]), int(length))
    if inst.op == Op.TypeStruct:
        names = (module.member_names.get((type_id, at), f"m{at}") for at in count())
        members = (_dtype(module, member) for member in inst.args)
        return np.dtype(list(zip(names, members, strict=False)), align=True)
    scalar = TypeReader(module).read(type_id)
    if inst.op == Op.TypeBool:
        return np.dtype(bool)
    if not isinstance(scalar, Scalar) or scalar.bits_of not in ("", *NUMBERS):
        raise UnsupportedError(f"A function's parameters and results can't be of type {scalar}.")
    return (
        NUMBERS[scalar.bits_of].dtype if scalar.bits_of else np.dtype(f"{scalar.kind}{scalar.size}")
    )
