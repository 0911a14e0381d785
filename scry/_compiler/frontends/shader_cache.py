"""Compiled shaders in the disk cache. A hit imports no compiler."""

from __future__ import annotations

import dataclasses
import json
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
    header, _, spirv = data.partition(b"\0")
    try:
        probes, fields = json.loads(header)
        if any(files.fingerprint(path) != found for path, found in probes.items()):
            return None
        fields["entries"] = tuple(fields["entries"])
        fields["overrides"] = tuple(Override(*each) for each in fields["overrides"])
        fields["lines"] = tuple(map(tuple, fields["lines"]))
        shader = Shader(spirv=spirv, **fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
    if found_probes is not None:
        found_probes.update(probes)
    return shader


def save(key: str, shader: Shader, probes: Mapping[str, str | None]) -> None:
    """Store a shader, with the fingerprint of each place where an include was sought."""
    fields = {**vars(shader), "overrides": [dataclasses.astuple(o) for o in shader.overrides]}
    del fields["spirv"]
    cache.store(_KIND, key, json.dumps([probes, fields]).encode() + b"\0" + shader.spirv)
