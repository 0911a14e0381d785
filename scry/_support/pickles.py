"""Pickles name only `scry.Name` and carry a version, so that they load when modules move."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, TypeVar

from scry.errors import UnsupportedError

VERSION = 1

T = TypeVar("T")


def public(value: T) -> T:
    """Have pickles name a class or function as an attribute of `scry`."""
    if isinstance(value, type):  # Text would be evaluated in the wrong module from now on.
        value.__annotations__ = inspect.get_annotations(value, eval_str=True)
    value.__module__ = "scry"
    return value


def fields_of(state: Mapping[str, Any], what: str) -> dict[str, Any]:
    """A pickle's state without its version. Those of release 0.1.0 have none."""
    fields = dict(state)
    if (version := fields.pop("version", 0)) > VERSION:
        raise UnsupportedError(
            f"This pickled {what} is newer than this scry: it has version {version}, and this "
            f"release reads up to {VERSION}. Upgrade scry-compute."
        )
    return fields


class Versioned:
    """A base for public dataclasses whose fields are plain data."""

    def __getstate__(self) -> dict[str, Any]:
        return {"version": VERSION, **vars(self)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        # Through `__init__`, so that a field that is newer than the pickle gets its default.
        type(self).__init__(self, **fields_of(state, type(self).__name__))
