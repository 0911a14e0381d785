"""Makes a kernel of some handlers: each invocation is an actor, and they all work in *rounds*.

In a round an actor handles only what was sent in earlier ones, and a sender uses only the room that
was made in earlier ones. So nothing but a round's end orders any two actors. That is the end of a
dispatch, or a barrier where all the actors are one workgroup.

A message that finds its mailbox full joins its sender's *backlog*, as does each one after it. An
actor with a backlog handles nothing until that has gone.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, islice
from math import prod
from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr, unwrap, wrap
from scry._compiler.ir.building.writing import Writer, from_words, to_words, word_count
from scry._compiler.ir.lowering.context import Context
from scry._compiler.ir.lowering.control import Walker
from scry._compiler.ir.lowering.elements import Place
from scry._compiler.ir.operations import AtomicOp, Builtin, Op, Scope, Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.notes import PROBE

BUFFERS = ("header", "actors", "mailboxes", "backlog", "letters", "replies", "door")
"""`letters` are the host's messages, sorted by actor. `door` is there only if it stays resident."""
ROUND, LIVELY, UNREAD, HELD, REPLIES, NODES, FAULT, FAULT_FILE, FAULT_HANDLER, FAULT_ACTOR = range(
    10
)
"""The header: the next round, the last in which anything happened, and counts. FAULT is a line."""
HEADER = 12
TAIL, LIMIT, _, HEAD, FIRST, LAST, SPARE, CURSOR, END = range(9)
"""The rows of `actors`, which have a word for each. LIMIT has two, for even and odd rounds."""
ROWS = 9
RECEIPT, DOOR_START = 4, 16
"""Words of the door, which starts with the count of the messages that have come through it.

A launch ends by writing its receipt: the next round, and its number of replies, or -1 if the host
must read the header.
"""
DOOR_SLOTS = 64
MOST_REPLIES = 1 << 15
"""Between two looks by the host."""

_HOST = -1
_BATCH = 32
_OWN = (HEAD, FIRST, LAST, SPARE, CURSOR)


class Network(NamedTuple):
    names: tuple[str, ...]
    counts: tuple[int, ...]
    capacity: int
    words: int
    """Of the largest message."""
    reply_words: int
    nodes: int
    """How many messages all backlogs hold."""
    set: int
    """That of `BUFFERS`, and then of a block with the first round and the number of rounds."""
    pushed: bool
    """Whether that block is the push constants."""
    linger: int = 0
    """If not 0 it is resident, and goes on for so many rounds in which nothing happens.

    Then the host sees `door` and `replies` as it runs. Each word there is followed by a tag, and
    the two are written at once, so a reader needs no fence to know that a word has come.
    """

    @property
    def ring(self) -> int:
        return 1 << (self.capacity - 1).bit_length()


def file_number(file: str) -> int:
    return zlib.crc32(ascii(file).encode())


def run_actors(
    c: Context, walker: Walker, entry: int, network: Network, slots: Sequence[Place]
) -> None:
    _Actor(c, network, slots).run(walker, entry)


