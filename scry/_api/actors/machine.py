"""A network's memory on its device, and the launches that move it on."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scry._api.actors.door import Door
from scry._api.device import Device
from scry._api.event import Event
from scry._api.functions.plans import Runner
from scry._compiler.ir.derivation import Derivation
from scry._compiler.ir.lowering import actors as a
from scry._compiler.ir.lowering.actors import Network
from scry._compiler.spirv.kinds import UNIFORM
from scry._compiler.spirv.reflect import Block, Resource, plain_buffer
from scry._compiler.spirv.types import Member, Scalar, Struct
from scry._runtime.programs.compiled import Compiled
from scry.errors import DeviceError, LimitError

Words = NDArray[np.uint32]

_WORD = np.dtype(np.uint32)
_LINGER = 128  # Rounds. On a GPU each is a look across the bus, of over 1 µs.
_MOST_ROUNDS = 1 << 14
_FIRST, _COUNT = "<first round>", "<rounds>"


class Outcome(NamedTuple):
    lively: bool
    """Whether a further round might do anything."""
    replies: int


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
        self._began = 0.0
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

    def launch(self) -> None:
        """Start about `_seconds` of work."""
        self._began, arguments = time.perf_counter(), tuple(self._buffers)
        for first in range(self.round, self.round + (self._rounds if self._groups[0] > 1 else 1)):
            self._run(
                self._groups,
                arguments,
                self._named | {_FIRST: first & 0xFFFFFFFF, _COUNT: self._rounds},
            )

    def event(self) -> Event:
        return self._device.event()

    def renew(self, following: int) -> bool:
        """Launch again, in place of `finish`, after a receipt that leaves nothing to do."""
        runtime = self._device.__scry__
        # Findings are read at a wait, and the caller's own stream or graph must not get the launch.
        if runtime.debugger or runtime.queue is runtime.router:
            return False
        self._pace(following, lively=True)
        self.round = following
        self.launch()
        return True

    def finish(self) -> Outcome:
        header = self._header.download().tolist()
        lively = header[a.LIVELY] + 1 & 0xFFFFFFFF == header[a.ROUND]
        self._pace(header[a.ROUND], lively=lively or bool(self.door))
        self._check(header, lively)
        self.unread, self._next = header[a.UNREAD], header[a.ROUND]
        return Outcome(lively or header[a.REPLIES] == a.MOST_REPLIES, header[a.REPLIES])

    def take_replies(self, first: int, count: int) -> Words:
        """Those of the last launch. After this, `round` is the next one's tag."""
        width, self.round = self._network.reply_words, self._next
        if self.door:
            return self.door.replies[first:count, :, 0].copy()
        if not count:
            return np.empty((0, width), _WORD)
        self._header[a.REPLIES : a.REPLIES + 1].fill(0)
        return self._buffers[-1][: count * width].download().reshape(count, width)

    def _pace(self, following: int, *, lively: bool) -> None:
        """Choose the next launch's number of rounds."""
        if following - self.round & 0xFFFFFFFF == self._rounds:
            growth = min(self._seconds / (time.perf_counter() - self._began), 4) if lively else 0.5
            self._rounds = max(min(int(self._rounds * growth), _MOST_ROUNDS), 1)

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
