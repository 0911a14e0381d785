"""Drivers that are known to give wrong answers."""

from __future__ import annotations

import re
from functools import cache

from scry._backends.info import DeviceInfo

# By a pattern of the device's name and driver.
_FAULTS = {
    r"^llvmpipe.*Mesa 22\.": "silently ends loops after 65,535 iterations, and crashes on some "
    "built-in functions. Use a newer Mesa, or the device 'cpu'.",
}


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
