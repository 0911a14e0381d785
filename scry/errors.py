"""Every exception that scry raises. All layers import this module, and it imports none."""

from __future__ import annotations


class ScryError(Exception):
    """The base of all of scry's errors."""

    def __reduce__(self) -> tuple[object, ...]:
        # A subclass in a private module pickles as its nearest public base.
        public = next(cls for cls in type(self).__mro__ if not cls.__module__.startswith("scry._"))
        return public, *super().__reduce__()[1:]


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


# Each of the rest has two bases, so that a handler for either catches it. They are here so that
# their pickles name no private module. Catch them by their bases.


class WaitTimeoutError(DeviceError, TimeoutError):
    """The work goes on, and can be waited for again."""


class UnknownNameError(ArgumentError, KeyError):
    """A mapping lacks a name."""

    def __str__(self) -> str:  # KeyError would show the message in quotes.
        return str(self.args[0])


class NoDeviceError(DeviceError, UnsupportedError):
    """No device has what was asked for."""


class MissingBundleError(BundleError, FileNotFoundError):
    """There is nothing at the path."""


class ExchangeError(ScryError, BufferError):
    """Memory can't be shared as was asked."""


class LimitError(UnsupportedError, ArgumentError):
    """Past a device's limit: mended by another device, or by another argument."""


class OverrideError(CompileError, ArgumentError):
    """A shader that doesn't compile with these values: mended there, or by other values."""


class LayoutError(UnsupportedError, ArgumentError):
    """A block that has no room for these values: mended in the shader, or by other values."""
