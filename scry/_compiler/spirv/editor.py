"""What the rewriting passes share: removing ids, and adding declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set

from scry._compiler.spirv.module import Instruction, Module, string_words
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.operands import GLSL_SET, imports, used_ids
from scry._compiler.spirv.scalars import Scalar

NAMES = frozenset({Op.Name, Op.MemberName})
DECORATIONS = frozenset(
    {Op.Decorate, Op.DecorateId, Op.DecorateString, Op.MemberDecorate, Op.MemberDecorateString}
)
# The sections that precede a module's types, constants and variables, in their order.
SECTIONS = (
    (Op.Capability,),
    (Op.Extension,),
    (Op.ExtInstImport,),
    (Op.MemoryModel,),
    (Op.EntryPoint,),
    (Op.ExecutionMode, Op.ExecutionModeId),
    (Op.String, Op.SourceExtension, Op.Source, Op.SourceContinued),
    tuple(NAMES),
    (Op.ModuleProcessed,),
    (*DECORATIONS, Op.DecorationGroup, Op.GroupDecorate, Op.GroupMemberDecorate),
)
SECTION_OF = {op: index for index, ops in enumerate(SECTIONS) for op in ops}
_SHARED = (Op.TypeBool, Op.TypeInt, Op.TypeVector, Op.TypePointer, Op.Constant, Op.ConstantNull)


class Editor:
    """Collects what a pass adds to a module's preamble."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.defs = dict(module.defs)
        self._bound = module.bound
        self._added: list[Instruction] = []
        self._declared = {
            (inst.op, inst.type, inst.args): inst.id
            for inst in module.find(*_SHARED)
            if inst.op != Op.TypePointer or not module.decorations(inst.id)
        }
        self._glsl = next((key for key, name in imports(module).items() if name == GLSL_SET), 0)

    def make(self, op: int, type_id: int, *args: int) -> Instruction:
        """An instruction with a fresh id, for the caller to place."""
        inst = self.defs[self._bound] = Instruction(op, type_id, self._bound, args)
        self._bound += 1
        return inst

    def emit(self, code: list[Instruction], op: int, type_id: int, *args: int) -> int:
        """Append an instruction with a fresh id to `code`, and give that id."""
        code.append(self.make(op, type_id, *args))
        return code[-1].id

    def add(self, op: int, type_id: int, *args: int) -> int:
        """A new declaration, even if there is one like it."""
        return self.emit(self._added, op, type_id, *args)

    def declare(self, op: int, type_id: int, *args: int) -> int:
        """A type or a constant, shared with any like it."""
        key = (op, type_id, args)
        if key not in self._declared:
            self._declared[key] = self.add(op, type_id, *args)
        return self._declared[key]

    def annotate(self, op: int, *args: int) -> None:
        self._added.append(Instruction(op, args=args))

    def uint(self, width: int = 32) -> int:
        return self.declare(Op.TypeInt, 0, width, 0)

    def integer(self, type_id: int, value: int) -> int:
        words = Scalar.of(self.defs[type_id]).constant(type_id, 0, value).args
        return self.declare(Op.Constant, type_id, *words)

    def splat(self, type_id: int, value: int) -> int:
        """A constant, or a vector that has it in every component. A float's `value` is its bits."""
        scalar = self.scalar(type_id)
        if scalar.op == Op.TypeBool:
            one = self.declare(Op.ConstantTrue if value else Op.ConstantFalse, scalar.id)
        else:
            one = self.integer(scalar.id, value)
        if scalar.id == type_id:
            return one
        return self.declare(Op.ConstantComposite, type_id, *[one] * self.defs[type_id].args[1])

    def scalar(self, type_id: int) -> Instruction:
        """A scalar type, or the type of a vector's components."""
        found = self.defs[type_id]
        return self.defs[found.args[0]] if found.op == Op.TypeVector else found

    def shaped(self, scalar: int, like: int) -> int:
        """A scalar type, or a vector of it if `like` is a vector."""
        op, _, _, args = self.defs[like]
        return self.declare(op, 0, scalar, args[1]) if op == Op.TypeVector else scalar

    def glsl(self) -> int:
        """The id of the GLSL.std.450 instruction set."""
        self._glsl = self._glsl or self.add(Op.ExtInstImport, 0, *string_words(GLSL_SET))
        return self._glsl

    def unknown_zero(self, code: list[Instruction], x: int) -> int:
        """Zero in the type of an integer, as no driver sees: x (x + 1) is even."""
        type_id = self.defs[x].type
        one = self.splat(type_id, 1)
        even = self.emit(code, Op.IMul, type_id, x, self.emit(code, Op.IAdd, type_id, x, one))
        return self.emit(code, Op.BitwiseAnd, type_id, even, one)

    def type_of(self, value: int) -> Instruction:
        return self.defs[self.defs[value].type]

    def finish(self, preamble: Iterable[Instruction], functions: Iterable[Instruction]) -> Module:
        """A module with each addition at the end of its section of `preamble`."""
        last = len(SECTIONS)
        merged = sorted((*preamble, *self._added), key=lambda inst: SECTION_OF.get(inst.op, last))
        return self.module.replace((*merged, *functions), self._bound)


def without(
    instructions: Iterable[Instruction], dead: Set[int], module: Module
) -> Iterator[Instruction]:
    """Leave out the definitions of `dead` ids, with their names and decorations."""
    for inst in instructions:
        op, _, result, args = inst
        if result:
            if result not in dead:
                yield inst
        elif op == Op.DecorateId:
            if dead.isdisjoint(used_ids(inst, module)):
                yield inst
        elif op in NAMES or op in DECORATIONS or op == Op.TypeForwardPointer:
            if args[0] not in dead:
                yield inst
        elif op in (Op.GroupDecorate, Op.GroupMemberDecorate):
            step = 1 if op == Op.GroupDecorate else 2
            live = (at for at in range(1, len(args), step) if args[at] not in dead)
            targets = [word for at in live for word in args[at : at + step]]
            if targets:
                yield inst._replace(args=(args[0], *targets))
        else:
            yield inst


def with_interface(entry: Instruction, module: Module, interface: Iterable[int]) -> Instruction:
    """An OpEntryPoint with another list of variables."""
    listed = len(used_ids(entry, module)) - 1
    return entry._replace(args=(*entry.args[: len(entry.args) - listed], *interface))


def flatten_groups(module: Module) -> Module:
    """Replace decoration groups with a decoration on each target."""
    groups: dict[int, list[Instruction]] = {i.id: [] for i in module.find(Op.DecorationGroup)}
    if not groups:
        return module
    for inst in module.find(Op.Decorate, Op.DecorateId, Op.DecorateString):
        groups.get(inst.args[0], []).append(inst)
    output = []
    for inst in without(module.instructions, groups.keys(), module):
        if inst.op == Op.GroupDecorate:
            for each in groups[inst.args[0]]:
                output += [each._replace(args=(to, *each.args[1:])) for to in inst.args[1:]]
        elif inst.op == Op.GroupMemberDecorate:
            for each in groups[inst.args[0]]:
                op = Op.MemberDecorate if each.op == Op.Decorate else Op.MemberDecorateString
                members = zip(inst.args[1::2], inst.args[2::2], strict=True)
                output += [Instruction(op, args=(*to, *each.args[1:])) for to in members]
        else:
            output.append(inst)
    return module.replace(output)
