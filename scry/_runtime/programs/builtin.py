"""The shaders that scry's own promises rest on."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from scry._compiler.frontends import compile_shader
from scry._runtime.programs.compiled import Compiled
from scry._runtime.programs.programs import Programs


@cache
def builtin(name: str) -> Programs:
    return compiled(name, {}).programs


def compiled(name: str, defines: Mapping[str, str]) -> Compiled:
    # As text: its path would reach the PTX in bundles, and the key that finds that PTX.
    (path,) = (Path(__file__).parents[2] / "shaders" / "core").glob(f"{name}.*")
    return Compiled.of(compile_shader(path.read_text("utf-8"), defines=defines), None, name)
