"""Timeouts, as points in time."""

from __future__ import annotations

import threading
import time

import numpy as np

from scry.errors import ArgumentError


def deadline_of(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, (int, float, np.number)) or not float(timeout) >= 0:
        raise ArgumentError(f"A timeout is None or seconds from 0 up, not {timeout!r}.")
    return time.monotonic() + min(float(timeout), threading.TIMEOUT_MAX)


def remaining(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)
