"""Telling the language of a text, or that it is no compute shader."""

from __future__ import annotations

import re

from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.languages import (
    GLSL,
    HLSL,
    LANGUAGES,
    SHADER_EXTENSIONS,
    SHADER_LANGUAGES,
    SLANG,
    Language,
)
from scry.errors import CompileError

_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b", re.MULTILINE)
DETECTED = [each for each in SHADER_LANGUAGES if each.marks]
ADVICE = f"Pass {' or '.join(f'language={each.name!r}' for each in DETECTED)}."


def _any_of(extensions: tuple[str, ...]) -> str:
    return f"(?:{'|'.join(map(re.escape, extensions))})"


# In order of certainty.
_SIGNS = (
    {each: str(each.marks) for each in DETECTED},
    {each: rf"(?i)#[ \t]*include.*{_any_of(each.extensions)}" for each in DETECTED},
)
_MAIN = re.compile(r"\bvoid\s+main\s*\(")
_SENTENCE = re.compile(r'"(?:[\w./-]*+|[^"\n]*\.\w+)"|("[^"\n]*")')  # A string, but no name.
_HINTS = (
    *(
        (str(each.marks), f"It looks like {each.title}: pass language={each.name!r}.")
        for each in LANGUAGES.values()
        if each.hand_written
    ),
    (r"\bOpCapability\b", "It looks like SPIR-V assembly: assemble it, and pass the bytes."),
    (rf"(?i)\A.*{_any_of(SHADER_EXTENSIONS)}\Z", "It looks like a path: use Kernel.from_file."),
    (r"", ADVICE),
)
_STAGES = {
    "vert": "vertex",
    "frag": "fragment",
    "geom": "geometry",
    "tesc": "tessellation control",
    "tese": "tessellation evaluation",
}


def language(
    text: str, file: str, given: Language | None, otherwise: Language | None = None
) -> Language:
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
        return GLSL
    for reading in (blank_comments(text, nested=True), code):
        found = _shown(reading)
        if len(found) == 1:
            return found[0]
        if found:
            titles = " and of ".join(each.title for each in found)
            choices = " or ".join(f"language={each.name!r}" for each in found)
            raise CompileError(
                f"{file}: the source has marks of {titles}. Pass {choices}.", file, 1
            )
    if otherwise:
        return otherwise
    hint = next(hint for pattern, hint in _HINTS if re.search(pattern, code))
    titles = " nor ".join(each.title for each in DETECTED)
    raise CompileError(f"{file}: the source is neither {titles}. {hint}", file, 1)


def _shown(code: str) -> list[Language]:
    """The languages that the surest kind of sign in `code` shows."""
    code = _SENTENCE.sub(lambda string: "" if string[1] else string[0], code)
    for signs in _SIGNS:
        found = [each for each, pattern in signs.items() if re.search(pattern, code)]
        # HLSL shares `void main(` with GLSL, and all its marks with Slang.
        if {HLSL, SLANG} & {*found} and not re.search(signs[GLSL], _MAIN.sub("", code)):
            found = [each for each in found if each is not GLSL]
        if found := [each for each in found if not (each is HLSL and SLANG in found)]:
            return found
    return []


def wrong_stage(stage: str) -> str:
    """The message for a shader of another stage."""
    return f"this is a {stage} shader, but scry runs only compute shaders"
