"""The IR's scalar types and operations, with their exact meaning.

Integers have no sign: an operation says how it reads them, and arithmetic wraps. No operation
traps. An "unspecified" result is any ordinary value of the type: never a crash, and never LLVM's
poison. Floats round to nearest even; denormals may be flushed, and NaN payloads are unspecified.
"""

from __future__ import annotations

from enum import Enum, StrEnum


class Type(Enum):
    """A scalar type. BOOL never appears in memory."""

    BOOL = "bool", 1
    I8 = "i8", 8
    I16 = "i16", 16
    I32 = "i32", 32
    I64 = "i64", 64
    F16 = "f16", 16
    F32 = "f32", 32
    F64 = "f64", 64

    def __init__(self, label: str, bits: int) -> None:
        self.label = label
        self.bits = bits
        self.size = bits // 8
        self.mask = (1 << bits) - 1
        self.is_int = label[0] == "i"
        self.is_float = label[0] == "f"

    __hash__ = object.__hash__  # Enum's own is written in Python, and slow.


class Op(StrEnum):
    """A pure function of its arguments, which may be evaluated for inactive lanes too.

    Arguments and result all have one type, unless a comment says otherwise.
    """

    # Integers.
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    UDIV = "udiv"  # All four are unspecified for a zero divisor; SDIV and SREM for MIN / -1 too.
    SDIV = "sdiv"  # Rounds toward zero.
    UREM = "urem"
    SREM = "srem"  # Has the sign of the dividend.
    UMIN = "umin"
    UMAX = "umax"
    SMIN = "smin"
    SMAX = "smax"
    SHL = "shl"  # The count of each shift is taken modulo the width.
    LSHR = "lshr"
    ASHR = "ashr"

    # I32 only.
    POPCOUNT = "popcount"
    CLZ = "clz"  # Leading zeros: 32 for 0.
    REVERSE = "reverse"  # Of the bits.
    UDOT = "udot"  # The dot product of two words' four bytes, plus a third argument.
    SDOT = "sdot"
    SUDOT = "sudot"  # The first one's bytes are signed.

    # Integers or BOOL.
    AND = "and"
    OR = "or"
    XOR = "xor"
    NOT = "not"

    # Floats of any width.
    FADD = "fadd"
    FSUB = "fsub"
    FMUL = "fmul"
    FDIV = "fdiv"  # Within 2.5 ULP for a divisor of magnitude 2^-126 to 2^126; x / 0 as in IEEE.
    FMA = "fma"  # a * b + c, fused or not.
    FNEG = "fneg"
    FABS = "fabs"
    FMIN = "fmin"  # Either argument if one is NaN, or if both are zeros.
    FMAX = "fmax"
    FLOOR = "floor"
    CEIL = "ceil"
    FTRUNC = "ftrunc"
    RINT = "rint"  # To the nearest whole number, ties to even.
    SQRT = "sqrt"  # Within 2 ULP. NaN below zero.
    RSQRT = "rsqrt"  # Within 2 ULP.

    # F32 only. Infinities, zeros and NaN as in IEEE: exp2(-inf) is 0, and log2(0) is -inf.
    EXP = "exp"  # Both within 3 + 2|x| ULP.
    EXP2 = "exp2"
    LOG = "log"  # Both within 3 ULP, or 2^-21 absolutely for x in [0.5, 2].
    LOG2 = "log2"
    SIN = "sin"  # Both within 2^-11 absolutely on [-pi, pi], and useful far beyond it.
    COS = "cos"

    # Comparisons give BOOL. These take integers, never BOOL.
    EQ = "eq"
    NE = "ne"
    ULT = "ult"
    ULE = "ule"
    SLT = "slt"
    SLE = "sle"
    # These take floats. With a NaN, FNE is true and the others are false.
    FEQ = "feq"
    FNE = "fne"
    FLT = "flt"
    FLE = "fle"

    # Only with `Hardware.slopes`. Both give their first argument.
    DETACH = "detach"  # It has no gradient.
    SLOPE = "slope"  # (value, x, slope): the value also changes with x, at that slope.

    SELECT = "select"  # (BOOL, if true, if false), of any type.

    # Conversions of one argument to the result's type. Neither is BOOL, and they differ.
    TRUNC = "trunc"  # To a narrower integer.
    ZEXT = "zext"  # To a wider integer.
    SEXT = "sext"
    FCONVERT = "fconvert"  # Between floats. Overflow gives infinity.
    UTOF = "utof"
    STOF = "stof"
    FTOU = "ftou"  # Both round toward zero, and are unspecified for NaN or out of range.
    FTOS = "ftos"
    BITCAST = "bitcast"  # Between an integer and the float of its width.


class AtomicOp(StrEnum):
    """What an `Atomic` does. Each takes one argument, except where noted.

    LOAD, STORE and EXCHANGE take any type of 16, 32 or 64 bits, FADD, FMIN and FMAX any float,
    and the others I32 or I64.
    """

    LOAD = "load"  # No argument.
    STORE = "store"  # No result.
    EXCHANGE = "exchange"
    COMPARE_EXCHANGE = "compare_exchange"  # (expected, new). It never fails spuriously.
    ADD = "add"
    AND = "and"
    OR = "or"
    XOR = "xor"
    UMIN = "umin"
    UMAX = "umax"
    SMIN = "smin"
    SMAX = "smax"
    FADD = "fadd"
    FMIN = "fmin"
    FMAX = "fmax"


