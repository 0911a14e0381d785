"""Plans for a whole kernel as a function, whose outputs scry allocates."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from scry._api.buffer import as_shape
from scry._api.functions.leaves import Kind, Path, Shape, Sort, kind_of, nest
from scry._api.functions.libraries import Library, library_of
from scry._api.functions.plans import Plan, Result, Reversed, Runner, raw
from scry._compiler.ir.derivation import Derivation
from scry._compiler.ir.gradients import Seed
from scry._compiler.spirv.kinds import STORAGE
from scry._compiler.spirv.reflect import Resource
from scry._runtime import grids
from scry._runtime.calls.signature import Signature
from scry._runtime.data.layouts import DType, block_dtype
from scry._runtime.grids import Grid
from scry._runtime.programs.compiled import Compiled
from scry.errors import ArgumentError, UnsupportedError

Rule = str | Callable[..., Any]
Sizes = tuple[tuple[Shape, ...], Grid]


class WholeKernel:
    def __init__(self, compiled: Compiled, outputs: Mapping[str, Rule], invocations: Any) -> None:
        self.compiled, self.rules, self.invocations = compiled, outputs, invocations
        self.shared: dict[object, Any] = {}
        self._signature = Signature(compiled.name, compiled.interface)
        if not (isinstance(outputs, Mapping) and outputs):
            raise ArgumentError(
                f"{compiled.name}: outputs maps the name of each binding that it writes to that of "
                f"an argument, or to a callable that gives a shape, and is not {outputs!r:.80}."
            )
        self.rules = dict(outputs)
        self.outputs = [self._output(name, rule) for name, rule in outputs.items()]
        if invocations is not None and not callable(invocations):
            self._groups(invocations)

    def names(self, paths: Sequence[Path]) -> list[Path]:
        """With a name in place of each position."""
        interface, given = self.compiled.interface, dict.fromkeys(path[0] for path in paths)
        taken = [self._signature.locate(key)[0] for key in given if isinstance(key, str)]
        if clash := next((each for each in self.outputs if each in taken), None):
            raise ArgumentError(
                f"{self.compiled.name}: {clash} is an output. To supply it, use out=."
            )
        names = [r.name for r in interface.resources if r not in (*taken, *self.outputs)]
        names += interface.push.names[:1] if interface.push and None not in taken else ()
        if (count := len(given) - len(taken)) > len(names):
            raise ArgumentError(
                f"{self.compiled.name}: too many positional arguments: {count}, where there is "
                f"room for {len(names)}: {', '.join(names)}."
            )
        return [(names[p[0]], *p[1:]) if isinstance(p[0], int) else p for p in paths]

    def sizes(self, paths: Sequence[Path], leaves: Sequence[Any]) -> Sizes:
        """The outputs' shapes, and the grid."""
        arguments = nest(zip(self.names(paths), leaves, strict=True))
        pairs = zip(self.outputs, self.rules.values(), strict=True)
        shapes = tuple(self._shape(output, rule, arguments) for output, rule in pairs)
        grid = self.invocations
        if grid is None:
            grid = prod(shapes[0]) // prod(_element(self.outputs[0]).shape)
        return shapes, self._groups(_apply(grid, arguments) if callable(grid) else grid)

    def _groups(self, grid: Any) -> Grid:
        size = self.compiled.interface.workgroup_size
        return grids.workgroups(self.compiled.name, grid, size, size)

    def _output(self, name: object, rule: object) -> Resource:
        resource, whole = self._signature.locate(str(name))
        if (
            not (resource and whole and resource.kind is STORAGE and resource.writable)
            or resource.is_array
        ):
            raise ArgumentError(f"{self.compiled.name}: the output {name!r} is no writable buffer.")
        if isinstance(rule, str):
            self._signature.locate(rule)
        elif not callable(rule):
            raise ArgumentError(
                f"{self.compiled.name}: outputs[{name!r}] is an argument's name or a callable, not "
                f"{rule!r:.80}."
            )
        return resource

    def _shape(self, output: Resource, rule: Rule, arguments: Mapping[str, Any]) -> Shape:
        element = _element(output)
        if callable(rule):
            shape = as_shape(_apply(rule, arguments))
        else:
            model = self._signature.locate(rule)[0]
            key = next((k for k in arguments if self._signature.locate(k) == (model, True)), None)
            if (
                not model
                or key is None
                or not hasattr(arguments[key], "__len__")
                or kind_of(arguments[key]).sort is Sort.OTHER
            ):
                raise ArgumentError(
                    f"{self.compiled.name}: {output} needs {rule!r} to be an array."
                )
            shape = kind_of(arguments[key]).shape
            if _element(model) == element:
                return shape
        return shape + element.shape * (shape[len(shape) - len(element.shape) :] != element.shape)


