"""How many threads to run."""

from __future__ import annotations

import os
from pathlib import Path

from scry.errors import ArgumentError

_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def thread_count() -> int:
    """`SCRY_CPU_THREADS`, or else the cores that this process may use."""
    if text := os.environ.get("SCRY_CPU_THREADS", "").strip():
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
            raise ArgumentError(f"SCRY_CPU_THREADS must be a whole number above 0, not {text!r}.")
        return int(text)
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    try:  # A container may see all the machine's cores, and be given the time of only a few.
        quota, period = map(int, _QUOTA.read_text().split())
    except (OSError, ValueError):
        return cores
    return min(cores, -(-quota // period))
