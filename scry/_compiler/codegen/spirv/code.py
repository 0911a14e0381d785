"""A module under construction: its declarations, and the blocks of its one function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from scry._compiler.codegen.spirv.interface import ARITHMETIC, MODES, Interface
from scry._compiler.ir.nodes import Location
from scry._compiler.ir.operations import Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.grammar import EXTENSIONS
from scry._compiler.spirv.module import Instruction, Module, string_words

_VERSION = (1, 3)  # That of Vulkan 1.1.
_LONGEST_NAME = 200


class Operand(NamedTuple):
    """A scalar in the module. Every integer is unsigned there."""

    id: int
    type: Type
    bits: int | None = None
    """Of a constant."""


class Code:
    def __init__(self, interface: Interface) -> None:
        self.editor = Editor(Module(_VERSION, 1, ()))
        self.interface = interface
        self.emulated = interface.emulated
        self.capabilities = {spv.Capability.Shader}
        self.extensions: set[str] = set()
        self.reachable = True
        """Whether a block is open."""
        self._variables: list[Instruction] = []
        self._body: list[Instruction] = []
        self._built_ins: dict[int, int] = {}
        self._strings: dict[str, int] = {}
        self._location: Location | None = None

    def type(self, type: Type, lanes: int = 1) -> int:
        """The type in which values of `type` are held."""
        if type in self.emulated:
            return self.stored_type(Type.I32, lanes)
        if type in ARITHMETIC:
            self.capabilities.add(ARITHMETIC[type])
        return self.stored_type(type, lanes)

    def stored_type(self, type: Type, lanes: int = 1) -> int:
        """A type of the true width. The caller adds the capability that allows it."""
        declare = self.editor.declare
        if type is Type.BOOL:
            scalar = declare(spv.Op.TypeBool, 0)
        elif type.is_float and type not in self.emulated:
            scalar = declare(spv.Op.TypeFloat, 0, type.bits)
        else:
            scalar = self.editor.uint(type.bits)
        return scalar if lanes == 1 else declare(spv.Op.TypeVector, 0, scalar, lanes)

    def pointer(self, storage: int, pointee: int) -> int:
        return self.editor.declare(spv.Op.TypePointer, 0, storage, pointee)

    def constant(self, type: Type, bits: int) -> Operand:
        if type is Type.BOOL:
            return Operand(self.editor.splat(self.type(type), bits), type, bits)
        words = (bits & Type.I32.mask, bits >> 32) if type.bits == 64 else (bits,)
        return Operand(self.editor.declare(spv.Op.Constant, self.type(type), *words), type, bits)

    def word(self, number: int) -> Operand:
        return self.constant(Type.I32, number)

    def string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = self.editor.add(spv.Op.String, 0, *string_words(text))
        return self._strings[text]

    def decorate(self, target: int, decoration: int, *operands: int) -> None:
        self.editor.annotate(spv.Op.Decorate, target, decoration, *operands)

    def global_variable(self, storage: int, pointee: int, name: str, *initial: int) -> int:
        variable = self.editor.add(
            spv.Op.Variable, self.pointer(storage, pointee), storage, *initial
        )
        self.editor.annotate(spv.Op.Name, variable, *string_words(name[:_LONGEST_NAME]))
        return variable

    def bind(self, variable: int, slot: int) -> None:
        self.decorate(variable, spv.Decoration.DescriptorSet, 0)
        self.decorate(variable, spv.Decoration.Binding, slot)

    def variable(self, pointee: int, *initial: int) -> int:
        storage = spv.StorageClass.Function
        pointer = self.pointer(storage, pointee)
        return self.editor.emit(self._variables, spv.Op.Variable, pointer, storage, *initial)

    def built_in(self, which: int, axis: int | None = None) -> Operand:
        """Read a built-in I32, or one axis of a vector of three."""
        held = self.type(Type.I32, 1 if axis is None else 3)
        if which not in self._built_ins:
            self._built_ins[which] = self.global_variable(spv.StorageClass.Input, held, "")
            self.decorate(self._built_ins[which], spv.Decoration.BuiltIn, which)
        loaded = self.emit(spv.Op.Load, held, self._built_ins[which])
        if axis is None:
            return Operand(loaded, Type.I32)
        return self.scalar(spv.Op.CompositeExtract, Type.I32, loaded, axis)

    def emit(self, op: int, type_id: int, *args: int) -> int:
        return self.editor.emit(self._body, op, type_id, *args)

    def scalar(self, op: int, type: Type, *args: int) -> Operand:
        return Operand(self.emit(op, self.type(type), *args), type)

    def glsl(self, function: int, type: Type, *args: int) -> Operand:
        return self.scalar(spv.Op.ExtInst, type, self.editor.glsl(), function, *args)

    def effect(self, op: int, *args: int) -> None:
        self._body.append(Instruction(op, args=args))

    def vector(self, parts: Sequence[Operand]) -> int:
        """A vector of these, or the scalar itself if there is one."""
        if len(parts) == 1:
            return parts[0].id
        type_id = self.type(parts[0].type, len(parts))
        return self.emit(spv.Op.CompositeConstruct, type_id, *(part.id for part in parts))

    def components(self, vector: int, type: Type, lanes: int) -> list[Operand]:
        if lanes == 1:
            return [Operand(vector, type)]
        return [self.scalar(spv.Op.CompositeExtract, type, vector, at) for at in range(lanes)]

    def locate(self, location: Location | None) -> None:
        """Give the instructions that follow this source line."""
        if location != self._location:
            self._location = location
            if location:
                self.effect(spv.Op.Line, self.string(location.file), location.line, 0)
            else:
                self.effect(spv.Op.NoLine)

    def label(self) -> int:
        return self.editor.make(spv.Op.Label, 0).id

    def begin(self, label: int) -> None:
        """Begin a block. The one before it, if still open, goes on to it."""
        if self.reachable:
            self.end(spv.Op.Branch, label)
        self._body.append(self.editor.defs[label])
        self.reachable = True
        location, self._location = self._location, None  # A line ends with its block.
        self.locate(location)

    def end(self, op: int, *args: int) -> None:
        self.effect(op, *args)
        self.reachable = False

    @contextmanager
    def when(self, condition: Operand | None) -> Iterator[None]:
        """What is written inside runs only if the condition, where there is one, holds."""
        if condition is None:
            yield
            return
        inside, merge = self.label(), self.label()
        self.effect(spv.Op.SelectionMerge, merge, spv.SelectionControl.None_)
        self.end(spv.Op.BranchConditional, condition.id, inside, merge)
        self.begin(inside)
        yield
        self.begin(merge)

    def finish(self, name: str, workgroup_size: tuple[int, int, int]) -> Module:
        editor = self.editor
        void = editor.declare(spv.Op.TypeVoid, 0)
        signature = editor.declare(spv.Op.TypeFunction, 0, void)
        head = editor.make(spv.Op.Function, void, spv.FunctionControl.None_, signature)
        start = editor.make(spv.Op.Label, 0)
        addressing = spv.AddressingModel.Logical
        if spv.Capability.PhysicalStorageBufferAddresses in self.capabilities:
            addressing = spv.AddressingModel.PhysicalStorageBuffer64
        editor.annotate(spv.Op.MemoryModel, addressing, spv.MemoryModel.GLSL450)
        names = (*string_words(name), *self._built_ins.values())
        editor.annotate(spv.Op.EntryPoint, spv.ExecutionModel.GLCompute, head.id, *names)
        size = (spv.ExecutionMode.LocalSize, *workgroup_size)
        for mode in (size, *self.interface.modes):
            editor.annotate(spv.Op.ExecutionMode, head.id, *mode)
        asked = [MODES[mode[0]] for mode in self.interface.modes]
        capabilities = self.capabilities | {capability for capability, _ in asked if capability}
        extensions = self.extensions | {extension for _, extension in asked}
        for capability in sorted(capabilities):
            editor.annotate(spv.Op.Capability, capability)
            extensions.update(EXTENSIONS.get(capability, "").split()[-1:])
        for extension in sorted(extensions):
            editor.annotate(spv.Op.Extension, *string_words(extension))
        end = Instruction(spv.Op.FunctionEnd)
        return editor.finish((), (head, start, *self._variables, *self._body, end))
