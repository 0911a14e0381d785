"""Checks that a function keeps every rule in `nodes` and `operations`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import assert_never

from scry._compiler.ir import limits
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import (
    COMPARISONS,
    SHARED,
    WRITABLE,
    AtomicOp,
    ImageOp,
    Op,
    Scope,
    Space,
    SubgroupOp,
    Type,
)


class InvalidIR(ValueError):
    """A function breaks a rule of the IR."""


_INTS = frozenset(type for type in Type if type.is_int)
_FLOATS = frozenset(type for type in Type if type.is_float)
_WORDS = frozenset({Type.I32, Type.I64})


def _ops(names: str) -> list[Op]:
    return [Op(name) for name in names.split()]


# The number of arguments, and the types that they may have.
_SIGNATURES = {
    op: (count, types)
    for names, count, types in (
        ("add sub mul udiv sdiv urem srem umin umax smin smax shl lshr ashr", 2, _INTS),
        ("eq ne ult ule slt sle", 2, _INTS),
        ("popcount clz reverse", 1, {Type.I32}),
        ("udot sdot sudot", 3, {Type.I32}),
        ("and or xor", 2, _INTS | {Type.BOOL}),
        ("not", 1, _INTS | {Type.BOOL}),
        ("fadd fsub fmul fdiv fmin fmax feq fne flt fle", 2, _FLOATS),
        ("fma slope", 3, _FLOATS),
        ("fneg fabs floor ceil ftrunc rint sqrt rsqrt detach", 1, _FLOATS),
        ("exp exp2 log log2 sin cos", 1, {Type.F32}),
    )
    for op in _ops(names)
}
_CONVERSIONS: dict[Op, Callable[[Type, Type], bool]] = {
    Op.TRUNC: lambda old, new: old.is_int and new.is_int and new.bits < old.bits,
    Op.ZEXT: lambda old, new: old.is_int and new.is_int and new.bits > old.bits,
    Op.SEXT: lambda old, new: old.is_int and new.is_int and new.bits > old.bits,
    Op.FCONVERT: lambda old, new: old.is_float and new.is_float and new is not old,
    Op.UTOF: lambda old, new: old.is_int and new.is_float,
    Op.STOF: lambda old, new: old.is_int and new.is_float,
    Op.FTOU: lambda old, new: old.is_float and new.is_int,
    Op.FTOS: lambda old, new: old.is_float and new.is_int,
    Op.BITCAST: lambda old, new: old.bits == new.bits and new is not old,
}
_COMBINERS = {
    **dict.fromkeys(_ops("add mul umin umax smin smax and or xor"), _WORDS),
    **dict.fromkeys(_ops("fadd fmul fmin fmax"), _FLOATS - {Type.F16}),
}
_ATOMIC_TYPES = {
    **dict.fromkeys(AtomicOp, _WORDS),
    **dict.fromkeys((AtomicOp.FADD, AtomicOp.FMIN, AtomicOp.FMAX), _FLOATS),
    **dict.fromkeys(
        (AtomicOp.LOAD, AtomicOp.STORE, AtomicOp.EXCHANGE), _FLOATS | _INTS - {Type.I8}
    ),
}
_ATOMIC_ARGUMENTS = {AtomicOp.LOAD: 0, AtomicOp.COMPARE_EXCHANGE: 2}
_MOVES = {
    SubgroupOp.BALLOT: ((Type.BOOL,), (Type.I32,) * 4),
    SubgroupOp.FIRST: ((Type.I32,), (Type.I32,)),
    SubgroupOp.SHUFFLE: ((Type.I32, Type.I32), (Type.I32,)),
}


def verify(function: n.Function) -> None:
    """Raise `InvalidIR` at the first broken rule."""
    _Verifier(function).body(function.body, 0)


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise InvalidIR(rule)


def _types(values: Iterable[n.Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


class _Verifier:
    def __init__(self, function: n.Function) -> None:
        self.regions = set(function.regions)
        self.visible: set[n.Value] = set(function.inputs)
        self.defined = set(self.visible)
        self.labels: set[n.Label] = set()
        builtins = [value.builtin for value in function.inputs if isinstance(value, n.Input)]
        _require(len(set(builtins)) == len(builtins), "a built-in is listed twice")
        slots = [region.slot for region in function.regions if region.space is Space.BUFFER]
        _require(len(set(slots)) == len(slots), "a slot has two regions")
        for value in function.inputs:
            if isinstance(value, n.Length):
                _require(value.region in self.regions, "a region is not listed")
                _require(value.region.space is Space.BUFFER, "only a buffer has a length")
                _require(value.stride > 0, "a length has no stride")

    def body(self, body: n.Body, depth: int, loop: n.Loop | None = None) -> bool:
        """Whether lanes can reach its end."""
        _require(depth <= limits.MAX_NESTING, "bodies nest too deep")
        own = list(loop.params) if loop else []
        self.define(own)
        goes_on = True
        for statement in body:
            _require(goes_on, "a statement can't be reached")
            goes_on = self.statement(statement, depth + 1)
            results = n.results(statement)
            self.define(results)
            own += results
        if loop:
            self.use(loop.next)
        self.visible.difference_update(own)
        return goes_on

    def define(self, values: Iterable[n.Value]) -> None:
        for value in values:
            _require(type(value) is n.Value and value not in self.defined, "a value is redefined")
            self.defined.add(value)
            self.visible.add(value)

    def use(self, values: Iterable[n.Value]) -> None:
        for value in values:
            _require(isinstance(value, n.Const) or value in self.visible, "a value is out of scope")

    def statement(self, s: n.Statement, depth: int) -> bool:
        self.use(s.initial if isinstance(s, n.Loop) else n.operands(s))
        match s:
            case n.Compute():
                if not _is_well_typed(s):
                    raise InvalidIR(f"{s.op} has the wrong types")
            case n.Load():
                _require(set(_types(n.results(s))) <= {s.type}, "a load has the wrong type")
                self.access(s)
            case n.Store():
                _require(len(set(_types(s.values))) == 1, "a store mixes types")
                _require(s.address.region.space in WRITABLE, "a store is to read-only memory")
                self.access(s)
            case n.Atomic():
                _check_atomic(s)
                self.access(s)
            case n.Barrier():
                _require(s.execution is not Scope.DEVICE, "a barrier spans workgroups")
                _require((s.memory is None) == (not s.spaces), "a fence lacks a scope or a space")
            case n.Subgroup():
                _check_subgroup(s)
            case n.ImageAccess():
                _check_image(s)
            case n.Print():
                pass
            case n.If():
                _require(s.condition.type is Type.BOOL, "a condition is not a bool")
                return self.body(s.then, depth) | self.body(s.otherwise, depth)
            case n.Block():
                _require(s.label not in self.labels, "a label is reused")
                self.labels.add(s.label)
                falls_out = self.body(s.body, depth)
                _require(not (falls_out and s.label.results), "a block ends without its results")
                self.labels.remove(s.label)
            case n.Exit():
                _require(s.label in self.labels, "an exit is outside its block")
                _require(_types(s.values) == _types(s.label.results), "an exit has the wrong types")
                return False
            case n.Loop():
                same = _types(s.params) == _types(s.initial) == _types(s.next)
                _require(same, "a loop's values have the wrong types")
                _require(self.body(s.body, depth, s), "a loop never repeats")
                return False
            case _:
                assert_never(s)
        return True

    def access(self, s: n.Access) -> None:
        address, type, width = s.address, s.type, s.width
        region, align = address.region, address.align
        _require(region in self.regions, "a region is not listed")
        _require(type is not Type.BOOL and 1 <= width <= 4, "an access has the wrong shape")
        terms = [address.offset, *(index.stride for index in address.indices)]
        aligned = align in (1, 2, 4, 8, 16) and not any(term % align for term in terms)
        _require(aligned and align >= type.size, "an access is misaligned")
        end = address.offset + width * type.size
        for index in address.indices:
            _require(index.value.type is index.length.type is Type.I32, "an index is not an i32")
            if not isinstance(index.length, n.Const):
                _require(region.space is Space.BUFFER, "a length is not a constant")
                return
            _require(index.length.bits, "an array is empty")
            end += (index.length.bits - 1) * index.stride
        _require(address.offset >= 0 and end <= region.size, "an access can leave its region")


def _is_well_typed(s: n.Compute) -> bool:
    given, result = _types(s.args), s.result.type
    if s.op is Op.SELECT:
        return given == (Type.BOOL, result, result)
    if s.op in _CONVERSIONS:
        return len(given) == 1 and _CONVERSIONS[s.op](given[0], result)
    count, allowed = _SIGNATURES[s.op]
    if len(given) != count or given.count(given[0]) != count or given[0] not in allowed:
        return False
    return result is (Type.BOOL if s.op in COMPARISONS else given[0])


def _check_atomic(s: n.Atomic) -> None:
    _require(s.address.region.space in SHARED, "an atomic is on memory that isn't shared")
    given = _types(s.args) == (s.type,) * _ATOMIC_ARGUMENTS.get(s.op, 1)
    returned = s.result is None or (s.result.type is s.type and s.op is not AtomicOp.STORE)
    _require(given and returned and s.type in _ATOMIC_TYPES[s.op], "an atomic has the wrong types")


def _check_image(s: n.ImageAccess) -> None:
    texel = Type.F32 if s.image.type.sample_type == "f32" else Type.I32
    place = Type.F32 if s.op in (ImageOp.SAMPLE, ImageOp.GATHER) else Type.I32
    result = Type.I32 if s.op in (ImageOp.SIZE, ImageOp.LEVELS) else texel
    groups = ((*s.coordinates, s.level), place), (s.results, result), (s.offset, Type.I32)
    typed = all(value.type is type for values, type in groups for value in values if value)
    stored = _types(s.values) == (texel,) * (4 * (s.op is ImageOp.STORE))
    _require(typed and stored, f"an image's {s.op} has the wrong types")


def _check_subgroup(s: n.Subgroup) -> None:
    given, returned = _types(s.args), _types(s.results)
    rule = f"subgroup {s.op} has the wrong types"
    if s.op is SubgroupOp.MULTIPLY:
        _require(s.form and given[-len(returned) :] == returned, rule)
        return
    if s.op in _MOVES:
        _require((given, returned) == _MOVES[s.op], rule)
        return
    whole = s.op is SubgroupOp.REDUCE and not s.cluster
    vote = whole and given == (Type.BOOL,) and s.combine in (Op.AND, Op.OR)
    allowed = _COMBINERS.get(s.combine, ()) if s.combine else ()
    _require(given == returned and len(given) == 1 and (vote or given[0] in allowed), rule)
    clustered = s.op is SubgroupOp.REDUCE and s.cluster.bit_count() == 1
    _require(clustered or not s.cluster, "a cluster is not a power of two in a reduction")
