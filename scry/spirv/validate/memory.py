"""Variables, pointers, loads, stores, atomics and barriers."""

from __future__ import annotations

from collections.abc import Callable

from scry.spirv.guards import ATOMICS
from scry.spirv.module import Instruction
from scry.spirv.names import Capability, MemoryAccess, MemorySemantics, Op, Scope, StorageClass
from scry.spirv.operands import operands
from scry.spirv.validate import limits
from scry.spirv.validate.composites import cooperative_type
from scry.spirv.validate.context import ANY_CONSTANT, ARRAYS, Context, require
from scry.spirv.validate.signatures import check_type

_LOCAL = (StorageClass.Function, StorageClass.Private)
_BUFFERS = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.PhysicalStorageBuffer)
_SHARED = (*_BUFFERS, StorageClass.Workgroup)
_ATOMIC = (*_SHARED, StorageClass.Image, StorageClass.TaskPayloadWorkgroupEXT)
_READ_ONLY = (StorageClass.Input, StorageClass.PushConstant, StorageClass.UniformConstant)
_FLOAT_ATOMICS = (Op.AtomicFAddEXT, Op.AtomicFMinEXT, Op.AtomicFMaxEXT)
_ANY_NUMBER_ATOMICS = (Op.AtomicLoad, Op.AtomicStore, Op.AtomicExchange)
_ORDERINGS = (
    MemorySemantics.Acquire
    | MemorySemantics.Release
    | MemorySemantics.AcquireRelease
    | MemorySemantics.SequentiallyConsistent
)
_KNOWN_SEMANTICS = sum(bit for name, bit in vars(MemorySemantics).items() if name[0] != "_")
# Semantics of the Vulkan memory model, and the orderings that each needs one of.
_MODEL_SEMANTICS = {
    MemorySemantics.MakeAvailable: MemorySemantics.Release | MemorySemantics.AcquireRelease,
    MemorySemantics.MakeVisible: MemorySemantics.Acquire | MemorySemantics.AcquireRelease,
    MemorySemantics.OutputMemory: MemorySemantics.OutputMemory,
    MemorySemantics.Volatile: MemorySemantics.Volatile,
}
_WRONG_WAY = {
    Op.AtomicLoad: MemorySemantics.Release | MemorySemantics.AcquireRelease,
    Op.AtomicStore: MemorySemantics.Acquire | MemorySemantics.AcquireRelease,
    Op.Load: MemoryAccess.MakePointerAvailable,
    Op.Store: MemoryAccess.MakePointerVisible,
}


def check_variable(context: Context, inst: Instruction) -> None:
    storage, pointee = context.pointer_type(inst.type)
    require(storage == inst.args[0], "has a storage class other than its type's")
    pointers_only = (StorageClass.PhysicalStorageBuffer, StorageClass.Image)
    require(storage not in pointers_only, "has a storage class that holds no variables")
    if pointee in context.unsized:
        require(storage in (*_BUFFERS, StorageClass.UniformConstant), "holds a runtime array")
    if pointee in context.with_pointers:
        allowed = storage in _LOCAL and context.has(Capability.VariablePointersStorageBuffer)
        require(allowed, "holds a pointer")
    if pointee in context.storage_only:
        require(storage not in _LOCAL, "has a type that is only for storage")
    if len(inst.args) > 1:
        initial = context.defs[inst.args[1]]
        context.expect(initial.id, pointee)
        is_global = initial.op == Op.Variable and initial.args[0] != StorageClass.Function
        require(initial.op in ANY_CONSTANT or is_global, "has an initializer that isn't constant")
        zeroed = storage == StorageClass.Workgroup and initial.op == Op.ConstantNull
        require(zeroed or storage in (*_LOCAL, StorageClass.Output), "can't have an initializer")


def check_scopes(context: Context, inst: Instruction) -> None:
    """The scopes, memory semantics and memory operands of any instruction."""
    for kind, start, _ in operands(inst, context.module):
        word = inst.args[start]
        if kind == "IdScope":
            _check_scope(context, inst, context.constant(word, 32), start)
        elif kind == "IdMemorySemantics":
            _check_semantics(context, inst, context.constant(word, 32) or 0)
        elif kind == "MemoryAccess":
            require(not word & _WRONG_WAY.get(inst.op, 0), "has a memory operand for the other way")
            if word & MemoryAccess.Aligned:
                require(inst.args[start + 1].bit_count() == 1, "has an odd alignment")
            if word & (MemoryAccess.MakePointerAvailable | MemoryAccess.MakePointerVisible):
                require(word & MemoryAccess.NonPrivatePointer, "lacks NonPrivatePointer")


def _check_scope(context: Context, inst: Instruction, scope: int | None, position: int) -> None:
    if scope is None:
        return
    if position or inst.op in (Op.MemoryBarrier, Op.ReadClockKHR):
        require(Scope.Device <= scope <= Scope.ShaderCallKHR, "has a scope that Vulkan doesn't")
        if scope == Scope.QueueFamily:
            require(context.has(Capability.VulkanMemoryModel), "needs the Vulkan memory model")
        if scope == Scope.ShaderCallKHR:
            require(context.has(Capability.RayTracingKHR), "has a scope for ray tracing")
    else:
        wide = scope == Scope.Workgroup and inst.op == Op.ControlBarrier
        require(wide or scope == Scope.Subgroup, "has an execution scope that Vulkan doesn't")


