"""Decides where each variable lives: in registers, or in which region."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from scry._compiler.ir import limits
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.arrays import BuffersPointer
from scry._compiler.ir.lowering.builtins import builtin
from scry._compiler.ir.lowering.pointers import MemoryPointer, Pointer, RegisterPointer
from scry._compiler.ir.lowering.routines import CONSTANTS, Routines
from scry._compiler.ir.lowering.shapes import Lacking, Shape, Shapes, as_buffer_block, stored_type
from scry._compiler.ir.nodes import Region
from scry._compiler.ir.operations import Space
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Instruction, Module, name_of

_BUFFERS = (spv.StorageClass.StorageBuffer, spv.StorageClass.Uniform)
_OWN = (spv.StorageClass.Private, spv.StorageClass.Function)


class Surroundings(Protocol):
    """What the allocator needs of the lowering's `Context`."""

    module: Module
    shapes: Shapes
    routines: Routines
    b: FlowBuilder

    def define(self, id: int, meaning: Pointer) -> None: ...
    def get(self, id: int) -> Scalars: ...
    def store(self, pointer: Pointer, values: Scalars) -> None: ...


class Allocator:
    def __init__(
        self, c: Surroundings, slots: Sequence[tuple[int, int]], whole_blocks: bool
    ) -> None:
        self.c = c
        self.module = c.module
        self._slots: dict[tuple[int, int], list[int]] = {}  # An array's elements have one each.
        for index, slot in enumerate(slots):
            self._slots.setdefault(slot, []).append(index)
        self._whole_blocks = whole_blocks
        self._shared: dict[object, Region] = {}
        self._locals: dict[int, Region] = {}
        self._local_bytes = 0
        self._tables: dict[int, Region] = {}

    @cached_property
    def workgroup_size(self) -> tuple[int, int, int]:
        for inst in self.module.find(spv.Op.ExecutionMode):
            if inst.args[1] == spv.ExecutionMode.LocalSize and all(inst.args[2:]):
                x, y, z = inst.args[2:]
                return x, y, z
        raise ValueError("the entry point has no workgroup size")

    def start(self) -> None:
        """Give the built-ins and the private variables their first values."""
        used = {word for block in self.c.routines.blocks.values() for word in block.words()}
        for inst in self.module.find(spv.Op.Variable):
            if inst.id in used and inst.args[0] in (
                spv.StorageClass.Private,
                spv.StorageClass.Input,
            ):
                self.declare(inst)

    def declare(self, inst: Instruction) -> None:
        """Allocate and initialize a variable that each invocation has to itself."""
        try:
            shape = self._shape(inst)
        except Lacking:
            return  # Its first use raises this again, and has a source line.
        self.c.define(inst.id, self._own_variable(inst, shape))

    def _own_variable(self, inst: Instruction, shape: Shape) -> Pointer:
        c = self.c
        name = self.module.names.get(inst.id) or f"%{inst.id}"
        pointer: Pointer
        if inst.id not in c.routines.indexed and shape.count <= limits.MAX_REGISTER_SCALARS:
            pointer = RegisterPointer(shape, inst.id)
            c.b.assign(inst.id, pointers.zeros(shape))
        elif table := self._only_value(inst):
            return MemoryPointer(shape, self._table(table, shape, name), name)
        else:
            pointer = MemoryPointer(shape, self._local(inst.id, shape, name), name)
        if inst.args[0] == spv.StorageClass.Input:
            which = self.module.decorations(inst.id)[spv.Decoration.BuiltIn][0]
            c.store(pointer, builtin(c.b, which, self.workgroup_size))
        elif inst.args[1:]:
            self.assign(pointer, inst.args[1])
        return pointer

    def assign(self, pointer: Pointer, value_id: int) -> None:
        if isinstance(pointer, MemoryPointer):
            if pointer.region.space is Space.CONSTANT:
                return  # This is the one store that `_only_value` found.
            if self.module.defs[value_id].op == spv.Op.ConstantNull:
                pointers.clear(self.c.b, pointer)
                return
        self.c.store(pointer, self.c.get(value_id))

    def shared_variable(self, inst: Instruction) -> Pointer:
        """A buffer or an array of them, the push constants, or a workgroup variable."""
        shape, marks = self._shape(inst), self.module.decorations(inst.id)
        volatile = spv.Decoration.Volatile in marks or spv.Decoration.Coherent in marks
        name = self.module.names.get(inst.id, "")
        if inst.args[0] not in _BUFFERS:
            return MemoryPointer(shape, self._region(inst), name, volatile)

        def buffer(block: Shape, name: str, element: int = 0) -> MemoryPointer:
            region = self._region(inst, element)
            return MemoryPointer(as_buffer_block(block), region, name, volatile, self._whole_blocks)

        if shape.op == spv.Op.TypeStruct:
            return buffer(shape, name)
        count = self._count(inst)
        return BuffersPointer(
            shape, volatile, count, lambda at: buffer(shape.element, f"{name}[{at}]", at)
        )

    def regions(self, storage: int) -> tuple[Region, ...]:
        """All that a variable pointer of this storage class may point into."""
        if storage not in (spv.StorageClass.StorageBuffer, spv.StorageClass.Workgroup):
            return ()
        groups = (group for group in self._aliases.values() if group[0].args[0] == storage)
        return tuple(self._region(g[0], at) for g in groups for at in range(self._count(g[0])))

    @cached_property
    def _aliases(self) -> dict[object, list[Instruction]]:
        groups: dict[object, list[Instruction]] = {}
        for inst in self.module.find(spv.Op.Variable):
            groups.setdefault(self._identity(inst), []).append(inst)
        return groups

    def _identity(self, inst: Instruction) -> object:
        """Equal for variables that share memory."""
        storage, marks = inst.args[0], self.module.decorations(inst.id)
        if storage in _BUFFERS:
            group = marks.get(spv.Decoration.DescriptorSet, (0,))[0]
            return group, marks.get(spv.Decoration.Binding, (0,))[0]
        if spv.Decoration.Block in self.module.decorations(self._pointee(inst)):
            return name_of(spv.StorageClass, storage)
        return inst.id

    def _count(self, inst: Instruction) -> int:
        """Of the regions that a variable has."""
        identity = self._identity(inst)
        return len(self._slots.get(identity, [0])) if isinstance(identity, tuple) else 1

    def _region(self, inst: Instruction, element: int = 0) -> Region:
        identity, storage = self._identity(inst), inst.args[0]
        if (identity, element) in self._shared:
            return self._shared[identity, element]
        group = self._aliases[identity]
        shapes = [self._shape(alias) for alias in group]
        is_array = storage in _BUFFERS and shapes[0].op != spv.Op.TypeStruct
        size = max((shape.element if is_array else shape).size for shape in shapes)
        names = self.module.names
        name = names.get(inst.id) or names.get(self._pointee(inst)) or f"%{inst.id}"
        if isinstance(identity, tuple):
            if identity not in self._slots:
                raise ValueError(
                    f"set {identity[0]}, binding {identity[1]} is used but has no slot"
                )
            name += f"[{element}]" * is_array
            region = Region(Space.BUFFER, name, size, slot=self._slots[identity][element])
        elif storage == spv.StorageClass.PushConstant:
            region = Region(Space.PUSH, name, size)
        elif storage == spv.StorageClass.Workgroup:
            zeroed = any(alias.args[1:] for alias in group)
            region = Region(Space.WORKGROUP, name, size, zeroed=zeroed)
        else:
            raise Lacking(f"{name_of(spv.StorageClass, storage)} variables")
        self._shared[identity, element] = region
        return region

    def _local(self, variable: int, shape: Shape, name: str) -> Region:
        """Calls of one function never overlap, so they share its variables."""
        if variable not in self._locals:
            self._local_bytes += shape.size
            if self._local_bytes > limits.MAX_LOCAL_BYTES:
                what, remedy = "bytes of local arrays", f"Keep '{name}' in a buffer."
                raise limits.exceeded(what, limits.MAX_LOCAL_BYTES, remedy)
            self._locals[variable] = Region(Space.LOCAL, name, shape.size)
        return self._locals[variable]

    def _only_value(self, inst: Instruction) -> int | None:
        """The constant that a variable holds, if it is never given anything else."""
        routines = self.c.routines
        if routines.write_counts[inst.id] + len(inst.args[1:]) != 1:
            return None
        value = inst.args[1] if inst.args[1:] else routines.stored.get(inst.id)
        source = self.module.defs[value] if value else None
        if source and source.op == spv.Op.Variable and source.args[0] in _OWN and source.args[1:]:
            value = None if routines.write_counts[source.id] else source.args[1]  # A table's copy.
        return value if value and self.module.defs[value].op in CONSTANTS else None

    def _table(self, constant_id: int, shape: Shape, name: str) -> Region:
        if constant_id not in self._tables:
            values = iter(self.c.get(constant_id))
            if shape.size > limits.MAX_LOCAL_BYTES:
                raise limits.exceeded(
                    "bytes in a constant", limits.MAX_LOCAL_BYTES, "Use a buffer."
                )
            data = bytearray(shape.size)
            for offset, type, width in shape.runs:
                size = stored_type(type).size
                for at in range(offset, offset + width * size, size):
                    data[at : at + size] = pointers.literal(next(values)).to_bytes(size, "little")
            self._tables[constant_id] = Region(Space.CONSTANT, name, shape.size, data=bytes(data))
        return self._tables[constant_id]

    def _pointee(self, variable: Instruction) -> int:
        return self.module.defs[variable.type].args[1]

    def _shape(self, variable: Instruction) -> Shape:
        return self.c.shapes[variable.type].element
