"""Instructions on packed small numbers: tensor cores, byte dot products and pairs of halves."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from scry._compiler.codegen.builder import NAMES, Builder, Operand
from scry._compiler.codegen.ptx.instructions import PURE
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Op, Type

_DOTS = {Op.UDOT: "u32.u32", Op.SDOT: "s32.s32", Op.SUDOT: "s32.u32"}
_PAIRED = (Op.FADD, Op.FSUB, Op.FMUL, Op.FMA, Op.FNEG, Op.FABS)
_CONSTRAINTS = {Type.I32: "r", Type.F32: "f"}


def dot(b: Builder, op: Op, args: Sequence[Operand]) -> Operand:
    assembly = f'asm "dp4a.{_DOTS[op]} $0, $1, $2, $3;", "=r,r,r,r"'
    return b.emit(Type.I32, 1, f"call i32 {assembly}({', '.join(map(str, args))}) {PURE}")


def multiply(b: Builder, s: n.Subgroup, args: Sequence[Operand]) -> list[Operand]:
    type, count = s.results[0].type, len(s.results)
    right = (len(args) - count) // 3
    groups = _groups(count, 2 * right, right, count)
    constraints = [f"={_CONSTRAINTS[type]}"] * count + [_CONSTRAINTS[x.type] for x in args]
    assembly = f'asm "mma.sync.aligned.{s.form} {groups};", "{",".join(constraints)}"'
    return _call(b, type, count, f"{assembly}({', '.join(map(str, args))}) convergent {PURE}")


def spread(b: Builder, s: n.Load, place: str) -> list[Operand]:
    form = f"m8n8.x{s.width}{'.trans' * (s.spread is n.Spread.COLUMNS)}.shared.b16"
    assembly = f'"ldmatrix.sync.aligned.{form} {_groups(s.width)}, [${s.width}];"'
    call = f'asm sideeffect {assembly}, "{"=r," * s.width}l,~{{memory}}"({place})'
    return _call(b, Type.I32, s.width, f"{call} convergent nounwind")


def pairs(body: n.Body) -> dict[n.Statement, n.Compute]:
    """For the first of two like operations on halves in a row, the second."""
    found: dict[n.Statement, n.Compute] = {}
    taken = None
    for first, second in pairwise(body):
        if not (isinstance(first, n.Compute) and isinstance(second, n.Compute)) or first is taken:
            continue
        forms = {(s.op, s.result.type, s.precise) for s in (first, second)}
        halves = first.op in _PAIRED and first.result.type is Type.F16
        if halves and len(forms) == 1 and first.result not in second.args:
            found[first] = taken = second
    return found


def _groups(*sizes: int) -> str:
    places = (f"${at}" for at in range(sum(sizes)))
    return ", ".join("{" + ", ".join([next(places) for _ in range(size)]) + "}" for size in sizes)


def _call(b: Builder, type: Type, count: int, callee: str) -> list[Operand]:
    if count == 1:
        return [b.emit(type, 1, f"call {NAMES[type]} {callee}")]
    fields = f"{{{', '.join([NAMES[type]] * count)}}}"
    whole = b.assign(f"call {fields} {callee}")
    return [b.emit(type, 1, f"extractvalue {fields} {whole}, {at}") for at in range(count)]