def _check_semantics(context: Context, inst: Instruction, semantics: int) -> None:
    require(not semantics & ~_KNOWN_SEMANTICS, "has unknown memory semantics")
    require((semantics & _ORDERINGS).bit_count() < 2, "has more than one memory ordering")
    require(not semantics & _WRONG_WAY.get(inst.op, 0), "has an ordering for the other way")
    for bit, companions in _MODEL_SEMANTICS.items():
        if semantics & bit:
            require(context.has(Capability.VulkanMemoryModel), "needs the Vulkan memory model")
            require(semantics & companions, "has memory semantics that lack their ordering")


def check_writable(context: Context, pointer: int) -> int:
    """Gives the pointee."""
    storage, pointee = context.pointer(pointer)
    read_only = storage in _READ_ONLY or pointer in context.uniforms
    require(not read_only, "writes to read-only memory")
    return pointee


def _check_moved(context: Context, inst: Instruction, type_id: int, pointers: int) -> None:
    require(type_id not in context.unsized, "moves a runtime array")
    context.check_variable_pointer(type_id)
    if len(inst.args) > pointers:
        check_scopes(context, inst)


def _load(context: Context, inst: Instruction) -> None:
    require(context.pointer(inst.args[0])[1] == inst.type, "has a type other than the pointee's")
    _check_moved(context, inst, inst.type, 1)


def _store(context: Context, inst: Instruction) -> None:
    pointee = check_writable(context, inst.args[0])
    context.expect(inst.args[1], pointee)
    _check_moved(context, inst, pointee, 2)


def _copy_memory(context: Context, inst: Instruction) -> None:
    pointee = check_writable(context, inst.args[0])
    require(context.pointer(inst.args[1])[1] == pointee, "copies between different types")
    _check_moved(context, inst, pointee, 2)


def _access_chain(context: Context, inst: Instruction) -> None:
    storage, current = context.pointer(inst.args[0])
    indexes = inst.args[1:]
    if inst.op == Op.PtrAccessChain:
        context.check_variable_pointer(inst.type)
        context.integer(indexes[0])
        indexes = indexes[1:]
    limits.check_limit(len(indexes), limits.MAX_INDEXES, "indexes in one instruction")
    for index in indexes:
        value = context.integer(index)
        if context.defs[current].op != Op.TypeStruct:
            value = 0  # Any index will do: the bounds pass deals with it.
        require(value is not None, "picks a struct's member with something other than a constant")
        current = context.part_type(current, (value or 0,))
    require(context.pointer_type(inst.type) == (storage, current), "has the wrong result type")
    if inst.args[0] in context.uniforms:
        context.uniforms.add(inst.id)


def _array_length(context: Context, inst: Instruction) -> None:
    result = check_type(context, "u1", inst.type)
    require(result.width >= 32, "has a result that is too narrow")
    struct = context.defs[context.pointer(inst.args[0])[1]]
    require(struct.op == Op.TypeStruct, "needs a pointer to a struct")
    member = context.defs[context.part_type(struct.id, inst.args[1:])]
    require(member.op == Op.TypeRuntimeArray, "needs a member that is a runtime array")


def _compare_pointers(context: Context, inst: Instruction) -> None:
    check_type(context, "i1" if inst.op == Op.PtrDiff else "b1", inst.type)
    context.pointer(inst.args[0])
    context.check_variable_pointer(context.type_of(inst.args[0]))
    context.expect(inst.args[1], context.type_of(inst.args[0]))


def _atomic(context: Context, inst: Instruction) -> None:
    storage, pointee = context.pointer(inst.args[0])
    require(storage in _ATOMIC, "works on memory that has no atomics")
    check_writable(context, inst.args[0])
    kind = "f" if inst.op in _FLOAT_ATOMICS else "n" if inst.op in _ANY_NUMBER_ATOMICS else "i"
    shape = check_type(context, kind, pointee)
    require(shape.lanes == 1 or context.has(Capability.AtomicFloat16VectorNV), "needs a scalar")
    if shape.kind != "f" and shape.width != 32:
        allowed = shape.width == 64 and context.has(Capability.Int64Atomics)
        require(allowed, f"works on {shape.width} bits, which no capability allows")
    require(inst.type in (0, pointee), "has a type other than the pointee's")
    for operand_kind, start, _ in operands(inst, context.module)[1:]:
        if operand_kind == "IdRef":
            context.expect(inst.args[start], pointee)
    check_scopes(context, inst)


def _cooperative_access(context: Context, inst: Instruction) -> None:
    stores = inst.op == Op.CooperativeMatrixStoreKHR
    cooperative_type(context, context.type_of(inst.args[1]) if stores else inst.type)
    storage, pointee = context.pointer(inst.args[0])
    require(storage in _SHARED, "needs a pointer into a buffer or workgroup memory")
    if context.defs[pointee].op not in ARRAYS:
        check_type(context, "n", pointee)
    layout, *stride = inst.args[1 + stores : 3 + stores]
    context.constant(layout, 32)
    for each in stride:
        context.integer(each)
    check_scopes(context, inst)


CHECKS: dict[int, Callable[[Context, Instruction], None]] = {
    Op.Load: _load,
    Op.Store: _store,
    Op.CopyMemory: _copy_memory,
    **dict.fromkeys((Op.AccessChain, Op.InBoundsAccessChain, Op.PtrAccessChain), _access_chain),
    Op.ArrayLength: _array_length,
    **dict.fromkeys((Op.PtrEqual, Op.PtrNotEqual, Op.PtrDiff), _compare_pointers),
    **dict.fromkeys(ATOMICS, _atomic),
    Op.ControlBarrier: check_scopes,
    Op.MemoryBarrier: check_scopes,
    Op.CooperativeMatrixLoadKHR: _cooperative_access,
    Op.CooperativeMatrixStoreKHR: _cooperative_access,
}
