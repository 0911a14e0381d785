"""Whether a buffer's dtype and shape agree with what a shader declares."""

from __future__ import annotations

from math import prod

from scry._compiler.spirv.reflect import Block, Resource
from scry._compiler.spirv.types import (
    Array,
    Matrix,
    Scalar,
    Struct,
    Type,
    Vector,
    extent,
    runtime_array,
)
from scry._runtime.data import advice
from scry._runtime.data.layouts import (
    DType,
    block_dtype,
    describe,
    dtype_of,
    element_dtype,
    fields_of,
)
from scry.errors import ArgumentError

Shape = tuple[int, ...]


def fits(resource: Resource, dtype: DType, shape: Shape) -> bool:
    return any(_block_fits(block, dtype, shape) for block in resource.blocks)


def check(kernel: str, resource: Resource, dtype: DType, shape: Shape, holder: str) -> None:
    """Raise unless a `holder` ("buffer" or "array") of this dtype and shape can be bound."""
    matching = [block for block in resource.blocks if _block_fits(block, dtype, shape)]
    if not matching:
        raise _mismatch(kernel, resource, dtype, shape, holder)
    size, needed = dtype.itemsize * prod(shape), min(extent(block.fields) for block in matching)
    if size < needed:
        raise ArgumentError(
            f"{kernel}: {resource} is {matching[0].content}, which takes {needed} bytes, "
            f"but the {holder} has only {size}."
        )
    if len(shape) > 1 and all(_regrouped(block, dtype, shape) for block in matching):
        advice.warn(
            f"{kernel}: {resource} is {matching[0].content}, but the {holder} has shape {shape}, "
            "so the shader's elements don't line up with its last axes. Give those axes the "
            "element's shape, or if the data is packed so on purpose, pass .reshape(-1)."
        )


def _regrouped(block: Block, dtype: DType, shape: Shape) -> bool:
    """Whether the last axes look like vectors or matrices of another size than the shader's."""
    if not (block.typed and isinstance(block.content, Array)) or dtype.names:
        return False
    element = block.content.element
    if not isinstance(element, Vector | Matrix):
        return False
    wanted = element_dtype(block.content).shape
    if isinstance(element, Matrix) and shape[-1] == prod(wanted):
        return False
    pairs = zip(shape[:0:-1], wanted[::-1], strict=False)
    return any(2 <= given <= 4 and given % length for given, length in pairs)


def _block_fits(block: Block, dtype: DType, shape: Shape) -> bool:
    fields = block.fields
    if not block.typed or _holds(block.content, dtype, shape) or _holds(fields, dtype, shape):
        return True
    only = fields.members[0] if len(fields.members) == 1 else None
    return only is not None and only.offset == 0 and _holds(only.type, dtype, shape)


def _holds(content: Type, dtype: DType, shape: Shape) -> bool:
    if isinstance(content, Struct):
        # A second record after a runtime array would be read as more of the array.
        return _same_fields(content, dtype) and (prod(shape) == 1 or not runtime_array(content))
    expected = element_dtype(content) if isinstance(content, Array) else dtype_of(content)
    if not _same_base(content, expected.base, dtype):
        return False
    if expected.base.names is None and expected.itemsize != _data_size(_element(content)):
        flat = isinstance(content, Array) and len(shape) < 2
        return not flat and shape[-len(expected.shape) :] == expected.shape
    return True


def _same_base(type_: Type, expected: DType, given: DType) -> bool:
    """Compare the innermost elements of an array, or of anything else that is no struct."""
    while isinstance(type_, Array):
        type_ = type_.element
    if given == expected or (given.kind == "V" and given.name == _bits_of(type_)):
        return True
    same_stride = given.itemsize == expected.itemsize
    return isinstance(type_, Struct) and same_stride and _same_fields(type_, given)