class _Actor:
    def __init__(self, c: Context, network: Network, slots: Sequence[Place]) -> None:
        self._c, self._network, self._total = c, network, sum(network.counts)
        self._starts = [0, *accumulate(network.counts)]
        self.w = w = Writer(c.b)
        self._regions = {
            name: n.Region(Space.BUFFER, name, 4 * HEADER * (name == "header"), slots.index(place))
            for at, name in enumerate(BUFFERS)
            if (place := (network.set, at)) in slots
        }
        shared = 4 * (4 + 2 * (1 + network.words))
        self._shared = n.Region(Space.WORKGROUP, "round", shared, zeroed=True)
        self._size = size = prod(c.allocator.workgroup_size)
        self._alone = self._total <= size
        self._id = w.input(Builtin.GROUP_X) * size + w.input(Builtin.LOCAL_INDEX)
        block = n.Region(Space.PUSH, "rounds", 8)
        if not network.pushed:
            block = n.Region(Space.BUFFER, "rounds", 8, slots.index((network.set, len(BUFFERS))))
        self._first, self._rounds = w.load(w.address(block, 0), Type.I32, 2)
        self._changing = [*_OWN, "lively"]

    def run(self, walker: Walker, entry: int) -> None:
        c, w, exists = self._c, self.w, self._id.op(Op.ULT, self._total)
        for function in c.module.functions:
            name = c.module.names.get(function, "").partition("(")[0].removeprefix("send_")
            if c.module.names.get(function, "").startswith("send_") and name in (
                *self._network.names,
                "host",
            ):
                walker.intercepts[function] = partial(self._send, name)
        for row in _OWN:
            w[row] = w.number(0)
        walker.lasting += map(w.key, _OWN)
        with w.when(exists):
            for row in _OWN:
                (w[row],) = w.load(self._row(row, self._id), Type.I32)
        w["round"], w["idle"] = self._first, w.number(0)
        w["lively"] = w["knock"] = w["called"] = w.number(0, Type.BOOL)

        def one_round() -> None:
            w["lively"] = w.number(0, Type.BOOL)
            # After a round in which nothing happened, only the host can bring more.
            with w.when(exists & (w["idle"].equals(0) | w["called"])):
                self._flush()
                self._handle(lambda: walker.call(entry))
                w.store(self._limit(self._id, w["round"] + 1), w[HEAD])
            with w.when(w["lively"]):
                w.atomic(AtomicOp.EXCHANGE, self._header(LIVELY), Type.I32, w["round"])

        if self._alone:
            self._repeat(one_round)
        else:
            one_round()
            w["round"] += 1
        with w.when(exists):
            for row in _OWN:
                w.store(self._row(row, self._id), w[row])
        with w.when(self._id.equals(0)):
            w.store(self._header(ROUND), w["round"])

    def _repeat(self, one_round: Callable[[], None]) -> None:
        w, linger = self.w, self._network.linger
        everything = frozenset({Space.BUFFER, Space.WORKGROUP})
        if linger:
            with w.when(self._id.equals(0)):
                w.store(self._common(2), *self._volatile(self._at("door", w.number(0), 1), 1))
                w.store(self._header(REPLIES), w.number(0))
            w.b.emit(n.Barrier(Scope.WORKGROUP, Scope.WORKGROUP, everything))
        with w.loop([*self._changing, "round", "idle", "knock", "called"], False) as done:
            if linger:  # A look at the host's memory takes longer than a round.
                w["knock"] = w["called"] = w.number(0, Type.BOOL)
                with w.when(w["idle"].op(Op.NE, 0) | (w["round"] & 15).equals(0)):
                    self._look_at_door()
            one_round()
            flag = w.address(self._shared, 0, (w["round"] & 1, 4, 2))
            with w.when(w["lively"]):
                w.atomic(AtomicOp.EXCHANGE, flag, Type.I32, w["round"])
            w.b.emit(n.Barrier(Scope.WORKGROUP, Scope.WORKGROUP, everything))
            lively = w.atomic(AtomicOp.LOAD, flag, Type.I32).equals(w["round"])
            w["idle"], w["round"] = lively.select(w.number(0), w["idle"] + 1), w["round"] + 1
            w.leave(done, (w["idle"] > linger) | (w["round"] - self._first).equals(self._rounds))
        if linger:
            with w.when(self._id.equals(0)):
                self._write_receipt()

    def _look_at_door(self) -> None:
        """Neighbouring lanes read neighbouring words, which makes one trip across the bus."""
        w, width = self.w, 1 + self._network.words
        (taken,) = w.load(self._common(2), Type.I32)
        start = (taken & DOOR_SLOTS - 1) * width + DOOR_START // 2
        for first in range(0, width, self._size):
            with w.when((at := self._id + first) < width):
                pair = self._volatile(self._at("door", start + at, 2), 2)
                w.store(w.address(self._shared, 16, (at, 8, width)), *pair)
        w.barrier()
        target, tag = w.load(self._common(4), Type.I32, 2)
        w["called"] = tag.equals(taken + 1)
        with w.when(w["called"] & target.equals(self._id)):
            tags = (w.load(self._common(5 + 2 * at), Type.I32)[0] for at in range(1, width))
            w["knock"] = reduce(Expr.__and__, (each.equals(tag) for each in tags))

    def _write_receipt(self) -> None:
        w = self.w
        fault, held, nodes, replies = (
            w.atomic(AtomicOp.LOAD, self._header(word), Type.I32)
            for word in (FAULT, HELD, NODES, REPLIES)
        )
        well = (fault | held).equals(0) & nodes.op(Op.ULE, self._network.nodes)
        for at, word in enumerate((w["round"], well.select(replies, -1)), RECEIPT // 2):
            w.b.emit(n.Store(self._at("door", w.number(at), 2), unwrap([word, self._first]), True))

    def _flush(self) -> None:
        w, words = self.w, self._network.words
        with w.loop([FIRST, SPARE, "lively"]) as done:
            w.leave(done, w[FIRST].equals(0))
            node = w[FIRST]
            following, target, *message = self._read("backlog", node - 1, 2 + words)
            w.leave(done, ~self._deliver(target, message))
            w.store(self._at("backlog", node - 1, 2 + words), w[SPARE])
            w[SPARE], w[FIRST], w["lively"] = node, following, w.number(1, Type.BOOL)
            with w.when(following.equals(0)):
                self._count(HELD, -1)

    def _handle(self, call: Callable[[], object]) -> None:
        w, words = self.w, self._network.words
        (end,) = w.load(self._row(END, self._id), Type.I32)
        w["handled"] = w.number(0)
        with w.loop([*self._changing, "handled"], False) as done:
            w.leave(done, w[FIRST].op(Op.NE, 0) | w["handled"].equals(_BATCH))
            slot, is_first = self._slot(self._id, w[HEAD]), w["handled"].equals(0)
            stamp = w.atomic(AtomicOp.LOAD, self._at("mailboxes", slot, 1 + words), Type.I32)
            mail, knock = stamp.op(Op.NE, 0) & stamp.op(Op.NE, self._stamp()), w["knock"] & is_first
            # The host gets a turn in each round, and beyond that the mailbox comes first.
            letter = ~knock & w[CURSOR].op(Op.ULT, end) & (is_first | ~mail)
            w.leave(done, ~(mail | knock | letter))
            self._hold([w.number(0)] * words)
            with w.when(~(knock | letter)):
                self._hold(self._read("mailboxes", slot, 1 + words, skip=1))
                w.atomic(
                    AtomicOp.EXCHANGE, self._at("mailboxes", slot, 1 + words), Type.I32, w.number(0)
                )
                w[HEAD] += 1
            with w.when(letter):
                self._hold(self._read("letters", w[CURSOR], words))
                w[CURSOR] += 1
                self._count(UNREAD, -1)
            if self._network.linger:
                with w.when(knock):
                    places = (self._common(6 + 2 * at) for at in range(words))
                    self._hold([w.load(place, Type.I32)[0] for place in places])
                    taken = w.load(self._common(2), Type.I32)[0] + 1
                    w.store(self._common(2), taken)
                    w.b.emit(n.Store(self._at("door", w.number(0), 1), (taken.value,), True))
            self._give([w["word", at] for at in range(words)])
            call()
            w.b.location = None
            w["handled"], w["lively"] = w["handled"] + 1, w.number(1, Type.BOOL)

    def _hold(self, words: Sequence[Expr]) -> None:
        for at, word in enumerate(words):
            self.w["word", at] = word

    def _give(self, words: Sequence[Expr]) -> None:
        """Set the variables that the entry point calls a handler with. Globals start anew."""
        c, which, start = self._c, self.w.number(0), self.w.number(0)
        c.allocator.start()
        for at, first in enumerate(self._starts[1:-1], 1):
            past = self._id >= first
            which, start = past.select(which.like(at), which), past.select(start.like(first), start)
        for inst in c.module.find(spv.Op.Variable):
            name = c.module.names.get(inst.id, "")
            if name.startswith(f"{PROBE}in"):
                left, types = iter(words), c.pointer(inst.id).shape.types
                values = [from_words([*islice(left, word_count(type))], type) for type in types]
                c.store(c.pointer(inst.id), unwrap(values))
            elif name == f"{PROBE}actor":
                c.store(c.pointer(inst.id), unwrap([which, self._id - start]))

    def _send(self, name: str, arguments: Sequence[int]) -> None:
        c, w = self._c, self.w
        given = (c.object(each) for each in arguments)
        *to, message = (
            wrap(w.b, x if isinstance(x, tuple) else c.load(c.pointer(id)))
            for x, id in zip(given, arguments, strict=True)
        )
        words = [word for scalar in message for word in to_words(scalar)]
        words += [w.number(0)] * (self._network.words - len(words))
        if not to:
            self._post(w.number(_HOST), words)
            return
        at, ((actor,),) = self._network.names.index(name), to
        exists = actor.op(Op.ULT, self._network.counts[at])
        with w.when(exists):
            self._post(actor + self._starts[at], words)
        with w.when(~exists):
            file, line = w.b.location or ("", 1)
            swap = AtomicOp.COMPARE_EXCHANGE, self._header(FAULT), Type.I32
            with w.when(w.atomic(*swap, w.number(0), w.number(line)).equals(0)):
                for word, value in enumerate(
                    (w.number(file_number(file)), w.number(at), actor), FAULT_FILE
                ):
                    w.store(self._header(word), value)

    def _post(self, target: Expr, words: list[Expr]) -> None:
        w, width = self.w, 2 + self._network.words
        w["gone"] = w.number(0, Type.BOOL)
        with w.when(w[FIRST].equals(0)):
            w["gone"] = self._deliver(target, words)
        with w.when(~w["gone"]):
            w["node"] = w[SPARE]
            with w.when(w["node"].op(Op.NE, 0)):
                (w[SPARE],) = self._read("backlog", w["node"] - 1, width, count=1)
            with w.when(w["node"].equals(0)):
                w["node"] = self._count(NODES, 1) + 1
            with w.when(w["node"].op(Op.ULE, self._network.nodes)):  # Otherwise the host raises.
                self._write("backlog", w["node"] - 1, width, [w.number(0), target, *words])
                with w.when(w[FIRST].op(Op.NE, 0)):
                    w.store(self._at("backlog", w[LAST] - 1, width), w["node"])
                with w.when(w[FIRST].equals(0)):
                    self._count(HELD, 1)
                    w[FIRST] = w["node"]
                w[LAST] = w["node"]

    def _deliver(self, target: Expr, words: Sequence[Expr]) -> Expr:
        """Whether there was room. A place past the limit is given back, and none before it is."""
        w, network = self.w, self._network
        w["fits"], to_host = w.number(0, Type.BOOL), target.equals(_HOST)
        with w.when(to_host):
            place = self._count(REPLIES, 1)
            w["fits"] = place.op(Op.ULT, MOST_REPLIES)
            with w.when(w["fits"]):
                for at, word in enumerate(words[: network.reply_words]):
                    tagged = [word, self._first][: 1 + bool(network.linger)]
                    address = self._at("replies", place * network.reply_words + at, len(tagged))
                    w.b.emit(n.Store(address, unwrap(tagged), bool(network.linger)))
            with w.when(~w["fits"]):
                self._count(REPLIES, -1)
        with w.when(~to_host):
            (head,) = w.load(self._limit(target, w["round"]), Type.I32)
            place = w.atomic(AtomicOp.ADD, self._row(TAIL, target), Type.I32, w.number(1))
            w["fits"], slot = (place - head).op(Op.ULT, network.capacity), self._slot(target, place)
            with w.when(w["fits"]):
                self._write("mailboxes", slot, 1 + network.words, words, skip=1)
                w.atomic(
                    AtomicOp.EXCHANGE,
                    self._at("mailboxes", slot, 1 + network.words),
                    Type.I32,
                    self._stamp(),
                )
            with w.when(~w["fits"]):
                w.atomic(AtomicOp.ADD, self._row(TAIL, target), Type.I32, w.number(-1))
        return w["fits"]

    def _stamp(self) -> Expr:
        """What marks a slot that was filled in this round. An empty one has 0."""
        return self.w["round"] | 1 << 31

    def _slot(self, actor: Expr, place: Expr) -> Expr:
        return (place & self._network.ring - 1) * self._total + actor

    def _limit(self, actor: Expr, round: Expr) -> n.Address:
        """The actor's head, as it was before that round."""
        return self._row(LIMIT, (round & 1) * self._total + actor)

    def _row(self, row: int, actor: Expr) -> n.Address:
        return self._at("actors", actor + row * self._total, 1)

    def _header(self, word: int) -> n.Address:
        return self.w.address(self._regions["header"], 4 * word)

    def _common(self, word: int) -> n.Address:
        """Two flags of rounds, the door's count, and from word 4 a copy of its next message."""
        return self.w.address(self._shared, 4 * word)

    def _count(self, word: int, change: int) -> Expr:
        return self.w.atomic(AtomicOp.ADD, self._header(word), Type.I32, self.w.number(change))

    def _at(self, name: str, index: Expr, width: int, word: int = 0) -> n.Address:
        region = self._regions[name]
        return self.w.address(
            region, 4 * word, (index, 4 * width, self.w.b.length(region, 0, 4 * width))
        )

    def _read(
        self, name: str, index: Expr, width: int, skip: int = 0, count: int = 0
    ) -> list[Expr]:
        words = range(skip, count or width)
        return [self.w.load(self._at(name, index, width, at), Type.I32)[0] for at in words]

    def _write(
        self, name: str, index: Expr, width: int, words: Sequence[Expr], skip: int = 0
    ) -> None:
        for at, word in enumerate(words, skip):
            self.w.store(self._at(name, index, width, at), word)

    def _volatile(self, address: n.Address, width: int) -> list[Expr]:
        return wrap(self.w.b, self.w.b.load(address, Type.I32, width, True))
