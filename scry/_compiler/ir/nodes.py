"""The IR: one function of scalar, single-assignment values under structured control flow.

**Scope.** A value is defined once, and is visible to the later statements of the same body and to
the bodies nested in them. It leaves a body only as an `Exit`'s value or a `Loop`'s next value. So
a SIMD consumer may compute every lane of a value, and needs a mask only there and for effects.
`Const`, `Input` and `Length` have no defining statement, and are visible everywhere.

**Lanes.** A statement is run together by the invocations that are active at it. They part at an
`If` or an `Exit`, and meet again at the end of that `If` or of that exit's `Block`. Those that are
still in a `Loop` begin each iteration together.

Nodes compare and hash by identity, except for `Const` and `Location`.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypeAlias, assert_never

from scry._compiler.ir.operations import (
    AtomicOp,
    Builtin,
    ImageOp,
    Op,
    Order,
    Scope,
    Space,
    SubgroupOp,
    Type,
)
from scry._compiler.spirv.images import ImageType

FLOAT_FORMATS = {Type.F16: "<e", Type.F32: "<f", Type.F64: "<d"}


class Location(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True, slots=True, eq=False)
class Region:
    """A range of memory, which is little-endian. Only BUFFER regions can overlap each other."""

    space: Space
    name: str
    size: int
    """In bytes. For a BUFFER, the part before the runtime array; the view has its own size."""
    slot: int = -1
    """For a BUFFER, its index in the `slots` given to `lower`. A slot has at most one region."""
    data: bytes = b""
    """For a CONSTANT, all its bytes."""
    zeroed: bool = False
    """Whether a WORKGROUP region starts as zeros. Otherwise it, like LOCAL, starts unspecified."""


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """A scalar for each invocation. One of exactly this class is defined by a statement."""

    type: Type


@dataclass(frozen=True, slots=True)
class Const(Value):
    bits: int
    """The bit pattern, never negative, of a float too."""

    @property
    def signed(self) -> int:
        return self.bits - (self.bits >> self.type.bits - 1 << self.type.bits)

    @property
    def number(self) -> int | float:
        """The value of a float, or else the bits."""
        if not self.type.is_float:
            return self.bits
        raw = self.bits.to_bytes(self.type.size, "little")
        return float(struct.unpack(FLOAT_FORMATS[self.type], raw)[0])


@dataclass(frozen=True, slots=True, eq=False)
class Input(Value):
    builtin: Builtin


@dataclass(frozen=True, slots=True, eq=False)
class Length(Value):
    """An I32 that depends only on the size of a bound view, so the host may work it out."""

    region: Region
    offset: int
    """May be negative: the last element needs no padding after it."""
    stride: int

    def of(self, view_size: int) -> int:
        return min(max(view_size - self.offset, 0) // self.stride, 0xFFFFFFFF)


@dataclass(frozen=True, slots=True, eq=False)
class Index:
    """One subscript of an address. `value` and `length` are I32, and are read as unsigned."""

    value: Value
    stride: int
    """In bytes. 0 marks a mere check, of index 0, that the view is long enough for the access."""
    length: Value
    """The same for all invocations: a `Const`, a `Length`, an image's width, the size of the
    buffer of a reference in the push constants, or made of those."""
    signed: bool = False
    """For messages only: whether the shader's index was of a signed type."""
    nearby: bool = False
    """A hint, for elements that are accessed whole: consecutive invocations' values are close."""


@dataclass(frozen=True, slots=True, eq=False)
class Address:
    """Byte `offset + sum(value * stride)` of a region, summed without wrapping (so in 64 bits).

    **Bounds.** An access is in bounds exactly when `value < length` for each of `indices`, and then
    all its bytes lie in the region or view: a consumer checks nothing else. Out of bounds, in a
    BUFFER a load or an atomic gives zeros and nothing is written. In the other spaces the consumer
    may do the same, or clamp each index to `length - 1`: there each length is a `Const` above 0.
    """

    region: Region
    offset: int
    indices: tuple[Index, ...]
    align: int
    """A power of two, from the scalar's size to 16, that divides the sum. The alignment of the
    region's own start is the consumer's affair."""
    name: str
    """For messages, as in `tile[][3].x`: each of `indices` with a stride has one `[]`, in order."""