def _same_fields(struct: Struct, dtype: DType) -> bool:
    """Fields that the shader lacks may only lie in its padding."""
    fields = fields_of(dtype)
    by_offset = {offset: name for name, (_, offset) in fields.items()}
    for member in struct.members:
        name = member.name if member.named else by_offset.get(member.offset, "")
        given, offset = fields.pop(name, (None, None))
        if given is None or offset != member.offset or not _same_member(member.type, given):
            return False
    return not any(
        offset < member.offset + extent(member.type) and member.offset < offset + extra.itemsize
        for extra, offset in fields.values()
        for member in struct.members
    )


def _same_member(type_: Type, given: DType) -> bool:
    if isinstance(type_, Struct):
        return _same_fields(type_, given)
    expected = dtype_of(type_)
    if not _same_base(type_, expected.base, given.base):
        return False
    if isinstance(type_, Array) and type_.length is None:
        dense = type_.stride == _data_size(type_.element)
        return given.shape[1:] == expected.shape[1:] or (dense and len(given.shape) == 1)
    if isinstance(type_, Vector) and type_.count == 3 and given.shape == (4,):
        return True
    dense = expected.itemsize == _data_size(type_)
    return given.shape == expected.shape or (dense and prod(given.shape) == prod(expected.shape))


def _element(content: Type) -> Type:
    return content.element if isinstance(content, Array) else content


def _data_size(type_: Type) -> int:
    """The bytes of a value, less the padding between its vectors."""
    if isinstance(type_, Matrix):
        return _data_size(type_.in_memory)
    if isinstance(type_, Array):
        return (type_.length or 0) * _data_size(type_.element)
    return extent(type_)


def _mismatch(
    kernel: str, resource: Resource, dtype: DType, shape: Shape, holder: str
) -> ArgumentError:
    declared = " or ".join(dict.fromkeys(str(block.content) for block in resource.blocks))
    start = f"{kernel}: {resource} is {declared}"
    # Of several aliases, explain the one that was most likely meant.
    block = max(resource.blocks, key=lambda alias: _likeness(block_dtype(alias).base, dtype))
    expected = block_dtype(block)
    header = not isinstance(block.content, Array) and runtime_array(block.content)
    asked = f"kernel.dtype({block.names[0]!r}{', count' if header else ''})"
    upload = f"Upload it with scry.upload(data, dtype={asked})."
    if expected.base.names is not None:
        if header and _same_fields(block.fields, dtype):
            return ArgumentError(
                f"{start}, which ends in a runtime array, so it takes one record, but the "
                f"{holder} has shape {shape}. Make it with np.zeros(1, {asked})."
            )
        untyped = ".untyped()" if holder == "buffer" else "scry.upload(data).untyped()"
        return ArgumentError(
            f"{start}, but the {holder} is laid out differently.\n"
            f"  shader: {describe(expected)}\n  {holder}: {describe(dtype)}\n"
            + (
                upload
                if dtype.names
                else f"Fill the fields of an array of {asked}. Or if the bytes are laid out as "
                f"the shader's already, bind {untyped}."
            )
        )
    if dtype == expected.base:
        padded = ", ".join(map(str, expected.shape))
        padded = f"n, {padded}" if isinstance(block.content, Array) else padded
        return ArgumentError(
            f"{start}, padded to {expected.itemsize} bytes an element, so it takes shape "
            f"({padded}), but the {holder} has shape {shape}.\n{upload}"
        )
    dense = not expected.shape or expected.itemsize == _data_size(_element(block.content))
    convert = f"upload it with scry.upload(data, dtype={f'np.{expected.base}' if dense else asked})"
    remedy = advice.for_dtype(dtype, shape, expected.base, convert, _bits_of(block.content))
    return ArgumentError(f"{start}, but the {holder} holds {describe(dtype)}.\n{remedy}")


def _bits_of(type_: Type) -> str:
    while isinstance(type_, Array):
        type_ = type_.element
    scalar = type_.scalar if isinstance(type_, Vector | Matrix) else type_
    return scalar.bits_of if isinstance(scalar, Scalar) else ""


def _likeness(expected: DType, given: DType) -> tuple[bool, bool]:
    return expected == given, expected.names == given.names
