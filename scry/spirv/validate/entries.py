"""Entry points: their modes, their interfaces, and what they may call and use."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence

from scry.spirv.module import EntryPoint, Instruction, malformed, name_of
from scry.spirv.names import BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass
from scry.spirv.operands import fault, used_ids
from scry.spirv.prune import STAGE_IO
from scry.spirv.validate import limits
from scry.spirv.validate.context import RESOURCES, Context, InvalidError, require
from scry.spirv.validate.signatures import check_type

# The built-ins of compute shaders, and their types.
_BUILT_INS = {
    getattr(BuiltIn, name): pattern
    for pattern, names in {
        "i3/32": "NumWorkgroups WorkgroupId LocalInvocationId GlobalInvocationId",
        "i1/32": "LocalInvocationIndex SubgroupSize NumSubgroups SubgroupId DeviceIndex"
        " SubgroupLocalInvocationId WarpsPerSMNV SMCountNV WarpIDNV SMIDNV CoreIDARM CoreCountARM"
        " CoreMaxIDARM WarpIDARM WarpMaxIDARM",
        "i4/32": "SubgroupEqMask SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask",
    }.items()
    for name in names.split()
}
_SIZE_MODES = (ExecutionMode.LocalSize, ExecutionMode.LocalSizeId)
_DERIVATIVE_MODES = (ExecutionMode.DerivativeGroupQuadsKHR, ExecutionMode.DerivativeGroupLinearKHR)
_FLOAT_MODES = range(ExecutionMode.DenormPreserve, ExecutionMode.RoundingModeRTZ + 1)
_FIRST_EXTENSION_MODE = 4096
_DERIVATIVES = frozenset(range(Op.DPdx, Op.FwidthCoarse + 1))
_OTHER_STAGES = frozenset(
    {
        *range(Op.EmitVertex, Op.EndStreamPrimitive + 1),
        Op.Kill,
        Op.TerminateInvocation,
        Op.DemoteToHelperInvocation,
        Op.IsHelperInvocationEXT,
        Op.TerminateRayKHR,
        Op.IgnoreIntersectionKHR,
        Op.EmitMeshTasksEXT,
    }
)
_COMPUTE_STORAGE = (
    *RESOURCES,
    StorageClass.Input,
    StorageClass.Workgroup,
    StorageClass.Private,
    StorageClass.PushConstant,
)


def check_entry_points(context: Context) -> None:
    module = context.module
    entries = module.entry_points
    limits.check_limit(len(entries), limits.MAX_ENTRY_POINTS, "entry points")
    if not entries:
        raise malformed("it has no entry point")
    if len({(entry.name, entry.model) for entry in entries}) < len(entries):
        raise malformed("two of its entry points have one name")
    checker = _Entries(context)
    context.check_each(module.find(Op.ExecutionMode, Op.ExecutionModeId), checker.take_mode)
    context.check_each(module.find(Op.Variable), _check_built_ins)
    for inst, entry in zip(module.find(Op.EntryPoint), entries, strict=True):
        try:
            checker.check(entry)
        except InvalidError as error:
            raise malformed(f"{name_of(Op, inst.op)} {entry.name!r} {error}") from None


def _built_ins(context: Context, variable: int) -> list[tuple[int | None, int]]:
    """The built-in, if any, and the type of a variable, or of each member if it is a struct."""
    decorations = context.module.decorations
    pointee = context.defs[context.pointer(variable)[1]]
    parts = [(decorations(variable), pointee.id)]
    if pointee.op == Op.TypeStruct and Decoration.BuiltIn not in parts[0][0]:
        parts = [(decorations(pointee.id, at), each) for at, each in enumerate(pointee.args)]
    return [(marks.get(Decoration.BuiltIn, (None,))[0], type_id) for marks, type_id in parts]


def _check_built_ins(context: Context, variable: Instruction) -> None:
    for built_in, type_id in _built_ins(context, variable.id):
        require(built_in is None or variable.args[0] in STAGE_IO, "is a built-in, but no input")
        if built_in in _BUILT_INS:
            require(variable.args[0] == StorageClass.Input, "is a built-in, but no input")
            check_type(context, _BUILT_INS[built_in], type_id)


class _Entries:
    def __init__(self, context: Context) -> None:
        self.context = context
        functions = context.module.functions
        self.calls = {
            key: {inst.args[0] for inst in code if inst.op == Op.FunctionCall}
            for key, code in functions.items()
        }
        self.staged = {
            key: {i.op: i for i in code if i.op in _OTHER_STAGES or i.op in _DERIVATIVES}
            for key, code in functions.items()
        }
        self.called = set().union(*self.calls.values())
        self.modes: dict[int, dict[int, tuple[int, ...]]] = {
            entry.function: {} for entry in context.module.entry_points
        }
        self.has_size_built_in = any(
            context.module.decorations(inst.id).get(Decoration.BuiltIn) == (BuiltIn.WorkgroupSize,)
            for inst in context.module.find(Op.ConstantComposite, Op.SpecConstantComposite)
        )
        try:
            graphlib.TopologicalSorter(self.calls).prepare()
        except graphlib.CycleError as error:
            raise fault(context.defs[error.args[1][0]], "calls itself, directly or not") from None

    def take_mode(self, context: Context, inst: Instruction) -> None:
        function, mode, *values = inst.args
        require(function in self.modes, "names no entry point")
        ids = used_ids(inst, context.module)[1:]
        require(bool(ids) == (inst.op == Op.ExecutionModeId), "is the wrong opcode for its mode")
        require(context.global_ids.issuperset(ids), "needs constants")
        if mode in _SIZE_MODES:
            require(self.modes[function].keys().isdisjoint(_SIZE_MODES), "sets the size again")
            sizes = [context.constant(each) for each in ids] if ids else values
            require(0 not in sizes or self.has_size_built_in, "has a workgroup size of 0")
        if mode in _FLOAT_MODES:
            require(values[0] in (16, 32, 64), "names a float width that doesn't exist")
        self.modes[function][mode] = tuple(values)

    def check(self, entry: EntryPoint) -> None:
        context = self.context
        require(entry.function in self.calls, "names no function")
        result, *parameters = context.defs[context.defs[entry.function].args[1]].args
        require(context.defs[result].op == Op.TypeVoid and not parameters, "takes or gives values")
        require(entry.function not in self.called, "is also called as a function")

        lists_all = context.module.version >= (1, 4)
        for each in entry.interface:
            is_global = context.defs[each].op == Op.Variable and each in context.global_ids
            require(is_global, f"lists %{each}, which isn't a global variable")
        reached, pending = {entry.function}, [entry.function]
        while pending:
            fresh = self.calls[pending.pop()] - reached
            reached |= fresh
            pending += fresh
        used = set().union(*(context.globals_used[function] for function in reached))
        for each in used.difference(entry.interface):
            needed = lists_all or context.defs[each].args[0] in STAGE_IO
            require(not needed, f"uses %{each} without listing it")
        if entry.model == ExecutionModel.GLCompute:
            self._check_compute(self.modes[entry.function], reached)
            self._check_variables([context.defs[each] for each in used])

    def _check_compute(self, modes: dict[int, tuple[int, ...]], functions: set[int]) -> None:
        require(self.has_size_built_in or modes.keys() & _SIZE_MODES, "has no workgroup size")
        for mode in modes:
            allowed = mode in _SIZE_MODES or mode >= _FIRST_EXTENSION_MODE
            require(allowed, f"has the mode {name_of(ExecutionMode, mode)} of another stage")
        for function in functions:
            for op, inst in self.staged[function].items():
                if op in _OTHER_STAGES or modes.keys().isdisjoint(_DERIVATIVE_MODES):
                    raise fault(inst, "isn't allowed in a compute shader")

    def _check_variables(self, variables: Sequence[Instruction]) -> None:
        classes = [variable.args[0] for variable in variables]
        require(classes.count(StorageClass.PushConstant) < 2, "uses two push-constant blocks")
        for variable, storage in zip(variables, classes, strict=True):
            if storage not in _COMPUTE_STORAGE:
                raise fault(variable, "has a storage class that compute shaders can't use")
            marks = self.context.module.decorations(variable.id)
            if storage in RESOURCES and not {Decoration.DescriptorSet, Decoration.Binding} <= {
                *marks
            }:
                raise fault(variable, "lacks a DescriptorSet or a Binding")
            if storage == StorageClass.Input:
                parts = _built_ins(self.context, variable.id)
                if not parts or any(built_in not in _BUILT_INS for built_in, _ in parts):
                    raise fault(variable, "is an input, but not a built-in of compute shaders")
