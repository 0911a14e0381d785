"""wgpu-native's C interface. The package's Python wrappers cost several times as much."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wgpu.backends.wgpu_native import ffi, lib

from scry._backends.direct import Function, c_function

__all__ = ["NULL", "address", "callback_info", "ffi", "holding_gil", "lib", "new", "read", "text"]

NULL = ffi.NULL


def new(type_name: str, **fields: Any) -> Any:
    """A struct, or with `[]` after its name an array of `items`. It keeps its parts alive."""
    if type_name.endswith("[]"):
        made = ffi.new(f"WGPU{type_name}", fields["items"])
    else:
        made = ffi.new(f"WGPU{type_name} *", fields)
    return _keeping(made, fields)


def text(string: str) -> tuple[Any, int]:
    """A WGPUStringView, for `new`."""
    data = string.encode(errors="replace")
    return ffi.new("char[]", data), len(data)


def read(view: Any) -> str:
    return str(ffi.string(view.data, view.length).decode(errors="replace")) if view.data else ""


def address(handle: Any) -> int:
    """A handle as an argument of a function from `holding_gil`."""
    return int(ffi.cast("uintptr_t", handle))


def holding_gil(name: str) -> Function:
    """A quicker form of a function that never blocks."""
    return c_function(address(getattr(lib, name)))


def callback_info(kind: str, receive: Callable[[int], None]) -> Any:
    """A callback that is told only its status, the first of its arguments.

    `receive` must be built in, such as a list's `append`: in Python code that a driver calls,
    Ctrl-C would be swallowed, and the status with it.
    """
    callback = ffi.callback("void(int)", receive)
    mode, typed = lib.WGPUCallbackMode_AllowProcessEvents, ffi.cast(f"WGPU{kind}Callback", callback)
    return _keeping(new(f"{kind}CallbackInfo", mode=mode, callback=typed), callback)


def _keeping(data: Any, parts: object) -> Any:
    """`data`, holding on to `parts`: by a finalizer that does nothing, and runs no Python code."""
    return ffi.gc(data, [parts].count)
