"""Picks the kernel of a matrix product, by its shape, its type and the device, and runs it."""

from __future__ import annotations

from typing import Any, NamedTuple

from scry import Buffer, CooperativeMatrix, Device
from scry.ops import _common, _numbers
from scry.ops._common import Lines, ceil_div
from scry.ops._elementwise import elementwise
from scry.ops._numbers import BFLOAT16, FLOAT16, Defines, Number, cell
from scry.ops._reduce import add_up
from scry.ops._transpose import swap
from scry.ops._tuning import NARROW_PRODUCT, Blocking, Tuning, tuning_for

_USUAL_LANES = 32
_LEAST_SLICE = 512
_MOST_SLICE = 1 << 15  # Some drivers end long loops.
_CORE_TYPES = {FLOAT16: ("f16", "float16_t"), BFLOAT16: ("bf16", "bfloat16_t")}


class Factor(NamedTuple):
    buffer: Buffer[Any]
    along: bool
    """Whether its rows in memory run along k."""


class Product(NamedTuple):
    a: Factor
    b: Factor
    matrices: int
    m: int
    n: int
    k: int


class _Method(NamedTuple):
    shader: str
    defines: Defines
    along: tuple[bool, bool]
    """How it needs a and b to lie."""
    rows: int
    """With `columns`, the results of a workgroup."""
    columns: int
    depth: int
    """What a slice of k is a multiple of."""
    width: int
    """Elements in a cell of a and b."""
    c_width: int = 1


