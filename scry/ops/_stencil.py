"""`stencil`: each element of a grid from its neighbours."""

from __future__ import annotations

import ast
from functools import lru_cache
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scry import ArgumentError, Buffer, Kernel
from scry.ops import _common, _numbers
from scry.ops._common import F32, DType, Input, Output, Shape, ceil_div
from scry.ops._expression import Term, Translator, parse
from scry.ops._numbers import BOOL, Defines, Number, cell, number_of
from scry.ops._operands import Declarations, Kind, gather
from scry.ops._planned import planned
from scry.ops._tuning import Tile, tuning_for

_EDGES = ("clamp", "wrap", "constant")
_MOST_UNROLLED = 27  # More weights than this are looped over, in a buffer.
_FURTHEST = 1 << 24
_ROW_CELLS = 32


class _Setting(NamedTuple):
    """What decides a kernel, beside its formula."""

    shape: Shape
    type: Number
    edge: str
    wanted: Number | None
    tile: Tile
    workgroup_memory: int


class _Plan(NamedTuple):
    kernel: Kernel
    dtype: DType
    groups: Shape
    sizes: dict[str, int]


def stencil(
    x: Input[Any],
    weights: str | ArrayLike | Buffer[Any],
    *,
    edge: Literal["clamp", "wrap", "constant"] = "clamp",
    value: float = 0,
    out: Buffer[Any] | None = None,
    **operands: object,
) -> Buffer[Any]:
    """Compute each element of a 1D, 2D or 3D grid from its neighbours.

    `weights` is an array centred on the element, or an expression such as `"x[-1, 0] - x[1, 0]"`
    with further `operands`. Past a constant `edge`, the grid holds `value`.
    """
    if not isinstance(weights, str):
        x = _grid(x, weights, out, *operands.values())
        if operands:
            raise ArgumentError(f"ops.stencil: weights take no operand {next(iter(operands))!r}.")
        weights, operands = _from_weights(weights, x)
    return _stencil(x, weights, edge, (value,), out=out, **operands)


def _grid(given: object, *others: object) -> Buffer[Any]:
    x = _common.operand("stencil", "x", given, *others)
    if not 1 <= x.ndim <= 3:
        raise ArgumentError(f"ops.stencil: a grid has 1, 2 or 3 axes, but x has shape {x.shape}.")
    return x.view(np.uint8) if _numbers.of(x) is BOOL else x


@planned(numbers_for="stencil")
def _stencil(
    given: object,
    weights: str | Buffer[Any],
    edge: str,
    outside: tuple[float],
    /,
    *,
    out: Buffer[Any] | None,
    **operands: object,
) -> Buffer[Any]:
    """`outside` has the grid's type, so it is in a tuple, which is part of the signature."""
    x = _grid(given, weights, out, *operands.values())
    device = x.device
    if not isinstance(edge, str) or edge not in _EDGES:
        raise ArgumentError(f"ops.stencil: edge is one of {', '.join(_EDGES)}, not {edge!r}.")
    wanted = number_of(out.dtype) if isinstance(out, Buffer) else None
    tile, memory = tuning_for(device).stencil, device.info.limits.workgroup_memory
    setting = _Setting(x.shape, _numbers.of(x), edge, wanted, tile, memory)

    if isinstance(weights, str):
        parsed = parse("stencil", weights)
        parsed = parsed._replace(names=parsed.names - {_grid_name(weights)})
        kinds, values, wide = gather("stencil", parsed, operands, device, x, out)
        plan = _expression_plan(weights, kinds, wide, setting)
    else:
        plan, values = _table_plan(weights.shape, _numbers.of(weights), setting), [weights]

    buffers = [each for each in values if isinstance(each, Buffer)]
    output = Output("stencil", out, x.shape, plan.dtype, device, x, *buffers)
    bound = (_numbers.stored(each) if isinstance(each, Buffer) else each for each in values)
    named = {f"operand{position}": each for position, each in enumerate(bound)}
    named.update(plan.sizes, outside=outside[0])
    plan.kernel.dispatch_groups(plan.groups, *map(_numbers.stored, (output.target, x)), **named)
    return output.finish()


