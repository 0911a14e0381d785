"""A kernel as plain data, for its pickle, and back.

Every key is spelled out, because pickles outlive releases: a change here needs a new
`pickles.VERSION`, and must still read the earlier ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from scry._compiler.frontends import Override, Shader
from scry._runtime.programs.specialization import Key, Value
from scry._support import pickles

if TYPE_CHECKING:
    from scry._runtime.programs.hand_written import HandWrittenShader

_SHADER = (
    "language", "file", "spirv", "entry", "entries", "sources", "wgsl", "lines", "applied", "ptx",
    "subgroup_size",
)  # fmt: skip
_OVERRIDE = ("name", "id", "dtype", "value", "required")
_KERNEL = ("name", "symbol", "workgroup_size")
_PARAMETER = ("name", "scalar", "count", "pointer", "writable")
_UNIT = ("sources", "defines", "expressions")


def encode(shader: Shader, constants: Mapping[Key, Value], name: str) -> dict[str, Any]:
    state = {
        "version": pickles.VERSION,
        "name": name,
        "constants": dict(constants),
        "shader": _pick(shader, _SHADER),
        "overrides": [_pick(override, _OVERRIDE) for override in shader.overrides],
    }
    if shader.traits.hand_written:
        written = cast("HandWrittenShader", shader)
        kernel, code = written.kernel, written.kernel.code
        state["hand_written"] = {
            "kernel": _pick(kernel, _KERNEL),
            "parameters": [_pick(parameter, _PARAMETER) for parameter in kernel.signature],
            "code": code if isinstance(code, str) else _pick(code, _UNIT),
            "workgroup_size": written.workgroup_size,
        }
    return state


def decode(pickled: Mapping[str, Any]) -> tuple[Shader, Mapping[Key, Value], str]:
    state = pickles.fields_of(pickled, "Kernel")
    overrides = tuple(Override(**each) for each in state["overrides"])
    if "hand_written" in state:
        shader: Shader = _hand_written(state["shader"], state["hand_written"])
    else:
        shader = Shader(**state["shader"], overrides=overrides)
    return shader, state["constants"], state["name"]


def _hand_written(shader: Mapping[str, Any], state: Mapping[str, Any]) -> HandWrittenShader:
    from scry._compiler.frontends.cuda.compile import HandWritten
    from scry._compiler.frontends.cuda.nvrtc import Unit
    from scry._compiler.frontends.cuda.ptx_entries import Parameter
    from scry._runtime.programs.hand_written import HandWrittenShader

    code = state["code"]
    kernel = HandWritten(
        **state["kernel"],
        signature=tuple(Parameter(**each) for each in state["parameters"]),
        code=code if isinstance(code, str) else Unit(**code),
    )
    return HandWrittenShader(**shader, kernel=kernel, workgroup_size=state["workgroup_size"])


def _pick(value: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}
