"""What `--python` needs to know of a kernel, as plain data that the build can cache."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scry._api.kernel import Kernel
from scry._compiler.spirv.reflect import Block, Resource
from scry._compiler.spirv.types import Array, Reference, Scalar, Struct, Type, Vector
from scry._runtime.data import layouts

# The generated module imports what these name.
_NUMBERS = {"f": "typing.SupportsFloat", "i": "typing.SupportsIndex", "u": "typing.SupportsIndex"}


def describe(kernel: Kernel) -> dict[str, Any]:
    """`blocks` is in the order of positional arguments, and `structs` pairs names with code."""
    interface = kernel.__scry__.interface
    blocks = [_resource(resource) for resource in interface.resources]
    declared = [block for resource in interface.resources for block in _declared(resource)]
    if interface.push:
        blocks.append(_members(interface.push))
    structs = [
        pair for block in declared for pair in _structs(block.content, layouts.block_dtype(block))
    ]
    if interface.push:
        structs += _structs(interface.push.fields, kernel.push_constants)
    return {
        "blocks": blocks,
        "structs": structs,
        "block_names": [n for b in (*declared, interface.push) if b for n in b.names],
        "workgroup_size": kernel.workgroup_size,
    }


def _declared(resource: Resource) -> list[Block]:
    """Its blocks, without the alias that scry gives to one that ends in `T v[1]`."""
    blocks: dict[tuple[str, ...], Block] = {}
    for block in resource.blocks:
        blocks.setdefault((*block.names, *(m.name for m in block.fields.members)), block)
    return list(blocks.values())


def _resource(resource: Resource) -> dict[str, Any]:
    if resource.kind.by_value and not resource.is_array:
        return _members(resource.blocks[0])
    annotation = _argument(resource)
    if resource.is_array:
        annotation = f"typing.Sequence[{annotation}]"
    return {"name": resource.name, "annotation": annotation, "used": resource.used}


def _argument(resource: Resource) -> str:
    kind, image = resource.kind, resource.blocks[0].image
    if kind.by_value:
        return f"scry.Buffer[typing.Any] | {_annotation(resource.blocks[0].fields)}"
    if not kind.opaque:
        bases = (layouts.block_dtype(block).base for block in resource.blocks)
        scalars = dict.fromkeys("np.void" if base.names else f"np.{base.name}" for base in bases)
        return " | ".join(f"scry.Buffer[{each}] | npt.NDArray[{each}]" for each in scalars)
    if image is None:
        return "scry.Sampler"
    holder = "scry.Buffer[typing.Any]" if image.kind == "buffer" else "scry.Image"
    alone = f"{holder} | npt.NDArray[typing.Any]"
    # Not `tuple`, which a kernel may be called.
    return f"{alone} | typing.Tuple[{alone}, scry.Sampler]" if kind.has_sampler else alone


def _members(block: Block) -> dict[str, Any]:
    members = [
        {"name": m.name, "annotation": _annotation(m.type), "used": m.name in block.required}
        for m in block.fields.members
    ]
    return {"members": members}


def _annotation(type_: Type) -> str:
    if isinstance(type_, Reference):
        return f"scry.Buffer[typing.Any] | {_NUMBERS['u']}"
    if isinstance(type_, Scalar):
        return _NUMBERS[type_.kind]
    if isinstance(type_, Vector):
        return f"typing.Sequence[{_NUMBERS[type_.scalar.kind]}] | npt.NDArray[typing.Any]"
    if isinstance(type_, Struct):
        return "typing.Mapping[str, object] | np.void | npt.NDArray[np.void]"
    return "typing.Sequence[object] | npt.NDArray[typing.Any]"


def _structs(type_: Type, dtype: Any) -> Iterator[tuple[str, str]]:
    """Each struct in a type, innermost first, with the padding that it has in this place."""
    while isinstance(type_, Array):
        type_ = type_.element
    if isinstance(type_, Struct):
        fields = layouts.fields_of(dtype.base)
        for member in type_.members:
            yield from _structs(member.type, fields[member.name][0])
        if type_.name:
            yield type_.name, _code(dtype.base, "    ")


def _code(dtype: layouts.DType, indent: str) -> str:
    """An expression that `np.dtype` takes. Names are quoted by `ascii`, so they stay text."""
    if dtype.shape:
        base = _code(dtype.base, indent)
        return f"({f'np.dtype({base})' if dtype.base.names else base}, {dtype.shape})"
    if dtype.names is None:
        return ascii(dtype.str)
    fields, inner = layouts.fields_of(dtype), indent + "    "
    formats = (_code(field, inner) for field, _ in fields.values())
    wrapped = (code if code.startswith("'") else f"np.dtype({code})" for code in formats)
    return (
        f"{{\n{inner}'names': {[*fields]!a},\n"
        f"{inner}'formats': [{', '.join(wrapped)}],\n"
        f"{inner}'offsets': {[offset for _, offset in fields.values()]},\n"
        f"{inner}'itemsize': {dtype.itemsize},\n{indent}}}"
    )
