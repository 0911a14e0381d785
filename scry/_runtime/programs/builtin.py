"""The shaders that scry's own promises rest on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from scry._backends.base import Span
from scry._compiler.frontends import compile_shader
from scry._runtime.programs.compiled import Compiled
from scry._runtime.programs.programs import Programs

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

_ITEMS = 4


@cache
def builtin(name: str, /, **defines: str) -> Programs:
    return compiled(name, defines).programs


def run_over(
    runtime: Runtime, programs: Programs, count: int, spans: Sequence[Span], push: bytes
) -> None:
    """Run a shader whose invocations stride over `count` items. The spans are aligned."""
    program = programs.prepare(runtime)
    groups = min(
        -(-count // (_ITEMS * program.workgroup_size[0])), programs.most_groups(runtime)[0]
    )
    runtime.queue.dispatch(programs.bind(runtime, program, spans), (groups, 1, 1), push)
    runtime.router.catch_up()


def compiled(name: str, defines: Mapping[str, str]) -> Compiled:
    # As text: its path would reach the PTX in bundles, and the key that finds that PTX.
    (path,) = (Path(__file__).parents[2] / "shaders" / "core").glob(f"{name}.*")
    return Compiled.of(compile_shader(path.read_text("utf-8"), defines=defines), None, name)
