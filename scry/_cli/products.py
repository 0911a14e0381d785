"""What one target builds to, and the cache of that which makes builds incremental."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from scry._cli.plan import Key, Target
from scry._compiler.frontends.files import Probes
from scry._support import cache, stamps

_KIND = "builds"


@dataclass(frozen=True)
class Wanted:
    """What to make of each kernel, beyond checking it."""

    bundle: bool = False
    python: bool = False
    emit: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()


@dataclass
class Product:
    probes: Probes = field(default_factory=dict)
    error: str | None = None
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each kernel's part of the manifest; an empty one unless a bundle is wanted."""
    signatures: dict[str, dict[str, Any]] = field(default_factory=dict)
    declared: list[Key] = field(default_factory=list)
    """The names and ids of the constants that the kernels have."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Members of the bundle, or loose files."""


def key(target: Target, wanted: Wanted, folder: str) -> str:
    return cache.key(stamps.stamp(stamps.EVERYTHING), repr((target, wanted)), folder)


def load(key: str, fingerprint: Callable[[str], str | None]) -> Product | None:
    """The stored product, if every file that it was made from is as it was."""
    data = cache.load(_KIND, key)
    if data is None:
        return None
    start = data.index(b"\0") + 1
    fields = json.loads(data[: start - 1])
    if any(fingerprint(path) != found for path, found in fields["probes"].items()):
        return None
    for name, size in fields["files"].items():
        fields["files"][name], start = data[start : start + size], start + size
    return Product(**fields)


def save(key: str, product: Product) -> None:
    sizes = {name: len(data) for name, data in product.files.items()}
    header = json.dumps({**vars(product), "files": sizes}).encode()
    cache.store(_KIND, key, b"".join([header, b"\0", *product.files.values()]))
