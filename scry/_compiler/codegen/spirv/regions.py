"""Declares the variables that hold each region. Each is one flat array of scalars or vectors.

A storage buffer has a view for each type that it is accessed as. No other memory may be aliased, so
any other region has one array, of an element that suits all its accesses.
"""

from __future__ import annotations

import math
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, assert_never

from scry._compiler.codegen.spirv.code import Code
from scry._compiler.codegen.spirv.interface import ARITHMETIC
from scry._compiler.codegen.spirv.scalars import INTEGERS
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.accesses import accesses as all_accesses
from scry._compiler.ir.analysis.accesses import by_region, observes, writes
from scry._compiler.ir.operations import Order, Scope, Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.names import Capability, Decoration, StorageClass

_NARROW_STORAGE = {
    1: Capability.StorageBuffer8BitAccess,
    2: Capability.StorageBuffer16BitAccess,
}
_MOST_CONSTITUENTS = 65_000  # An instruction has at most 65,535 words.
_LEAST_UNIFORM_RANGE = 16_384  # What every device can bind.


class Array(NamedTuple):
    """A variable whose elements are each `lanes` cells."""

    variable: int
    storage: int
    cell: Type
    lanes: int

    @property
    def unit(self) -> int:
        return self.cell.size * self.lanes


class Regions:
    def __init__(self, code: Code, function: n.Function) -> None:
        self._code = code
        self._accesses = defaultdict(list, by_region(function.body))
        self.publishes = _publishes(function.body)
        self._arrays: dict[n.Region, Array] = {}
        self._views: dict[tuple[n.Region, Type, int], Array] = {}
        self._accessed: dict[n.Region, set[Array]] = defaultdict(set)

    def is_storage(self, region: n.Region) -> bool:
        bindings = self._code.interface.bindings
        is_bound = region.space is Space.BUFFER and not self.is_window(region)
        return is_bound and not bindings[region.slot].uniform

    def is_window(self, region: n.Region) -> bool:
        """Whether it is the memory that buffer references reach, which no variable holds."""
        return region.slot == len(self._code.interface.bindings)

    def pieces(self, access: n.Access) -> Iterator[tuple[Array, int, int]]:
        """The parts of an access that are each done at once: array, first scalar and count."""
        region, align = access.address.region, access.address.align
        type, width = access.type, access.width
        first = 0
        while first < width:
            fits = [k for k in (4, 2) if first % k == 0 and k <= width - first]
            lanes = next((k for k in fits if k * type.size <= align), 1)
            if self.is_window(region):
                self._allow_storing(type)
                array, lanes = Array(0, StorageClass.PhysicalStorageBuffer, type, 1), 1
            elif self.is_storage(region):
                lanes = 3 if self._is_triple(access) else lanes
                array = self._view(region, type, lanes)
                self._accessed[region].add(array)
            else:
                array = self._array(region)
                lanes = lanes if (lanes, type.size) == (array.lanes, array.cell.size) else 1
            yield array, first, lanes
            first += lanes

    def ruler(self, region: n.Region, sizes: int) -> Array:
        """A view whose length counts in a unit that divides `sizes`. One in use, if any does."""
        used = (array for each in self._accesses[region] for array, _, _ in self.pieces(each))
        found = next((array for array in used if sizes % array.unit == 0), None)
        return found or self._view(region, INTEGERS[math.gcd(sizes, 4)], 1)

    def _is_triple(self, access: n.Access) -> bool:
        """NVIDIA's driver stores a whole one much faster than its three scalars."""
        steps = access.address.offset, *(index.stride for index in access.address.indices)
        fits = access.width == 3 and access.type.size == 4 and math.gcd(*steps) % 12 == 0
        return self._code.interface.triples and fits and access.address.align < 16

    def _view(self, region: n.Region, cell: Type, lanes: int) -> Array:
        """A storage buffer as a runtime array."""
        code = self._code
        if (region, cell, lanes) not in self._views:
            self._allow_storing(cell)
            items = code.editor.add(spv.Op.TypeRuntimeArray, 0, code.stored_type(cell, lanes))
            view = self._block(region, StorageClass.StorageBuffer, items, cell, lanes)
            self._views[region, cell, lanes] = view
        return self._views[region, cell, lanes]

    def _allow_storing(self, cell: Type) -> None:
        if capability := _NARROW_STORAGE.get(cell.size) or ARITHMETIC.get(cell):
            self._code.capabilities.add(capability)

    def uniform_size(self, region: n.Region) -> int:
        """The bytes that are declared of a uniform block. A shader can't ask how many are bound."""
        indices = (index for each in self._accesses[region] for index in each.address.indices)
        is_open = any(not isinstance(index.length, n.Const) for index in indices)
        return max(region.size, _LEAST_UNIFORM_RANGE * is_open)

    def finish(self) -> None:
        """Say what the driver may assume of each storage buffer, now that its views are known."""
        for (region, _, _), view in self._views.items():
            only_measured = view not in self._accessed[region]
            marks = {Decoration.NonWritable} if only_measured else self._marks(region)
            block = self._code.editor.type_of(view.variable).args[1]
            for mark in sorted(marks):  # Drivers look in either place.
                self._code.decorate(view.variable, mark)
                if mark != Decoration.Aliased:
                    self._code.editor.annotate(spv.Op.MemberDecorate, block, 0, mark)

    def _marks(self, region: n.Region) -> set[int]:
        accesses = self._accesses[region]
        marks = set(self._code.interface.bindings[region.slot].decorations)
        stored = any(map(writes, accesses))
        if stored and len(self._accessed[region]) > 1:
            marks.add(Decoration.Aliased)
        if Decoration.Aliased in marks:
            marks.discard(Decoration.Restrict)
        if any(each.volatile for each in accesses if not isinstance(each, n.Atomic)):
            marks |= {Decoration.Volatile, Decoration.Coherent}
        elif stored and self.publishes:
            marks.add(Decoration.Coherent)
        return marks

    def _array(self, region: n.Region) -> Array:
        if region not in self._arrays:
            self._arrays[region] = self._declare(region)
        return self._arrays[region]

    def _declare(self, region: n.Region) -> Array:
        code, accesses = self._code, self._accesses[region]
        word = Type.F32 if all(each.type is Type.F32 for each in accesses) else Type.I32
        match region.space:
            case Space.BUFFER:  # Only rows of 16 bytes are valid in every uniform block.
                rows = self._items(self.uniform_size(region), word, 4)
                return self._block(region, StorageClass.Uniform, rows, word, 4)
            case Space.PUSH:
                words = self._items(region.size, word, 1)
                return self._block(region, StorageClass.PushConstant, words, word, 1)
            case Space.CONSTANT:
                is_long = region.size > 4 * _MOST_CONSTITUENTS
                return self._table(region, word, 4 if is_long else _lanes(accesses, word))
            case Space.WORKGROUP | Space.LOCAL:
                cell = _cell(accesses)
                lanes = _lanes(accesses, cell)
                if cell in ARITHMETIC:
                    stored = INTEGERS[cell.size] if cell in code.emulated else cell
                    code.capabilities.add(ARITHMETIC[stored])
                items = self._items(region.size, cell, lanes)
                if region.space is Space.LOCAL:
                    return Array(code.variable(items), StorageClass.Function, cell, lanes)
                zeros = [code.editor.declare(spv.Op.ConstantNull, items)] if region.zeroed else []
                variable = code.global_variable(StorageClass.Workgroup, items, region.name, *zeros)
                return Array(variable, StorageClass.Workgroup, cell, lanes)
            case _:
                assert_never(region.space)

    def _items(self, size: int, cell: Type, lanes: int) -> int:
        code = self._code
        count = code.word(max(-(-size // (cell.size * lanes)), 1))
        return code.editor.add(spv.Op.TypeArray, 0, code.stored_type(cell, lanes), count.id)

    def _block(self, region: n.Region, storage: int, items: int, cell: Type, lanes: int) -> Array:
        code = self._code
        block = code.editor.add(spv.Op.TypeStruct, 0, items)
        code.decorate(items, Decoration.ArrayStride, cell.size * lanes)
        code.decorate(block, Decoration.Block)
        code.editor.annotate(spv.Op.MemberDecorate, block, 0, Decoration.Offset, 0)
        variable = code.global_variable(storage, block, region.name)
        if region.space is Space.BUFFER:
            code.bind(variable, region.slot)
        return Array(variable, storage, cell, lanes)

    def _table(self, region: n.Region, cell: Type, lanes: int) -> Array:
        code, composite = self._code, spv.Op.ConstantComposite
        data = region.data + bytes(-len(region.data) % (4 * lanes))
        parts = [code.constant(cell, bits).id for (bits,) in struct.iter_unpack("<I", data)]
        if lanes > 1:
            rows = (parts[at : at + lanes] for at in range(0, len(parts), lanes))
            parts = [code.editor.declare(composite, code.type(cell, lanes), *row) for row in rows]
        items = self._items(len(data), cell, lanes)
        contents = code.editor.add(composite, items, *parts)
        variable = code.global_variable(StorageClass.Private, items, region.name, contents)
        return Array(variable, StorageClass.Private, cell, lanes)


def _cell(accesses: Sequence[n.Access]) -> Type:
    """Mixed types share an integer that every atomic fits in, or else that every store fills."""
    types = {access.type for access in accesses}
    if len(types) == 1:
        return types.pop()
    if atomic_sizes := [each.type.size for each in accesses if isinstance(each, n.Atomic)]:
        return INTEGERS[max(4, *atomic_sizes)]
    return INTEGERS[min(4, *(type.size for type in types))]


def _lanes(accesses: Sequence[n.Access], cell: Type) -> int:
    """The widest vector of cells that some access covers."""
    if any(isinstance(access, n.Atomic) for access in accesses):
        return 1
    alike = (each for each in accesses if each.type.size == cell.size)
    widths = (min(each.width, each.address.align // cell.size) for each in alike)
    return {1: 1, 2: 2, 3: 4, 4: 4}[max(widths, default=1)]


def _publishes(body: n.Body) -> bool:
    """Whether workgroups may pass plain stores to each other, so that buffers must be coherent."""
    signals = [each for each in all_accesses(body) if each.address.region.space is Space.BUFFER]
    ordered = any(isinstance(s, n.Atomic) and s.order is not Order.RELAXED for s in signals)
    barriers = (s for s in n.walk(body) if isinstance(s, n.Barrier))
    fenced = any(s.memory is Scope.DEVICE and Space.BUFFER in s.spaces for s in barriers)
    return (ordered or fenced) and any(map(observes, signals))