def contract(
    target: Buffer[Any], p: Product, accumulate: bool, term: str = "PRODUCT", root: bool = False
) -> None:
    """Set `target` to the sums of `term` over k, or add them to it."""
    device, tuning = target.device, tuning_for(target.device)
    if not (p.k and target.size):
        if not accumulate:
            target.fill(0)
        return
    # A vector lies both ways.
    p = p._replace(
        a=Factor(p.a.buffer, p.a.along or p.m == 1), b=Factor(p.b.buffer, p.b.along or p.n == 1)
    )
    total, strides = _numbers.summing(_numbers.of(p.a.buffer)), (p.n, 1)
    method = None
    if term == "PRODUCT":
        turned = Product(p.b, p.a, p.matrices, p.n, p.m, p.k)
        if method := _for_few_rows(turned if p.n < p.m else p, tuning, total):
            p, strides = (turned, (1, p.n)) if p.n < p.m else (p, strides)
        method = method or _on_cores(p, tuning, device) or _in_panels(p, tuning, total)
    method = method or _in_tiles(p, tuning, total, term)
    matrices, m, n, k = p[2:]
    a, b = (
        _lying(factor, along, side, k)
        for factor, along, side in zip(p[:2], method.along, (m, n), strict=True)
    )

    # With few tiles or a long k, workgroups take slices of k, and their results are added up.
    across, down = ceil_div(n, method.columns), ceil_div(m, method.rows)
    wanted = min(tuning.busy_groups // (across * down * matrices), k // _LEAST_SLICE)
    room = _common.most_elements(device, total.size) // target.size
    wanted = max(min(max(wanted, ceil_div(k, _MOST_SLICE)), room), 1)
    slice_depth = ceil_div(k, wanted * method.depth) * method.depth
    slices = ceil_div(k, slice_depth)
    c = (
        _numbers.summable(target)
        if slices == 1
        else device.empty(slices * target.size, total.dtype)
    )

    defines = {
        "T": total.held,
        "WIDTH": min(method.width, 4),
        "CELL": cell(total.held, min(method.width, 4)),
        "C_HELD": cell(total.held, method.c_width),
        "ACCUMULATE": accumulate and slices == 1,
        "FINISH": "sqrt" if root and slices == 1 else "",
        **_numbers.of(c).macros("C", method.c_width),
        **_numbers.of(a).macros("A", min(method.width, 4)),
        **_numbers.of(b).macros("B", min(method.width, 4)),
    }
    _common.kernel(f"matmul/{method.shader}", **{**defines, **method.defines}).dispatch_groups(
        (across, down, matrices * slices),
        _numbers.stored(c),
        a.untyped(),
        b.untyped(),
        m=m,
        n=n,
        k=k,
        slices=slices,
        slice_depth=slice_depth,
        a_stride=m * k // method.width if a.size > m * k else 0,
        b_stride=k * n // method.width if b.size > k * n else 0,
        c_strides=strides,
    )
    if slices > 1:
        finish = "sqrt(x)" if root else "x + old" if accumulate else ""
        sums = device.empty(target.shape, _numbers.of(target).wide.dtype) if finish else target
        add_up(c, Lines(matrices, slices, m * n), sums)
        if finish:
            result = elementwise(
                finish, x=sums, **({"old": target} if accumulate else {}), out=sums
            )
            target.copy_from(_numbers.as_type(result, _numbers.of(target)))


def _lying(factor: Factor, along: bool, side: int, k: int) -> Buffer[Any]:
    x = _numbers.summable(factor.buffer)
    if factor.along == along or 1 in (side, k):
        return x
    turned = x.device.empty(x.size, x.dtype)
    swap(x, turned, x.size // (side * k), *((side, k) if factor.along else (k, side)))
    return turned


def _for_few_rows(p: Product, tuning: Tuning, total: Number) -> _Method | None:
    few = tuning.few_rows
    if p.b.along and p.m <= few.for_dots:
        lanes = 1 if total.size == 8 else tuning.known_lanes or tuning.lanes
        columns, width = few.columns * (1 + (p.m > 2)), 1 if p.k % 4 else few.width
        defines: Defines = {"GROUP": few.group, "LANES": lanes, "FEW": p.m, "COLUMNS": columns}
        defines["ITEMS"] = max(few.loads // columns // p.m, 1)
        defines["SPAN"] = span = few.group // (lanes or _USUAL_LANES) * columns
        return _Method("dots", defines, (True, True), p.m, span, 4, width)
    if p.b.along or p.m > few.for_sums:
        return None
    rows, width = 1 << (p.m - 1).bit_length(), 1 if p.k % 4 or p.n % 4 else few.width
    across, down = few.across * few.width // width, few.down * width // few.width
    down, own = max(down // (1 + (rows > 4) + 2 * (total.size == 8)), 1), max(few.own // rows, 1)
    down *= few.alone if rows == 1 else 1
    defines = {"ACROSS": across, "DOWN": down, "OWN": own, "FEW": rows}
    defines["ITEMS"] = max(few.loads // (width * own), 1) if rows <= 4 else 1
    return _Method("sums", defines, (True, False), rows, across * own * width, 4, width)


def _on_cores(p: Product, tuning: Tuning, device: Device) -> _Method | None:
    name, factor = _CORE_TYPES.get(_numbers.of(p.a.buffer), ("", ""))
    shape = CooperativeMatrix(16, 16, 16, name, name, "f32", "f32")
    contiguous = (p.k if p.a.along else p.m), (p.k if p.b.along else p.n), p.k, 2 * p.n
    usable = shape in device.info.cooperative_matrices and p.a.buffer.dtype == p.b.buffer.dtype
    if not (usable and tuning.core_products) or any(length % 8 for length in contiguous):
        return None
    room = device.info.limits.workgroup_memory
    fitting = [b for b in tuning.core_products if 4 * (b.rows + b.columns) * (b.depth + 8) <= room]
    blocking = _largest(p, fitting, tuning)
    defines = _named(blocking)
    defines |= {"FACTOR": factor, "WHOLE_STEPS": p.k % blocking.depth == 0}
    defines |= {"A_ALONG": p.a.along, "B_ALONG": p.b.along, "A_CELL": "uvec4", "B_CELL": "uvec4"}
    return _Method("cores", defines, (p.a.along, p.b.along), *blocking[:3], 8, 4)


def _in_panels(p: Product, tuning: Tuning, total: Number) -> _Method | None:
    if (blocking := tuning.panels) is None:
        return None
    vectors = max(blocking.own_columns * 4 // total.size, 1)
    defines = _named(blocking._replace(own_columns=vectors)) | {"GROUP": tuning.known_lanes}
    columns = vectors * tuning.known_lanes
    return _Method("panels", defines, (True, False), blocking.rows, columns, blocking.depth, 1)


def _in_tiles(p: Product, tuning: Tuning, total: Number, term: str) -> _Method:
    blocking = NARROW_PRODUCT if total.size == 8 else _largest(p, list(tuning.products), tuning)
    width = 1 if p.n % 4 or p.k % 4 else 4
    defines = _named(blocking)
    defines |= {"WHOLE_STEPS": p.k % blocking.depth == 0, "TERM": term}
    defines |= {"VECTOR_TILES": tuning.vector_tiles, "QUAD": cell(total.held, 4)}
    return _Method("tiles", defines, (True, False), *blocking[:3], width, width)


def _largest(p: Product, blockings: list[Blocking], tuning: Tuning) -> Blocking:
    """Of those that make enough workgroups to fill the device, and are mostly inside c."""
    for each in blockings:
        groups = ceil_div(p.m, each.rows) * ceil_div(p.n, each.columns) * p.matrices
        if groups >= tuning.busy_groups and 2 * p.m > each.rows and 2 * p.n > each.columns:
            break
    return each


def _named(blocking: Blocking) -> Defines:
    return {name.upper(): length for name, length in blocking._asdict().items()}
