"""Subgroup instructions, from ballots, shuffles of 32 bits and reductions."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import (
    Expr,
    Vector,
    join_bits,
    split_bits,
    total,
    unwrap,
    wrap,
)
from scry._compiler.ir.fold import identity
from scry._compiler.ir.lowering.builtins import lane, lanes_below
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.instructions.adapters import vector, whole
from scry._compiler.ir.lowering.instructions.composites import pick
from scry._compiler.ir.lowering.instructions.integers import highest_bit, lowest_bit
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.operations import INTEGERS, Builtin, Op, SubgroupOp, Type
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import GroupOperation
from scry._compiler.spirv.names import Op as Spv

_KINDS = {
    GroupOperation.Reduce: SubgroupOp.REDUCE,
    GroupOperation.ClusteredReduce: SubgroupOp.REDUCE,
    GroupOperation.InclusiveScan: SubgroupOp.INCLUSIVE,
    GroupOperation.ExclusiveScan: SubgroupOp.EXCLUSIVE,
}
_COMBINERS = {
    Spv.GroupNonUniformIAdd: Op.ADD,
    Spv.GroupNonUniformIMul: Op.MUL,
    Spv.GroupNonUniformUMin: Op.UMIN,
    Spv.GroupNonUniformUMax: Op.UMAX,
    Spv.GroupNonUniformSMin: Op.SMIN,
    Spv.GroupNonUniformSMax: Op.SMAX,
    Spv.GroupNonUniformFAdd: Op.FADD,
    Spv.GroupNonUniformFMul: Op.FMUL,
    Spv.GroupNonUniformFMin: Op.FMIN,
    Spv.GroupNonUniformFMax: Op.FMAX,
    Spv.GroupNonUniformBitwiseAnd: Op.AND,
    Spv.GroupNonUniformBitwiseOr: Op.OR,
    Spv.GroupNonUniformBitwiseXor: Op.XOR,
    Spv.GroupNonUniformLogicalAnd: Op.AND,
    Spv.GroupNonUniformLogicalOr: Op.OR,
    Spv.GroupNonUniformLogicalXor: Op.XOR,
}


def _emit(op: SubgroupOp, *args: Expr, combine: Op | None = None, cluster: int = 0) -> Expr:
    b, result = args[0].b, n.Value(args[0].type)
    b.emit(n.Subgroup((result,), op, unwrap(args), combine, cluster, b.location))
    return Expr(b, result)


def _ballot(flags: Vector) -> Vector:
    b, results = flags[0].b, tuple(n.Value(Type.I32) for _ in range(4))
    b.emit(n.Subgroup(results, SubgroupOp.BALLOT, unwrap(flags), location=b.location))
    return wrap(b, results)


def _in_words(x: Expr, move: Callable[[Expr], Expr]) -> Expr:
    """Move a scalar of any type between lanes, 32 bits at a time."""
    if x.type is Type.BOOL:
        return move(Expr(x.b, x.b.from_bool(Type.I32, x.value))).op(Op.NE, 0)
    if x.type.bits == 64:
        bits = join_bits([move(word) for word in split_bits(x, Type.I32)])
    else:
        bits = move(x.as_int().resize(Type.I32)).resize(INTEGERS[x.type.bits])
    return bits.convert(Op.BITCAST, x.type)


def _first(values: Vector) -> Vector:
    return [_in_words(x, lambda word: _emit(SubgroupOp.FIRST, word)) for x in values]


def _shuffle(source_of: Callable[..., Expr]) -> Handler:
    """`source_of` takes this lane and the instruction's other operands."""

    def formula(values: Vector, *operands: Vector) -> Vector:
        source = source_of(lane(values[0].b), *(x[0].resize(Type.I32) for x in operands))
        return [_in_words(x, lambda word: _emit(SubgroupOp.SHUFFLE, word, source)) for x in values]

    return whole(formula)


def _rotation(own: Expr, delta: Expr, cluster: Expr | None = None) -> Expr:
    return own & ~(cluster - 1) | own + delta & cluster - 1 if cluster else own + delta


def _vote(op: Op) -> Callable[[Vector], Vector]:
    return lambda flags: [_emit(SubgroupOp.REDUCE, flags[0], combine=op)]


def _all_equal(values: Vector) -> Vector:
    pairs = zip(values, _first(values), strict=True)
    same = (~(x ^ y) if x.type is Type.BOOL else x.equals(y) for x, y in pairs)
    return _vote(Op.AND)([reduce(Expr.__and__, same)])


def _elect(c: Context, inst: Instruction) -> Scalars:
    own = lane(c.b)
    return (own.equals(_emit(SubgroupOp.FIRST, own)).value,)


def _quad_vote(op: Op) -> Handler:
    return whole(lambda flags: [_combine(flags[0], op, SubgroupOp.REDUCE, 4)])


def _bit(words: Vector, position: Expr) -> Vector:
    position = position.resize(Type.I32)
    return [(pick(words, position >> 5) >> position & 1).op(Op.NE, 0)]


