"""Plans: the work that one call issued, in a form that can be issued again on other memory.

A plan names memory by its number: first the call's buffers, then what it allocates.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from scry._backends.base import Allocation, Backend, Call, Command, Program, Span
from scry._runtime.pipelines import CallCache

if TYPE_CHECKING:
    from scry._backends.pool import Lease

Key = tuple[object, ...]
Step = tuple[str, tuple[Any, ...], bytes | None]
"""A queue's method and its arguments. A dispatch whose push constants begin with the call's
numbers has the rest of them third, in place of its last argument."""

_MOST_UPLOADED = 64 << 10


class _Range(NamedTuple):
    memory: int
    start: int
    size: int


class _Dispatch(NamedTuple):
    program: Program
    pipeline: Any
    ranges: list[_Range | Span]


class Trace:
    """The commands that a thread issues, and who held their memory at the time."""

    def __init__(self) -> None:
        self.commands: list[tuple[Command, dict[Allocation, Callable[[], Any]]]] = []
        self.standing: set[Lease] = set()
        """Memory that is the same from call to call."""
        self.doubles = False
        """Whether the call's floats go to its shader in 64 bits."""

    def note(self, command: Command) -> None:
        first = command.args[0]
        spans = first.spans if isinstance(first, Call) else command.args
        leases = {s.allocation: s.allocation.lease for s in spans if isinstance(s, Span)}
        self.commands.append((command, leases))

    def repeatable(self, known: Sequence[Allocation], *, with_uploads: bool) -> bool:
        """Not if it read anything back, which its work may depend on, nor if any memory but the
        `known` and the standing has outlived it, which scratch memory could not stand for.
        """
        for _, leases in self.commands:
            held = (lease() for allocation, lease in leases.items() if allocation not in known)
            if not self.standing.issuperset(filter(None, held)):
                return False
        most = _MOST_UPLOADED if with_uploads else 0
        return all(
            method in ("dispatch", "copy", "fill") or (method == "write" and args[0].size <= most)
            for (method, args), _ in self.commands
        )


class Plan:
    """`result` is the lease of the new buffer that the call gave, if any. Dispatches of the kernel
    called `numbered` begin their push constants with `width` bytes that each call gives anew.
    """

    def __init__(
        self, trace: Trace, given: Sequence[Span], result: Lease | None, numbered: str, width: int
    ) -> None:
        self.scratch: list[int] = []
        """The sizes of what a call allocates, after its result."""
        self.uploads = False
        self._standing = {lease.allocation: lease for lease in trace.standing}
        self._steps: list[Step] = []
        first_scratch = len(given) + (result is not None)
        origins = {span.allocation: (at, span.offset) for at, span in enumerate(given)}

        # Temporaries that the pool gave the same allocation in turn share memory here too.
        def relative(span: Span, lease: Lease | None) -> _Range | Span:
            allocation, offset, size = span
            if allocation in self._standing:
                return span
            if result is not None and lease is result:
                return _Range(len(given), offset - allocation.offset, size)
            if allocation not in origins:
                origins[allocation] = (first_scratch + len(self.scratch), allocation.offset)
                self.scratch.append(0)
            memory, origin = origins[allocation]
            if (at := memory - first_scratch) >= 0:
                self.scratch[at] = max(self.scratch[at], offset - origin + size)
            return _Range(memory, offset - origin, size)

        for (method, args), leases in trace.commands:
            rest = None
            if method == "dispatch":
                call, groups, push = args
                ranges = [relative(span, leases[span.allocation]()) for span in call.spans]
                args = (_Dispatch(call.program, call.pipeline, ranges), groups, push)
                if width and call.program.name == numbered:
                    args, rest = args[:2], push[width:]
            else:
                args = tuple(
                    relative(each, leases[each.allocation]()) if isinstance(each, Span) else each
                    for each in args
                )
            self.uploads |= method == "write"
            self._steps.append((method, args, rest))

    def bind(self, backend: Backend, memory: Sequence[tuple[Allocation, int]]) -> list[Step]:
        """The steps, with each piece of memory at an offset of an allocation."""

        def placed(value: Any) -> Any:
            if type(value) is _Range:
                allocation, origin = memory[value.memory]
                return tuple.__new__(Span, (allocation, origin + value.start, value.size))
            if type(value) is _Dispatch:
                return backend.bind(value.program, value.pipeline, [*map(placed, value.ranges)])
            return value

        return [(method, tuple(map(placed, args)), rest) for method, args, rest in self._steps]


@dataclass(frozen=True, slots=True)
class Recipe:
    """A plan, and what it takes to call it."""

    plan: Plan
    made: Sequence[tuple[Any, int]]
    """The layout and size of each view to allocate."""
    gives_new: bool
    """Whether the first of those is the result."""
    pack: Callable[..., bytes]
    """From the call's numbers to their bytes."""


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """A recipe for buffers that have been found to suit it."""

    recipe: Recipe
    given: list[tuple[Allocation, int]]


class Plans:
    """What a device has planned."""

    def __init__(self) -> None:
        self.tried: CallCache[Key, bool] = CallCache()
        """For each signature that has been seen, whether a call has been traced."""
        self.recipes: CallCache[Key, Recipe] = CallCache()
        self.sites: CallCache[Key, Site] = CallCache()
        self.steps: CallCache[Key, list[Step]] = CallCache()
        """By site, and the allocations of what the call made."""
        self.standing: CallCache[str, Lease] = CallCache()
