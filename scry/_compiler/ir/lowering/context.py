"""The state of one lowering, which every instruction's handler is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, assert_never

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Frame, Scalars
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.fold import integer
from scry._compiler.ir.hardware import Hardware
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.handles import Handles
from scry._compiler.ir.lowering.opaque import Element, Images, Opaque
from scry._compiler.ir.lowering.pointers import (
    HandlePointer,
    IndirectPointer,
    MemoryPointer,
    Pointer,
    RegisterPointer,
)
from scry._compiler.ir.lowering.references import ReferencePointer, Window
from scry._compiler.ir.lowering.routines import Routines
from scry._compiler.ir.lowering.shapes import Lacking, Shapes, words_to_int
from scry._compiler.ir.lowering.variables import Allocator
from scry._compiler.ir.operations import Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.images import Emulation
from scry._compiler.spirv.module import Instruction, Module, name_of

Object: TypeAlias = Scalars | Pointer | Opaque
Handler: TypeAlias = Callable[["Context", Instruction], Object | None]


class Context:
    def __init__(
        self,
        module: Module,
        entry: int,
        slots: Sequence[tuple[int, int]],
        whole_blocks: bool,
        emulation: Emulation | None,
        window: Window,
        hardware: Hardware,
    ) -> None:
        self.module = module
        self.hardware = hardware
        self.shapes = Shapes(module, hardware)
        self.routines = Routines(module, self.shapes, entry)
        self.b = FlowBuilder()
        self.b.slopes = hardware.slopes
        self.handles = Handles(self.b)
        self.allocator = Allocator(self, slots, whole_blocks)
        self.images = Images(module, self.b, slots, emulation)
        self._window = window
        self._root = self.b.frame
        # Nothing recurses, so each id has one meaning at a time, however often it is inlined.
        self._objects: dict[int, Object] = {}
        self._frames: dict[int, Frame] = {}

    def define(self, id: int, meaning: Object) -> None:
        self._objects[id], self._frames[id] = meaning, self.b.frame

    def forget(self, function: int) -> None:
        """Drop what an inlined call's ids meant, which Python's collector would go on walking."""
        for inst in self.module.functions[function]:
            self._objects.pop(inst.id, None)

    def knows(self, id: int) -> bool:
        return id in self._objects

    def object(self, id: int) -> Object:
        if id not in self._objects:
            self._objects[id], self._frames[id] = self._global(self.module.defs[id]), self._root
        meaning, frame = self._objects[id], self._frames[id]
        return meaning if frame.open or frame.host.open else self._export(meaning)

    def get(self, id: int) -> Scalars:
        """The scalars of a value. A pointer gives its handle."""
        meaning = self.object(id)
        if isinstance(meaning, ReferencePointer):
            return (meaning.address(self.b),)
        return meaning if isinstance(meaning, tuple) else (self.handle(id).handle,)

    def scalar(self, id: int) -> n.Value:
        (value,) = self.get(id)
        return value

    def literal(self, id: int) -> int:
        return pointers.literal(self.scalar(id))

    def opaque(self, id: int) -> Opaque:
        meaning = self.object(id)
        if not isinstance(meaning, Opaque):
            raise ValueError("an operand is no image or sampler")
        return meaning

    def pointer(self, id: int) -> Pointer:
        meaning = self.object(id)
        if isinstance(meaning, Opaque):
            raise Lacking("images or samplers that are stored, selected or returned")
        if not isinstance(meaning, tuple):
            return meaning
        shape = self.shapes.of(id)
        if shape.target:
            name, (address,) = self.module.names.get(shape.target, ""), meaning
            target = self.shapes[shape.target]
            return ReferencePointer(target, False, self._window, name, address)
        regions = self.allocator.regions(shape.storage)
        fitting = tuple(r for r in regions if r.slot >= 0 or r.size >= shape.element.size)
        return HandlePointer(shape.element, meaning[0], fitting)

    def handle(self, id: int) -> HandlePointer:
        pointer = self.pointer(id)
        if isinstance(pointer, HandlePointer):
            return pointer
        storage = self.shapes.of(id).storage
        if isinstance(pointer, RegisterPointer) or not self.allocator.regions(storage):
            raise Lacking(f"variable pointers to {name_of(spv.StorageClass, storage)} storage")
        if isinstance(pointer, MemoryPointer):
            return self.handles.from_memory(pointer)
        (handle,) = pointer.access(self.b, lambda place: (self.handles.from_memory(place).handle,))
        regions = self.allocator.regions(storage)
        return HandlePointer(pointer.shape, handle, regions, pointer.volatile)

    def load(self, pointer: Pointer) -> Scalars:
        if isinstance(pointer, RegisterPointer):
            return self.b.variables[pointer.key][
                pointer.first : pointer.first + pointer.shape.count
            ]
        missing = () if isinstance(pointer, MemoryPointer) else pointers.zeros(pointer.shape)
        values = self.access(pointer, missing, lambda place: pointers.load(self.b, place))
        if isinstance(pointer, MemoryPointer) and pointer.region.space is Space.PUSH:
            self._window.pushed.update(() if pointer.indices else values)
        return values

    def store(self, pointer: Pointer, values: Scalars) -> None:
        if len(values) != pointer.shape.count:
            raise ValueError("a stored value doesn't have its pointer's type")
        if isinstance(pointer, RegisterPointer):
            old, first = self.b.variables[pointer.key], pointer.first
            self.b.assign(pointer.key, old[:first] + values + old[first + len(values) :])
            return

        def write(place: MemoryPointer) -> Scalars:
            pointers.store(self.b, place, values)
            return ()

        self.access(pointer, (), write)

    def access(
        self, pointer: Pointer, missing: Scalars, action: Callable[[MemoryPointer], Scalars]
    ) -> Scalars:
        """Do `action` on the memory that a pointer names. A null one gives `missing`."""
        if isinstance(pointer, RegisterPointer):
            raise ValueError("an atomic is on a private variable")
        if isinstance(pointer, MemoryPointer):
            return action(pointer)
        if isinstance(pointer, IndirectPointer):
            return pointer.access(self.b, action)
        return self.handles.access(pointer, missing, action)

    def _export(self, meaning: Object) -> Object:
        def here(value: n.Value) -> n.Value:
            return self.b.export(value, self.b.frame)

        match meaning:
            case tuple():
                return tuple(map(here, meaning))
            case HandlePointer():
                return replace(meaning, handle=here(meaning.handle))
            case IndirectPointer():
                return meaning.with_values(here)
            case MemoryPointer():
                indices = (
                    replace(index, value=here(index.value), length=self._length_here(index.length))
                    for index in meaning.indices
                )
                return replace(meaning, indices=tuple(indices))
            case Opaque():
                return meaning.map(here)
            case RegisterPointer():
                return meaning
            case _:
                assert_never(meaning)

    def _length_here(self, length: n.Value) -> n.Value:
        """Worked out afresh, so that it stays plainly the same for all invocations."""
        source = self.b.definitions.get(length)
        return self.b.op(source.op, *source.args) if source else length

    def _global(self, inst: Instruction) -> Object:
        if inst.op == spv.Op.Variable and inst.args[0] == spv.StorageClass.UniformConstant:
            return Opaque(Element(inst.id), Element(inst.id))
        if inst.op == spv.Op.Variable and inst.args[0] != spv.StorageClass.Function:
            return self.allocator.shared_variable(inst)
        shape = self.shapes[inst.type]
        self.b.spend(len(shape.types))
        match inst.op:
            case spv.Op.Constant:
                return (integer(shape.scalar, words_to_int(inst.args)),)
            case spv.Op.ConstantTrue | spv.Op.ConstantFalse:
                return (integer(Type.BOOL, inst.op == spv.Op.ConstantTrue),)
            case spv.Op.ConstantNull | spv.Op.Undef:
                return pointers.zeros(shape)
            case spv.Op.ConstantComposite | spv.Op.ConstantCompositeReplicateEXT:
                return self.construct(inst)
        raise ValueError(f"%{inst.id} is used before its definition")

    def construct(self, inst: Instruction) -> Scalars:
        """A composite from its parts, or from copies of one part."""
        count = len(self.shapes[inst.type].types)
        values = tuple(value for part in inst.args for value in self.get(part))
        if len(inst.args) == 1 and values:
            values *= count // len(values)
        if len(values) != count:
            raise ValueError("a composite has the wrong number of parts")
        return values
