"""The shaders that scry's own promises rest on."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scry._api.kernel import Kernel


@cache
def builtin(name: str) -> Kernel:
    from scry._api.kernel import Kernel

    # As text: its path would reach the PTX in bundles, and the key that finds that PTX.
    (path,) = (Path(__file__).parents[2] / "shaders" / "core").glob(f"{name}.*")
    return Kernel(path.read_text("utf-8"), name=name)
