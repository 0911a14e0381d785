"""Raw access to Vulkan: structs, handles and function pointers.

The `vulkan` package gives the declarations and the constants. Its wrappers cost 25 times a raw
call, so they aren't used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import vulkan as vk

from scry._backends.direct import Function, c_function
from scry.errors import DeviceError, OutOfMemoryError, ScryError

__all__ = ["NULL", "ffi", "vk"]

ffi = vk.ffi
NULL = ffi.NULL
WHOLE_SIZE = (1 << 64) - 1  # The package's is -1, which overflows.

_STRUCTURE_TYPES = {
    name.removeprefix("VK_STRUCTURE_TYPE_").replace("_", ""): value
    for name, value in vars(vk).items()
    if name.startswith("VK_STRUCTURE_TYPE_")
}
_OUT_OF_MEMORY = (
    vk.VK_ERROR_OUT_OF_HOST_MEMORY,
    vk.VK_ERROR_OUT_OF_DEVICE_MEMORY,
    vk.VK_ERROR_TOO_MANY_OBJECTS,
    vk.VK_ERROR_MEMORY_MAP_FAILED,
)


def version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def structure_type(name: str) -> int:
    return int(_STRUCTURE_TYPES[name.removeprefix("Vk").upper()])


def new(name: str, **fields: Any) -> Any:
    """A pointer to a struct with its `sType` set. It keeps alive all that its fields point to.

    A list, for a field that is a pointer, becomes an array.
    """
    types = dict(ffi.typeof(name).fields)
    for field, value in fields.items():
        if isinstance(value, list):
            fields[field] = ffi.new(ffi.getctype(types[field].type.item, "[]"), value)
    if "sType" in types:
        fields["sType"] = structure_type(name)
    return ffi.gc(ffi.new(f"{name} *", fields), lambda _, kept=fields: None)


def strings(names: list[str]) -> list[Any]:
    """C strings. The caller keeps the list for as long as they are in use."""
    return [ffi.new("char[]", name.encode()) for name in names]


def text(chars: Any) -> str:
    return str(ffi.string(chars).decode(errors="replace"))


def listed(item_type: str, function: Callable[..., Any], *args: Any) -> Any:
    """The array from one of the functions that are called once to count, and again to fill."""
    count = ffi.new("uint32_t *")
    function(*args, count, NULL)
    items = ffi.new(f"{item_type}[]", count[0])
    for item in items:
        if hasattr(item, "sType"):
            item.sType = structure_type(item_type)
    if count[0]:
        function(*args, count, items)
    return items


def address(cdata: Any) -> int:
    return int(ffi.cast("uintptr_t", cdata))


def argument(cdata: Any) -> int:
    """A handle or pointer, as a function from `Functions.held` takes it."""
    return address(cdata)


def failure(result: int, what: str) -> ScryError:
    names = (n for n, value in vars(vk).items() if n.startswith("VK_ERROR_") and value == result)
    message = f"{what} failed with {next(names, result)}."
    return OutOfMemoryError(message) if result in _OUT_OF_MEMORY else DeviceError(message)


class Functions:
    """An instance's or a device's functions, straight from the driver. Calls release the GIL."""

    def __init__(self, find: Callable[[bytes], Any], *, hold_gil: bool = True) -> None:
        self._find = find
        self._hold_gil = hold_gil

    def __getattr__(self, name: str) -> Any:
        function = ffi.cast(f"PFN_{name}", self._pointer(name))
        setattr(self, name, function)
        return function

    def held(self, name: str) -> Function:
        """A quicker form that keeps the GIL, for calls that don't block. It takes `argument`s."""
        return c_function(address(self._pointer(name)), hold_gil=self._hold_gil)

    def _pointer(self, name: str) -> Any:
        pointer = self._find(name.encode())
        if pointer == NULL:
            raise DeviceError(f"The Vulkan driver lacks {name}.")
        return pointer