@dataclass(frozen=True, slots=True, eq=False)
class Compute:
    result: Value
    op: Op
    args: tuple[Value, ...]
    precise: bool = False
    """NoContraction: it must not be fused with another operation, nor reassociated."""
    location: Location | None = None


class Spread(StrEnum):
    """PTX's `ldmatrix`: each lane names 16 bytes, and eight lanes' are a block of 8 × 8 halves.

    A lane's n-th result is a pair from one row of the n-th block, or from one column.
    """

    ROWS = "rows"
    COLUMNS = "columns"


@dataclass(frozen=True, slots=True, eq=False)
class Load:
    """Read one to four adjacent scalars of `type`. A result that nothing uses is None."""

    results: tuple[Value | None, ...]
    type: Type
    address: Address
    volatile: bool = False
    """Volatile or coherent: it must really be done, each time, past any incoherent cache."""
    location: Location | None = None
    spread: Spread | None = None

    @property
    def width(self) -> int:
        return len(self.results)


@dataclass(frozen=True, slots=True, eq=False)
class Store:
    """Write one to four adjacent scalars of one type. Of lanes that collide, any one wins."""

    address: Address
    values: tuple[Value, ...]
    volatile: bool = False
    location: Location | None = None

    @property
    def type(self) -> Type:
        return self.values[0].type

    @property
    def width(self) -> int:
        return len(self.values)


@dataclass(frozen=True, slots=True, eq=False)
class Atomic:
    """An indivisible access to a BUFFER or WORKGROUP region. Lanes go in any order."""

    result: Value | None
    """What the memory held before. None if nothing uses it."""
    op: AtomicOp
    type: Type
    address: Address
    args: tuple[Value, ...]
    scope: Scope = Scope.DEVICE
    order: Order = Order.RELAXED
    location: Location | None = None

    @property
    def width(self) -> int:
        return 1


@dataclass(frozen=True, slots=True, eq=False)
class Barrier:
    """A control barrier, a memory fence (acquire and release), or both."""

    execution: Scope | None
    """WORKGROUP or SUBGROUP: wait for all of it. None for a fence alone.

    A shader is at fault if only part of a workgroup arrives, but it must not hang if the rest have
    ended. A SUBGROUP barrier waits for the active lanes only.
    """
    memory: Scope | None
    """For whom accesses are ordered. None exactly when `spaces` is empty."""
    spaces: frozenset[Space]
    """Which accesses are ordered: BUFFER, WORKGROUP, both or neither."""
    location: Location | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Subgroup:
    results: tuple[Value, ...]
    """Four for BALLOT, two or four for MULTIPLY, otherwise one."""
    op: SubgroupOp
    args: tuple[Value, ...]
    combine: Op | None = None
    """For REDUCE and the scans."""
    cluster: int = 0
    """For REDUCE, a power of two; 0, or more than the subgroup size, is the whole subgroup."""
    location: Location | None = None
    form: str = ""
    """For MULTIPLY, its shape and types, as PTX spells them."""


@dataclass(frozen=True, slots=True, eq=False)
class Print:
    """`debugPrintfEXT`. Each argument is a scalar's one value, or a vector's components."""

    format: str
    args: tuple[tuple[Value, ...], ...]
    location: Location | None = None
    finding: str = ""
    """The kind of a `SanitizerError`, if it reports one, or "step" in a trace."""


class Image(NamedTuple):
    name: str
    slot: int
    type: ImageType
    storage: bool
    """Whether it is declared as a storage image, and not as one to sample."""


@dataclass(frozen=True, slots=True, eq=False)
class ImageAccess:
    """Work for a device's texture unit. `emulation` puts other statements in its place."""

    results: tuple[Value, ...]
    op: ImageOp
    image: Image
    coordinates: tuple[Value, ...] = ()
    """The last is the layer, if the image has layers. A cube is sampled by a direction."""
    level: Value | None = None
    """An F32 for SAMPLE, which has this or `gradients`. Otherwise an I32, or None for the first."""
    values: tuple[Value, ...] = ()
    """For STORE, the texel."""
    volatile: bool = False
    # The rest are for SAMPLE and GATHER.
    sampler: int = -1
    """Its slot, which for a combined image is the image's."""
    texture: Value | None = None
    """In place of both slots: the I64 handle of a CUDA texture object."""
    gradients: tuple[tuple[Value, ...], ...] = ()
    least: Value | None = None
    """The least level that the gradients may choose."""
    offset: tuple[Value, ...] = ()
    """In texels."""
    reference: Value | None = None
    """What the sampler compares each depth with."""
    component: int = 0
    """The channel to gather."""
    location: Location | None = None