def _element(resource: Resource) -> DType:
    return block_dtype(resource.blocks[0])


def _apply(rule: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """It gets those that it names, or all of them: as keywords, or as one mapping."""
    parameters = inspect.signature(rule).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return rule(**arguments)
    if len(parameters) == 1 and not parameters.keys() & arguments.keys():
        return rule(arguments)
    return rule(**{name: value for name, value in arguments.items() if name in parameters})


class Whole(Plan):
    def __init__(
        self,
        kernel: WholeKernel,
        paths: Sequence[Path],
        kinds: Sequence[Kind],
        sizes: Sizes,
        split: bool,
    ) -> None:
        super().__init__(kernel.names(paths), kinds)
        self.compiled, self.shared, self._outputs = kernel.compiled, kernel.shared, kernel.outputs
        self.add_keywords(range(len(paths)))
        (shapes, self.groups), self.count = sizes, len(kernel.outputs)
        self.results = tuple(
            Result((at,), shape, _element(output).base)
            for at, (output, shape) in enumerate(zip(self._outputs, shapes, strict=True))
        )
        if split and any(result.dtype.names for result in self.results):
            raise UnsupportedError(
                f"{self.compiled.name}: an output holds structs, which a tensor can't. Give each "
                "field a binding of its own, or pass buffers."
            )
        if Runner not in self.shared:
            self.shared[Runner] = Runner(self.compiled)

    def writes(self) -> list[str]:
        return []

    def forward(
        self, library: Library, leaves: Sequence[Any], outs: Sequence[Any] = ()
    ) -> list[Any]:
        results = [library.zeros(shape, dtype) for _, shape, dtype in self.results]
        leaves = list(leaves)
        for at, (resource, _) in self.keywords.items():
            if resource and resource.stores and self.kinds[at].sort is Sort.ARRAY:
                leaves[at] = library_of([leaves[at]]).adopt(leaves[at], self.kinds[at].dtype)
        named = self.named(library, leaves)
        named |= {r.name: library.bindable(x) for r, x in zip(self._outputs, results, strict=True)}
        self.shared[Runner](self.groups, (), named)
        for target, result in zip(outs, results, strict=False):
            library.assign(target, result)
        return list(outs) or results

    def reverse(self, seeds: Mapping[Path, Kind]) -> Reversed:
        own, seeded = self.compiled.interface.resources, []
        for output, result in zip(self._outputs, self.results, strict=True):
            if any(path[0] == result.path[0] for path in seeds):
                seeded.append(
                    ((output.set, output.binding), Seed(1 + (result.dtype == np.float16)))
                )
        outputs = (
            replace(r, loads=True, blocks=(r.blocks[0]._replace(typed=False),))
            for r in self._outputs
        )
        inputs = (replace(r, stores=False) for r in own if r not in self._outputs)
        interface = self.compiled.interface._replace(resources=(*outputs, *inputs))
        return Reversed(interface, Derivation(), tuple(seeded))

    def reverse_arguments(
        self, library: Library, leaves: Sequence[Any], seeds: Mapping[Path, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The kernel uses the seeds up, so these are copies."""
        copies = []
        for (at,), shape, dtype in self.results:
            held = np.dtype(np.float32) if dtype == np.float16 else dtype
            if (at,) in seeds and kind_of(seeds[at,]).dtype == dtype:
                copies.append(library.adopt(seeds[at,], held))
                continue
            copies.append(library.zeros(shape, held))
            for (own, *fields), seed in seeds.items():
                for field in (fields or dtype.names or ()) if own == at else ():
                    copies[-1][field] = seed if fields else seed[field]
        return [raw(library.bindable(each)) for each in copies], self.named(library, leaves)
