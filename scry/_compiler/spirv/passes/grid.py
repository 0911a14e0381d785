"""Let a dispatch that is cut into pieces see the built-ins of the whole."""

from __future__ import annotations

from scry._compiler.spirv.constants import constant_value, local_size
from scry._compiler.spirv.editor import Editor, with_interface
from scry._compiler.spirv.folding import CONSTANTS
from scry._compiler.spirv.module import Instruction, Module, string_words
from scry._compiler.spirv.names import BuiltIn, Decoration, Op, StorageClass

GRID_BYTES = 32
_BASE, _TOTAL = 0, 1
_BUILT_INS = (BuiltIn.WorkgroupId, BuiltIn.GlobalInvocationId, BuiltIn.NumWorkgroups)
_DERIVED_POINTERS = (Op.AccessChain, Op.InBoundsAccessChain, Op.CopyObject)


def offset_grid(module: Module, set: int, binding: int) -> Module:
    """Add a uniform block of two uvec4 to a frozen, pruned module.

    The first holds the piece's first workgroup, and the second the whole grid's workgroup counts.
    """
    patcher = _Patcher(module, set, binding)
    for inst in module.instructions[len(module.preamble) :]:
        patcher.take(inst)
    listed = (patcher.block,) if module.version >= (1, 4) else ()
    interface = (*module.entry_points[0].interface, *listed)
    preamble = (
        with_interface(inst, module, interface) if inst.op == Op.EntryPoint else inst
        for inst in module.preamble
    )
    return patcher.editor.finish(preamble, patcher.code)


class _Patcher:
    """Corrects each value that is loaded from one of the built-ins."""

    def __init__(self, module: Module, set: int, binding: int) -> None:
        self.module = module
        self.editor = Editor(module)
        self.code: list[Instruction] = []
        self.uint = self.editor.uint()
        self.uvec3 = self.editor.declare(Op.TypeVector, 0, self.uint, 3)
        self.uvec4 = self.editor.declare(Op.TypeVector, 0, self.uint, 4)
        self.block = self._declare_block(set, binding)
        # Each pointer into an input variable: the variable, and the indexes that lead there.
        self.paths: dict[int, tuple[int, tuple[int, ...]]] = {
            inst.id: (inst.id, ())
            for inst in module.find(Op.Variable)
            if inst.args[0] == StorageClass.Input
        }

    def take(self, inst: Instruction) -> None:
        op, _, _, args = inst
        if op == Op.Load and args[0] in self.paths:
            self._load(inst)
        elif op == Op.CopyMemory and args[1] in self.paths:
            load = self.editor.make(Op.Load, self.editor.type_of(args[1]).args[1], args[1])
            self._load(load)
            self.code.append(Instruction(Op.Store, args=(args[0], load.id)))
        else:
            if op in _DERIVED_POINTERS and args[0] in self.paths:
                variable, path = self.paths[args[0]]
                self.paths[inst.id] = (variable, path + args[1:])
            self.code.append(inst)

    def _declare_block(self, set: int, binding: int) -> int:
        editor = self.editor
        struct = editor.add(Op.TypeStruct, 0, self.uvec4, self.uvec4)
        pointer = editor.add(Op.TypePointer, 0, StorageClass.Uniform, struct)
        block = editor.add(Op.Variable, pointer, StorageClass.Uniform)
        editor.annotate(Op.Name, block, *string_words("scry_grid"))
        editor.annotate(Op.Decorate, struct, Decoration.Block)
        editor.annotate(Op.MemberDecorate, struct, _BASE, Decoration.Offset, 0)
        editor.annotate(Op.MemberDecorate, struct, _TOTAL, Decoration.Offset, GRID_BYTES // 2)
        editor.annotate(Op.Decorate, block, Decoration.DescriptorSet, set)
        editor.annotate(Op.Decorate, block, Decoration.Binding, binding)
        return block

    def _load(self, load: Instruction) -> None:
        variable, path = self.paths[load.args[0]]
        pointee = self.editor.defs[self.editor.type_of(variable).args[1]]
        value = self._emit(Op.Load, load.type, *load.args)
        if pointee.op != Op.TypeStruct:
            self._correct(value, self._built_in(variable), path)
        elif path:
            member = int(constant_value(self.module, path[0]))
            self._correct(value, self._built_in(pointee.id, member), path[1:])
        else:
            for member, member_type in enumerate(pointee.args):
                part = self._emit(Op.CompositeExtract, member_type, value, member)
                part = self._correct(part, self._built_in(pointee.id, member), ())
                value = self._emit(Op.CompositeInsert, load.type, part, value, member)
        self.code[-1] = self.code[-1]._replace(id=load.id)

    def _built_in(self, target: int, member: int | None = None) -> int | None:
        return self.module.decorations(target, member).get(Decoration.BuiltIn, (None,))[0]

    def _correct(self, value: int, built_in: int | None, path: tuple[int, ...]) -> int:
        """The right value of a built-in, or of the component that `path` picks."""
        if built_in not in _BUILT_INS:
            return value
        editor = self.editor
        member = _TOTAL if built_in == BuiltIn.NumWorkgroups else _BASE
        pointer = editor.declare(Op.TypePointer, 0, StorageClass.Uniform, self.uvec4)
        field = self._emit(Op.AccessChain, pointer, self.block, editor.integer(self.uint, member))
        whole = self._emit(Op.Load, self.uvec4, field)
        result = self._emit(Op.VectorShuffle, self.uvec3, whole, whole, 0, 1, 2)
        if built_in == BuiltIn.GlobalInvocationId:
            axes = (editor.integer(self.uint, axis) for axis in local_size(self.module))
            size = editor.declare(Op.ConstantComposite, self.uvec3, *axes)
            result = self._emit(Op.IMul, self.uvec3, result, size)
        if path:
            result = self._component(result, path[0])
        value_type = editor.defs[value].type
        if editor.defs[result].type != value_type:
            result = self._emit(Op.Bitcast, value_type, result)
        return result if member == _TOTAL else self._emit(Op.IAdd, value_type, value, result)

    def _component(self, vector: int, index: int) -> int:
        if self.editor.defs[index].op in CONSTANTS:
            axis = int(constant_value(self.module, index))
            return self._emit(Op.CompositeExtract, self.uint, vector, axis if 0 <= axis < 3 else 2)
        return self._emit(Op.VectorExtractDynamic, self.uint, vector, index)

    def _emit(self, op: int, type_id: int, *args: int) -> int:
        return self.editor.emit(self.code, op, type_id, *args)
