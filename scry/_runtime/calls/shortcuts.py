"""Writes the function that is a fast path.

Looping over the arguments would cost more than all the rest of a call, so each shape of call gets a
function with the loops written out, as in `dataclasses`. For saxpy(x, y, a=..., n=...):

    def shortcut(groups, args, named):
        ...  # Check the number of arguments, and name them v0 to v3.
        if not (isinstance(v0, HasView) and isinstance(v1, HasView)):
            return False
        b0, b1 = v0.__scry__, v1.__scry__
        key = (b0.lease.allocation, b0.layout, b1.lease.allocation, b1.layout)
        ready = find(key) or rebind(key, (b0, b1))
        if ready is None:
            return False
        ...  # Check the grid, pack a and n, and issue the call.
        return True

False is a miss: nothing has been done, and the general path runs the call or says what is wrong
with it. The function's text holds only indexes, never a name from a shader.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import product
from typing import Any, Protocol

import numpy as np

from scry._runtime.calls.indirect import within_limits
from scry._runtime.calls.signature import Members, Plan, Source, Whole
from scry._runtime.data.packing import PACK_ERRORS, PLAIN
from scry._runtime.exchange.importing import is_tensor
from scry._runtime.exchange.libraries import Library
from scry._runtime.images.samplers import HasSampler
from scry._runtime.images.views import HasImage
from scry._runtime.selection import entered
from scry._runtime.views import HasView

Shape = tuple[Any, ...]
"""Of a call: how many positionals it has, and then its keywords."""


class Shortcut(Protocol):
    def __call__(self, groups: Any, args: tuple[Any, ...], named: Mapping[str, Any], /) -> bool:
        """Issue the call and give True, or do nothing and give False."""


class Sort(Enum):
    VIEW = auto()
    BYTES = auto()
    NONE = auto()
    IMAGE = auto()
    SAMPLER = auto()
    PAIR = auto()
    """A tuple of an image and a sampler."""
    LIST = auto()


Given = Sort | Library
"""What a call gives for one resource. A library stands for one of its tensors."""

_TESTS = {
    Sort.VIEW: "isinstance({}, HasView)",
    Sort.BYTES: "is_value({})",
    Sort.NONE: "{} is None",
    Sort.IMAGE: "isinstance({}, HasImage)",
    Sort.SAMPLER: "isinstance({}, HasSampler)",
    Sort.PAIR: "type({0}) is tuple and len({0}) == 2 "
    "and isinstance({0}[0], HasImage) and isinstance({0}[1], HasSampler)",
    Sort.LIST: "type({}) is list",
}
# For each sort that decides how a call binds: what it holds, and `key_of` written out.
_KEYED = {
    Sort.VIEW: ("v{0}.__scry__", "b{0}.lease.allocation, b{0}.layout"),
    Sort.IMAGE: ("v{0}.__scry__", "b{0}.lease.allocation, b{0}.part"),
    Sort.PAIR: ("v{0}[0].__scry__", "b{0}.lease.allocation, b{0}.part, v{0}[1].__scry__"),
    Sort.SAMPLER: ("", "v{0}.__scry__"),
    Sort.LIST: ("", "*key_of(v{0})"),
}

_BEGIN = """
def make({closure}):
  def shortcut(groups, args, named):
    if len(args) != {positionals} or len(named) != {keywords}:
        return False
    [{args}] = args
    try:
        {named}
    except KeyError:
        return False
    if not ({sorts}):
        return False
    {unwrap}
"""
_FIND_VIEWS = """
    key = ({key})
    ready = find(key) or rebind(key, ({views}))
    if ready is None:
        return False
    call, most_x, most_y, most_z, uniforms = ready
    runtime = {first}.runtime
"""
_FIND_TENSORS = """
    try:
        if not ({usable}):
            return False
        {locate}
    except RuntimeError:
        return False
    block = innermost()
    found = find(({key}block and block.backend))
    if found is None:
        return False
    (call, most_x, most_y, most_z, uniforms), device, number, misaligned, fixed = found
    runtime = device()
    if runtime is None or runtime.queue is runtime.router or ({addresses}) & misaligned:
        return False
"""
_CHECK_GRID = """
    x, y, z = groups
    if not (0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z):
        return False
"""
_CHECK_COUNTS = """
    if groups.runtime is not runtime:
        return False
"""
_PACK = """
    try:
        push = {push}
        {blocks}
    except PACK_ERRORS:
        return False
"""
_ISSUE = """
    runtime.queue.dispatch(call, groups, push)
    if runtime.queue is runtime.router:
        runtime.router.catch_up()
    return True