def _within(words: Vector, count: Expr | None = None) -> Vector:
    """A ballot without the lanes from `count` on, or those that the subgroup lacks."""
    b = words[0].b
    masks = lanes_below(count or Expr(b, b.input(Builtin.SUBGROUP_SIZE)))
    return [word & mask for word, mask in zip(words, masks, strict=True)]


def _bit_count(c: Context, inst: Instruction) -> Scalars:
    own = lane(c.b)
    counts = {SubgroupOp.INCLUSIVE: own + 1, SubgroupOp.EXCLUSIVE: own}
    words = _within(vector(c, inst.args[1]), counts.get(_KINDS[inst.args[0]]))
    count = total(word.op(Op.POPCOUNT) for word in words)
    return (count.resize(c.shapes[inst.type].scalar).value,)


def _find(position_in: Callable[[Expr], Expr], order: range) -> Handler:
    """Of the words that have a bit set, the last in `order` decides."""

    def formula(ballot: Vector) -> Vector:
        words = _within(ballot)
        result = words[0].like(-1)
        for at in order:
            result = words[at].equals(0).select(result, position_in(words[at]) + 32 * at)
        return [result]

    return whole(formula)


def _combine(x: Expr, op: Op, kind: SubgroupOp, cluster: int) -> Expr:
    if x.type is Type.BOOL:
        word = Expr(x.b, x.b.from_bool(Type.I32, x.value))
        return _combine(word, op, kind, cluster).op(Op.NE, 0)
    if x.type.bits >= 32:
        return _emit(kind, x, combine=op, cluster=cluster)
    wide = x.resize(Type.F32 if x.type.is_float else Type.I32, signed=op in (Op.SMIN, Op.SMAX))
    result = _combine(wide, op, kind, cluster)
    if op in (Op.SMIN, Op.SMAX):  # Their identities don't survive truncation.
        result = result.op(op, identity(op, x.type).signed)
    return result.resize(x.type)


def _arithmetic(c: Context, inst: Instruction) -> Scalars:
    operation, value, *rest = inst.args
    if operation not in _KINDS:
        raise Lacking("partitioned subgroup operations")
    cluster = c.literal(rest[0]) if operation == GroupOperation.ClusteredReduce else 0
    op, kind = _COMBINERS[inst.op], _KINDS[operation]
    return unwrap(_combine(x, op, kind, cluster) for x in vector(c, value))


def _after_scope(handler: Handler) -> Handler:
    """Vulkan allows only the subgroup as the first operand."""
    return lambda c, inst: handler(c, inst._replace(args=inst.args[1:]))


_SCOPED: dict[int, Handler] = {
    **dict.fromkeys(_COMBINERS, _arithmetic),
    Spv.GroupNonUniformElect: _elect,
    Spv.GroupNonUniformAll: whole(_vote(Op.AND)),
    Spv.GroupNonUniformAny: whole(_vote(Op.OR)),
    Spv.GroupNonUniformAllEqual: whole(_all_equal),
    Spv.GroupNonUniformBroadcastFirst: whole(_first),
    Spv.GroupNonUniformBallot: whole(_ballot),
    Spv.GroupNonUniformInverseBallot: whole(lambda words: _bit(words, lane(words[0].b))),
    Spv.GroupNonUniformBallotBitExtract: whole(lambda words, index: _bit(words, index[0])),
    Spv.GroupNonUniformBallotBitCount: _bit_count,
    Spv.GroupNonUniformBallotFindLSB: _find(lowest_bit, range(3, -1, -1)),
    Spv.GroupNonUniformBallotFindMSB: _find(highest_bit, range(4)),
    Spv.GroupNonUniformBroadcast: _shuffle(lambda own, source: source),
    Spv.GroupNonUniformShuffle: _shuffle(lambda own, source: source),
    Spv.GroupNonUniformShuffleXor: _shuffle(Expr.__xor__),
    Spv.GroupNonUniformShuffleUp: _shuffle(Expr.__sub__),
    Spv.GroupNonUniformShuffleDown: _shuffle(Expr.__add__),
    Spv.GroupNonUniformRotateKHR: _shuffle(_rotation),
    Spv.GroupNonUniformQuadBroadcast: _shuffle(lambda own, index: own & ~3 | index & 3),
    Spv.GroupNonUniformQuadSwap: _shuffle(lambda own, direction: own ^ direction + 1),
}

HANDLERS: dict[int, Handler] = {
    **{op: _after_scope(handler) for op, handler in _SCOPED.items()},
    Spv.GroupNonUniformQuadAllKHR: _quad_vote(Op.AND),
    Spv.GroupNonUniformQuadAnyKHR: _quad_vote(Op.OR),
    Spv.SubgroupAllKHR: _SCOPED[Spv.GroupNonUniformAll],
    Spv.SubgroupAnyKHR: _SCOPED[Spv.GroupNonUniformAny],
    Spv.SubgroupAllEqualKHR: _SCOPED[Spv.GroupNonUniformAllEqual],
    Spv.SubgroupBallotKHR: _SCOPED[Spv.GroupNonUniformBallot],
    Spv.SubgroupFirstInvocationKHR: _SCOPED[Spv.GroupNonUniformBroadcastFirst],
    Spv.SubgroupReadInvocationKHR: _SCOPED[Spv.GroupNonUniformShuffle],
}
