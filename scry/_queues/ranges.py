"""Copies and fills of any range, made from the few that a backend has."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scry.backends.base import Span

if TYPE_CHECKING:
    from scry._device import Device

_RELAY_CHUNK = 64 << 20
_SEED_SIZE = 64 << 10


def copy(device: Device, target: Span, source: Span) -> None:
    if not target.size or target == source:
        return
    if target.overlaps(source):
        scratch = device._scratch(source.size)
        device._queue.copy(scratch._span(), source)
        source = scratch._span()
    device._queue.copy(target, source)


def relay(to_device: Device, target: Span, from_device: Device, source: Span) -> None:
    """Copy between devices, through a bounded amount of host memory."""
    to_device._refuse_in_graph("A copy from another device")
    chunk = np.empty(min(source.size, _RELAY_CHUNK), np.uint8)
    for start in range(0, source.size, _RELAY_CHUNK):
        part = chunk[: source.size - start]
        from_device._read(source.part(start, len(part)), part)
        to_device._write(target.part(start, len(part)), part)


def fill(device: Device, target: Span, pattern: bytes) -> None:
    """Repeat `pattern`, whose length divides the target's."""
    if not target.size:
        return
    word = (pattern * 4)[:4]
    if word * len(pattern) != pattern * 4:
        _fill_by_doubling(device, target, pattern)
        return
    head = min(-target.offset % 4, target.size)
    body = (target.size - head) // 4 * 4
    tail = target.size - head - body
    word = word[head:] + word[:head]
    if head or tail:  # Backends fill whole, aligned words.
        edges = device._constant(word)
        if head:
            device._queue.copy(target.part(0, head), edges._span().part(4 - head, head))
        if tail:
            device._queue.copy(target.part(head + body, tail), edges._span().part(0, tail))
    if body:
        device._queue.fill(target.part(head, body), int.from_bytes(word, "little"))


def _fill_by_doubling(device: Device, target: Span, pattern: bytes) -> None:
    repeats = max(_SEED_SIZE // len(pattern) // 4 * 4, 1)
    seed = device._constant((pattern * repeats)[: target.size])
    done = seed.nbytes
    device._queue.copy(target.part(0, done), seed._span())
    while done < target.size:
        size = min(done, target.size - done)
        device._queue.copy(target.part(done, size), target.part(0, size))
        done += size
