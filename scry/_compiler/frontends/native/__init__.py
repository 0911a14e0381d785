"""The two ways to reach `scry._native`: in this process, and in a worker process."""

from scry.errors import UnsupportedError


def not_loaded(reason: object) -> UnsupportedError:
    return UnsupportedError(
        f"scry's compilers (scry._native) could not be loaded: {reason}. Reinstall scry-compute; "
        "in a checkout, tools/run builds them."
    )
