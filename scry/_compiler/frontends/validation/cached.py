"""SPIR-V is validated before anything else reads it, but only once a machine."""

from __future__ import annotations

from scry._compiler.spirv.module import Module, malformed
from scry._support import cache

_KIND = "validated"


def parse_untrusted(spirv: bytes) -> Module:
    module = Module.parse(spirv)
    if reason := fault_of(module, spirv):
        raise malformed(reason)
    return module


def fault_of(module: Module, spirv: bytes, entry: str | None = None) -> str | None:
    """Why `module` is invalid. It is `spirv` parsed, or else frozen and cut down to `entry`.

    Only a pass is remembered, and only for these very bytes and this build of the validator.
    """
    key = cache.key(
        spirv, repr(entry), cache.stamp("_compiler/frontends", "_compiler/spirv", "_native.")
    )
    if cache.load(_KIND, key) is None:
        from scry._compiler.frontends.validation.validator import find_fault

        if fault := find_fault(module, spirv if entry is None else None):
            return fault.reason
        cache.store(_KIND, key, b"")
    return None