def _from_weights(given: object, x: Buffer[Any]) -> tuple[str | Buffer[Any], dict[str, object]]:
    """A few weights as an expression and its operands, and many as a buffer."""
    weights = (
        given if isinstance(given, Buffer) else _host_weights(given, _numbers.of(x).wide.dtype)
    )
    if weights.ndim != x.ndim or not weights.size:
        raise ArgumentError(
            f"ops.stencil: x has shape {x.shape}, so the weights need {x.ndim} axes and at least "
            f"one element, but they have shape {weights.shape}."
        )
    if isinstance(weights, Buffer):
        if weights.dtype not in (F32, x.dtype, _numbers.of(x).wide.dtype):
            raise ArgumentError(
                f"ops.stencil: the weights hold {weights.dtype}, but must hold float32 or, "
                f"like x, {x.dtype}."
            )
        return weights, {}
    taps = tuple(np.flatnonzero(weights).tolist())
    if not 0 < len(taps) <= _MOST_UNROLLED:
        return _common.table(x.device, weights), {}
    flat = weights.ravel()
    return _weighted_sum(weights.shape, taps), {f"w{tap}": flat[tap] for tap in taps}


def _host_weights(given: object, dtype: DType) -> NDArray[Any]:
    """Whole weights keep an integer grid's dtype, and wrap as its arithmetic does."""
    try:
        weights = np.asarray(given)
    except ValueError as error:
        raise ArgumentError(f"ops.stencil: the weights are not an array: {error}") from None
    if weights.dtype.kind not in "biuf":
        raise ArgumentError(f"ops.stencil: weights are real numbers or a str, not {given!r}.")
    return weights.astype(f"f{dtype.itemsize}" if weights.dtype.kind == "f" else dtype)


@lru_cache(maxsize=256)
def _weighted_sum(shape: Shape, taps: tuple[int, ...]) -> str:
    offsets = np.transpose(np.unravel_index(taps, shape)) - np.array(shape) // 2
    return " + ".join(f"w{tap} * x{at}" for tap, at in zip(taps, offsets.tolist(), strict=True))


@lru_cache(maxsize=256)
def _grid_name(expression: str) -> str:
    names = {ast.unparse(node.value) for node in parse("stencil", expression).subscripts}
    if len(names) > 1 or not all(map(str.isidentifier, names)):
        raise ArgumentError(
            f"ops.stencil: only the grid has neighbours, but {' and '.join(sorted(names))} "
            "are subscripted. Other operands are read at the element's own place."
        )
    return names.pop() if names else "x"


def _offsets(node: ast.Subscript, axes: int) -> Shape:
    try:
        given = ast.literal_eval(node.slice)
    except (ValueError, TypeError):
        given = None
    offsets = given if isinstance(given, tuple) else (given,)
    if len(offsets) != axes or not all(type(n) is int and abs(n) <= _FURTHEST for n in offsets):
        raise ArgumentError(
            f"ops.stencil: in {ast.unparse(node)!r}, a neighbour needs {axes} whole "
            f"number{'s' * (axes > 1)} up to {_FURTHEST:,}: its offset along each axis."
        )
    return _three(offsets, 0)


def _three(values: Shape, padding: int) -> Shape:
    return (padding,) * (3 - len(values)) + values


