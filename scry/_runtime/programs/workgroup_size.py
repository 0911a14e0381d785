"""`Kernel(workgroup_size=)` for a compiled shader.

The front ends give the size to a source that states none. What is left is SPIR-V that states
none, a size that is stated by constants, and a size that is contradicted.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from scry._compiler.frontends import Shader
from scry._compiler.spirv.constants import size_spec_ids
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import BuiltIn, Decoration, ExecutionMode, Op
from scry._runtime.grids import Grid
from scry._runtime.programs.specialization import Key, Value
from scry.errors import ArgumentError

_ONE = (1, 1, 1)


def where_unstated(shader: Shader, module: Module, size: Grid) -> tuple[Shader, Module]:
    """In SPIR-V, a size of 1 that the code can't read is what a source without any leaves."""
    built_in = (Decoration.BuiltIn, BuiltIn.WorkgroupSize)
    if not shader.traits.binary or any(i.args[1:] == built_in for i in module.find(Op.Decorate)):
        return shader, module
    module = module.replace(
        inst._replace(args=(*inst.args[:2], *size))
        if inst.op == Op.ExecutionMode and inst.args[1:] == (ExecutionMode.LocalSize, *_ONE)
        else inst
        for inst in module.instructions
    )
    return dataclasses.replace(shader, spirv=module.to_bytes()), module


def with_constants(
    kernel: str, shader: Shader, module: Module, size: Grid, given: Mapping[Key, Value]
) -> dict[Key, Value]:
    """`given`, with a value for each constant that is the length of an axis."""
    axes: list[Key | None] = [*size_spec_ids(module, shader.entry)]
    if shader.overrides:
        from scry._compiler.frontends.wgsl.sizes import size_expressions

        keys = {o.name: o.name if o.id is None else o.id for o in shader.overrides}
        axes = [keys.get(each) for each in size_expressions(shader.wgsl or "", shader.entry)]
    values = dict(given)
    for key, length in zip(axes, size, strict=False):
        if key is not None and values.setdefault(key, length) != length:
            raise ArgumentError(
                f"{kernel}: workgroup_size is {size}, which needs the constant {key!r} to be "
                f"{length}, but it is also set to {values[key]}."
            )
    return values


def check_agrees(kernel: str, wanted: Grid, found: Grid) -> None:
    if wanted != found:
        raise ArgumentError(
            f"{kernel}: workgroup_size is {wanted}, but the shader states {found}. It can only "
            "set a size that the shader leaves out, or an axis that is one constant."
        )