"""
_ISSUE_AT = """
    runtime.backend.queue.dispatch_at(call, groups, push, {place})
    if runtime.queue is runtime.router:
        runtime.router.catch_up()
    return True
"""
_ISSUE_INDIRECT = """
    counts = within_limits(groups, (most_x, most_y, most_z))
    runtime.queue.dispatch_indirect(call, counts.span(), push)
    runtime.router.catch_up()
    return True
"""
_ISSUE_WITH_UNIFORMS = """
    return uniforms.dispatch(runtime, call, groups, push, blocks, ({place}))
"""


def write(
    shape: Shape, plan: Plan, given: Sequence[Given], *, indirect: bool = False, **finders: Any
) -> Shortcut:
    """`finders` are `find`, and unless a tensor is given, `rebind`.

    An `indirect` one takes the view that holds the counts in place of a grid. It can't take
    tensors, or values for a uniform block.
    """
    return _Writer(shape, plan, given, finders).shortcut(indirect)


def sort_of(value: object) -> Sort | None:
    """Of a checked argument for an image, a sampler or an array. None if it has no key."""
    if type(value) is tuple:
        is_pair = len(value) == 2 and isinstance(value[1], HasSampler)
        return Sort.PAIR if is_pair and isinstance(value[0], HasImage) else None
    if type(value) is list:
        sorts = set(map(sort_of, value))
        is_pair = Sort.SAMPLER in sorts and len(sorts) > 1
        return None if None in sorts or is_pair else Sort.LIST
    sorts_by_type = (HasView, Sort.VIEW), (HasImage, Sort.IMAGE), (HasSampler, Sort.SAMPLER)
    return next((sort for type_, sort in sorts_by_type if isinstance(value, type_)), None)


def keyed(plan: Plan, given: Sequence[Given]) -> list[int]:
    """The indexes of the values that make up a call's key, in order."""
    sources = zip(plan.sources, given, strict=True)
    return [s.index for (_, s), sort in sources if isinstance(s, Whole) and sort in _KEYED]


def key_of(value: Any) -> tuple[object, ...]:
    """All that decides how a value binds. One that has no sort gets a key that finds nothing."""
    if isinstance(value, HasImage):
        return value.__scry__.lease.allocation, value.__scry__.part
    if isinstance(value, HasView):
        return value.__scry__.lease.allocation, value.__scry__.layout
    if type(value) is list:
        return (tuple(map(key_of, value)),)
    if type(value) is tuple and sort_of(value):
        return *key_of(value[0]), value[1].__scry__
    return (value.__scry__ if isinstance(value, HasSampler) else object(),)


def _first_view(*lists: list[Any]) -> Any:
    """Among those of a call that has been found, which gives nothing else that has a device."""
    firsts = (each[0][0] if type(each[0]) is tuple else each[0] for each in lists)
    return next(first.__scry__ for first in firsts if not isinstance(first, HasSampler))


