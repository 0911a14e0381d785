"""The fast path of the built-ins: each is planned once for a signature, as a dispatch is.

The first two calls run the function itself, which checks everything, and the second has its work
traced: many signatures never recur. A later call allocates what that one did, and issues the same
work. So a planned function must decide its work from its arguments alone. A miss does nothing, and
leaves it to the function to run the call or say what is wrong with it.

Of `scry.ops`, only this module and `_numbers` reach below the public API.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from itertools import combinations
from typing import Any, TypeVar, cast

import numpy as np

from scry import Buffer, Device, OutOfMemoryError
from scry._backends.base import Allocation, Span
from scry._backends.pool import ALIGNMENT
from scry._runtime.data.packing import PLAIN
from scry._runtime.plans import Key, Plan, Recipe, Site, Trace
from scry._runtime.queues.notes import Reader
from scry._runtime.queues.router import tracing
from scry._runtime.runtime import Runtime
from scry._runtime.views import BYTE, Layout, View, allocate_as

F = TypeVar("F", bound=Callable[..., Any])

# How each type of number is packed. A whole number's range decides its type in the shader.
_CODES = {float: "f", np.float32: "f", np.float64: "f", np.int32: "i", np.uint32: "I"}
_RANGES = {-1: "i", 0: "i", 1: "I"}
_WHOLE = (int, bool, np.int64)
_SWITCHES = (int, bool)


def planned(*, numbers_for: str = "") -> Callable[[F], F]:
    """For a function that gives a new buffer, or its keyword `out`.

    Numbers are part of the signature, unless they are `numbers_for` the shader of that name, whose
    push constants begin with them, in order. Those may change from call to call.
    """

    def decorate(general: F) -> F:
        @wraps(general)
        def call(*args: Any, **named: Any) -> Any:
            # One function with two look-ups, since each further call would add a tenth to its cost.
            key: list[object] = [general, len(args), *named]
            numbers, view = [], None
            for value in (*args, *named.values()) if named else args:
                kind = type(value)
                if kind is Buffer:
                    view = value.__scry__
                    key += view.lease.allocation, view.layout
                elif kind is str or value is None or (kind in _SWITCHES and not numbers_for):
                    key.append(value)
                elif numbers_for and kind in _CODES:
                    key.append(kind)
                    numbers.append(value)
                elif numbers_for and kind in _WHOLE and int(value) >> 31 in _RANGES:
                    key.append(int(value) >> 31)
                    numbers.append(value)
                elif setting := _setting(value, plain=not numbers_for):
                    key.append(setting)
                else:
                    return general(*args, **named)
            if view is None:
                return general(*args, **named)
            runtime, place = view.runtime, tuple(key)
            site = runtime.plans.sites.get(place)
            if site is None:
                found = _Call(runtime, place, (*args, *named.values()))
                site = found.site()
                if site is None:
                    run = partial(general, *args, **named)
                    return found.learn(run, named.get("out"), numbers, numbers_for)

            recipe, queue = site.recipe, runtime.queue
            if queue is runtime.router and (recipe.plan.uploads or tracing.get()):
                return general(*args, **named)  # A graph would keep what it uploads.
            made: list[View] = []
            spot: tuple[Any, ...] = (site,)
            try:
                packed = recipe.pack(*numbers) if numbers else b""
                for layout, nbytes in recipe.made:
                    view = allocate_as(runtime, layout, nbytes)
                    made.append(view)
                    spot += (view.lease.allocation,)
            except (OverflowError, OutOfMemoryError):
                spot, made, view = (), [], None
            if not spot:
                return general(*args, **named)
            steps = runtime.plans.steps.get(spot) or _bind(runtime, *spot)
            for method, arguments, rest in steps:
                if rest is None:
                    getattr(queue, method)(*arguments)
                else:
                    queue.dispatch(arguments[0], arguments[1], packed + rest)
            if runtime.queue is runtime.router:
                runtime.router.catch_up()
            return Buffer(runtime.handle(), made[0]) if recipe.gives_new else named["out"]

        return cast(F, call)

    return decorate


def standing(device: Device, name: str, words: int) -> Buffer[np.uint32]:
    """Memory that starts as zeros, and that all dispatches of one kernel on a device share.

    Each must leave it fit for the next. It goes when the device gives memory back.
    """
    runtime, layout = device.__scry__, (0, np.dtype(np.uint32), (words,), True)
    lease = runtime.plans.standing.get(name)
    if lease is None:
        lease, token = runtime.pool.allocate(4 * words, charge=False), tracing.set(None)
        try:
            span = View(runtime, lease, layout, 4 * words).span()
            runtime.router.write_now(span, np.zeros(4 * words, np.uint8))  # Even in a graph.
        finally:
            tracing.reset(token)
        runtime.pipelines.remember(runtime.plans.standing, name, lease)
    if trace := tracing.get():
        trace.standing.add(lease)
    return Buffer(device, View(runtime, lease, layout, 4 * words))


def pack_as_doubles() -> None:
    """Say that the shader of the call that is being planned takes its floats in 64 bits."""
    if trace := tracing.get():
        trace.doubles = True


@contextmanager
def noting(device: Device, reader: Reader, words: int) -> Iterator[Buffer[np.uint32]]:
    """Memory for the block's kernels to note a fault in, which the next wait gives to `reader`."""
    runtime, layout = device.__scry__, (0, np.dtype(np.uint32), (words,), True)
    note = runtime.note(reader, words)
    yield Buffer(device, View(runtime, note.lease, layout, 4 * words))
    note.unread = True


