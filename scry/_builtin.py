"""The shaders that scry's own promises rest on."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scry._kernel import Kernel


@cache
def builtin(name: str) -> Kernel:
    from scry._kernel import Kernel

    return Kernel.from_file(Path(__file__).parent / "shaders" / "core" / f"{name}.wgsl")
