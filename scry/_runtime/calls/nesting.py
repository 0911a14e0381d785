"""Resources inside a struct, as in Slang's parameter blocks, which are named `outer.inner`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from scry.errors import ArgumentError


class Nesting:
    """Lets a call give such a struct as one mapping."""

    def __init__(self, kernel: str, names: Iterable[str]) -> None:
        self._kernel = kernel
        self._inner = {
            ".".join(parts[:end])
            for parts in (name.split(".") for name in names)
            for end in range(2, len(parts) + 1)
        }
        self.outer = frozenset(name.rpartition(".")[0] for name in self._inner)

    def flatten(self, named: Mapping[str, Any]) -> dict[str, Any]:
        """Each resource under its own keyword. The struct's keyword keeps any other members."""
        flat: dict[str, Any] = {}
        for keyword, value in named.items():
            for name, part in self._parts(keyword, value):
                if name in flat:
                    raise ArgumentError(f"{self._kernel}: {name!r} was given twice.")
                flat[name] = part
        return flat

    def _parts(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if name not in self.outer or not isinstance(value, Mapping):
            yield name, value
            return
        rest = {}
        for key, member in value.items():
            path = f"{name}.{key}"
            for inner, part in (
                self._parts(path, member) if path in self._inner else [(path, member)]
            ):
                if inner == path and (path in self.outer or path not in self._inner):
                    rest[key] = part
                else:
                    yield inner, part
        if rest:
            yield name, rest
