"""Every exception that scry raises. All layers import this module, and it imports none."""

from __future__ import annotations


class ScryError(Exception):
    """The base of all of scry's errors."""


class CompileError(ScryError):
    """A shader doesn't compile, or a SPIR-V module is malformed.

    `file`, `line` and `column` locate the first fault in the user's own source, where known.
    """

    def __init__(
        self,
        message: str,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        self.column = column


class ArgumentError(ScryError, TypeError, ValueError):
    """A call was refused because of its arguments, and changed nothing."""


class UnsupportedError(ScryError):
    """The device, or scry, lacks something that the kernel or the call needs."""


class DeviceError(ScryError):
    """A device is missing, closed or lost, or its driver reported a failure."""


class OutOfMemoryError(ScryError, MemoryError):
    """An allocation doesn't fit the device's memory or `device.memory.limit`."""


class SanitizerError(ScryError):
    """The sanitizer found a bug in a shader. `kind` names it; `file` and `line` locate it."""

    def __init__(
        self, message: str, kind: str = "", file: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.file = file
        self.line = line


class BundleError(ScryError):
    """A bundle is damaged, too large, or from a newer release."""