class SubgroupOp(StrEnum):
    """What a `Subgroup` statement does. Only the active lanes of a subgroup take part.

    REDUCE and the scans take one I32, I64, F32 or F64 and combine it by ADD, MUL, UMIN, UMAX,
    SMIN, SMAX, AND, OR, XOR, FADD, FMUL, FMIN or FMAX, in any order; there FMIN and FMAX ignore
    a NaN unless all are NaN. A vote is a REDUCE of a BOOL by AND or OR, with no cluster.
    """

    BALLOT = "ballot"  # BOOL to four I32: bit n % 32 of result n // 32 is lane n, 0 if inactive.
    FIRST = "first"  # An I32, from the lowest active lane.
    SHUFFLE = "shuffle"  # (I32, I32 lane modulo the subgroup size). Unspecified if it is inactive.
    REDUCE = "reduce"  # Over the subgroup, or over the lane's cluster.
    INCLUSIVE = "inclusive"  # Over the lanes up to this one.
    EXCLUSIVE = "exclusive"  # Over the lanes below this one; `fold.identity` where there are none.
    MULTIPLY = "multiply"  # PTX's `mma`, of the whole subgroup: the registers of a, b and c.


class ImageOp(StrEnum):
    """What an `ImageAccess` does, by Vulkan's rules. A texel is four F32 or four I32."""

    LOAD = "load"  # The texel at I32 coordinates. Outside the image its colours are 0.
    STORE = "store"  # Likewise. Outside the image it does nothing.
    SAMPLE = "sample"  # A texel filtered at F32 coordinates, or with a reference, one F32.
    GATHER = "gather"  # One channel of each of the four texels that a linear filter would mix.
    SIZE = "size"  # An I32 for each axis of a level, and then the number of layers or cubes.
    LEVELS = "levels"


class Builtin(StrEnum):
    """An I32 that the consumer supplies.

    The subgroup size is the consumer's choice, a power of two from 1 to 128. An invocation is lane
    `LOCAL_INDEX % SUBGROUP_SIZE` of subgroup `LOCAL_INDEX // SUBGROUP_SIZE` of its workgroup, and
    the lanes that the last subgroup lacks are inactive. All other built-ins derive from these.
    """

    LOCAL_X = "local_x"
    LOCAL_Y = "local_y"
    LOCAL_Z = "local_z"
    LOCAL_INDEX = "local_index"  # x + size_x * (y + size_y * z)
    GROUP_X = "group_x"
    GROUP_Y = "group_y"
    GROUP_Z = "group_z"
    GROUPS_X = "groups_x"  # The number of workgroups.
    GROUPS_Y = "groups_y"
    GROUPS_Z = "groups_z"
    SUBGROUP_SIZE = "subgroup_size"


class Space(StrEnum):
    """Where a region lives. Only the first three are ever stored to."""

    BUFFER = "buffer"  # A bound view, of a storage or a uniform block.
    WORKGROUP = "workgroup"  # One copy for each workgroup.
    LOCAL = "local"  # One copy for each invocation.
    PUSH = "push"  # The push constants, from byte 0.
    CONSTANT = "constant"  # `Region.data`.


class Scope(StrEnum):
    """The invocations that an atomic or a barrier concerns."""

    SUBGROUP = "subgroup"
    WORKGROUP = "workgroup"
    DEVICE = "device"


class Order(StrEnum):
    """How an atomic orders other accesses, as in C++."""

    RELAXED = "relaxed"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQUIRE_RELEASE = "acquire_release"

    @property
    def acquires(self) -> bool:
        return self in (Order.ACQUIRE, Order.ACQUIRE_RELEASE)

    @property
    def releases(self) -> bool:
        return self in (Order.RELEASE, Order.ACQUIRE_RELEASE)


INTEGERS = {type.bits: type for type in Type if type.is_int}
FLOATS = {type.bits: type for type in Type if type.is_float}
LOCAL_IDS = (Builtin.LOCAL_X, Builtin.LOCAL_Y, Builtin.LOCAL_Z)
GROUP_IDS = (Builtin.GROUP_X, Builtin.GROUP_Y, Builtin.GROUP_Z)
GROUP_COUNTS = (Builtin.GROUPS_X, Builtin.GROUPS_Y, Builtin.GROUPS_Z)
COMPARISONS = frozenset(
    {Op.EQ, Op.NE, Op.ULT, Op.ULE, Op.SLT, Op.SLE, Op.FEQ, Op.FNE, Op.FLT, Op.FLE}
)
PACKED_DOTS = (Op.UDOT, Op.SDOT, Op.SUDOT)
SHARED = (Space.BUFFER, Space.WORKGROUP)
"""The spaces in which one invocation can see another's stores."""
WRITABLE = (Space.BUFFER, Space.WORKGROUP, Space.LOCAL)