@lru_cache(maxsize=256)
def _expression_plan(
    expression: str, kinds: tuple[Kind, ...], wide: bool, setting: _Setting
) -> _Plan:
    parsed, shape = parse("stencil", expression), setting.shape
    offsets = {node: _offsets(node, len(shape)) for node in parsed.subscripts}
    reach = [max((abs(at[axis]) for at in offsets.values()), default=0) for axis in range(3)]
    width = 1 if shape[-1] % 4 else 4
    reach[2] = ceil_div(reach[2], width) * width

    def element(at: Shape) -> Term:
        from_corner = ", ".join(f"{a + b}u" for a, b in zip(reach, at, strict=True))
        return Term(f"AT({from_corner})", setting.type)

    declarations = Declarations(2, 4, width, wide)
    terms = {_grid_name(expression): element((0, 0, 0))}
    for position, kind in enumerate(kinds):
        name = f"operand{position}"
        if kind.shape is None:
            terms[kind.name] = declarations.scalar(name, kind)
            continue
        whole = kind.shape == shape
        if not whole and prod(kind.shape) != 1:
            raise ArgumentError(
                f"ops.stencil: {kind.name!r} has shape {kind.shape}, but must have the grid's, "
                f"{shape}, or one element."
            )
        declarations.buffer(name, kind.type, whole_cell=whole)
        terms[kind.name] = declarations.load(
            name, kind.type, "i" if whole else "0", whole_cell=whole
        )
    translator = Translator("stencil", terms, wide, lambda node: element(offsets[node]))
    value = translator.translate(parsed.tree, setting.wanted)
    halo = (reach[0], reach[1], reach[2] // width)
    defines = {**declarations.defines(), "BODY": translator.statements, "VALUE": value.code}
    return _plan(setting, width, halo, value.type, defines)


@lru_cache(maxsize=256)
def _table_plan(shape: Shape, weight: Number, setting: _Setting) -> _Plan:
    declarations = Declarations(2, 4, 1, False)
    declarations.buffer("operand0", weight, whole_cell=False)
    result = _numbers.real_of(setting.type) if weight.kind == "f" else setting.type
    result = setting.wanted if setting.wanted and setting.wanted.kind == "f" else result
    taps = _three(shape, 1)
    defines = {**declarations.defines(), **_by_axis("TAPS", taps)}
    halo = tuple(length // 2 for length in taps)
    return _plan(setting, 1, halo, result, {**defines, "WEIGHT": weight.load("operand0[tap]")})


def _plan(setting: _Setting, width: int, halo: Shape, result: Number, defines: Defines) -> _Plan:
    *outer, length = _three(setting.shape, 1)
    cells = (*outer, length // width)
    group, items = setting.tile
    while True:
        tile = _tile(len(setting.shape), group * items)
        span = prod(length + 2 * reach for length, reach in zip(tile, halo, strict=True))
        tiled = span * width * setting.type.wide.size <= setting.workgroup_memory
        if tiled or items == 1:
            break
        items //= 2
    kernel = _common.kernel(
        "stencil",
        GROUP=group,
        T=setting.type.held,
        CELL=cell(setting.type.held, width),
        RESULT=cell(result.held, width),
        **setting.type.macros("GRID", width),
        **result.macros("RESULT", width),
        EDGE=_EDGES.index(setting.edge),
        TILED=tiled,
        **_by_axis("TILE", tile),
        **_by_axis("HALO", halo),
        **defines,
    )
    groups = tuple(map(ceil_div, cells, tile))[::-1]
    sizes = dict(zip(("size_z", "size_y", "size_x"), cells, strict=True))
    return _Plan(kernel, result.dtype, groups, sizes)


def _tile(axes: int, cells: int) -> Shape:
    if axes == 1:
        return (1, 1, cells)
    if axes == 2:
        return (1, cells // _ROW_CELLS, _ROW_CELLS)
    rows = 2 * cells // _ROW_CELLS
    depth = 1 << (rows.bit_length() - 1) // 2
    return (depth, rows // depth, _ROW_CELLS // 2)


def _by_axis(name: str, values: Shape) -> dict[str, str]:
    return {f"{name}_{axis}": f"{value}u" for axis, value in zip("ZYX", values, strict=True)}
