"""`autotune`: the quickest of a kernel's candidate constants, measured once for each device."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from scry._api.buffer import Buffer
from scry._api.device import Device, default_device
from scry._api.image import Image
from scry._api.kernel import GridLike, Kernel
from scry._runtime.exchange.importing import Tensors, is_tensor
from scry._support import cache, stamps
from scry.errors import ArgumentError, CompileError, ScryError, UnsupportedError

Candidates = Mapping[Any, Iterable[Any]] | Iterable[Mapping[Any, Any]]
Run = Callable[[], None]

_CACHE_KIND = "autotune"
_ROUNDS = 7
_LEAST_ROUNDS = 3
_PATIENCE = 1.0  # Seconds, after which no more than the least rounds are run.
# Seconds under which the time to issue a dispatch would hide its own. A graph then repeats it.
_SHORT = 1e-4
_REPEATS = 16

_winners: dict[str, int] = {}  # For when the cache's folder can't be written.


def autotune(
    kernel: Kernel,
    candidates: Candidates,
    invocations: GridLike | Callable[[Kernel], GridLike],
    /,
    *args: Any,
    **named: Any,
) -> Kernel:
    """`kernel`, specialized with the constants that make this dispatch quickest.

    `candidates` maps each constant to its values, or lists whole sets of constants. `invocations`
    may be a function of the candidate kernel. The arguments are copied, and never written.
    """
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"autotune takes a Kernel, not {type(kernel).__name__}.")
    options = _options(candidates)
    given = list(_flat([*args, *named.values()]))
    device = next((each.device for each in given if isinstance(each, Buffer | Image)), None)
    device = device or default_device()

    variants: list[Kernel] = []
    refusals: list[ScryError] = []
    for option in options:
        try:
            variants.append(kernel.specialize(option))
        except (CompileError, UnsupportedError) as error:
            refusals.append(error)
    grids = [invocations(each) if callable(invocations) else invocations for each in variants]
    key = _key(device, variants, grids, [*map(_outline, given), *named])
    if (winner := _recall(key, len(variants))) is not None:
        return variants[winner]

    device.__scry__.refuse_in_graph("Tuning")
    trial = _Trial(device, args, named)
    runs: dict[int, Run] = {}
    for position, variant in enumerate(variants):
        run = partial(trial.dispatch, variant, grids[position])
        try:
            trial.seconds(run)  # This also builds the pipeline.
            runs[position] = run
        except UnsupportedError as error:
            refusals.append(error)
    if not runs:
        raise UnsupportedError(
            f"autotune: no candidate for {kernel.name} runs on {device.info.id}. "
            f"The first fails with: {refusals[0]}"
        )
    winner = _winners[key] = trial.quickest(runs)
    cache.store(_CACHE_KIND, key, str(winner).encode())
    return variants[winner]


class _Trial:
    """Times dispatches on copies of the arguments, each from the same contents."""

    def __init__(self, device: Device, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        self._device = device
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._tensors = Tensors("autotune", (*args, *named.values()))
        self._args = [self._copy(value) for value in args]
        self._named = {name: self._copy(value) for name, value in named.items()}

    def dispatch(self, kernel: Kernel, grid: GridLike) -> None:
        with self._device:
            kernel.dispatch(grid, *self._args, **self._named)

    def quickest(self, runs: dict[int, Run]) -> int:
        if min(map(self.seconds, runs.values())) < _SHORT:
            with suppress(ArgumentError):  # A graph takes no host arrays.
                runs = {position: self._repeated(run) for position, run in runs.items()}
        # They take turns, so that a changing clock touches all alike.
        times, start = dict.fromkeys(runs, float("inf")), time.perf_counter()
        for done in range(_ROUNDS):
            if done >= _LEAST_ROUNDS and time.perf_counter() - start > _PATIENCE:
                break
            for position, run in runs.items():
                times[position] = min(times[position], self.seconds(run))
        return min(times, key=times.__getitem__)

    def seconds(self, run: Run) -> float:
        self._restore()
        if "timestamps" in self._device.info.features:
            with self._device.timer() as timer:
                run()
            return timer.seconds
        self._device.synchronize()
        start = time.perf_counter()
        run()
        self._device.synchronize()
        return time.perf_counter() - start

    def _repeated(self, run: Run) -> Run:
        with self._device.record() as graph:
            for _ in range(_REPEATS):
                self._restore()
                run()
        return graph.replay

    def _restore(self) -> None:
        for copy, original in self._copies.values():
            if isinstance(copy, Buffer | Image):
                copy.copy_from(original)
            else:
                copy[...] = original

    def _copy(self, value: Any) -> Any:
        if _is_several(value):
            return type(value)(map(self._copy, value))
        if not _is_memory(value):
            return value
        if id(value) not in self._copies:  # One that is passed twice stays one.
            is_own = isinstance(value, Buffer | Image | np.ndarray)
            original = value if is_own else self._take(value)
            self._copies[id(value)] = original.copy(), original
        return self._copies[id(value)][0]

    def _take(self, tensor: object) -> Buffer[Any] | np.ndarray[Any, Any]:
        taken = self._tensors.add("an argument", tensor, written=False)
        return taken if isinstance(taken, np.ndarray) else Buffer(Device(taken.runtime), taken)


def _options(candidates: Any) -> list[Mapping[Any, Any]]:
    try:
        if isinstance(candidates, Mapping):
            combinations = itertools.product(*candidates.values())
            options = [dict(zip(candidates, values, strict=True)) for values in combinations]
        else:
            options = list(candidates)
    except TypeError:
        options = []
    if not options or not all(isinstance(option, Mapping) for option in options):
        raise ArgumentError(
            "autotune: candidates must map each constant to one or more values, or be a list of "
            f"mappings of constants, not {candidates!r}."
        )
    return list(options)


def _is_memory(value: object) -> bool:
    return isinstance(value, Image) or is_tensor(value)


def _is_several(value: Any) -> bool:
    """Whether it is an array of resources, or an image with its sampler."""
    is_sequence = type(value) in (list, tuple) and len(value) > 0
    return is_sequence and (_is_memory(value[0]) or _is_several(value[0]))


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if _is_several(value) else (value,)


def _outline(value: object) -> object:
    """What of an argument is taken to affect the winner."""
    if isinstance(value, Image):
        return value.format, value.extent, value.levels
    return (value.dtype, value.shape) if isinstance(value, Buffer | np.ndarray) else None


def _key(device: Device, variants: list[Kernel], *details: object) -> str:
    info = device.info
    identity = (info.backend, info.name, info.driver, info.subgroup_size, info.limits)
    kernels = (part for each in variants for part in (each.spirv, each.entry))
    code = stamps.stamp(stamps.DEVICES)  # The winner may change with the code that is generated.
    return cache.key(repr((identity, sorted(info.features), details)), code, *kernels)


def _recall(key: str, count: int) -> int | None:
    stored = cache.load(_CACHE_KIND, key)
    winner = int(stored) if stored and stored.isdigit() else _winners.get(key)
    return winner if winner is not None and winner < count else None
