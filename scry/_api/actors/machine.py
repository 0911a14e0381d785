"""A network's memory on its device, and the launches that move it on. One thread drives it."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scry._api.buffer import Buffer
from scry._api.device import Device
from scry._api.functions.plans import Runner
from scry._compiler.ir.derivation import Derivation
from scry._compiler.ir.lowering import actors as a
from scry._compiler.ir.lowering.actors import Network
from scry._compiler.spirv.kinds import UNIFORM
from scry._compiler.spirv.reflect import Block, Resource, plain_buffer
from scry._compiler.spirv.types import Member, Scalar, Struct
from scry._runtime import views
from scry._runtime.programs.compiled import Compiled
from scry.errors import DeviceError, LimitError

Words = NDArray[np.uint32]

_WORD = np.dtype(np.uint32)
_LINGER = 128  # Rounds. On a GPU each is a look across the bus, of about 2 µs.
_MOST_ROUNDS = 1 << 14
_FIRST, _COUNT = "<first round>", "<rounds>"


class Outcome(NamedTuple):
    lively: bool
    """Whether a further round might do anything."""
    replies: int


class Door:
    """Host memory that a running kernel sees."""

    def __init__(self, device: Device, network: Network) -> None:
        self._width, self._reply_words = 2 * (1 + network.words), network.reply_words
        own = a.DOOR_START + a.DOOR_SLOTS * self._width + 63 & -64
        self._memory = memory = device.host_array(
            own + 2 * a.MOST_REPLIES * network.reply_words, _WORD
        )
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
        self.posted = 0

    @property
    def waiting(self) -> int:
        return self.posted - self._words[0] & 0xFFFFFFFF

    def post(self, actor: int, words: Sequence[int]) -> None:
        """There must be room."""
        start = 4 * (a.DOOR_START + self.posted % a.DOOR_SLOTS * self._width)
        self.posted += 1
        pairs = [self.posted & 0xFFFFFFFF] * self._width
        pairs[: 2 + 2 * len(words) : 2] = actor, *words
        self._bytes[start : start + 4 * self._width] = self._pack(*pairs)

    def reply(self, number: int, tag: int) -> bytes | None:
        """If it has come. The tags are read before the words."""
        start = self._start + 2 * number * self._reply_words
        pairs = self._words[start : start + 2 * self._reply_words]
        if pairs[1::2].tolist().count(tag) == self._reply_words:
            return pairs[::2].tobytes()
        return None


class Machine:
    def __init__(
        self,
        compiled: Compiled,
        network: Network,
        kept: dict[Network, Runner],
        device: Device,
        named: Mapping[str, Any],
    ) -> None:
        total, size = sum(network.counts), compiled.interface.workgroup_size[0]
        self._name, self._sources = compiled.name, compiled.shader.sources
        self._device, self._total, self._groups = device, total, (-(-total // size), 1, 1)
        backend = device.__scry__.backend
        door = Door(device, network) if total <= size and backend.sees_the_host else None
        self.door = door if door and door.buffers else None
        self._network = network = network._replace(linger=_LINGER * bool(self.door))
        mailboxes, most = (
            total * network.ring * (1 + network.words),
            device.info.limits.storage_binding_size,
        )
        if 4 * mailboxes > min(most, 1 << 33):
            raise LimitError(
                f"{self._name}: the mailboxes take {4 * mailboxes:,} bytes, but the limit on "
                f"{device.info.id} is {min(most, 1 << 33):,}. Lower the capacity."
            )
        self._header, self._actors = (
            device.zeros(a.HEADER, _WORD),
            device.zeros(a.ROWS * total, _WORD),
        )
        self._buffers = [self._header, self._actors, device.zeros(mailboxes, _WORD)]
        self._buffers += [
            device.empty(network.nodes * (2 + network.words), _WORD),
            device.zeros(network.words, _WORD),
        ]
        self._buffers += (
            self.door.buffers
            if self.door
            else [device.empty(a.MOST_REPLIES * network.reply_words, _WORD)]
        )
        if network not in kept:
            kept[network] = Runner(_kernel(compiled, network, len(self._buffers)))
        self._run, self._named = kept[network], dict(named)
        self.round = self._next = 1
        self._rounds, self.unread = _LINGER if self.door else 1, 0
        self._seconds = 0.001 if self.door or device.info.is_gpu else 0.02
        # This checks the arguments and builds the pipeline.
        self._run((0, 0, 0), tuple(self._buffers), self._named | {_FIRST: 0, _COUNT: 0})

    def load(self, actors: Words, words: Words) -> None:
        """Give it a batch from the host, once it has read the last."""
        ends = np.cumsum(np.bincount(actors, minlength=self._total)).astype(_WORD)
        rows = np.concatenate([[0], ends[:-1], ends]).astype(_WORD)
        self._buffers[a.BUFFERS.index("letters")] = self._device.upload(
            words[np.argsort(actors, kind="stable")]
        )
        self._actors[a.CURSOR * self._total :].upload(rows)
        self._header[a.UNREAD : a.UNREAD + 1].fill(len(actors))
        self.unread = len(actors)

    def work(self, wait: Callable[[], None]) -> Outcome:
        """Run for about `_seconds`. `wait` is called until that is over."""
        began, arguments = time.perf_counter(), tuple(self._buffers)
        for first in range(self.round, self.round + (self._rounds if self._groups[0] > 1 else 1)):
            self._run(
                self._groups,
                arguments,
                self._named | {_FIRST: first & 0xFFFFFFFF, _COUNT: self._rounds},
            )
        event = self._device.event()
        while not event.done():
            wait()
        header, seconds = self._header.download().tolist(), time.perf_counter() - began
        done = header[a.ROUND] - self.round & 0xFFFFFFFF
        wanted = min(done * self._seconds / seconds, 4 * self._rounds, _MOST_ROUNDS)
        lively = header[a.LIVELY] + 1 & 0xFFFFFFFF == header[a.ROUND]
        if done == self._rounds:
            self._rounds = max(int(wanted), 1) if lively or self.door else max(self._rounds // 2, 1)
        self._check(header, lively)
        self.unread, self._next = header[a.UNREAD], header[a.ROUND]
        return Outcome(lively or header[a.REPLIES] == a.MOST_REPLIES, header[a.REPLIES])

    def take_replies(self, first: int, count: int) -> Words:
        """Those of the last launch. After this, `round` is the next one's tag."""
        width, self.round = self._network.reply_words, self._next
        if not count:
            return np.empty((0, width), _WORD)
        self._header[a.REPLIES : a.REPLIES + 1].fill(0)
        if self.door:
            return self.door.replies[first:count, :, 0].copy()
        return self._buffers[-1][: count * width].download().reshape(count, width)

    def _check(self, header: list[int], lively: bool) -> None:
        network = self._network
        if line := header[a.FAULT]:
            file = next((f for f in self._sources if a.file_number(f) == header[a.FAULT_FILE]), "")
            name, text = network.names[header[a.FAULT_HANDLER]], self._sources.get(file, "")
            raise DeviceError(
                f"{self._name}: {file}:{line} sends to actor {header[a.FAULT_ACTOR]} of {name!r}, "
                f"which has {network.counts[header[a.FAULT_HANDLER]]}.\n"
                f"    {''.join(text.splitlines()[line - 1 : line]).strip()[:200]}"
            )
        if header[a.NODES] > network.nodes:
            raise DeviceError(
                f"{self._name}: its handlers have sent more than {network.nodes:,} messages to "
                "full mailboxes, which is the limit. Raise the capacity, or send fewer at once."
            )
        if header[a.HELD] and not lively and header[a.REPLIES] < a.MOST_REPLIES:
            raise DeviceError(
                f"{self._name}: deadlock: {header[a.HELD]:,} actors wait for each other in a cycle "
                f"of full mailboxes. Raise the capacity, which is {network.capacity:,}."
            )


def _kernel(compiled: Compiled, network: Network, count: int) -> Compiled:
    added = [
        plain_buffer(name, (network.set, at), stores=name != "letters", loads=True)
        for at, name in enumerate(a.BUFFERS[:count])
    ]
    fields = Struct("", (Member(_FIRST, 0, Scalar("u", 4)), Member(_COUNT, 4, Scalar("u", 4))))
    block, interface = (
        Block(("<block>",), fields, fields, frozenset({_FIRST, _COUNT})),
        compiled.interface,
    )
    if network.pushed:
        interface = interface._replace(push=block, push_size=8)
    else:
        added.append(Resource(network.set, len(a.BUFFERS), UNIFORM, False, True, False, (block,)))
    interface = interface._replace(resources=(*added, *interface.resources))
    return compiled.derived(compiled.name, interface, Derivation(network=network))
