"""SPIR-V from outside is validated before anything else reads it, but only once a machine."""

from __future__ import annotations

from scry import cache
from scry.spirv.module import Module

_KIND = "validated"


def parse_untrusted(spirv: bytes) -> Module:
    """Only a pass is remembered, and only for these very bytes and this build of the validator."""
    module = Module.parse(spirv)
    key = cache.key(spirv, cache.stamp("spirv"))
    if cache.load(_KIND, key) is None:
        from scry.spirv.validate import validate

        validate(module)
        cache.store(_KIND, key, b"")
    return module
