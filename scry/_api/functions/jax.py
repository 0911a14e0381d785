"""Functions in JAX. XLA calls back with its own memory, on the host or on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

from scry._api.buffer import Buffer
from scry._api.device import Device
from scry._api.functions import pullbacks
from scry._api.functions.bodies import Body
from scry._api.functions.cotangents import every_seed, seeds_of
from scry._api.functions.elementwise import Elementwise
from scry._api.functions.leaves import Path, is_foreign, kind_of, nest
from scry._api.functions.libraries import NUMPY, Buffers, Library, runtime_of
from scry._runtime.exchange import importing
from scry._runtime.exchange.exporting import DEFAULT_STREAM
from scry.errors import ArgumentError, UnsupportedError

_HOST = 1  # As DLPack names it.


class _Arrays(Library):
    """Enough of JAX to check a cotangent."""

    module = jax.numpy

    def adopt(self, array: Any, dtype: Any) -> Any:
        return jax.numpy.asarray(array, dtype)


def call(body: Body, paths: Sequence[Path], leaves: list[Any], out: Any) -> Any:
    if out is not None:
        raise ArgumentError(f"{body.name}: JAX's arrays can't be changed, so there is no out=.")
    bound = _Call(body, paths, leaves)

    def forward(*primals: Any) -> tuple[Any, Any]:
        arrays = [each.value for each in primals]
        wanted = {at: () for at, each in zip(bound.holes, primals, strict=True) if each.perturbed}
        for at in wanted.keys() - set(bound.pullback(list(wanted)).leaves):
            raise UnsupportedError(
                f"{body.name}: there is no gradient for {bound.plan.paths[at][0]!r}, which is an "
                "image or holds bfloat16. Use jax.lax.stop_gradient, or convert it."
            )
        return bound.forward(*arrays), (arrays, wanted)

    def backward(saved: Any, cotangents: Any) -> tuple[Any, ...]:
        arrays, wanted = saved
        pairs = zip(bound.plan.results, cotangents, strict=True)
        seeds = {
            r.path: x for r, x in pairs if r.dtype.kind == "f" and not isinstance(x, SymbolicZero)
        }
        gradients = bound.backward(arrays, seeds, sorted(wanted))
        return tuple(gradients.get(bound.plan.paths[at]) for at in bound.holes)

    function = jax.custom_vjp(lambda *arrays: bound.forward(*arrays))
    function.defvjp(forward, backward, symbolic_zeros=True)
    return bound.plan.arranged(function(*bound.arrays))


def vjp(body: Body, paths: Sequence[Path], leaves: list[Any]) -> tuple[Any, Callable[[Any], Any]]:
    bound, wanted = _Call(body, paths, leaves), list(range(len(leaves)))
    bound.pullback(wanted)

    def pullback(cotangent: Any) -> dict[str, Any]:
        seeds = seeds_of(bound.plan, _Arrays(), cotangent)
        return nest(bound.backward(bound.arrays, seeds, wanted).items())

    return bound.plan.arranged(bound.forward(*bound.arrays)), pullback


class _Call:
    def __init__(self, body: Body, paths: Sequence[Path], leaves: list[Any]) -> None:
        self._body, self._paths = body, paths
        self.plan = plan = body.plan(paths, leaves, True)
        if written := plan.writes():
            raise UnsupportedError(
                f"{body.name} writes to {written[0]!r}, but JAX's arrays can't be changed. Return "
                "the values, or use kernel.function."
            )
        self.holes = [at for at, leaf in enumerate(leaves) if is_foreign(leaf)]
        self.arrays = [leaves[at] for at in self.holes]
        self._leaves = [
            jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if is_foreign(leaf) else leaf
            for leaf in leaves
        ]
        self._device = Device(runtime_of([leaf for leaf in leaves if not is_foreign(leaf)]))
        # Under vmap an elementwise call just has one more axis, if all its arrays can take that.
        self._ranks: dict[int, int] = {}
        if isinstance(plan, Elementwise) and not plan.keywords.keys() & set(self.holes):
            self._ranks = {at: len(plan.shape) - plan.rank_of(at) for at in self.holes}

    def pullback(self, wanted: list[int]) -> pullbacks.Pullback:
        seeds = every_seed(self.plan)
        return pullbacks.pullback_of(self.plan, self._leaves, wanted, seeds, self._device.info)

    def forward(self, *arrays: Any) -> list[Any]:
        def run(context: Any, outs: Any, *given: Any) -> None:
            with self._borrowed(context, outs, given) as (library, targets, own):
                leaves = self._filled(own)
                self._body.plan(self._paths, leaves, True).forward(library, leaves, targets)

        shapes = [jax.ShapeDtypeStruct(shape, dtype) for _, shape, dtype in self.plan.results]
        return self._callback(run, shapes, bool(self._ranks))(*self._aligned(arrays))

    def backward(self, arrays: Any, seeds: dict[Path, Any], wanted: list[int]) -> dict[Path, Any]:
        parts = self.pullback(wanted).parts

        def run(context: Any, outs: Any, *given: Any) -> None:
            with self._borrowed(context, outs, given) as (library, targets, own):
                leaves, seeded = (
                    self._filled(own),
                    dict(zip(seeds, own[len(arrays) :], strict=True)),
                )
                plan, runtime = self._body.plan(self._paths, leaves, True), runtime_of(leaves)
                kinds = {path: kind_of(seed) for path, seed in seeded.items()}
                pullback = pullbacks.pullback_of(plan, leaves, wanted, kinds, runtime.info)
                gradients = pullback.run(library, runtime, leaves, seeded)
                for part, target in zip(parts, targets, strict=True):
                    library.assign(target, gradients[part.path].reshape(target.shape))

        shapes = [jax.ShapeDtypeStruct(part.shape, part.dtype) for part in parts]
        batched = bool(self._ranks) and set(self.holes).issuperset(wanted)
        found = self._callback(run, shapes, batched)(*self._aligned(arrays), *seeds.values())
        return {part.path: gradient for part, gradient in zip(parts, found, strict=True)}

    def _callback(self, run: Any, shapes: list[Any], batched: bool) -> Callable[..., list[Any]]:
        method = "broadcast_all" if batched else "sequential"
        callback: Callable[..., list[Any]] = buffer_callback(run, shapes, vmap_method=method)
        return callback

    def _aligned(self, arrays: Sequence[Any]) -> list[Any]:
        """With as many leading axes as the result, so that a new first one lines up."""
        pairs = zip(self.holes, arrays, strict=True)
        return [x.reshape((1,) * self._ranks.get(at, 0) + x.shape) for at, x in pairs]

    def _filled(self, arrays: Sequence[Any]) -> list[Any]:
        given = dict(zip(self.holes, arrays, strict=False))
        for at in given.keys() & self.plan.keywords.keys():
            resource, whole = self.plan.keywords[at]
            if not (resource and whole and len(self._paths[at]) == 1) or resource.kind.opaque:
                given[at] = np.asarray(given[at])
        return [given.get(at, leaf) for at, leaf in enumerate(self._leaves)]

    @contextmanager
    def _borrowed(
        self, context: Any, outs: Sequence[Any], given: Sequence[Any]
    ) -> Iterator[tuple[Library, list[Any], list[Any]]]:
        if (*given, *outs)[0].__dlpack_device__()[0] == _HOST:
            with self._device:
                yield NUMPY, [*map(np.asarray, outs)], [*map(np.asarray, given)]
            return
        runtime, stream = importing.device_of(outs[0]), context.stream or DEFAULT_STREAM
        assert runtime
        device, queue = Device(runtime), runtime.router.current()[0]
        queue.follow(stream)
        buffers: list[Buffer[Any]] = [
            Buffer(device, importing.borrow_interface(runtime, x)) for x in (*outs, *given)
        ]
        try:
            with device:
                yield Buffers(device), buffers[: len(outs)], buffers[len(outs) :]
        finally:
            queue.precede(stream)