class _Writer:
    def __init__(
        self, shape: Shape, plan: Plan, given: Sequence[Given], closure: dict[str, Any]
    ) -> None:
        self._positionals, *self._keywords = shape
        self._plan = plan
        self._closure = closure
        self._sources = [
            (source, sort) for (_, source), sort in zip(plan.sources, given, strict=True)
        ]
        self._wholes = [(s.index, sort) for s, sort in self._sources if isinstance(s, Whole)]
        self._keyed = {i: _KEYED[s] for i, s in self._wholes if isinstance(s, Sort) and s in _KEYED}
        self._views = [index for index, (held, _) in self._keyed.items() if held]
        self._tensors = {index: sort for index, sort in self._wholes if isinstance(sort, Library)}

    def shortcut(self, indirect: bool) -> Shortcut:
        blocks = [self._packed(source) for source, sort in self._sources if sort is Sort.BYTES]
        body = self._find_tensors() if self._tensors else self._find_views()
        body += _CHECK_COUNTS if indirect else _CHECK_GRID
        body += _PACK.format(
            push=self._packed(self._plan.push),
            blocks=f"blocks = ({_listed(blocks)})" if blocks else "",
        )
        issue = _ISSUE_WITH_UNIFORMS if blocks else _ISSUE_AT if self._tensors else _ISSUE
        body += (_ISSUE_INDIRECT if indirect else issue).format(
            place=self._place() if self._tensors else ""
        )
        named = enumerate(self._keywords, self._positionals)
        begin = {
            "named": "; ".join(f"v{at} = named[{self._held(k)}]" for at, k in named) or "pass",
            "sorts": " and ".join(self._test(index, sort) for index, sort in self._wholes),
        }
        text = _BEGIN.format(
            closure=_listed(list(self._closure)),
            positionals=self._positionals,
            keywords=len(self._keywords),
            args=_listed([f"v{index}" for index in range(self._positionals)]),
            unwrap="; ".join(f"b{i} = {self._keyed[i][0].format(i)}" for i in self._views),
            **begin,
        )
        return _maker(f"{text}{body}  return shortcut")(**self._closure)

    def _held(self, value: object) -> str:
        name = f"c{len(self._closure)}"
        self._closure[name] = value
        return name

    def _test(self, index: int, sort: Given) -> str:
        if isinstance(sort, Library):
            return f"type(v{index}) is {self._held(sort.tensor)}"
        return _TESTS[sort].format(f"v{index}")

    def _packed(self, source: Source | None) -> str:
        if source is None:
            return 'b""'
        values = _listed([f"v{index}" for index in range(self._plan.count)])
        careful = f"{self._held(source.pack)}(({values}))"
        if not isinstance(source, Members) or not source.form.pack or any(source.form.widths):
            return careful
        members = [f"v{index}" for index in source.indexes]
        plain = " and ".join(f"type({value}) in PLAIN" for value in members) or "True"
        return f"{self._held(source.form.pack)}({_listed(members)}) if {plain} else {careful}"

    def _find_views(self) -> str:
        # All that decides how a buffer binds. The pool reuses allocations, so a loop that makes and
        # drops buffers finds its calls again; a freed buffer has none, and finds nothing.
        lists = _listed([f"v{index}" for index, sort in self._wholes if sort is Sort.LIST])
        return _FIND_VIEWS.format(
            key=_listed([key.format(index) for index, (_, key) in self._keyed.items()]),
            views=_listed([f"b{i}" for i in self._views]),
            first=f"b{self._views[0]}" if self._views else f"first_view({lists})",
        )

    def _find_tensors(self) -> str:
        """The key has no address in it, since tensors may be new each time."""
        usable, locate, key = [], [], []
        for i, library in self._tensors.items():
            usable.append(library.usable.format(f"v{i}"))
            locate.append(f"p{i} = {library.address.format(f'v{i}')}")
            key.append(library.likeness.format(f"v{i}"))
        for i in self._views:
            usable.append(f"b{i}.lease.allocation and b{i}.runtime.backend.home")
            locate.append(f"p{i} = b{i}.runtime.backend.address(b{i}.span())")
            key.append(f"b{i}.runtime.backend, b{i}.layout[1:]")
        moved = {i: self._plan.sources[at][0].stores for at, i in self._moved().items()}
        for (i, written), (j, other_written) in product(moved.items(), repeat=2):
            if written and not other_written:
                key.append(f"-v{j}.nbytes < p{j} - p{i} < v{i}.nbytes")
        return _FIND_TENSORS.format(
            usable=" and ".join(usable),
            locate="; ".join(locate),
            key=_listed(key),
            addresses=" | ".join(f"p{i}" for i in moved.keys()) or "0",  # noqa: SIM118
        )

    def _moved(self) -> dict[int, int]:
        """For each source that the entry uses and that is memory, the index of its value."""
        sources = {at: self._sources[at] for at, _ in self._plan.used}
        return {
            at: source.index
            for at, (source, sort) in sources.items()
            if isinstance(source, Whole) and sort is not Sort.BYTES
        }

    def _place(self) -> str:
        """Each slot's address, and the stream of the tensors' library."""
        moved, library = self._moved(), next(iter(self._tensors.values()))
        addresses = [
            f"p{moved[at]}" if at in moved else f"fixed[{slot}]"
            for slot, (at, _) in enumerate(self._plan.used)
        ]
        return f"({_listed(addresses)}), {self._held(library.current_stream)}(number)"


def _listed(items: Sequence[str]) -> str:
    return "".join(f"{item}, " for item in items)


@lru_cache(256)
def _maker(text: str) -> Callable[..., Shortcut]:
    """Kernels that are called alike share their code, which keeps it in the processor's cache."""
    scope: dict[str, Any] = {"HasView": HasView, "PLAIN": PLAIN, "PACK_ERRORS": PACK_ERRORS}
    scope |= {"is_value": _is_value, "innermost": entered.innermost, "within_limits": within_limits}
    scope |= {"HasImage": HasImage, "HasSampler": HasSampler}
    scope |= {"key_of": key_of, "first_view": _first_view}
    exec(text, scope)
    maker: Callable[..., Shortcut] = scope["make"]
    return maker


def _is_value(value: object) -> bool:
    """Whether the general path would pack this for a uniform block, rather than bind it."""
    return type(value) is dict or not (
        value is None or (is_tensor(value) and not isinstance(value, np.ndarray))
    )
