"""SPIR-V is validated before anything else reads it, but only once a machine."""

from __future__ import annotations

from scry._compiler.spirv.module import Module, malformed
from scry._support import cache, stamps

_KIND = "validated"


def parse_untrusted(spirv: bytes) -> Module:
    module = Module.parse(spirv)
    if reason := _fault(module, spirv, None):
        raise malformed(reason)
    return module


def frozen_fault(frozen: Module, spirv: bytes, entry: str) -> str | None:
    """Why `spirv` is invalid once it is `frozen`: its constants fixed, and cut down to `entry`."""
    return _fault(frozen, spirv, entry)


def _fault(module: Module, spirv: bytes, entry: str | None) -> str | None:
    """Only a pass is remembered, and only for these very bytes and this build of the validator."""
    key = cache.key(spirv, repr(entry), stamps.stamp(stamps.FRONT_ENDS))
    if cache.load(_KIND, key) is None:
        from scry._compiler.frontends.validation.limits import TooLargeError
        from scry._compiler.frontends.validation.validator import find_fault

        try:
            if fault := find_fault(module, spirv if entry is None else None):
                return fault.reason
        except TooLargeError:
            if entry is None:  # Otherwise it is a compiler's own output, which has no such limits.
                raise
        cache.store(_KIND, key, b"")
    return None
