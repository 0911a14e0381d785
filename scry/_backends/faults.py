"""Drivers that are known to give wrong answers, or to fail where others don't."""

from __future__ import annotations

import re
from functools import cache

from scry._backends.info import NVIDIA, DeviceInfo

# By a pattern of the device's name and driver.
_FAULTS = {
    r"^llvmpipe.*Mesa 22\.": "silently ends loops after 65,535 iterations, and crashes on some "
    "built-in functions. Use a newer Mesa, or the device 'cpu'.",
}
_SURELY_LOCAL = 12 << 10


def local_memory_risk(info: DeviceInfo, size: int) -> str | None:
    """Why a kernel with so many bytes of local arrays may not build, if there is a reason."""
    if info.vendor_id != NVIDIA or size <= _SURELY_LOCAL:
        return None
    return (
        f"each invocation has {size:,} bytes of local arrays. The limit of NVIDIA's Vulkan driver "
        "is 4 GiB for all that the card can run at once, which on an H200 is 15.5 KiB each. Keep "
        "the data in a buffer, or use the device 'cuda'."
    )


def known_fault(info: DeviceInfo) -> str | None:
    described = f"{info.name} {info.driver}"
    return next((text for pattern, text in _FAULTS.items() if re.search(pattern, described)), None)


def warn_of_faults(info: DeviceInfo) -> None:
    if fault := known_fault(info):
        _say_once(f"scry: {info.id} ({info.driver}) {fault}")


@cache
def _say_once(message: str) -> None:
    import logging

    logging.getLogger("scry").warning("%s", message)
