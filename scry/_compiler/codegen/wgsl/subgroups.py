"""Operations across lanes. Those that WGSL lacks are a loop of shuffles."""

from __future__ import annotations

from scry._compiler.codegen.wgsl import scalars
from scry._compiler.codegen.wgsl.code import WgslCode
from scry._compiler.ir.fold import identity
from scry._compiler.ir.nodes import Subgroup
from scry._compiler.ir.operations import Op, SubgroupOp, Type

_SUMS = {Op.ADD: "Add", Op.FADD: "Add", Op.MUL: "Mul", Op.FMUL: "Mul"}
_REDUCTIONS = {
    **_SUMS,
    **dict.fromkeys((Op.UMIN, Op.SMIN, Op.FMIN), "Min"),
    **dict.fromkeys((Op.UMAX, Op.SMAX, Op.FMAX), "Max"),
    Op.AND: "And",
    Op.OR: "Or",
    Op.XOR: "Xor",
}
_NATIVE = {
    SubgroupOp.REDUCE: ("subgroup", _REDUCTIONS),
    SubgroupOp.INCLUSIVE: ("subgroupInclusive", _SUMS),
    SubgroupOp.EXCLUSIVE: ("subgroupExclusive", _SUMS),
}


def write(code: WgslCode, statement: Subgroup) -> None:
    op, args = statement.op, [code[arg] for arg in statement.args]
    if op is SubgroupOp.BALLOT:
        ballot = code.let(f"subgroupBallot({args[0]})")
        for result, word in zip(statement.results, "xyzw", strict=True):
            if result is not None:
                code.define(result, f"{ballot}.{word}")
        return
    if statement.combine is not None:
        value = _combine(code, statement, statement.combine)
    elif op is SubgroupOp.FIRST:
        value = f"subgroupBroadcastFirst({args[0]})"
    else:
        value = f"subgroupShuffle({args[0]}, {args[1]} & (subgroup_size - 1u))"
    code.define(statement.results[0], value)


def _combine(code: WgslCode, statement: Subgroup, combine: Op) -> str:
    value, type = code[statement.args[0]], statement.args[0].type
    if type is Type.BOOL:
        return f"subgroup{'All' if combine is Op.AND else 'Any'}({value})"
    prefix, names = _NATIVE[statement.op]
    if type.bits != 32 or statement.cluster or combine not in names:
        return _by_shuffles(code, statement, combine)
    if combine in (Op.SMIN, Op.SMAX):
        return f"bitcast<u32>({prefix}{names[combine]}({scalars.signed(value, type)}))"
    return f"{prefix}{names[combine]}({value})"


def _by_shuffles(code: WgslCode, statement: Subgroup, combine: Op) -> str:
    """Every active lane visits every active lane, so that no shuffle is in divergent code."""
    value, type, cluster = code[statement.args[0]], statement.args[0].type, statement.cluster
    lane = "(local_index & (subgroup_size - 1u))"
    counts = {
        SubgroupOp.REDUCE: f"other / {cluster}u == {lane} / {cluster}u" if cluster else "true",
        SubgroupOp.INCLUSIVE: f"(other <= {lane})",
        SubgroupOp.EXCLUSIVE: f"(other < {lane})",
    }[statement.op]
    total = code.variable(type, code[identity(combine, type)])
    active = code.let("subgroupBallot(true)")
    with code.block("for (var other = 0u; other < subgroup_size; other++)"):
        code.add(f"if (({active}[other / 32u] >> (other % 32u)) & 1u) == 0u {{ continue; }}")
        words = [code.let(f"subgroupShuffle({w}, other)") for w in scalars.to_words(value, type)]
        theirs = code.let(scalars.from_words(words, type))
        merged = scalars.operation(combine, (total, theirs), type, type)
        if combine in (Op.FMIN, Op.FMAX):
            merged = f"select({total}, {merged}, {theirs} == {theirs})"
        code.add(f"{total} = select({total}, {merged}, {counts});")
    return total
