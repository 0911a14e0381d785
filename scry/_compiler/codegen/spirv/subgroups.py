"""Operations across the lanes of a subgroup."""

from __future__ import annotations

from collections.abc import Sequence
from typing import assert_never

from scry._compiler.codegen.spirv.code import Code, Operand
from scry._compiler.codegen.spirv.scalars import apply
from scry._compiler.ir.nodes import Subgroup
from scry._compiler.ir.operations import Op, SubgroupOp, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.names import Capability, GroupOperation

_COMBINERS: dict[Op | None, int] = {
    Op.ADD: spv.Op.GroupNonUniformIAdd,
    Op.MUL: spv.Op.GroupNonUniformIMul,
    Op.UMIN: spv.Op.GroupNonUniformUMin,
    Op.UMAX: spv.Op.GroupNonUniformUMax,
    Op.SMIN: spv.Op.GroupNonUniformSMin,
    Op.SMAX: spv.Op.GroupNonUniformSMax,
    Op.AND: spv.Op.GroupNonUniformBitwiseAnd,
    Op.OR: spv.Op.GroupNonUniformBitwiseOr,
    Op.XOR: spv.Op.GroupNonUniformBitwiseXor,
    Op.FADD: spv.Op.GroupNonUniformFAdd,
    Op.FMUL: spv.Op.GroupNonUniformFMul,
    Op.FMIN: spv.Op.GroupNonUniformFMin,
    Op.FMAX: spv.Op.GroupNonUniformFMax,
}
_VOTES: dict[Op | None, int] = {
    Op.AND: spv.Op.GroupNonUniformAll,
    Op.OR: spv.Op.GroupNonUniformAny,
}


def subgroup(code: Code, s: Subgroup, args: Sequence[Operand]) -> list[Operand]:
    x = args[0]
    match s.op:
        case SubgroupOp.BALLOT:
            code.capabilities.add(Capability.GroupNonUniformBallot)
            words = code.type(Type.I32, 4)
            ballot = code.emit(spv.Op.GroupNonUniformBallot, words, _scope(code), x.id)
            return code.components(ballot, Type.I32, 4)
        case SubgroupOp.FIRST:
            op = spv.Op.GroupNonUniformBroadcastFirst
            return [_across(code, Capability.GroupNonUniformBallot, op, x.type, x.id)]
        case SubgroupOp.SHUFFLE:
            return [_shuffle(code, spv.Op.GroupNonUniformShuffle, x, args[1])]
        case SubgroupOp.REDUCE if x.type is Type.BOOL:
            return [_across(code, Capability.GroupNonUniformVote, _VOTES[s.combine], x.type, x.id)]
        case SubgroupOp.REDUCE:
            return [_clusters(code, s, x) if s.cluster else _combine(code, s, x)]
        case SubgroupOp.INCLUSIVE:
            return [_combine(code, s, x, GroupOperation.InclusiveScan)]
        case SubgroupOp.EXCLUSIVE:
            return [_combine(code, s, x, GroupOperation.ExclusiveScan)]
        case SubgroupOp.MULTIPLY:
            raise ValueError("only PTX is given tensor cores")
        case _:
            assert_never(s.op)


def built_in(code: Code, which: int) -> Operand:
    code.capabilities.add(Capability.GroupNonUniform)
    return code.built_in(which)


def elect(code: Code) -> Operand:
    return _across(code, Capability.GroupNonUniform, spv.Op.GroupNonUniformElect, Type.BOOL)


def shuffle_xor(code: Code, x: Operand, mask: Operand) -> Operand:
    return _shuffle(code, spv.Op.GroupNonUniformShuffleXor, x, mask)


def _shuffle(code: Code, op: int, x: Operand, lane: Operand) -> Operand:
    last = apply(code, Op.SUB, built_in(code, spv.BuiltIn.SubgroupSize), code.word(1))
    within = apply(code, Op.AND, lane, last)
    return _across(code, Capability.GroupNonUniformShuffle, op, x.type, x.id, within.id)


def _combine(code: Code, s: Subgroup, x: Operand, kind: int = GroupOperation.Reduce) -> Operand:
    op = _COMBINERS[s.combine]
    return _across(code, Capability.GroupNonUniformArithmetic, op, x.type, kind, x.id)


def _clusters(code: Code, s: Subgroup, x: Operand) -> Operand:
    """A cluster larger than the subgroup is undefined. The driver settles this branch itself."""
    result, cluster = code.variable(code.type(x.type)), code.word(s.cluster)
    fits = apply(code, Op.ULE, cluster, built_in(code, spv.BuiltIn.SubgroupSize))
    part, whole, merge = code.label(), code.label(), code.label()
    code.effect(spv.Op.SelectionMerge, merge, spv.SelectionControl.None_)
    code.end(spv.Op.BranchConditional, fits.id, part, whole)
    code.begin(part)
    op, args = _COMBINERS[s.combine], (GroupOperation.ClusteredReduce, x.id, cluster.id)
    clustered = _across(code, Capability.GroupNonUniformClustered, op, x.type, *args)
    code.effect(spv.Op.Store, result, clustered.id)
    code.end(spv.Op.Branch, merge)
    code.begin(whole)
    code.effect(spv.Op.Store, result, _combine(code, s, x).id)
    code.begin(merge)
    return code.scalar(spv.Op.Load, x.type, result)


def _across(code: Code, capability: int, op: int, type: Type, *args: int) -> Operand:
    code.capabilities.add(capability)
    return code.scalar(op, type, _scope(code), *args)


def _scope(code: Code) -> int:
    return code.word(spv.Scope.Subgroup).id
