"""Writes a function's statements.

A block's results and a loop's parameters are variables, as glslang would make them: that is the
form that drivers are tuned for, and that scry's proofs of indexes and of trip counts read.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import assert_never

from scry._compiler.codegen.spirv import subgroups
from scry._compiler.codegen.spirv.addresses import Addresses, without_proven_clamps
from scry._compiler.codegen.spirv.code import Code, Operand
from scry._compiler.codegen.spirv.idioms import Idioms
from scry._compiler.codegen.spirv.images import Images
from scry._compiler.codegen.spirv.interface import Interface
from scry._compiler.codegen.spirv.memory import Memory
from scry._compiler.codegen.spirv.regions import Regions
from scry._compiler.codegen.spirv.scalars import apply, compute
from scry._compiler.codegen.spirv.structure import Labels, Structure
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.cooperation import involves_subgroup
from scry._compiler.ir.operations import LOCAL_IDS, Builtin, ImageOp, Op, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Module, string_words
from scry._compiler.spirv.names import BuiltIn, LoopControl

_INPUTS = {
    Builtin.LOCAL_X: (BuiltIn.LocalInvocationId, 0),
    Builtin.LOCAL_Y: (BuiltIn.LocalInvocationId, 1),
    Builtin.LOCAL_Z: (BuiltIn.LocalInvocationId, 2),
    Builtin.LOCAL_INDEX: (BuiltIn.LocalInvocationIndex, None),
    Builtin.GROUP_X: (BuiltIn.WorkgroupId, 0),
    Builtin.GROUP_Y: (BuiltIn.WorkgroupId, 1),
    Builtin.GROUP_Z: (BuiltIn.WorkgroupId, 2),
    Builtin.GROUPS_X: (BuiltIn.NumWorkgroups, 0),
    Builtin.GROUPS_Y: (BuiltIn.NumWorkgroups, 1),
    Builtin.GROUPS_Z: (BuiltIn.NumWorkgroups, 2),
}
_HINTS = {None: LoopControl.None_, True: LoopControl.Unroll, False: LoopControl.DontUnroll}
_DEBUG_PRINTF = 1  # The one instruction of its set.


def write(function: n.Function, interface: Interface) -> Module:
    """A module for a `Program` with the interface's bindings. It is valid for Vulkan 1.1."""
    return without_proven_clamps(_Writer(function, interface).module())


@dataclass(eq=False)
class _Construct:
    """A loop or a switch: what a break can leave."""

    merge: int
    ends: Labels
    """The blocks that end where it does."""
    is_loop: bool
    reached: bool = False
    """Whether any lane goes on from its end."""
    passing: dict[n.Label, None] = field(default_factory=dict)
    """The blocks further out that some lanes leave it for, with their flags set."""


