"""How each region is declared: as an array of the widest element that all its accesses allow."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from scry._compiler.codegen.wgsl.interface import PUSH_GROUP, Access, Binding, Options
from scry._compiler.codegen.wgsl.scalars import NAMES
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.accesses import by_region
from scry._compiler.ir.operations import SHARED, AtomicOp, Space, Type

_NATIVE_FLOAT_ATOMICS = {AtomicOp.FADD, AtomicOp.LOAD, AtomicOp.STORE, AtomicOp.EXCHANGE}


@dataclass(frozen=True)
class Array:
    """A region as an array of elements, each of which is `lanes` cells."""

    region: n.Region
    name: str
    cell: Type
    lanes: int
    atomic: bool
    access: Access

    @property
    def unit(self) -> int:
        return self.cell.size * self.lanes

    @property
    def count(self) -> int:
        return max(-(-self.region.size // self.unit), 1)

    @property
    def element(self) -> str:
        cell = NAMES[self.cell]
        if self.atomic:
            return f"atomic<{cell}>"
        return cell if self.lanes == 1 else f"vec{self.lanes}<{cell}>"


def plan(function: n.Function, options: Options, *, coherent: bool) -> dict[n.Region, Array]:
    """With `coherent`, all memory that invocations share is treated as volatile."""
    uses = by_region(function.body)
    return {
        region: _choose(region, f"{region.space}{index}", uses.get(region, ()), options, coherent)
        for index, region in enumerate(function.regions)
    }


def covers(use: n.Access, unit: int) -> bool:
    """Whether an access is of whole elements of this many bytes."""
    return use.address.align % unit == 0 and use.type.size * use.width % unit == 0


def declare(array: Array, options: Options) -> list[str]:
    region, name = array.region, array.name
    fixed = f"array<{array.element}, {array.count}>"
    if region.space is Space.BUFFER:
        place = f"@group(0) @binding({region.slot})"
        if array.access == "uniform":
            return [f"{place} var<uniform> {name}: {fixed};"]
        return [f"{place} var<storage, {array.access}> {name}: array<{array.element}>;"]
    if region.space is Space.CONSTANT:
        words = struct.unpack(f"<{array.count}I", region.data.ljust(4 * array.count, b"\0"))
        return [f"var<private> {name} = {fixed}({', '.join(f'{word}u' for word in words)});"]
    if array.access == "uniform":
        return [f"@group({PUSH_GROUP}) @binding(0) var<uniform> {name}: {fixed};"]
    if region.space is Space.PUSH:
        # Arrays in immediates aren't laid out alike on all of wgpu's backends.
        members = ", ".join(f"w{index}: u32" for index in range(options.push_size // 4))
        return [f"struct Push {{ {members} }}", f"var<immediate> {name}: Push;"]
    space = "workgroup" if region.space is Space.WORKGROUP else "function"
    return [f"var<{space}> {name}: {fixed};"]


def binding(array: Array, function: n.Function, options: Options) -> Binding:
    region, unit = array.region, max(array.unit, 4)
    seen = any(isinstance(each, n.Length) and each.region is region for each in function.inputs)
    least = array.count * unit if array.access == "uniform" else unit
    measured = seen and options.sizes_binding is None
    return Binding(region.slot, array.access, unit, least, measured)


def _choose(
    region: n.Region, name: str, uses: Sequence[n.Access], options: Options, coherent: bool
) -> Array:
    if region.space is Space.PUSH and not options.immediates:
        return Array(region, name, Type.I32, 4, False, "uniform")
    if region.space in (Space.PUSH, Space.CONSTANT):
        return Array(region, name, Type.I32, 1, False, "read")
    stored = not all(isinstance(use, n.Load) for use in uses)
    access: Access = "read_write" if stored or region.slot in options.writable else "read"
    if region.space is Space.BUFFER and access == "read" and region.slot in options.uniform:
        return Array(region, name, Type.I32, 4, False, "uniform")

    types = {use.type for use in uses}
    cell = next(iter(types)) if len(types) == 1 and types.isdisjoint({Type.I8, Type.I16}) else None
    if access == "read_write" and region.space in SHARED:
        atomics = [use for use in uses if isinstance(use, n.Atomic)]
        volatile = coherent or any(use.volatile for use in uses if not isinstance(use, n.Atomic))
        # Part of a word is stored by compare-and-swap, as another invocation may own the rest.
        partial = not cell and any(isinstance(use, n.Store) and not covers(use, 4) for use in uses)
        if atomics or volatile or partial:
            floats = options.float_atomics and region.space is Space.BUFFER and cell is Type.F32
            cell = _atomic_cell(atomics, floats)
            return Array(region, name, cell, 1, True, access)
    cell = cell or Type.I32
    lanes = next((k for k in (4, 2) if all(covers(use, cell.size * k) for use in uses)), 1)
    return Array(region, name, cell, lanes if uses else 1, False, access)


def _atomic_cell(atomics: Sequence[n.Atomic], floats: bool) -> Type:
    if floats and atomics and all(atomic.op in _NATIVE_FLOAT_ATOMICS for atomic in atomics):
        return Type.F32
    return Type.I64 if any(atomic.type.bits == 64 for atomic in atomics) else Type.I32
