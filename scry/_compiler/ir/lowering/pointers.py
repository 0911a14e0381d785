"""Pointers, which exist only while lowering, and the accesses made through them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.fold import constant, integer
from scry._compiler.ir.lowering.shapes import Shape, stored_type
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv import names as spv

_MAX_ALIGN = 16
ZERO = integer(Type.I32, 0)


@dataclass(frozen=True, slots=True)
class RegisterPointer:
    """Part of a variable that lives in `FlowBuilder.variables`."""

    shape: Shape
    key: int
    first: int = 0


@dataclass(frozen=True, slots=True)
class MemoryPointer:
    shape: Shape
    region: n.Region
    name: str
    volatile: bool = False
    sized: bool = True
    """Whether all that it points to is known to lie in the region, given `indices`."""
    offset: int = 0
    indices: tuple[n.Index, ...] = ()


@dataclass(frozen=True, slots=True)
class HandlePointer:
    """A variable pointer. See `handles`."""

    shape: Shape
    handle: n.Value
    regions: tuple[n.Region, ...]
    """Those that it may point into."""
    volatile: bool = False


@dataclass(frozen=True)
class IndirectPointer(ABC):
    """One whose memory is found anew at each access. See `arrays` and `references`."""

    shape: Shape
    volatile: bool

    @abstractmethod
    def step(self, b: FlowBuilder, index: n.Value, signed: bool) -> Self:
        """A pointer to one member or element. The index may be of any width."""

    @abstractmethod
    def access(self, b: FlowBuilder, action: Callable[[MemoryPointer], Scalars]) -> Scalars: ...

    @abstractmethod
    def with_values(self, change: Callable[[n.Value], n.Value]) -> Self: ...


Pointer: TypeAlias = RegisterPointer | MemoryPointer | HandlePointer | IndirectPointer


def narrow_index(b: FlowBuilder, index: n.Value, signed: bool) -> n.Value:
    """An index as an I32. One that doesn't fit becomes 2^32 - 1, which is out of every range."""
    if index.type is Type.I64:
        index = b.op(Op.UMIN, index, integer(Type.I64, Type.I32.mask))
    return b.resize(Type.I32, index, signed)


def literal(index: n.Value) -> int:
    if not isinstance(index, n.Const):
        raise ValueError("an operand that must be a constant is not")
    return index.bits


def step(b: FlowBuilder, pointer: MemoryPointer, index: n.Value, signed: bool) -> MemoryPointer:
    """A pointer to one member or element."""
    shape, name = pointer.shape, pointer.name
    if shape.op == spv.Op.TypeStruct:
        member = shape.members[literal(index)]
        return replace(
            pointer,
            shape=member.shape,
            name=".".join(part for part in (name, member.name) if part),
            volatile=pointer.volatile or member.volatile,
            offset=pointer.offset + member.offset,
        )
    if isinstance(index, n.Const) and index.bits < shape.length:
        is_vector = shape.op == spv.Op.TypeVector and shape.length <= 4
        name += "." + "xyzw"[index.bits] if is_vector else f"[{index.bits}]"
        offset = pointer.offset + index.bits * shape.stride
        return replace(pointer, shape=shape.element, name=name, offset=offset)
    length: n.Value = integer(Type.I32, shape.length)
    unbounded = shape.open_ended or not shape.length
    if unbounded or not pointer.sized:
        if pointer.region.space is not Space.BUFFER or pointer.indices:
            raise ValueError("a runtime array is not the last member of a buffer's block")
        start = pointer.offset + shape.element.size - shape.stride
        fitting = b.length(pointer.region, start, shape.stride)
        length = fitting if unbounded else b.op(Op.UMIN, fitting, length)
    indices = (*pointer.indices, n.Index(index, shape.stride, length, signed))
    return replace(pointer, shape=shape.element, name=name + "[]", sized=True, indices=indices)


def address(b: FlowBuilder, pointer: MemoryPointer, offset: int, size: int) -> n.Address:
    """The address of `size` bytes that lie `offset` bytes into what `pointer` points to."""
    offset += pointer.offset
    indices = pointer.indices
    bits = _MAX_ALIGN | offset
    for index in indices:
        bits |= index.stride
    if not pointer.sized:
        indices += (n.Index(ZERO, 0, b.length(pointer.region, offset + size - 1, 1)),)
    name = pointer.name if pointer.name[:1] not in ("", "[") else pointer.region.name + pointer.name
    return n.Address(pointer.region, offset, indices, bits & -bits, name)


def load(b: FlowBuilder, pointer: MemoryPointer) -> Scalars:
    values: list[n.Value] = []
    for offset, type, width in pointer.shape.runs:
        held = stored_type(type)
        place = address(b, pointer, offset, width * held.size)
        loaded = b.load(place, held, width, pointer.volatile)
        # NVIDIA's Vulkan driver may miscompile `x != 0 | y != 0`, of flags in a local array.
        values += (
            (b.op(Op.EQ, x, integer(held, 1)) for x in loaded) if type is Type.BOOL else loaded
        )
    return tuple(values)


def store(b: FlowBuilder, pointer: MemoryPointer, values: Scalars) -> None:
    at = 0
    for offset, type, width in pointer.shape.runs:
        part = values[at : at + width]
        at += width
        if type is Type.BOOL:
            part = tuple(b.from_bool(Type.I32, value) for value in part)
        place = address(b, pointer, offset, width * stored_type(type).size)
        b.emit(n.Store(place, part, pointer.volatile, b.location))


def zeros(shape: Shape) -> Scalars:
    return tuple(constant(type, 0) for type in shape.types)


def clear(b: FlowBuilder, pointer: MemoryPointer) -> None:
    _piecewise(b, lambda piece: store(b, piece, zeros(piece.shape)), pointer)


def copy(b: FlowBuilder, target: MemoryPointer, source: MemoryPointer) -> None:
    """They must be the same memory, or wholly apart."""
    _piecewise(b, lambda to, piece: store(b, to, load(b, piece)), target, source)


def _piecewise(b: FlowBuilder, action: Callable[..., None], *wholes: MemoryPointer) -> None:
    """Do `action` on the matching small pieces of `wholes`, with a loop for each long array."""

    def enter(index: n.Value) -> None:
        _piecewise(b, action, *(step(b, whole, index, False) for whole in wholes))

    shape = wholes[0].shape
    if shape.count <= 16:
        action(*wholes)
    elif shape.members:
        for index in range(len(shape.members)):
            enter(integer(Type.I32, index))
    else:
        counter = b.new_key()
        b.assign(counter, (ZERO,))
        done = b.begin_block()
        cycle = b.begin_loop([counter])
        (position,) = cycle.params
        enter(position)
        following = b.op(Op.ADD, position, integer(Type.I32, 1))
        arm = b.begin_if(b.op(Op.EQ, following, integer(Type.I32, shape.length)))
        b.jump(done)
        b.end_if(arm)
        b.assign(counter, (following,))
        b.end_loop(cycle, repeats=True)
        b.end_block(done)
        del b.variables[counter]
