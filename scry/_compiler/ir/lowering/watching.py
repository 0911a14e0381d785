"""The checks that need to know a shader's own instructions and variables, which the IR has lost."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr, wrap
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.checks.faults import field
from scry._compiler.ir.checks.options import UNSET, Checks
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering.builtins import builtin
from scry._compiler.ir.lowering.context import Context, Object
from scry._compiler.ir.lowering.pointers import MemoryPointer, RegisterPointer
from scry._compiler.ir.operations import INTEGERS, Op, Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Instruction, name_of
from scry._compiler.spirv.names import Op as Spv
from scry._compiler.spirv.operands import imports

_DIVISIONS = {Spv.UDiv: False, Spv.UMod: False, Spv.SDiv: True, Spv.SRem: True, Spv.SMod: True}
_ARITHMETIC = {
    Spv.FAdd: "a sum",
    Spv.FSub: "a difference",
    Spv.FDiv: "a division",
    Spv.FRem: "a remainder",
    Spv.FMod: "a remainder",
    Spv.FConvert: "a conversion",
    Spv.QuantizeToF16: "a conversion",
    Spv.Dot: "dot",
    **dict.fromkeys((Spv.FMul, Spv.VectorTimesScalar, Spv.MatrixTimesScalar), "a product"),
    **dict.fromkeys((Spv.VectorTimesMatrix, Spv.MatrixTimesVector), "a product"),
    **dict.fromkeys((Spv.MatrixTimesMatrix, Spv.OuterProduct), "a product"),
}
_SILENT = (Spv.Variable, Spv.Branch, Spv.Return, Spv.Unreachable)  # Compilers put them anywhere.
_MOST_SHOWN = 8
_MOST_TRACED = 256


class Watcher:
    """The walker tells it of each step."""

    def __init__(self, c: Context, checks: Checks) -> None:
        self._c, self._checks, self._w = c, checks, Writer(c.b)
        self._sets = imports(c.module)
        self.unset: dict[n.Value | n.Region, str] = {}
        """What holds `UNSET` at first, with the name of its variable."""
        self._roots: dict[int, int] = {}
        self._line: n.Location | None = None
        self._traced: Expr | None = None
        c.b.speculates = False  # What a branch skips must not be found at fault.

    def start(self) -> None:
        """After the globals have their first values."""
        c = self._c
        if self._checks.trace:
            ids = builtin(c.b, spv.BuiltIn.GlobalInvocationId, c.allocator.workgroup_size)
            tests = map(Expr.equals, wrap(c.b, ids), self._checks.trace)
            self._traced = reduce(Expr.__and__, tests)
        for inst in c.module.find(Spv.Variable):
            if inst.args[0] in (spv.StorageClass.Private, spv.StorageClass.Input) and c.knows(
                inst.id
            ):
                self._declared(inst)

    def enter(self, params: Iterable[int], arguments: Iterable[int]) -> None:
        self._step("enter")
        for param, argument in zip(params, arguments, strict=True):
            if root := self._roots.get(argument):
                self._roots[param] = root
                self._step(f"name {param} {root}")
            else:
                self._value(param, self._c.object(param))
        self._line = None

    def leave(self) -> None:
        self._step("leave")
        self._line = None

    def begin_block(self, phis: Iterable[int]) -> None:
        self._line = None
        for phi in phis:
            self._value(phi, self._c.object(phi))

    def before(self, inst: Instruction) -> None:
        c = self._c
        if self._traced and inst.op not in _SILENT and c.b.location != self._line:
            self._line = c.b.location
            self._step("line")
        if self._checks.division and inst.op in _DIVISIONS:
            for dividend, divisor in zip(*map(c.get, inst.args), strict=True):
                text = f"{field(dividend, _DIVISIONS[inst.op])} is divided by 0\ndivides by 0"
                self._report(Expr(c.b, divisor).equals(0), "division-by-zero", text, [dividend])

    def after(self, inst: Instruction, meaning: Object | None) -> None:
        if inst.op == Spv.Variable:
            self._declared(inst)
        elif inst.op in (Spv.AccessChain, Spv.InBoundsAccessChain, Spv.CopyObject):
            if inst.args[0] in self._roots:
                self._roots[inst.id] = self._roots[inst.args[0]]
        elif inst.op in (Spv.Store, Spv.CopyMemory) and inst.args[0] in self._roots:
            self._variable(self._roots[inst.args[0]])
        root = self._roots.get(inst.args[0]) if inst.op == Spv.Load else None
        if root and self._c.module.defs[root].args[1:]:  # naga moves first values to the top.
            self._variable(root, "see")
        if isinstance(meaning, tuple):
            self._value(inst.id, meaning)
            if self._checks.nan:
                self._check_finite(inst, meaning)

    def _declared(self, inst: Instruction) -> None:
        c, name = self._c, self._c.module.names.get(inst.id, "")
        if not c.knows(inst.id):
            return
        self._roots[inst.id], pointer = inst.id, c.object(inst.id)
        self._step(f"name {inst.id} {inst.id}")
        if inst.args[1:] and inst.args[0] == spv.StorageClass.Function:
            return
        if inst.args[1:] or inst.args[0] == spv.StorageClass.Input:
            self._variable(inst.id)
        elif self._checks.unset and isinstance(pointer, RegisterPointer):
            values = (self._unset(value, name) for value in c.load(pointer))
            c.store(pointer, tuple(values))
        elif self._checks.unset and isinstance(pointer, MemoryPointer):
            w, region, types = self._w, pointer.region, pointer.shape.types[:_MOST_TRACED]
            if region.space is Space.LOCAL and all(type.bits >= 32 for type in types):
                self.unset[region], type = name or "a variable", types[0]
                count, bits = (
                    region.size // type.size,
                    w.number(UNSET << 32 | UNSET, INTEGERS[type.bits]),
                )
                with w.counting(w.number(count)) as at:
                    w.store(
                        w.address(region, 0, (at, type.size, count)), bits.convert(Op.BITCAST, type)
                    )

    def _unset(self, zero: n.Value, name: str) -> n.Value:
        """Not a constant, which would be folded away."""
        if zero.type.bits < 32:
            return zero
        value, bits = n.Value(zero.type), integer(zero.type, UNSET << 32 | UNSET)
        self._c.b.emit(n.Compute(value, Op.SELECT, (integer(Type.BOOL, 1), bits, bits)))
        self.unset[value] = name if name not in ("", "param") else "an out parameter"
        return value

    def _check_finite(self, inst: Instruction, results: tuple[n.Value, ...]) -> None:
        c = self._c
        is_call = inst.op == Spv.ExtInst and self._sets[inst.args[0]] == "GLSL.std.450"
        if not (is_call or inst.op in _ARITHMETIC):
            return
        name = name_of(spv.GLSL, inst.args[1]).lower() if is_call else _ARITHMETIC[inst.op]
        operands = (c.object(each) for each in inst.args[2 * is_call :])
        given = [v for each in operands if isinstance(each, tuple) for v in each if v.type.is_float]
        made = [value for value in results if value.type.is_float]
        if given and made:
            were, are = (
                reduce(Expr.__and__, (abs(x) < math.inf for x in wrap(c.b, tuple(each))))
                for each in (given, made)
            )
            shown = made[:4], given[:_MOST_SHOWN]
            results_text, operands_text = (", ".join(["%.9g"] * len(each)) for each in shown)
            text = f"{name} of {operands_text} gives {results_text}\nmakes it"
            self._report(were & ~are, "nan", text, [*shown[1], *shown[0]])

    def _report(self, condition: Expr, finding: str, text: str, values: Iterable[n.Value]) -> None:
        b = self._c.b
        if condition.value != integer(Type.BOOL, 0):
            with self._w.when(condition):
                b.emit(n.Print(text, tuple((value,) for value in values), b.location, finding))

    def _variable(self, root: int, event: str = "set") -> None:
        c = self._c
        if self._traced and c.knows(root) and c.pointer(root).shape.count <= _MOST_TRACED:
            self._step(f"{event} {root}", c.load(c.pointer(root)))

    def _value(self, id: int, meaning: Object) -> None:
        if (
            id in self._c.module.names
            and isinstance(meaning, tuple)
            and 0 < len(meaning) <= _MOST_TRACED
        ):
            self._step(f"name {id} {id}")
            self._step(f"set {id}", meaning)

    def _step(self, text: str, values: Iterable[n.Value] = ()) -> None:
        if self._traced:
            self._report(self._traced, "step", text, values)
