"""`elementwise`: one fused kernel from an expression."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations, groupby
from math import prod
from typing import Any, NamedTuple, overload

import numpy as np

from scry import ArgumentError, Buffer, Kernel
from scry.ops import _common, _numbers
from scry.ops._common import Shape
from scry.ops._expression import Term, Translator, parse
from scry.ops._numbers import BOOL, UINT32, Number, number_of
from scry.ops._operands import Declarations, Kind, gather
from scry.ops._planned import planned
from scry.ops._tuning import tuning_for

Outs = Sequence[Buffer[Any] | None]

_PIECE_MULTIPLE = 1024  # Elements: it keeps each piece of a split buffer aligned.


class _Launch(NamedTuple):
    kernel: Kernel
    first: int
    end: int
    numbers: dict[str, int]
    """The parameters that broadcasting needs."""


class _Plan(NamedTuple):
    results: tuple[Number, ...]
    launches: tuple[_Launch, ...]
    keywords: tuple[str | None, ...]
    """What each operand is called in the shader. None if it is a result's own buffer."""


@overload
def elementwise(
    expression: str, /, *, out: Buffer[Any] | None = None, **operands: object
) -> Buffer[Any] | Any: ...
@overload
def elementwise(
    expression: str, /, *, out: Outs, **operands: object
) -> tuple[Buffer[Any], ...]: ...
@planned(numbers_for="elementwise")
def elementwise(expression: str, /, *, out: Any = None, **operands: object) -> Any:
    """Evaluate a Python expression for each element, in one kernel.

    `elementwise("a * x + y", a=2.0, x=x, y=y)`. Buffers broadcast as in NumPy. A tuple of
    expressions gives a tuple of buffers.
    """
    if not isinstance(expression, str):
        raise ArgumentError(
            f"ops.elementwise: the expression is a str, not {type(expression).__name__}."
        )
    parsed = parse("elementwise", expression)
    if not isinstance(parsed.tree, ast.Tuple):
        return _evaluate("elementwise", expression, operands, [out])[0]
    count = len(parsed.results)
    if not count or not (out is None or (isinstance(out, tuple | list) and len(out) == count)):
        raise ArgumentError(
            f"ops.elementwise: {expression!r} has {count} results. It needs one or more, and out "
            "is a tuple of as many."
        )
    return tuple(_evaluate("elementwise", expression, operands, out or [None] * count))


@planned(numbers_for="elementwise")
def evaluate(
    op: str, expression: str, /, *, out: Buffer[Any] | None, **operands: object
) -> Buffer[Any]:
    """`elementwise` for another built-in, which errors then name."""
    return _evaluate(op, expression, operands, [out])[0]


def _evaluate(
    op: str, expression: str, operands: Mapping[str, object], outs: Outs
) -> list[Buffer[Any]]:
    for out in outs:
        if not isinstance(out, Buffer | None):
            raise ArgumentError(f"ops.{op}: out must be a Buffer, not {type(out).__name__}.")
    given = [out for out in outs if out is not None]
    device = _common.device_of(op, *given, *operands.values())
    kinds, values, wide = gather(op, parse(op, expression), operands, device, *given)
    shape = _broadcast(op, kinds, given[0].shape if given else None)
    size, most = prod(shape), _common.most_elements(device, 8 if wide else 4)
    wanted = tuple(None if out is None else number_of(out.dtype) for out in outs)
    places = {id(out): at for at, out in enumerate(outs) if out is not None}
    in_place = tuple(places.get(id(value)) for value in values)
    plan = _plan(
        op, expression, kinds, in_place, shape, wanted, wide, tuning_for(device).elementwise
    )

    for out, result in zip(outs, plan.results, strict=True):
        if out is not None:
            _common.check_out(op, out, shape, result.dtype)
    if any(first.overlaps(second) for first, second in combinations(given, 2)):
        raise ArgumentError(f"ops.{op}: the buffers in out overlap each other.")
    read = [
        v for v, at in zip(values, in_place, strict=True) if isinstance(v, Buffer) and at is None
    ]
    if any(value.overlaps(out) for value in read for out in given):
        apart = [None if out is None else device.empty(shape, out.dtype) for out in outs]
        results = _evaluate(op, expression, operands, apart)
        for out, result_buffer in zip(outs, results, strict=True):
            if out is not None:
                out.copy_from(result_buffer)
        return [new if out is None else out for out, new in zip(outs, results, strict=True)]
    pairs = zip(outs, plan.results, strict=True)
    targets = [device.empty(shape, result.dtype) if out is None else out for out, result in pairs]
    if size > most:
        _split(op, expression, dict(zip(operands, values, strict=True)), targets, shape, most)
        return targets
    bound = (_numbers.stored(v) if isinstance(v, Buffer) else v for v in values)
    named = {key: value for key, value in zip(plan.keywords, bound, strict=True) if key}
    for kernel, first, end, numbers in plan.launches:
        buffers = map(_numbers.stored, targets)
        kernel.dispatch(end - first, *buffers, first=first, end=end, **numbers, **named)
    return targets


