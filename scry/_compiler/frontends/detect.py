"""Telling GLSL from WGSL, and both from what is no compute shader."""

from __future__ import annotations

import re

from scry._compiler.frontends.comments import blank_comments
from scry.errors import CompileError

_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b", re.MULTILINE)
# In order of certainty.
_SIGNS = (
    ("wgsl", r"@\s*(compute|group|vertex|fragment|workgroup_size)\b|\bfn\s+\w+\s*\(|\bvar\s*<"),
    ("glsl", r"\blayout\s*\(|\bvoid\s+main\s*\(|#[ \t]*extension\b"),
    ("wgsl", r"(?i)#[ \t]*include.*\.wgsl"),
    ("glsl", r"(?i)#[ \t]*include.*\.(glsl|comp)"),
)
_HINTS = (
    (r"\b__global__\b", "It looks like CUDA C: pass language='cuda'."),
    (r"(?m)^[ \t]*\.target\s+sm_", "It looks like PTX: pass language='ptx'."),
    (r"\bOpCapability\b", "It looks like SPIR-V assembly: assemble it, and pass the bytes."),
    (r"(?i)\A.*\.(comp|glsl|wgsl|spv)\Z", "It looks like a path: use Kernel.from_file."),
    (r"", "Pass language='glsl' or language='wgsl'."),
)
_STAGES = {
    "vert": "vertex",
    "frag": "fragment",
    "geom": "geometry",
    "tesc": "tessellation control",
    "tese": "tessellation evaluation",
}


def language(text: str, file: str, given: str | None) -> str:
    """The language of `text`: `given`, if any, or else what its code outside comments shows."""
    code = blank_comments(text, nested=False)
    if not code.strip():
        what = "holds only comments" if text.strip() else "is empty"
        raise CompileError(f"{file}: the shader {what}; expected a compute shader", file, 1)
    if stage := re.search(rf"\.({'|'.join(_STAGES)})$", file.lower()):
        raise CompileError(f"{file}: {wrong_stage(_STAGES[stage[1]])}", file, 1)
    if given:
        return given
    # WGSL's comments nest, so a "#version" may be hidden from WGSL and not from GLSL.
    if code.lstrip().startswith("#") and _VERSION.search(code):
        return "glsl"
    for reading in (blank_comments(text, nested=True), code):
        for found, pattern in _SIGNS:
            if re.search(pattern, reading):
                return found
    hint = next(hint for pattern, hint in _HINTS if re.search(pattern, code))
    raise CompileError(f"{file}: the source is neither GLSL nor WGSL. {hint}", file, 1)


def wrong_stage(stage: str) -> str:
    """The message for a shader of another stage."""
    return f"this is a {stage} shader, but scry runs only compute shaders"