@dataclass(frozen=True, slots=True, eq=False)
class If:
    """Lanes that reach the end of either body go on after it. Either may be empty."""

    condition: Value
    then: Body
    otherwise: Body = ()
    location: Location | None = None


@dataclass(slots=True, eq=False)
class Label:
    """Names a `Block`. Not frozen, since a block's results are known only after its exits."""

    results: tuple[Value, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """Run `body` once. It defines `label.results`, for the statements after it.

    Lanes leave by an `Exit`. Only where there are no results may they also reach the body's end.
    """

    label: Label
    body: Body
    location: Location | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Exit:
    """Leave the enclosing block with this label, however deep, giving one value for each result.

    It is the last statement of its body. `break`, `continue` and `return` are all exits.
    """

    label: Label
    values: tuple[Value, ...] = ()
    location: Location | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Loop:
    """Repeat `body` for ever: lanes leave only by an `Exit`, so it is the last of its own body.

    `params` are visible in the body. They start as `initial`, and at the body's end they all become
    `next` at once; `next` is read in the scope of that end, and may name other params.
    """

    params: tuple[Value, ...]
    initial: tuple[Value, ...]
    body: Body
    next: tuple[Value, ...]
    unroll: bool | None = None
    """The shader's hint: `[[unroll]]`, `[[dont_unroll]]` or neither."""
    location: Location | None = None


Access: TypeAlias = Load | Store | Atomic
"""Each has an `address`, and covers `width` scalars of `type` there."""
Leaf: TypeAlias = Compute | Access | Barrier | Subgroup | Print | ImageAccess
"""A statement after which all its lanes go on to the next."""
Control: TypeAlias = If | Block | Exit | Loop
Statement: TypeAlias = Leaf | Control
Body: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """A whole kernel. An invocation ends at the end of `body`.

    Bodies nest at most `limits.MAX_NESTING` deep.
    """

    name: str
    workgroup_size: tuple[int, int, int]
    regions: tuple[Region, ...]
    """Those that the body or a `Length` uses. A slot may have none."""
    inputs: tuple[Input | Length, ...]
    """Those that the body uses, each once."""
    body: Body


def bodies(statement: Statement) -> tuple[Body, ...]:
    """The bodies directly inside a statement."""
    match statement:
        case Compute() | Load() | Store() | Exit() | Atomic() | Barrier() | Subgroup() | Print():
            return ()
        case ImageAccess():
            return ()
        case If():
            return statement.then, statement.otherwise
        case Block() | Loop():
            return (statement.body,)
        case _:
            assert_never(statement)


def walk(body: Body) -> Iterator[Statement]:
    """Every statement, nested ones too, in the order of the text."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        for inner in reversed(bodies(statement)):
            pending += reversed(inner)


def operands(statement: Statement) -> tuple[Value, ...]:
    """The values that a statement itself reads, its address's too."""
    match statement:
        case Compute() | Subgroup():
            return statement.args
        case Load():
            return _subscripts(statement.address)
        case Store():
            return _subscripts(statement.address) + statement.values
        case Atomic():
            return _subscripts(statement.address) + statement.args
        case If():
            return (statement.condition,)
        case Exit():
            return statement.values
        case Loop():
            return statement.initial + statement.next
        case Print():
            return tuple(value for arg in statement.args for value in arg)
        case ImageAccess():
            s = statement
            single = filter(None, (s.level, s.least, s.reference, s.texture))
            return (*s.coordinates, *single, *sum(s.gradients, ()), *s.offset, *s.values)
        case Block() | Barrier():
            return ()
        case _:
            assert_never(statement)


def results(statement: Statement) -> tuple[Value, ...]:
    """The values that a statement defines for the statements after it."""
    match statement:
        case Compute() | Atomic():
            return (statement.result,) if statement.result else ()
        case Load() | Subgroup() | ImageAccess():
            return tuple(value for value in statement.results if value)
        case Block():
            return statement.label.results
        case Store() | If() | Exit() | Loop() | Barrier() | Print():
            return ()
        case _:
            assert_never(statement)


def _subscripts(address: Address) -> tuple[Value, ...]:
    return tuple(value for index in address.indices for value in (index.value, index.length))
