"""Writes the fast path of a function's call on buffers and Python's numbers.

As in `calls/shortcuts.py`, the loops over the arguments are written out, and the text holds only
indexes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from scry._api.buffer import Buffer
from scry._api.functions.plans import Quick, Result, Runner
from scry._runtime.grids import Grid
from scry._runtime.views import allocate_as

_TEXT = """
def quick(values):
    if len(values) != {count}:
        return None
    [{values}] = values
    if not ({tests}):
        return None
    runtime = v{first}.__scry__.runtime
    if nbytes > runtime.info.limits.buffer_size:
        return None
    result = Buffer(v{first}.device, allocate_as(runtime, layout, nbytes))
    arrays, named = ({arrays}result,), {{{named}}}
    if not run.shortcut(groups, arrays, named):
        run(groups, arrays, named)
    return result
"""


def write(
    leaves: Sequence[Any],
    result: Result,
    run: Runner,
    groups: Grid,
    bound: Sequence[int],
    numbers: Mapping[str, int],
    fixed: Mapping[str, Any],
) -> Quick:
    """For calls with leaves like these. `bound` and `numbers` say where each goes."""
    scope: dict[str, Any] = {"Buffer": Buffer, "allocate_as": allocate_as, "run": run}
    scope |= {"groups": groups, "layout": (0, result.dtype, result.shape, True)}
    scope["nbytes"] = prod(result.shape) * result.dtype.itemsize

    def held(value: object) -> str:
        scope[name := f"c{len(scope)}"] = value
        return name

    buffers = [at for at, leaf in enumerate(leaves) if type(leaf) is Buffer]
    tests = [f"type(v{at}) is {held(type(leaf))}" for at, leaf in enumerate(leaves)]
    tests += (f"v{at}.__scry__.layout == {held(leaves[at].__scry__.layout)}" for at in buffers)
    named = [f"{held(name)}: {held(value)}" for name, value in fixed.items()]
    named += (f"{held(name)}: v{at}" for name, at in numbers.items())
    text = _TEXT.format(
        count=len(leaves),
        values=", ".join(f"v{at}" for at in range(len(leaves))),
        tests=" and ".join(tests),
        first=buffers[-1],
        arrays="".join(f"v{at}, " for at in bound),
        named=", ".join(named),
    )
    exec(text, scope)
    quick: Quick = scope["quick"]
    return quick