def _setting(value: Any, *, plain: bool) -> Key | None:
    """What stands for a sequence of numbers, or if `plain`, for one. -0.0 is not 0.0 here."""
    items = value if type(value) in (tuple, list) else (value,) if plain else (None,)
    types = tuple(map(type, items))
    return (repr(value), types) if PLAIN.issuperset(types) else None


def _bind(runtime: Runtime, site: Site, *made: Allocation) -> Any:
    memory = site.given + [(allocation, allocation.offset) for allocation in made]
    steps = site.recipe.plan.bind(runtime.backend, memory)
    runtime.pipelines.remember(runtime.plans.steps, (site, *made), steps)
    return steps


class _Call:
    """A call on buffers that no earlier one had, or not at these places."""

    def __init__(self, runtime: Runtime, place: Key, values: Iterable[object]) -> None:
        self._runtime, self._place = runtime, place
        self._spans: list[Span] = []
        self._signature: Key | None = None
        given = [value.__scry__ for value in values if type(value) is Buffer]
        signature: list[object] = []
        parts = iter(place)
        for part in parts:
            if isinstance(part, Allocation):
                offset, *form = cast(Layout, next(parts))
                offset += part.offset
                self._spans.append(Span(part, offset, given[len(self._spans)].nbytes))
                signature.append((offset % ALIGNMENT, *form))
            else:
                signature.append(part)
        # A freed buffer has no allocation.
        if len(self._spans) == len(given) and all(view.runtime is runtime for view in given):
            self._signature = (*signature, *(_relation(*p) for p in combinations(self._spans, 2)))

    def site(self) -> Site | None:
        runtime = self._runtime
        recipe = self._signature and runtime.plans.recipes.get(self._signature)
        if not recipe:
            return None
        site = Site(recipe, [(span.allocation, span.offset) for span in self._spans])
        runtime.pipelines.remember(runtime.plans.sites, self._place, site)
        return site

    def learn(
        self, run: Callable[[], Any], out: object, numbers: Sequence[Any], numbers_for: str
    ) -> Any:
        """Run the call, and make a recipe of its work if that is still to be tried."""
        runtime, signature = self._runtime, self._signature
        if signature is None or tracing.get():
            return run()
        plans, remember = runtime.plans, runtime.pipelines.remember
        tried = plans.tried.get(signature)
        if tried is None:
            remember(plans.tried, signature, False)
        if tried is not False:
            return run()
        router, trace = runtime.router, Trace()
        if runtime.queue is router and (runtime.refusal or router.current()[1]):
            return run()  # A graph holds all its temporaries at once.
        router.enter(runtime.backend.queue, runtime.reroute)
        try:
            tracing.set(trace)
            result = run()
        finally:
            tracing.set(None)
            router.leave(runtime.backend.queue)
            runtime.reroute()

        if not isinstance(result, Buffer):  # Several results aren't planned.
            remember(plans.tried, signature, True)
            return result
        new = None if result is out else result.__scry__
        known = [span.allocation for span in (*self._spans, *([new.span()] if new else []))]
        if trace.repeatable(known, with_uploads=not numbers):  # An upload may hold the numbers.
            codes = [_CODES.get(type(each)) or _RANGES[int(each) >> 31] for each in numbers]
            form = "".join(codes).replace("f", "d" if trace.doubles else "f")
            packer, name = (
                struct.Struct(form if trace.doubles else f"<{form}"),
                f"ops.{numbers_for}",
            )
            plan = Plan(trace, self._spans, new.lease if new else None, name, packer.size)
            made = [(new.layout, new.nbytes)] if new else []
            made += [((0, BYTE, (size,), False), size) for size in plan.scratch]
            remember(plans.recipes, signature, Recipe(plan, made, new is not None, packer.pack))
        else:
            remember(plans.tried, signature, True)
        return result


def _relation(first: Span, second: Span) -> int | None:
    """How far apart two buffers are, where that can matter."""
    related = first.allocation is second.allocation or first.overlaps(second)
    return first.distance(second) if related else None
