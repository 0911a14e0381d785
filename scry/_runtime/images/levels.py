"""Generates each level of an image from the one before it."""

from __future__ import annotations

from functools import cache
from itertools import pairwise

from scry._backends.images import part_of
from scry._compiler.spirv.images import ImageKind
from scry._runtime import grids
from scry._runtime.calls.launch import Launcher
from scry._runtime.images.views import HasImage, ImageView
from scry._runtime.programs.builtin import compiled

_SHAPES: dict[ImageKind, str] = {"1d": "1D", "1d-array": "1DArray", "2d": "2D", "3d": "3D"}
_PREFIXES = {"f32": "", "u32": "u", "i32": "i"}
_WORKGROUP = (8, 8, 1)


def generate(image: ImageView) -> None:
    part = image.part
    kind = part.kind if part.kind in _SHAPES else "2d-array"
    levels = image.derive(part_of(part.layout, kind, part.levels, part.layers)).levels()
    for source, target in pairwise(levels):
        launcher = _launcher(
            _SHAPES.get(kind, "2DArray"), _PREFIXES[part.layout.format.sample_type]
        )
        groups = grids.workgroups("levels", target.part.extent, _WORKGROUP, _WORKGROUP)
        sizes = {"before": source.part.extent, "after": target.part.extent}
        launcher.check_and_run(groups, (HasImage(source), HasImage(target)), sizes)


@cache
def _launcher(shape: str, prefix: str) -> Launcher:
    defines = {"SOURCE": f"{prefix}texture{shape}", "TARGET": f"{prefix}image{shape}"}
    defines["AT"] = {"1D": "x", "1DArray": "xz", "2D": "xy"}.get(shape, "xyz")
    return Launcher(compiled("levels", {**defines, "WHOLE": str(int(bool(prefix)))}))
