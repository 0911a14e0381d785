"""Plans for one function of a source, run once for each element of its arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from scry._api.buffer import Buffer
from scry._api.functions import plans, quick
from scry._api.functions.forms import Form, MismatchError, Overload
from scry._api.functions.leaves import Kind, Path, Shape, Sort
from scry._api.functions.libraries import Library
from scry._api.functions.plans import Plan, Quick, Result, Reversed, Runner, Source, raw
from scry._compiler.ir.derivation import Derivation
from scry._compiler.ir.gradients import Seed
from scry._compiler.ir.lowering.elements import INDICES, PUSH, Elements, Operand, Place
from scry._compiler.spirv.kinds import UNIFORM
from scry._compiler.spirv.reflect import Block, Interface, Resource, free_set, plain_buffer
from scry._compiler.spirv.types import Array, Member, Scalar, Struct, Type, round_up
from scry._runtime.data.convert import fit
from scry._runtime.data.layouts import DType
from scry.errors import ArgumentError, LimitError

_MOST_PUSHED = 128  # What every device has.
_MOST_BY_VALUE = 16
_MOST_ELEMENTS = (1 << 32) - 1024


class _Use(NamedTuple):
    """A leaf as some of a parameter."""

    leaf: int
    form: Form
    shape: Shape
    """Of its elements."""
    by_value: bool


def choose(
    overloads: Sequence[Overload], paths: Sequence[Path], kinds: Sequence[Kind], split: bool
) -> Plan:
    """The overload that converts the fewest numbers, and then that takes the most axes itself."""
    found, reasons, name = [], [], overloads[0].compiled.name
    for overload in overloads:
        try:
            found.append(Elementwise(overload, paths, kinds, split))
        except MismatchError as error:
            reasons.append(f"\n  {overload.text}\n    {error}.")
    if not found:
        raise ArgumentError(f"{name}: the arguments don't fit.{''.join(reasons)}")
    best = [plan for plan in found if plan.cost == min(each.cost for each in found)]
    if len(best) > 1:
        listed = "".join(f"\n  {plan.text}" for plan in best)
        raise ArgumentError(
            f"{name}: the arguments fit several overloads alike. Pass arrays.{listed}"
        )
    return best[0]


class Elementwise(Plan):
    def __init__(
        self, overload: Overload, paths: Sequence[Path], kinds: Sequence[Kind], split: bool
    ) -> None:
        super().__init__(paths, kinds)
        self.compiled, self.shared, self.text = overload.compiled, overload.shared, overload.text
        self._forms, self.count = overload.outputs, len(overload.outputs)
        self._name_positions(list(overload.inputs))
        self._conversions = 0
        uses = [
            u for name, form in overload.inputs.items() if form for u in self._uses((name,), form)
        ]
        try:
            self.add_keywords(
                [at for at, p in enumerate(self.paths) if not overload.inputs.get(p[0])]
            )
            self.shape = np.broadcast_shapes(*(use.shape for use in uses))
        except ArgumentError as error:
            raise MismatchError(
                str(error).partition(": ")[2].partition(" It takes")[0].rstrip(".")
            ) from None
        except ValueError:
            listed = ", ".join(f"{self._label(use.leaf)} {use.shape}" for use in uses if use.shape)
            raise MismatchError(f"the leading axes don't broadcast together: {listed}") from None
        self.cost = self._conversions, sum(len(use.shape) for use in uses)
        if (total := prod(self.shape)) > _MOST_ELEMENTS:
            raise LimitError(f"{self.compiled.name}: {total:,} elements are past the limit of 2³².")
        self.groups = -(-total // prod(self.compiled.interface.workgroup_size)), 1, 1
        self._set = free_set(self.compiled.interface)
        self._lay_out(uses)
        parts = [
            ((at, *path), part)
            for at, form in enumerate(self._forms)
            for path, part in (form.leaves() if split else [((), form)])
        ]
        self.results = tuple(Result(path, self.shape + f.shape, f.dtype) for path, f in parts)
        self._runner: Runner | None = None

    def forward(
        self, library: Library, leaves: Sequence[Any], outs: Sequence[Any] = ()
    ) -> list[Any]:
        results = list(outs) or [library.empty(shape, dtype) for _, shape, dtype in self.results]
        arrays, named = self._arguments(library, leaves, results)
        (self._runner or self._build())(self.groups, tuple(arrays), named)
        return results

    def quick(self, leaves: Sequence[Any]) -> Quick | None:
        converts = any(each[-1] is not None for each in (*self._bound, *self._numbers))
        if self.keywords or len(self.results) != 1 or converts:
            return None
        bound, numbers = [at for at, _ in self._bound], {name: at for name, at, _ in self._numbers}
        run = self._runner or self._build()
        return quick.write(leaves, self.results[0], run, self.groups, bound, numbers, self._lengths)

    def reverse(self, seeds: Mapping[Path, Kind]) -> Reversed:
        interface, elements = self._kernel([(path, k.dtype) for path, k in seeds.items()], False)
        places = tuple((output.place, Seed(alone=True)) for output in elements.outputs)
        return Reversed(interface, Derivation(elements), places)

    def reverse_arguments(
        self, library: Library, leaves: Sequence[Any], seeds: Mapping[Path, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        return self._arguments(library, leaves, list(seeds.values()))

    def source(self, index: int, leaf: Any) -> Source | None:
        if index in self.keywords:
            return super().source(index, leaf)
        (use, operand), kind, path = self._inputs[index], self.kinds[index], self.paths[index]
        if kind.sort is Sort.INDICES:
            return None
        dtype = kind.dtype if kind.sort is Sort.ARRAY else use.form.dtype
        start = min(offset for _, offset in operand.scalars) * use.by_value
        found = tuple(plans.floats(path, dtype, start, kind.shape, kind))
        size = self._block_size if use.by_value else prod(kind.shape) * dtype.itemsize
        own = operand.stride * (prod(use.shape) == prod(self.shape) and not use.by_value)
        return Source(operand.place, size, found, own=own) if found else None

    def leaves_at(self, place: Place) -> list[int]:
        own = [at for at, (_, operand) in self._inputs.items() if operand.place == place]
        return own + super().leaves_at(place)

    def is_fixed(self, place: Place) -> bool:
        return place == self._block

    def rank_of(self, index: int) -> int:
        """How many leading axes a parameter's leaf has."""
        return len(self._inputs[index][0].shape)

    def _arguments(
        self, library: Library, leaves: Sequence[Any], results: list[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        arrays = [leaves[at] if to is None else self._fit(leaves, at, to) for at, to in self._bound]
        arrays += results
        arrays = [
            x if type(x) is Buffer else raw(library.bindable(x) if library.owns(x) else x)
            for x in arrays
        ]
        named = (
            self._lengths | self.named(library, leaves) if self.keywords else self._lengths.copy()
        )
        for name, at, dtype in self._numbers:
            named[name] = leaves[at] if dtype is None else self._fit(leaves, at, dtype).ravel()
        return arrays, named

    def _fit(self, leaves: Sequence[Any], at: int, dtype: DType) -> Any:
        return fit(leaves[at], dtype, f"{self.compiled.name}: {self._label(at)}")

    def _label(self, at: int) -> str:
        return ".".join(map(str, self.paths[at]))

    def _name_positions(self, names: list[str]) -> None:
        given = {path[0] for path in self.paths}
        positions = sorted(key for key in given if isinstance(key, int))
        if len(positions) > len(names):
            raise MismatchError(
                f"it takes {len(names)} arguments by position, not {len(positions)}"
            )
        if twice := given.intersection(names[: len(positions)]):
            raise MismatchError(f"{twice.pop()!r} was given twice")
        self.paths = [(names[p[0]], *p[1:]) if isinstance(p[0], int) else p for p in self.paths]

    def _uses(self, path: Path, form: Form) -> Iterator[_Use]:
        label = repr(".".join(path))
        if path in self.paths:
            yield self._use(self.paths.index(path), form, label)
            return
        keys = {each[len(path)] for each in self.paths if each[: len(path)] == path}
        if not keys:
            raise MismatchError(f"{label} is missing")
        if extra := keys.difference(form.dtype.names or ()):
            raise MismatchError(f"{label} has no field {extra.pop()!r}")
        for name in form.dtype.names or ():
            yield from self._uses((*path, name), form.field(name))

    def _use(self, at: int, form: Form, label: str) -> _Use:
        kind, rank = self.kinds[at], len(form.shape)
        wanted = "a structured array or a mapping" if form.dtype.names else f"{form.dtype}"
        wanted += f" with shape (..., {', '.join(map(str, form.shape))})" * bool(rank)
        misfit = MismatchError(f"{label} must be {wanted}, not {kind}")
        if kind.sort is Sort.INDICES:
            if form.dtype.kind not in "iu" or form.shape not in ((), (len(kind.shape),)):
                raise misfit
            return _Use(at, form, kind.shape, False)
        leading = len(kind.shape) - rank
        if kind.sort is Sort.OTHER or leading < 0 or kind.shape[leading:] != form.shape:
            raise misfit
        if kind.sort is Sort.ARRAY:
            if kind.dtype != form.dtype and not (kind.dtype.names and form.dtype.names):
                raise MismatchError(f"{misfit}. Arrays are never cast")
            return _Use(at, form, kind.shape[:leading], False)
        takes = {"b": "biuf", "i": "iuf", "f": "f"}[kind.dtype.kind]
        if form.dtype.kind not in takes:
            raise misfit
        self._conversions += 2 * takes.index(form.dtype.kind) + (form.dtype.itemsize not in (1, 4))
        small = not leading and prod(form.shape) <= _MOST_BY_VALUE
        return _Use(at, form, kind.shape[:leading], small)

    def _lay_out(self, uses: list[_Use]) -> None:
        """Neighbouring axes become one where every argument has both or neither."""
        rank = len(self.shape)
        padded = [(1,) * (rank - len(use.shape)) + use.shape for use in uses]
        counted = any(self.kinds[u.leaf].sort is Sort.INDICES and u.form.shape for u in uses)
        long = [axis for axis in range(rank) if self.shape[axis] != 1]
        runs = groupby(long, lambda axis: axis if counted else [s[axis] != 1 for s in padded])
        merged = [list(axes) for _, axes in runs]
        self._rank = len(merged)
        lengths = [prod(self.shape), *(prod(self.shape[a] for a in axes) for axes in merged[1:])]
        self._lengths: dict[str, Any] = {f"<{at}>": each for at, each in enumerate(lengths)}
        members = [Member(name, 4 * at, Scalar("u", 4)) for at, name in enumerate(self._lengths)]
        end = 4 * len(members)
        starts = {}
        self._numbers: list[tuple[str, int, DType | None]] = []
        for use in (each for each in uses if each.by_value):
            held = np.dtype(np.uint32) if use.form.dtype == bool else use.form.dtype
            size, count = held.itemsize, prod(use.form.shape)
            type_: Type = Scalar(held.kind, size)
            starts[use.leaf], name = round_up(end, size), f"<{self._label(use.leaf)}>"
            members.append(
                Member(
                    name, starts[use.leaf], Array(type_, count, size) if use.form.shape else type_
                )
            )
            self._numbers.append((name, use.leaf, held if use.form.shape else None))
            end = starts[use.leaf] + count * size
        self._fields, self._block_size = Struct("", tuple(members)), round_up(end, 4)
        pushed = end <= _MOST_PUSHED and not self.compiled.interface.push
        self._block = PUSH if pushed else (self._set, 0)

        self._bound: list[tuple[int, DType | None]] = []
        self._inputs: dict[int, tuple[_Use, Operand]] = {}
        for use, shape in zip(uses, padded, strict=True):
            form, kind, label = use.form, self.kinds[use.leaf], repr(self._label(use.leaf))
            axes = tuple(at for at, some in enumerate(merged) if shape[some[0]] != 1)
            if kind.sort is Sort.INDICES:
                # A vector has x first, as a shader's own ids do. A scalar counts all the elements.
                own = reversed(range(rank - len(use.shape), rank))
                picked = [long.index(axis) if shape[axis] != 1 else -1 for axis in own] or [-1]
                operand = Operand(
                    form.variable,
                    INDICES,
                    tuple(zip(form.positions.ravel().tolist(), picked, strict=False)),
                    int(not form.shape),
                    axes,
                )
            elif use.by_value:
                held = np.dtype(np.uint32) if form.dtype == bool else form.dtype
                scalars = form._replace(dtype=held).scalars(held, label, starts[use.leaf])
                operand = Operand(form.variable, self._block, scalars)
            else:
                dtype = kind.dtype if kind.sort is Sort.ARRAY else form.dtype
                self._bound.append((use.leaf, None if kind.sort is Sort.ARRAY else dtype))
                place, stride = (self._set, len(self._bound)), prod(form.shape) * dtype.itemsize
                operand = Operand(form.variable, place, form.scalars(dtype, label), stride, axes)
            self._inputs[use.leaf] = use, operand

    def _kernel(
        self, outputs: list[tuple[Path, DType]], stores: bool
    ) -> tuple[Interface, Elements]:
        added = [
            plain_buffer(self._label(at), self._inputs[at][1].place, stores=False, loads=True)
            for at, _ in self._bound
        ]
        written: list[Operand] = []
        for (at, *fields), dtype in outputs:
            form, place = self._forms[at], (self._set, 1 + len(added))
            for name in fields:
                form = form.field(name)
            added.append(
                plain_buffer(f"result {len(written)}", place, stores=stores, loads=not stores)
            )
            stride, axes = prod(form.shape) * dtype.itemsize, tuple(range(self._rank))
            written.append(
                Operand(form.variable, place, form.scalars(dtype, "a cotangent"), stride, axes)
            )
        names = frozenset(member.name for member in self._fields.members)
        block, interface = (
            Block(("<numbers>",), self._fields, self._fields, names),
            self.compiled.interface,
        )
        if self._block == PUSH:
            interface = interface._replace(push=block, push_size=self._block_size)
        else:
            added.append(Resource(*self._block, UNIFORM, False, True, False, (block,)))
        inputs = tuple(operand for _, operand in self._inputs.values())
        elements = Elements(inputs, tuple(written), self._rank, self._block, self._block_size)
        return interface._replace(resources=(*added, *interface.resources)), elements

    def _build(self) -> Runner:
        interface, elements = self._kernel([(path, dtype) for path, _, dtype in self.results], True)
        key = elements, self._fields
        if key not in self.shared:
            derived = self.compiled.derived(self.compiled.name, interface, Derivation(elements))
            self.shared[key] = Runner(derived)
        runner: Runner = self.shared[key]
        self._runner = runner
        return runner
