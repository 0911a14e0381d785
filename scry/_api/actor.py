"""`Actors`: handlers that keep state on a device, and message each other without the host."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scry._api.actors.machine import Machine
from scry._api.actors.messages import Message
from scry._api.actors.post import Post
from scry._api.device import Device
from scry._api.functions.forms import form_of
from scry._api.functions.libraries import runtime_of
from scry._api.functions.plans import Runner
from scry._compiler.frontends import compile_shader, probes
from scry._compiler.ir.lowering.actors import Network
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.reflect import free_set
from scry._runtime.calls.signature import Signature
from scry._runtime.programs import pickled
from scry._runtime.programs.compiled import Compiled
from scry._support import pickles
from scry._support.pickles import public
from scry.errors import ArgumentError, UnsupportedError

_MOST_ACTORS = 1 << 24
_MOST_CAPACITY = 1 << 24
_MOST_WORDS = 256
_GROUP = 256


@public
class Actors:
    """Handlers in GLSL or WGSL, each of which takes its actor's number and a message.

    `counts` maps each handler to its number of actors. They may call `send_HANDLER(actor, message)`
    and `send_host(Reply)`. It is immutable and picklable, and belongs to no device.
    """

    def __init__(
        self,
        source: str,
        counts: Mapping[str, int],
        *,
        capacity: int = 1024,
        language: str | None = None,
        defines: Mapping[str, Any] | None = None,
        include_dirs: Iterable[Any] = (),
        constants: Mapping[Any, Any] | None = None,
        name: str | None = None,
    ) -> None:
        names = list(counts) if isinstance(counts, Mapping) else []
        if (
            not (names and all(isinstance(each, str) and each.isidentifier() for each in names))
            or "host" in names
        ):
            raise ArgumentError(
                f"counts maps each handler's name, which isn't 'host', to its number of actors, "
                f"and is not {counts!r:.80}."
            )
        own = {each: _whole(counts[each], f"counts[{each!r}]", _MOST_ACTORS) for each in names}
        total = _whole(sum(own.values()), "The number of all actors", _MOST_ACTORS)
        # One workgroup needs no new dispatch between rounds.
        size = min(max(1 << (total - 1).bit_length(), 32), _GROUP), 1, 1
        given: dict[str, Any] = {
            "language": language,
            "defines": defines,
            "include_dirs": include_dirs,
        }
        shader = compile_shader(source, **given, workgroup_size=size, handlers=tuple(names))
        compiled = Compiled.of(shader, constants, name or "actors", workgroup_size=size)
        self._hold(compiled, own, _whole(capacity, "capacity", _MOST_CAPACITY))

    def start(self, /, **named: Any) -> RunningActors:
        """Build the pipeline, and bind the source's buffers and uniforms by keyword."""
        compiled, runtime = self._compiled, runtime_of(list(named.values()))
        runtime.refuse_in_graph("Starting actors")
        device, signature = Device(runtime), Signature(compiled.name, compiled.interface)
        for key, value in named.items():
            resource, whole = signature.locate(key)
            if resource and whole and resource.stores and isinstance(value, np.ndarray):
                raise ArgumentError(
                    f"{compiled.name}: {resource} is written for as long as the actors run, so it "
                    "takes a Buffer or an Image, not a NumPy array."
                )
        machine = Machine(compiled, self._network, self._kernels, device, named)
        return RunningActors(
            compiled.name, machine, self._network, self._messages, self._reply, device
        )

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}: {count}" for name, count in self._counts.items())
        return f"<Actors {listed}, capacity {self._network.capacity}>"

    def __getstate__(self) -> dict[str, Any]:
        own = self._compiled
        kernel = pickled.encode(own.shader, own.specialized.given, own.name)
        facts = {"kernel": kernel, "counts": self._counts, "capacity": self._network.capacity}
        return {"version": pickles.VERSION, **facts}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        fields = pickles.fields_of(state, "Actors")
        self._hold(
            Compiled.of(*pickled.decode(fields["kernel"])), fields["counts"], fields["capacity"]
        )

    def _hold(self, compiled: Compiled, counts: dict[str, int], capacity: int) -> None:
        self._compiled, self._counts, interface = compiled, counts, compiled.interface
        module = interface.module
        if (
            interface.workgroup_memory
            or "subgroups" in interface.requires
            or any(inst.op == Op.ControlBarrier for inst in module.instructions)
        ):
            raise UnsupportedError(
                f"{compiled.name}: an actor is alone, so a handler can't use barriers, subgroups "
                "or workgroup memory. Send a message."
            )
        variables = {module.names.get(inst.id): inst.id for inst in module.find(Op.Variable)}
        self._messages = {
            name: Message(form_of(module, variables[probes.variable(at, returned=False)]))
            for at, name in enumerate(counts)
        }
        reply = variables.get(probes.RESULT)
        self._reply = Message(form_of(module, reply)) if reply else None
        reply_words = self._reply.words if self._reply else 1
        words = max(reply_words, *(each.words for each in self._messages.values()))
        if words > _MOST_WORDS:
            raise UnsupportedError(
                f"{compiled.name}: a message has {words:,} words, but the limit is {_MOST_WORDS}. "
                "Keep the data in a buffer, and send its place."
            )
        nodes = (1 << 22) // (2 + words) + 4 * sum(counts.values())
        facts = capacity, words, reply_words, nodes, free_set(interface), not interface.push
        self._network = Network(tuple(counts), tuple(counts.values()), *facts)
        self._kernels: dict[Network, Runner] = {}


