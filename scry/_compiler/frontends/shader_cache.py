"""Compiled shaders in the disk cache. A hit imports no compiler, nor even `json`."""

from __future__ import annotations

import dataclasses
import marshal
from collections.abc import Mapping

from scry._compiler.frontends import files
from scry._compiler.frontends.shader import Override, Shader
from scry._support import cache, stamps

_KIND = "shaders"


def key(*parts: str) -> str:
    """A key for `parts` under this build of the compiler."""
    return cache.key(stamps.stamp(stamps.FRONT_ENDS), *parts)


def load(key: str, found_probes: files.Probes | None = None) -> Shader | None:
    """The cached shader, unless an include has changed or a new file now shadows one."""
    data = cache.load(_KIND, key)
    if data is None:
        return None
    try:
        probes, fields, overrides = marshal.loads(data)
        if any(files.fingerprint(path) != found for path, found in probes.items()):
            return None
        shader = Shader(**fields, overrides=tuple(Override(*each) for each in overrides))
    except (ValueError, TypeError, EOFError, AttributeError):
        return None
    if found_probes is not None:
        found_probes.update(probes)
    return shader


def save(key: str, shader: Shader, probes: Mapping[str, str | None]) -> None:
    """Store a shader, with the fingerprint of each place where an include was sought."""
    fields = dict(vars(shader))
    overrides = [dataclasses.astuple(override) for override in fields.pop("overrides")]
    cache.store(_KIND, key, marshal.dumps((dict(probes), fields, overrides)))
