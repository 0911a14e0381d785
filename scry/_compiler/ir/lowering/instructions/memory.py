"""Variables, access chains, loads and stores."""

from __future__ import annotations

from dataclasses import replace
from typing import assert_never

from scry._compiler.ir import limits
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.arrays import BuffersPointer
from scry._compiler.ir.lowering.context import Context, Handler, Object
from scry._compiler.ir.lowering.instructions.adapters import direct
from scry._compiler.ir.lowering.opaque import Element, Opaque
from scry._compiler.ir.lowering.pointers import (
    HandlePointer,
    IndirectPointer,
    MemoryPointer,
    Pointer,
    RegisterPointer,
)
from scry._compiler.ir.lowering.references import ReferencePointer
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import MemoryAccess
from scry._compiler.spirv.names import Op as Spv

_COHERENT = MemoryAccess.MakePointerAvailable | MemoryAccess.MakePointerVisible


def follow(c: Context, pointer: Pointer, index_ids: tuple[int, ...]) -> Pointer:
    for id in index_ids:
        signed = c.shapes.of(id).signed
        index = pointers.narrow_index(c.b, c.scalar(id), signed)
        match pointer:
            case RegisterPointer():
                shape, _, first = pointer.shape.part(pointers.literal(index))
                pointer = RegisterPointer(shape, pointer.key, pointer.first + first)
            case MemoryPointer():
                pointer = pointers.step(c.b, pointer, index, signed)
            case HandlePointer():
                pointer = c.handles.step(pointer, index)
            case IndirectPointer():
                pointer = pointer.step(c.b, c.scalar(id), signed)
            case _:
                assert_never(pointer)
    return pointer


def _access_chain(c: Context, inst: Instruction) -> Object:
    if isinstance(array := c.object(inst.args[0]), Opaque):
        (index,) = (pointers.narrow_index(c.b, c.scalar(id), False) for id in inst.args[1:])
        element = Element(array.image.variable, index)
        return Opaque(element, element)
    return follow(c, c.pointer(inst.args[0]), inst.args[1:])


def _pointer_chain(c: Context, inst: Instruction) -> Pointer:
    base, elements, *rest = inst.args
    pointer, count, stride = c.pointer(base), c.scalar(elements), c.shapes.of(base).stride
    if isinstance(pointer, ReferencePointer):
        step = stride or pointer.shape.padded_size
        return follow(c, pointer.advance(count, step, signed=True), tuple(rest))
    moved = c.handles.advance(c.handle(base), count, stride)
    return follow(c, moved, tuple(rest))


def with_access(pointer: Pointer, operands: tuple[int, ...]) -> Pointer:
    """Apply an instruction's memory operands."""
    if not operands or isinstance(pointer, RegisterPointer):
        return pointer
    # Workgroup memory has no cache to get past.
    cached = not isinstance(pointer, MemoryPointer) or pointer.region.space is Space.BUFFER
    flags = MemoryAccess.Volatile | (_COHERENT if cached else 0)
    return replace(pointer, volatile=True) if operands[0] & flags else pointer


def _load(c: Context, inst: Instruction) -> Object:
    if isinstance(opaque := c.object(inst.args[0]), Opaque):
        return opaque
    return c.load(with_access(c.pointer(inst.args[0]), inst.args[1:]))


def _store(c: Context, inst: Instruction) -> None:
    c.allocator.assign(with_access(c.pointer(inst.args[0]), inst.args[2:]), inst.args[1])


def _copy(c: Context, inst: Instruction) -> None:
    target, source = (with_access(c.pointer(id), inst.args[2:]) for id in inst.args[:2])
    if isinstance(target, MemoryPointer) and isinstance(source, MemoryPointer):
        spaces = target.region.space, source.region.space
        if spaces[0] is Space.CONSTANT:
            return  # It is the table that is copied.
        # Two buffers, or two workgroup blocks, may overlap in part.
        apart = spaces[0] is not spaces[1] or Space.LOCAL in spaces
        # NVIDIA's compilers take minutes over thousands of stores, or give up.
        if apart and target.shape.count > limits.MAX_REGISTER_SCALARS:
            pointers.copy(c.b, target, source)
            return
    c.store(target, c.load(source))


def _array_length(c: Context, inst: Instruction) -> Scalars:
    pointer = c.pointer(inst.args[0])
    member = pointer.shape.members[inst.args[1]]
    offset, stride = member.offset, member.shape.stride
    if isinstance(pointer, HandlePointer):
        (length,) = c.handles.branch(
            pointer, (pointers.ZERO,), lambda region: (c.b.length(region, offset, stride),)
        )
    elif isinstance(pointer, MemoryPointer):
        length = c.b.length(pointer.region, offset, stride)
    elif isinstance(pointer, BuffersPointer):
        (length,) = pointer.access(c.b, lambda place: (c.b.length(place.region, offset, stride),))
    else:
        raise ValueError("a runtime array is not in a buffer")
    return (c.b.resize(c.shapes[inst.type].scalar, length),)


def _difference(c: Context, inst: Instruction) -> Scalars:
    first, second = (Expr(c.b, c.scalar(id)) for id in inst.args)
    elements = (first - second).op(Op.SDIV, c.shapes.of(inst.args[0]).stride)
    return (elements.resize(c.shapes[inst.type].scalar).value,)


HANDLERS: dict[int, Handler] = {
    Spv.Variable: lambda c, inst: c.allocator.declare(inst),
    Spv.AccessChain: _access_chain,
    Spv.InBoundsAccessChain: _access_chain,
    Spv.PtrAccessChain: _pointer_chain,
    Spv.InBoundsPtrAccessChain: _pointer_chain,
    Spv.Load: _load,
    Spv.Store: _store,
    Spv.CopyMemory: _copy,
    Spv.ArrayLength: _array_length,
    Spv.ConvertUToPtr: lambda c, inst: (c.b.resize(Type.I64, c.scalar(inst.args[0])),),
    Spv.ConvertPtrToU: lambda c, inst: (
        c.b.resize(c.shapes[inst.type].scalar, c.scalar(inst.args[0])),
    ),
    Spv.PtrEqual: direct(Op.EQ),
    Spv.PtrNotEqual: direct(Op.NE),
    Spv.PtrDiff: _difference,
}
