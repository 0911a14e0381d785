"""What the checks know about a module, and how they complain."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from scry.spirv.folding import CONSTANTS, SPEC_CONSTANTS
from scry.spirv.module import Instruction, Module
from scry.spirv.names import Capability, Op, StorageClass
from scry.spirv.operands import fault
from scry.spirv.scalars import Scalar, constant_bits

TYPES = frozenset(op for name, op in vars(Op).items() if name.startswith("Type"))
ANY_CONSTANT = CONSTANTS | SPEC_CONSTANTS
ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)
RESOURCES = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.UniformConstant)
COOPERATIVE = 0  # The `lanes` of a cooperative matrix.


class InvalidError(Exception):
    """Why the instruction being checked is wrong. `check_each` adds which one that is."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidError(reason)


class Shape(NamedTuple):
    """A scalar, a vector or a cooperative matrix. `kind` is b, s (signed), u or f."""

    kind: str
    width: int
    lanes: int
    component: int


class Context:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.defs = module.defs
        self.global_ids = {inst.id for inst in module.preamble} | module.functions.keys()
        self.capabilities: set[int] = set()
        """Those declared, and those that they imply."""
        self.sets: dict[int, str] = {}
        self.notes: set[int] = set()
        """The non-semantic ones of `sets`."""
        self.shapes: dict[int, Shape] = {}
        self.unsized: set[int] = set()
        """The types that hold a runtime array."""
        self.with_pointers: set[int] = set()
        """The types that are, or hold, a logical pointer."""
        self.storage_only: set[int] = set()
        """The types that hold 8- or 16-bit numbers which may only be moved and converted."""
        self.uniforms: set[int] = set()
        """The pointers into uniform blocks. Old storage buffers have the same storage class."""
        self.globals_used: dict[int, set[int]] = {}
        """The global variables that each function names."""

    def check_each(
        self, instructions: Iterable[Instruction], check: Callable[[Context, Instruction], None]
    ) -> None:
        for inst in instructions:
            try:
                check(self, inst)
            except InvalidError as error:
                raise fault(inst, str(error)) from None

    def has(self, *capabilities: int) -> bool:
        return not self.capabilities.isdisjoint(capabilities)

    def data_type(self, type_id: int) -> Instruction:
        """The definition of a type that a value can have."""
        found = self.defs[type_id]
        if found.op not in TYPES or found.op in (Op.TypeVoid, Op.TypeFunction):
            raise InvalidError(f"uses %{type_id} as the type of a value, which it isn't")
        return found

    def type_of(self, value: int) -> int:
        found = self.defs[value]
        if not found.type or found.op == Op.Function or self.defs[found.type].op == Op.TypeVoid:
            raise InvalidError(f"uses %{value} as a value, which it isn't")
        return found.type

    def expect(self, value: int, type_id: int) -> None:
        if self.type_of(value) != type_id:
            raise InvalidError(
                f"needs %{value} to have type %{type_id}, not %{self.type_of(value)}"
            )

    def expect_all(self, values: Sequence[int], type_ids: Sequence[int]) -> None:
        if len(values) != len(type_ids):
            raise InvalidError(f"has {len(values)} operands where {len(type_ids)} are needed")
        for value, type_id in zip(values, type_ids, strict=True):
            self.expect(value, type_id)

    def pointer_type(self, type_id: int) -> tuple[int, ...]:
        """The storage class and the pointee."""
        if self.defs[type_id].op != Op.TypePointer:
            raise InvalidError(f"needs a pointer where it has type %{type_id}")
        return self.defs[type_id].args

    def pointer(self, value: int) -> tuple[int, ...]:
        return self.pointer_type(self.type_of(value))

    def integer(self, value: int, width: int | None = None) -> int | None:
        """Check for an integer scalar, and give its value if it is a plain constant."""
        shape = self.shapes.get(self.type_of(value))
        if not shape or shape.kind not in "su" or shape.lanes != 1:
            raise InvalidError(f"needs %{value} to be an integer scalar")
        if width not in (None, shape.width):
            raise InvalidError(f"needs %{value} to have {width} bits")
        inst = self.defs[value]
        if inst.op not in CONSTANTS:
            return None
        return int(Scalar.of(self.defs[inst.type]).decode(constant_bits(inst)))

    def constant(self, value: int, width: int | None = None) -> int | None:
        """Like `integer`, but it has to be a constant of some kind."""
        if self.defs[value].op not in ANY_CONSTANT:
            raise InvalidError(f"needs %{value} to be a constant")
        return self.integer(value, width)

    def count(self, composite: Instruction) -> int | None:
        """How many parts a composite type has, if that is known yet."""
        if composite.op == Op.TypeStruct:
            return len(composite.args)
        if composite.op in (Op.TypeVector, Op.TypeMatrix):
            return composite.args[1]
        if composite.op == Op.TypeArray:
            return self.integer(composite.args[1])
        if composite.op not in (Op.TypeRuntimeArray, Op.TypeCooperativeMatrixKHR):
            raise InvalidError(f"needs a composite where it has type %{composite.id}")
        return None

    def part_type(self, type_id: int, path: Iterable[int]) -> int:
        """The type that literal indexes lead to."""
        for index in path:
            composite = self.defs[type_id]
            count = self.count(composite)
            if index < 0 or (count is not None and index >= count):
                raise InvalidError(f"takes part {index} of type %{type_id}, which has {count}")
            type_id = composite.args[index if composite.op == Op.TypeStruct else 0]
        return type_id

    def check_variable_pointer(self, type_id: int) -> None:
        """A value of this type is chosen while the shader runs."""
        if type_id not in self.with_pointers:
            return
        needed = {
            StorageClass.StorageBuffer: Capability.VariablePointersStorageBuffer,
            StorageClass.Workgroup: Capability.VariablePointers,
        }
        pointer = self.defs[type_id]
        require(
            pointer.op != Op.TypePointer or needed.get(pointer.args[0]) in self.capabilities,
            "makes a variable pointer that its capabilities don't allow",
        )
