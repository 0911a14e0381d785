"""SPIR-V or WGSL to the text of another shading language, through naga."""

from __future__ import annotations

from scry._compiler.frontends import wgsl
from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.shader import Shader
from scry.errors import ArgumentError, UnsupportedError

TARGETS = ("wgsl", "msl", "hlsl")


def translate_spirv(spirv: bytes, entry: str, target: str) -> str:
    """Validate one entry point of a module and write it in `target`.

    naga reads only part of SPIR-V, and no debug information: the caller prepares the module.
    What naga can't read, validate or write is an `UnsupportedError` that gives its reason.
    """
    _check(target)
    try:
        return native.translate_spirv(spirv, entry, target)
    except native.Error as failure:
        raise _refusal(target, failure) from None


def translate_wgsl(shader: Shader, target: str) -> str:
    """A WGSL shader's entry point in `target`, with its overrides fixed at their values."""
    _check(target)
    if shader.wgsl is None or shader.entry is None:
        raise ArgumentError(f"{shader.file} is {shader.language}, not WGSL.")
    if missing := [override.name for override in shader.overrides if override.required]:
        raise ArgumentError(f"{shader.file} needs a value for override {', '.join(missing)}.")
    values = {o.name: float(o.value) for o in shader.overrides if o.value is not None}
    try:
        return wgsl.parse(shader, values)[0].translate(shader.entry, values, target)
    except native.Error as failure:
        raise _refusal(target, failure) from None


def _check(target: str) -> None:
    if target not in TARGETS:
        raise ArgumentError(f"The target is {target!r}, but must be one of {', '.join(TARGETS)}.")


def _refusal(target: str, failure: native.Error) -> UnsupportedError:
    return UnsupportedError(
        f"naga cannot translate this shader to {target.upper()}: {failure.args[0]}"
    )
