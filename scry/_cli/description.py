"""A kernel as plain data: what `scry inspect --json` prints."""

from __future__ import annotations

import re
from typing import Any

from scry._api.kernel import Kernel
from scry._compiler.spirv.reflect import Block, Resource
from scry._compiler.spirv.types import Array, Matrix, Member, Struct, Type, extent
from scry._runtime.data import layouts
from scry._runtime.programs import specialization


def describe(kernel: Kernel) -> dict[str, Any]:
    interface, shader = kernel.__scry__.interface, kernel.__scry__.specialized.shader
    push, push_dtype = None, kernel.push_constants
    if interface.push and push_dtype is not None:
        push = {
            "name": interface.push.names[0],
            "type": str(interface.push.fields),
            "layout": _layout(interface.push.fields, push_dtype),
        }
    # Values are by name, or by id for a constant whose name is missing or taken.
    values = kernel.constants.values()
    constants = zip(specialization.declared(shader, kernel.__scry__.module), values, strict=True)
    targets = (re.search(r"(?m)^\.target (\w+)", text) for text in shader.ptx.values())
    return {
        "name": kernel.name,
        "file": shader.file,
        "language": kernel.language,
        "entry": kernel.entry,
        "workgroup_size": kernel.workgroup_size,
        "subgroup_size": kernel.subgroup_size,
        "workgroup_memory": interface.workgroup_memory,
        "requires": sorted(kernel.requires),
        "bindings": list(map(_binding, interface.resources)),
        "push_constants": push,
        "constants": [
            {"name": constant.name, "id": constant.id, "dtype": constant.dtype, "value": value}
            for constant, value in constants
        ],
        "ptx": sorted({target[1] for target in targets if target}),
    }


def _binding(resource: Resource) -> dict[str, Any]:
    first, *aliases = (_block(resource, block) for block in resource.blocks)
    return {
        "name": resource.name,
        "set": resource.set,
        "binding": resource.binding,
        "kind": resource.kind.name,
        "writable": resource.writable,
        "used": resource.used,
        "count": resource.count,
        **first,
        "aliases": aliases,
    }


def _block(resource: Resource, block: Block) -> dict[str, Any]:
    facts = {"name": block.names[0], "type": resource.type_of(block)}
    if resource.kind.opaque:
        image = block.image and {
            "kind": block.image.kind,
            "format": block.image.format and block.image.format.name,
            "sample_type": block.image.sample_type,
            "depth": block.image.depth,
        }
        return {**facts, "dtype": None, "layout": None, "image": image}
    content, dtype = block.content, layouts.block_dtype(block)
    element = content.element if isinstance(content, Array) else content
    return {
        **facts,
        "dtype": layouts.describe(dtype),
        "layout": _layout(element, dtype),
    }


def _layout(type_: Type, dtype: layouts.DType) -> dict[str, Any]:
    """The members of a struct, and the bytes of `dtype` that hold nothing."""
    fields = layouts.fields_of(dtype)
    members = sorted(type_.members, key=lambda m: m.offset) if isinstance(type_, Struct) else []
    described = [_member(member, fields[member.name][0]) for member in members]
    spans = [(each["offset"], each["size"] or 0) for each in described] or [(0, extent(type_))]
    padding, end = [], 0
    for offset, size in [*spans, (dtype.itemsize, 0)]:
        if offset > end:
            padding.append({"offset": end, "size": offset - end})
        end = max(end, offset + size)
    return {"size": dtype.itemsize, "members": described, "padding": padding}


def _member(member: Member, dtype: layouts.DType) -> dict[str, Any]:
    type_ = inner = member.type
    while isinstance(inner, Array):
        inner = inner.element
    endless = isinstance(type_, Array) and type_.length is None
    return {
        "name": member.name,
        "type": str(type_),
        "offset": member.offset,
        "size": None if endless else dtype.itemsize,
        "stride": type_.stride if isinstance(type_, Array | Matrix) else None,
        "layout": _layout(inner, dtype.base) if isinstance(inner, Struct) else None,
    }
