"""Host memory that a running kernel sees. `ir/lowering/actors.py` has its other side."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from scry._api.buffer import Buffer
from scry._api.device import Device
from scry._compiler.ir.lowering import actors as a
from scry._compiler.ir.lowering.actors import DOOR_SLOTS, DOOR_START, RECEIPT, Network
from scry._runtime import views

_WORD = np.dtype(np.uint32)


class Door:
    def __init__(self, device: Device, network: Network) -> None:
        self._width, self._reply_width = 2 * (1 + network.words), 2 * network.reply_words
        own = DOOR_START + DOOR_SLOTS * self._width + 63 & -64
        self._memory = memory = device.host_array(own + a.MOST_REPLIES * self._reply_width, _WORD)
        memory.fill(0)
        runtime, self._bytes, self._words = device.__scry__, memory.data.cast("B"), memory.data
        self.buffers: list[Buffer[Any]] = []
        """For `replies` and `door`. There are none if the device can't see this memory."""
        if address := runtime.backend.seen_at(memory.ctypes.data):
            whole: Buffer[Any] = Buffer(
                device, views.borrow(runtime, address, _WORD, memory.shape, memory)
            )
            self.buffers = [whole[own:], whole[:own]]
        self.replies, self._start = memory[own:].reshape(a.MOST_REPLIES, -1, 2), own
        self._pack = struct.Struct(f"={self._width}I").pack
        self._posted = 0

    @property
    def waiting(self) -> int:
        return self._posted - self._words[0] & 0xFFFFFFFF

    def post(self, actor: int, words: Sequence[int]) -> bool:
        """Whether there was room."""
        posted, width = self._posted, self._width
        if posted - self._words[0] & 0xFFFFFFFF >= DOOR_SLOTS:
            return False
        start = 4 * (DOOR_START + posted % DOOR_SLOTS * width)
        pairs = [posted + 1 & 0xFFFFFFFF] * width
        pairs[: 2 + 2 * len(words) : 2] = actor, *words
        self._bytes[start : start + 4 * width] = self._pack(*pairs)
        self._posted = posted + 1
        return True

    def reply(self, number: int, tag: int) -> bytes | None:
        """If it has come. The tags are read before the words."""
        words, width = self._words, self._reply_width
        start = self._start + number * width
        if number == a.MOST_REPLIES or words[start + width - 1] != tag:
            return None
        if width > 2 and words[start + 1 : start + width : 2].tolist().count(tag) != width // 2:
            return None
        return words[start : start + width : 2].tobytes()

    def following(self, tag: int, replies: int) -> int | None:
        """The next round, if that launch has ended well, and with just so many replies."""
        words = self._words
        if words[RECEIPT + 1] == tag == words[RECEIPT + 3] and words[RECEIPT + 2] == replies:
            return words[RECEIPT]
        return None
