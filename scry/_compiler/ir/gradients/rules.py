"""What each operation passes back to its operands. A gradient has at least 32 bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.lowering.builtins import lane
from scry._compiler.ir.operations import Builtin, Op, SubgroupOp, Type
from scry.errors import UnsupportedError

_LN2 = math.log(2)
_BITS = "this works on the bits of a float, which have no derivative. Use frexp and ldexp"

# Each takes the result's gradient, the result and the operands.
_Rule = Callable[..., Sequence[Expr]]
_MOVES: dict[Op, _Rule] = {
    Op.FADD: lambda g, r, x, y: (g, g),
    Op.FSUB: lambda g, r, x, y: (g, -g),
    Op.FNEG: lambda g, r, x: (-g,),
    Op.FCONVERT: lambda g, r, x: (g.resize(x.type),),
    Op.BITCAST: lambda g, r, x: (g,),
    Op.FABS: lambda g, r, x: ((x < 0).select(-g, (x > 0).select(g, 0)),),
    Op.SELECT: lambda g, r, test, x, y: _shared(g, test),
    Op.FMIN: lambda g, r, x, y: _shared(g, r.equals(x)),
    Op.FMAX: lambda g, r, x, y: _shared(g, r.equals(x)),
}
_PRODUCTS: dict[Op, _Rule] = {
    Op.FMUL: lambda g, r, x, y: (g * y, g * x),
    Op.FMA: lambda g, r, x, y, z: (g * y, g * x, g),
    Op.FDIV: lambda g, r, x, y: (g / y, -(g / y * r)),
    Op.SQRT: lambda g, r, x: (g * 0.5 / r,),
    Op.RSQRT: lambda g, r, x: (g * -0.5 * (r * r * r),),
    Op.EXP: lambda g, r, x: (g * r,),
    Op.EXP2: lambda g, r, x: (g * r * _LN2,),
    Op.LOG: lambda g, r, x: (g / x,),
    Op.LOG2: lambda g, r, x: (g / (x * _LN2),),
    Op.SIN: lambda g, r, x: (g * x.op(Op.COS),),
    Op.COS: lambda g, r, x: (-(g * x.op(Op.SIN)),),
    Op.SLOPE: lambda g, r, value, x, slope: (g, g * slope),
}


def refusal(s: n.Statement, reason: str) -> UnsupportedError:
    place = f"{s.location.file}:{s.location.line}: " if s.location else ""
    return UnsupportedError(f"{place}there is no gradient, since {reason}.")


def gradient_type(type: Type) -> Type:
    """An integer that has a gradient is carrying a float's bits."""
    return Type.F64 if type.bits == 64 else Type.F32


def of_compute(s: n.Compute, g: Expr, values: Sequence[Expr], *, used: bool) -> Sequence[Expr]:
    """One for each of `activity.sources`. `values` are the result and then the operands."""
    wide = [x.resize(Type.F32) if x.type is Type.F16 else x for x in values]
    if s.op in _MOVES:
        return _MOVES[s.op](g, *wide)
    if s.op not in _PRODUCTS:
        raise refusal(s, _BITS)
    if s.op is Op.FMUL and s.args[0] is s.args[1]:
        parts: Sequence[Expr] = (g + g) * wide[1], g.like(0)
    else:
        parts = _PRODUCTS[s.op](g, *wide)
    if used or any(isinstance(x, n.Const) and math.isfinite(x.number) for x in _factors(s)):
        return parts
    return [part if part is g else g.op(Op.FNE, 0).select(part, 0) for part in parts]


def _factors(s: n.Compute) -> tuple[n.Value, ...]:
    return s.args[:2] if s.op in (Op.FMUL, Op.FMA) else ()


def _shared(g: Expr, first: Expr) -> tuple[Expr, Expr]:
    return first.select(g, 0), first.select(g.like(0), g)


def of_subgroup(w: Writer, s: n.Subgroup, g: Expr, result: Expr, args: Sequence[Expr]) -> Expr:
    """For the first operand. The same lanes are active as were."""
    if s.op is SubgroupOp.SHUFFLE:
        size = w.input(Builtin.SUBGROUP_SIZE)
        w[s] = g.like(0)
        with w.counting(size, [s]) as source:
            taken = w.combine(Op.FADD, (args[1] & size - 1).equals(source).select(g, 0))
            w[s] = lane(w.b).equals(source).select(taken, w[s])
        return w[s]
    total = w.combine(Op.FADD, g, cluster=s.cluster)
    if s.op is SubgroupOp.FIRST:
        return lane(w.b).equals(w.combine(Op.UMIN, lane(w.b))).select(total, 0)
    if s.combine is Op.FADD:
        if s.op is SubgroupOp.REDUCE:
            return total
        other = SubgroupOp.INCLUSIVE if s.op is SubgroupOp.EXCLUSIVE else SubgroupOp.EXCLUSIVE
        return total - w.combine(Op.FADD, g, other)
    if s.op is SubgroupOp.REDUCE and s.combine in (Op.FMIN, Op.FMAX):
        wins = args[0].equals(result)
        ties = w.combine(Op.FADD, wins.select(g.like(1), 0), cluster=s.cluster)
        return wins.select(total / ties, 0)
    raise refusal(s, "across a subgroup only sums, extremes and exchanges have one")