def _whole(value: Any, what: str, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= value <= most:
        raise ArgumentError(f"{what} is an int from 1 to {most:,}, not {value!r:.80}.")
    return operator.index(value)


@public
class RunningActors:
    """From `Actors.start`. Its buffers are yours to read while it is drained, paused or stopped."""

    def __init__(
        self,
        name: str,
        machine: Machine,
        network: Network,
        messages: Mapping[str, Message],
        reply: Message | None,
        device: Device,
    ) -> None:
        self._name, self._reply, self._runtime = name, reply, device.__scry__
        starts = accumulate(network.counts, initial=0)
        self._handlers = {
            handler: (message, start, count)
            for (handler, message), start, count in zip(
                messages.items(), starts, network.counts, strict=False
            )
        }
        self._post = Post(name, machine, network.words, network.reply_words)
        weakref.finalize(self, self._post.end)

    def send(self, handler: str, actor: Any, message: Any) -> None:
        """`actor` and `message` may be arrays, which broadcast. It never waits."""
        if self._runtime.queue is self._runtime.router:
            self._runtime.refuse_in_graph("A message to an actor")
        if not isinstance(handler, str) or handler not in self._handlers:
            raise ArgumentError(
                f"{self._name} has no handler {handler!r}. It has: {', '.join(self._handlers)}."
            )
        kind, start, count = self._handlers[handler]
        if type(actor) is int and 0 <= actor < count and (quick := kind.one(message)):
            self._post.send(start + actor, quick)
            return
        actors, words = (
            np.asarray(actor),
            kind.encode(message, f"{self._name}: a message for {handler!r}"),
        )
        if actors.size and (
            actors.dtype.kind not in "iu" or not 0 <= actors.min() <= actors.max() < count
        ):
            raise ArgumentError(
                f"{self._name}: the actors of {handler!r} are 0 to {count - 1}, not {actor!r:.80}."
            )
        try:
            shape = np.broadcast_shapes(actors.shape, words.shape[:-1])
        except ValueError:
            raise ArgumentError(
                f"{self._name}: actors of shape {actors.shape} don't broadcast with messages of "
                f"shape {words.shape[:-1]}."
            ) from None
        targets = np.broadcast_to(actors, shape).astype(np.uint32).reshape(-1) + np.uint32(start)
        rows = np.broadcast_to(words, (*shape, kind.words)).reshape(-1, kind.words)
        if len(targets) == 1:
            self._post.send(int(targets[0]), rows[0].tolist())
        elif len(targets):
            self._post.send(targets, rows)

    def receive(self, timeout: float | None = None) -> np.void:
        """Wait for the next `Reply`."""
        reply, words = self._reply or self._replies(), self._post.receive(timeout)
        array = (
            np.frombuffer(bytearray(words), reply.dtype)
            if reply.is_plain
            else reply.decode(np.frombuffer(words, np.uint32))
        )
        record: np.void = array[0]
        return record

    def receive_all(self) -> NDArray[np.void]:
        """The replies that have arrived, without waiting."""
        return self._replies().decode(self._post.receive_all())

    def drain(self, timeout: float | None = None) -> None:
        """Wait until no message is in flight."""
        self._post.drain(timeout)

    def pause(self) -> None:
        """Wait until no handler is running, and keep it so until `resume`."""
        self._post.pause()

    def resume(self) -> None:
        self._post.resume()

    def stop(self) -> None:
        """End it, and drop the messages in flight. Replies that have arrived can still be taken."""
        if failure := self._post.stop():
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if (failure := self._post.stop()) and kind is None:
            raise failure

    def _replies(self) -> Message:
        if self._reply is None:
            raise ArgumentError(
                f"{self._name}: its source has no struct Reply, so the host gets no messages."
            )
        return self._reply