def _split(
    op: str,
    expression: str,
    operands: dict[str, Any],
    outs: Sequence[Buffer[Any]],
    shape: Shape,
    most: int,
) -> None:
    """Evaluate results that no binding can hold, by ranges of their first axis."""
    device = outs[0].device
    buffers = {name: v for name, v in operands.items() if isinstance(v, Buffer) and v.size > 1}
    if all(buffer.size == prod(shape) for buffer in buffers.values()):
        shape = (prod(shape),)
        shaped = {name: buffer.reshape(shape) for name, buffer in buffers.items()}
    else:
        shaped = {n: b.reshape((1,) * (len(shape) - b.ndim) + b.shape) for n, b in buffers.items()}
    wholes, rows = [out.reshape(shape) for out in outs], most // prod(shape[1:])
    rows = rows - rows % _PIECE_MULTIPLE or rows
    if rows % _PIECE_MULTIPLE or not rows:
        # A later piece may need scratch copies. With no room for those, none is to be written.
        cut = [view for view in (*wholes, *shaped.values()) if len(view) > 1]
        sizes = [min(v.size // len(v) * (rows or 1), most) * v.dtype.itemsize for v in cut]
        alignment = device.info.limits.storage_alignment
        scratch = [device.empty(size, np.uint8) for size in sizes if size % alignment]
        del scratch
    ones = {n: v.reshape(()) for n, v in operands.items() if isinstance(v, Buffer) and v.size == 1}
    for start in range(0, shape[0], rows or 1):
        piece = slice(start, start + rows) if rows else start
        targets = {id(out): whole[piece] for out, whole in zip(outs, wholes, strict=True)}
        pieces = {
            name: targets.get(id(buffers[name])) or view[piece if len(view) > 1 else 0]
            for name, view in shaped.items()
        }
        _evaluate(op, expression, {**operands, **ones, **pieces}, list(targets.values()))


@lru_cache(maxsize=1024)
def _broadcast(op: str, kinds: tuple[Kind, ...], out: Shape | None) -> Shape:
    shapes = {kind.name: kind.shape for kind in kinds if kind.shape is not None}
    if not shapes and out is None:
        raise ArgumentError(f"ops.{op}: no operand is a buffer, so pass out= to give the shape.")
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
        raise ArgumentError(f"ops.{op}: the shapes don't broadcast together: {listed}.") from None
    if out is None or len(out) < len(shape):
        return shape
    fills_out = all(own in (1, n) for own, n in zip(shape[::-1], out[::-1], strict=False))
    return out if fills_out else shape


@lru_cache(maxsize=1024)
def _plan(
    op: str,
    expression: str,
    kinds: tuple[Kind, ...],
    in_place: tuple[int | None, ...],
    shape: Shape,
    wanted: tuple[Number | None, ...],
    wide: bool,
    group: int,
) -> _Plan:
    """`in_place` has, for each operand, the place of the result whose buffer it is."""
    size, trees = prod(shape), parse(op, expression).results
    keywords = tuple(f"operand{i}" if at is None else None for i, at in enumerate(in_place))
    truth = BOOL if {kind.type for kind in kinds if kind.shape is not None} == {BOOL} else UINT32
    runs = [None if kind.shape is None else _runs(kind.shape, shape) for kind in kinds]
    # A cell of four must not straddle the end of a run. Without broadcasting, only the last does.
    if all(len(each) < 2 or each[0][1] % 4 == 0 for each in runs if each):
        ranges = [(4, 0, size // 4), (1, size - size % 4, size)]
    else:
        ranges = [(1, 0, size)]

    launches = []
    for width, first, end in ranges:
        declarations, numbers = Declarations(len(trees), 2, width, wide), dict[str, int]()
        terms: dict[str, Term] = {}
        for kind, keyword, at, own_runs in zip(kinds, keywords, in_place, runs, strict=True):
            name = keyword or f"result{at}"
            if own_runs is None:
                terms[kind.name] = declarations.scalar(name, kind)
                continue
            whole_cell = not own_runs or own_runs[0][0]
            if keyword:
                declarations.buffer(name, kind.type, whole_cell=whole_cell)
            index = _index(own_runs, width, numbers)
            terms[kind.name] = declarations.load(name, kind.type, index, whole_cell=whole_cell)
        for name in numbers:
            declarations.scalar(name, Kind(name, UINT32))
        translator = Translator(op, terms, wide)
        values = [translator.translate(*each, truth) for each in zip(trees, wanted, strict=True)]
        if first < end and all(w in (None, v.type) for w, v in zip(wanted, values, strict=True)):
            body, stores = translator.statements, ""
            for at, value in enumerate(values):
                declarations.result(at, value.type)
                name = declarations.variable(value.type)
                body += f" PART({name}) = {value.code};"
                stores += f" result{at}[i] = {value.type.store(name, width)};"
            defines = declarations.defines()
            kernel = _common.kernel("elementwise", GROUP=group, BODY=body, STORES=stores, **defines)
            launches.append(_Launch(kernel, first, end, numbers))
    return _Plan(tuple(value.type for value in values), tuple(launches), keywords)


def _runs(own: Shape, shape: Shape) -> list[tuple[bool, int]]:
    """The result's axes, innermost first, merged by whether an operand has them or is repeated."""
    padded = (1,) * (len(shape) - len(own)) + own
    axes = [(has > 1, length) for has, length in zip(padded, shape, strict=True) if length > 1]
    merged = groupby(reversed(axes), key=lambda axis: axis[0])
    return [(has, prod(length for _, length in run)) for has, run in merged]


def _index(runs: Sequence[tuple[bool, int]], width: int, numbers: dict[str, int]) -> str:
    """GLSL for an operand's index at the result's cell `i`. Adds its parameters to `numbers`."""

    def number(value: int) -> str:
        name = f"number{len(numbers)}"
        numbers[name] = value
        return name

    parts, below, stride = list[str](), 1, 1
    for position, (has, length) in enumerate(runs):
        length //= 1 if position else width
        if has:
            part = f"i / {number(below)}" if position else "i"
            part += f" % {number(length)}" if position < len(runs) - 1 else ""
            parts.append(part + (f" * {number(stride)}" if parts else ""))
            stride *= length
        below *= length
    return " + ".join(parts) or "0"