class _Writer:
    def __init__(self, function: n.Function, interface: Interface) -> None:
        self._function = function
        self._structure = Structure(function.body)
        self._idioms = Idioms(self._structure.body)
        self._code = code = Code(interface)
        self._regions = Regions(code, function)
        self._addresses = Addresses(code, self._regions, self._operand)
        uses = (s for s in n.walk(function.body) if isinstance(s, n.ImageAccess))
        stores = any(s.op is ImageOp.STORE for s in uses)
        self._memory = Memory(code, self._regions, self._addresses, stores_texels=stores)
        self._images = Images(code, self._operand, coherent=self._regions.publishes)
        self._values: dict[n.Value, Operand] = {}
        self._variables: dict[n.Value, int] = {}
        self._flags: dict[n.Label, int] = {}
        self._constructs: list[_Construct] = []
        # Only in one dimension do drivers fill subgroups in the order that the IR promises.
        asked = {value.builtin for value in function.inputs if isinstance(value, n.Input)}
        cooperates = any(map(involves_subgroup, n.walk(function.body)))
        self._flat = cooperates or Builtin.SUBGROUP_SIZE in asked

    def module(self) -> Module:
        for value in self._function.inputs:
            if isinstance(value, n.Input):
                self._values[value] = self._input(value)
        self._body(self._structure.body)
        if self._code.reachable:
            self._code.end(spv.Op.Return)
        self._regions.finish()
        self._images.finish()
        size = self._function.workgroup_size
        return self._code.finish(
            self._function.name, (math.prod(size), 1, 1) if self._flat else size
        )

    def _operand(self, value: n.Value) -> Operand:
        if isinstance(value, n.Const):
            return self._code.constant(value.type, value.bits)
        if isinstance(value, n.Length):
            return self._addresses.length(value)
        return self._values[value]

    def _input(self, value: n.Input) -> Operand:
        code, size = self._code, self._function.workgroup_size
        if value.builtin is Builtin.SUBGROUP_SIZE:
            return subgroups.built_in(code, BuiltIn.SubgroupSize)
        if self._flat and value.builtin in LOCAL_IDS and size[0] < math.prod(size):
            axis, index = (
                LOCAL_IDS.index(value.builtin),
                code.built_in(BuiltIn.LocalInvocationIndex),
            )
            row = apply(code, Op.UDIV, index, code.word(math.prod(size[:axis])))
            return apply(code, Op.UREM, row, code.word(size[axis]))
        return code.built_in(*_INPUTS[value.builtin])

    def _operands(self, values: Iterable[n.Value]) -> list[Operand]:
        return [self._operand(value) for value in values]

    def _body(self, body: n.Body) -> None:
        for statement in body:
            if not self._code.reachable:
                return
            if statement in self._idioms.needless:
                continue
            self._code.locate(statement.location)
            if idiom := self._idioms.found.get(statement):
                (result,) = n.results(statement)
                self._values[result] = idiom.write(self._code, *self._operands(idiom.args))
            else:
                self._statement(statement)

    def _statement(self, s: n.Statement) -> None:
        code, values = self._code, self._values
        match s:
            case n.Compute():
                args = self._operands(s.args)
                values[s.result] = compute(code, s.op, s.result.type, *args, precise=s.precise)
            case n.Load():
                values.update(self._memory.load(s))
            case n.Store():
                self._memory.store(s, self._operands(s.values))
            case n.Atomic():
                old = self._memory.atomic(s, self._operands(s.args))
                if s.result:
                    values[s.result] = old
            case n.Barrier():
                self._memory.barrier(s)
            case n.Subgroup():
                results = subgroups.subgroup(code, s, self._operands(s.args))
                values.update(zip(s.results, results, strict=True))
            case n.ImageAccess():
                values.update(zip(s.results, self._images.write(s), strict=True))
            case n.Print():
                self._print(s)
            case n.If():
                self._if(s)
            case n.Block():
                self._block(s)
            case n.Exit():
                self._assign(s.label.results, s.values)
                if s not in self._structure.falls:
                    self._jump(s.label)
            case n.Loop():
                self._loop(s)
            case _:
                assert_never(s)

    def _print(self, s: n.Print) -> None:
        code = self._code
        code.extensions.add("SPV_KHR_non_semantic_info")
        name = string_words("NonSemantic.DebugPrintf")
        printer = code.editor.declare(spv.Op.ExtInstImport, 0, *name)
        args = [code.vector(self._operands(arg)) for arg in s.args]
        void = code.editor.declare(spv.Op.TypeVoid, 0)
        code.emit(spv.Op.ExtInst, void, printer, _DEBUG_PRINTF, code.string(s.format), *args)

    def _if(self, s: n.If) -> None:
        code, condition = self._code, self._operand(s.condition)
        match s.then, s.otherwise, self._constructs[-1:]:
            case (n.Exit() as leaving,), (), [loop] if loop.is_loop and leaving.label in loop.ends:
                # The form of a loop's test. Results are read only once a lane has left.
                self._assign(leaving.label.results, leaving.values)
                loop.reached, onward = True, code.label()
                code.end(spv.Op.BranchConditional, condition.id, loop.merge, onward)
                code.begin(onward)
                return
        merge = code.label()
        labels = [code.label() if arm else merge for arm in n.bodies(s)]
        if not s.then and not s.otherwise:
            return
        code.effect(spv.Op.SelectionMerge, merge, spv.SelectionControl.None_)
        code.end(spv.Op.BranchConditional, condition.id, *labels)
        reached = merge in labels
        for label, arm in zip(labels, n.bodies(s), strict=True):
            if arm:
                code.begin(label)
                self._body(arm)
                reached |= self._go_on(merge)
        code.begin(merge)
        if not reached:
            code.end(spv.Op.Unreachable)

    def _block(self, s: n.Block) -> None:
        code = self._code
        if s.label in self._structure.ends:
            switch, case = (
                _Construct(code.label(), self._structure.ends[s.label], False),
                code.label(),
            )
            code.effect(spv.Op.SelectionMerge, switch.merge, spv.SelectionControl.None_)
            code.end(spv.Op.Switch, code.word(0).id, case)
            code.begin(case)
            self._constructs.append(switch)
            self._body(s.body)
            switch.reached |= self._go_on(switch.merge)
            self._close()
        else:
            self._body(s.body)
        if code.reachable:
            self._fetch(s.label.results)

    def _loop(self, s: n.Loop) -> None:
        code = self._code
        self._assign(s.params, s.initial)
        header, first, latch = code.label(), code.label(), code.label()
        loop = _Construct(code.label(), self._structure.ends[s], True)
        code.begin(header)
        code.effect(spv.Op.LoopMerge, loop.merge, latch, _HINTS[s.unroll])
        code.end(spv.Op.Branch, first)
        code.begin(first)
        self._fetch(s.params)
        self._constructs.append(loop)
        self._body(s.body)
        if code.reachable:
            self._assign(s.params, s.next)
        code.begin(latch)
        code.end(spv.Op.Branch, header)
        self._close()

    def _close(self) -> None:
        """End the innermost construct, and send on the lanes that were only passing through."""
        code, construct = self._code, self._constructs.pop()
        code.begin(construct.merge)
        for label in construct.passing:
            with code.when(code.scalar(spv.Op.Load, Type.BOOL, self._flags[label])):
                self._set_flag(label, False)
                self._jump(label)
        if not construct.reached:
            code.end(spv.Op.Unreachable)

    def _jump(self, label: n.Label) -> None:
        """A break may leave the innermost loop, or the innermost switch if that is in the loop."""
        code, inward = self._code, self._constructs[::-1]
        loop = next((each for each in inward if each.is_loop), None)
        for construct in filter(None, (*inward[:1], loop)):
            if label in construct.ends:
                construct.reached = True
                code.end(spv.Op.Branch, construct.merge)
                return
        if label in self._structure.returns:
            code.end(spv.Op.Return)
            return
        # Leave as much as one break can, and go on from there.
        beyond = loop and not any(label in each.ends for each in inward[: inward.index(loop)])
        construct = loop if loop and beyond else inward[0]
        construct.passing[label] = None
        self._set_flag(label, True)
        code.end(spv.Op.Branch, construct.merge)

    def _set_flag(self, label: n.Label, leaving: bool) -> None:
        """A flag is set only between a break and the test at that construct's end."""
        code = self._code
        if label not in self._flags:
            self._flags[label] = code.variable(code.type(Type.BOOL), code.constant(Type.BOOL, 0).id)
        code.effect(spv.Op.Store, self._flags[label], code.constant(Type.BOOL, leaving).id)

    def _go_on(self, label: int) -> bool:
        """Branch to a block, if any lane gets here."""
        reachable = self._code.reachable
        if reachable:
            self._code.end(spv.Op.Branch, label)
        return reachable

    def _variable(self, value: n.Value) -> int:
        if value not in self._variables:
            self._variables[value] = self._code.variable(self._code.type(value.type))
        return self._variables[value]

    def _assign(self, targets: Iterable[n.Value], values: Iterable[n.Value]) -> None:
        for target, operand in zip(targets, self._operands(values), strict=True):
            self._code.effect(spv.Op.Store, self._variable(target), operand.id)

    def _fetch(self, values: Iterable[n.Value]) -> None:
        for value in values:
            self._values[value] = self._code.scalar(spv.Op.Load, value.type, self._variable(value))
