"""Specialization constants and WGSL overrides, under one set of rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scry._compiler.frontends import Override, Shader, with_overrides
from scry._compiler.frontends.validation.cached import frozen_fault
from scry._compiler.spirv.constants import SpecConstant, freeze, set_defaults, spec_constants
from scry._compiler.spirv.folding import SPEC_CONSTANTS
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.trailing_arrays import open_tails
from scry._compiler.spirv.reflect import Interface
from scry.errors import ArgumentError, CompileError, LayoutError, OverrideError, UnsupportedError

Key = str | int
Value = bool | int | float
Declared = Override | SpecConstant


class Specialized(NamedTuple):
    shader: Shader
    spirv: bytes
    frozen: Module
    given: Mapping[Key, Value]
    """What the user has set, by id where the constant has one."""
    values: Mapping[Key, Value | None]
    """Every constant's value, by name where it has one."""


def specialize(
    kernel: str, shader: Shader, module: Module, given: Mapping[Key, Value]
) -> Specialized:
    """Apply checked values to a shader and its parsed module."""
    original = module
    if (given or shader.applied) and shader.overrides:
        names = {_key(override): override.name for override in shader.overrides}
        try:
            shader = with_overrides(shader, {names[key]: value for key, value in given.items()})
        except CompileError as error:
            raise OverrideError(
                f"{kernel}: {error}", error.file, error.line, error.column
            ) from None
        original = module = Module.parse(shader.spirv)
    elif not shader.overrides:
        module = set_defaults(module, {int(key): value for key, value in given.items()})
    values: dict[Key, Value | None] = {}
    for constant in declared(shader, module):
        unique = constant.name and constant.name not in values
        values[constant.name if constant.name and unique else _key(constant)] = constant.value
    try:
        frozen = freeze(module)
    except ArgumentError as error:
        raise ArgumentError(f"{kernel}: {error}") from None
    if any(original.find(*SPEC_CONSTANTS)):
        from scry._compiler.spirv.passes.offsets import new_offsets, with_offsets

        try:
            offsets = new_offsets(original, frozen)
        except UnsupportedError as error:
            raise LayoutError(f"{kernel}: {error}") from None
        module, frozen = with_offsets(module, offsets), with_offsets(frozen, offsets)
    if not shader.traits.overrides:  # In WGSL an array of one is just that.
        frozen = open_tails(original, frozen)
    spirv = shader.spirv if module is original else module.to_bytes()
    return Specialized(shader, spirv, frozen, given, values)


def check_frozen(kernel: str, specialized: Specialized, interface: Interface) -> None:
    """Until its constants are folded, the validator can't see what follows from their values."""
    if not specialized.values or specialized.shader.traits.overrides:
        return
    if reason := frozen_fault(interface.module, specialized.spirv, interface.entry):
        values = ", ".join(f"{key} = {value}" for key, value in specialized.values.items())
        raise OverrideError(
            f"{kernel}: the shader is invalid with the constants {values:.300}: {reason}."
        )


def declared(shader: Shader, module: Module) -> Sequence[Declared]:
    return shader.overrides or spec_constants(module)


def check(kernel: str, constants: Sequence[Declared], *mappings: object) -> dict[Key, Value]:
    """The user's values in their declared types."""
    checked: dict[Key, Value] = {}
    for mapping in mappings:
        if mapping is None:
            continue
        from scry._runtime.data.convert import fit

        if not isinstance(mapping, Mapping):
            raise ArgumentError(
                f"{kernel}: constants is a mapping from name or id to value, "
                f"not {type(mapping).__name__}."
            )
        for key, value in mapping.items():
            constant = _find(kernel, constants, key)
            if value is None and constant.value is None:
                continue  # As `Kernel.constants` reports one that is unset.
            what = f"{kernel}: constant {key!r}"
            number = fit(value, np.dtype(constant.dtype), what)
            if number.ndim:
                raise ArgumentError(f"{what} is one number, not {value!r}.")
            if _key(constant) in checked:
                raise ArgumentError(f"{what} was given twice.")
            checked[_key(constant)] = number.item()
    return checked


def _find(kernel: str, constants: Sequence[Declared], key: object) -> Declared:
    is_id = isinstance(key, (int, np.integer)) and not isinstance(key, bool)
    for constant in constants:
        if key is not None and key == (constant.id if is_id else constant.name):
            return constant
    known = [
        f"id {c.id}" if not c.name else c.name if c.id is None else f"{c.name} (id {c.id})"
        for c in constants
    ]
    raise ArgumentError(
        f"{kernel}: there is no constant {key!r}. It has: {', '.join(known) or 'none'}."
    )


def _key(constant: Declared) -> Key:
    return constant.name or "" if constant.id is None else constant.id
