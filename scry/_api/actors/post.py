"""The host's side of a running network: its own messages, and the thread that keeps it going."""

from __future__ import annotations

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scry._api.actors.door import Door
from scry._api.actors.machine import Machine, Words
from scry._runtime.deadlines import deadline_of, remaining
from scry._support import locks
from scry.errors import ArgumentError, WaitTimeoutError

_SPIN = 100e-6  # Seconds. An answer from a resident kernel comes sooner than a thread wakes.
_NAP = 100e-6
_LONGEST_WAIT = 0.1  # On Windows a longer one would ignore Ctrl-C.
_MOST_LETTERS = 1 << 20

_running: weakref.WeakSet[Post] = weakref.WeakSet()


class Post:
    def __init__(self, name: str, machine: Machine, words: int, reply_words: int) -> None:
        self._name, self._machine, self._door = name, machine, machine.door
        self._words, self._reply_words = words, reply_words
        self._lock = locks.lock()
        self._changed = threading.Condition(self._lock)
        self._letters: deque[tuple[Any, Any]] = deque()
        """Each is an actor and its words, or arrays of both."""
        self._replies: deque[Words] = deque()
        self._seen = 0  # Of the running launch's replies.
        self._busy = self._working = self._loading = self._paused = self._stopped = False
        self._renewable = False
        """Whether the thread only waits for a launch, which a receiver may follow with the next."""
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._pump, name="scry-actors", daemon=True)
        self._thread.start()
        _running.add(self)

    def send(self, actor: int | Words, words: Sequence[int] | Words) -> None:
        door = self._door
        with self._lock:
            if self._stopped:
                self._check()
            # What comes through the door may not overtake a letter.
            is_clear = not (self._letters or self._loading or self._machine.unread)
            if not (door and is_clear and type(actor) is int and door.post(actor, words)):  # type: ignore[arg-type]
                self._letters.append((actor, words))
            if not self._busy:
                self._busy = True
                self._changed.notify_all()

    def receive(self, timeout: float | None) -> Words | bytes:
        if self._working and self._door and (reply := self._spin(self._door)):
            return reply
        while True:
            self._wait(lambda: bool(self._replies), timeout, "No message came")
            with self._lock:
                if self._replies:  # Another thread may have taken it.
                    first = self._replies.popleft()
                    self._replies.extendleft([first[1:]] * (len(first) > 1))
                    return first[:1]

    def receive_all(self) -> Words:
        with self._lock:
            self._gather()
            if self._failure and not self._replies:
                self._check()
            batches, self._replies = self._replies, deque()
        return np.concatenate([np.empty((0, self._reply_words), np.uint32), *batches])

    def drain(self, timeout: float | None) -> None:
        if self._paused and self._busy and timeout is None:
            raise ArgumentError(
                f"{self._name} is paused, so it would never drain. Resume it first."
            )
        self._wait(lambda: not self._busy, timeout, "Messages were still in flight")

    def pause(self) -> None:
        self._paused = True
        self._wait(lambda: not (self._working or self._failure), None, "")

    def resume(self) -> None:
        with self._lock:
            self._check()
            self._paused = False
            self._changed.notify_all()

    def stop(self) -> BaseException | None:
        """It gives a failure that no wait has raised."""
        self.end()
        self._thread.join()
        failure, self._failure = self._failure, None
        return failure

    def end(self) -> None:
        """This takes no lock, so that a finalizer may call it."""
        self._stopped = True
        if self._lock.acquire(False):
            self._changed.notify_all()
            self._lock.release()

    def _check(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure
        if self._stopped:
            raise ArgumentError(f"{self._name} has been stopped. Start it again.")

    def _spin(self, door: Door) -> bytes | None:
        """Watch for a reply. The receiver holds the GIL, so it also makes the next launch."""
        machine, end = self._machine, time.perf_counter() + _SPIN
        with self._lock:
            while not self._replies:
                if reply := door.reply(self._seen, machine.round):
                    self._seen += 1
                    return reply
                if (following := door.following(machine.round, self._seen)) is not None:
                    due = self._letters or self._loading or machine.unread
                    if due or self._paused or self._stopped or not self._renewable:
                        break
                    if not self._renew(following):
                        break
                if time.perf_counter() > end:
                    break
        return None

    def _renew(self, following: int) -> bool:
        try:
            renewed = self._machine.renew(following)
            self._seen *= not renewed
        except BaseException:  # It may be half done.
            self._stopped = True
            raise
        return renewed

    def _peek(self) -> bytes | None:
        """The next reply of the launch that is running."""
        reply = self._door.reply(self._seen, self._machine.round) if self._door else None
        self._seen += reply is not None
        return reply

    def _gather(self) -> None:
        if found := b"".join(iter(self._peek, None)):
            self._replies.append(np.frombuffer(found, np.uint32).reshape(-1, self._reply_words))

    def _wait(self, done: Callable[[], bool], timeout: float | None, what: str) -> None:
        deadline = deadline_of(timeout)
        try:
            with self._lock:
                while not done():
                    self._check()
                    if (left := remaining(deadline)) is not None and left <= 0:
                        raise WaitTimeoutError(f"{self._name}: {what.lower()} after {timeout} s.")
                    most = _NAP if self._door and self._busy and not self._paused else _LONGEST_WAIT
                    self._changed.wait(min(left or most, most))
                    self._gather()
        except KeyboardInterrupt:
            self.end()
            raise

    def _pump(self) -> None:
        try:
            while self._turn():
                pass
        except Exception as error:
            self._failure = error
        with self._lock:
            self._stopped, self._working = True, False
            self._changed.notify_all()

    def _turn(self) -> bool:
        machine, door = self._machine, self._door
        with self._lock:
            while not self._stopped and (self._paused or not self._busy):
                self._changed.wait(60)
            if self._stopped:
                return False
            self._working = True
            batch = [] if machine.unread or (door and door.waiting) else self._take_letters()
            self._loading = bool(batch)
        if batch:
            machine.load(*self._joined(batch))
        machine.launch()
        self._await_launches()
        lively, count = machine.finish()
        with self._lock:
            if len(replies := machine.take_replies(self._seen, count)):
                self._replies.append(replies)
            self._seen, self._working, self._loading = 0, False, False
            self._busy = bool(lively or self._letters or machine.unread or (door and door.waiting))
            self._changed.notify_all()
        return True

    def _await_launches(self) -> None:
        machine, self._renewable = self._machine, True
        while self._renewable:
            awaited, event = machine.round, machine.event()
            while not event.done():
                time.sleep(_NAP)
            if machine.round == awaited:  # Otherwise the lock would only hold a receiver up.
                with self._lock:
                    self._renewable = machine.round != awaited

    def _take_letters(self) -> list[tuple[Any, Any]]:
        batch, room = [], _MOST_LETTERS
        while self._letters and room > 0:
            actors, words = self._letters.popleft()
            if not isinstance(actors, int) and len(actors) > room:
                self._letters.appendleft((actors[room:], words[room:]))
                actors, words = actors[:room], words[:room]
            batch.append((actors, words))
            room -= 1 if isinstance(actors, int) else len(actors)
        return batch

    def _joined(self, batch: list[tuple[Any, Any]]) -> tuple[Words, Words]:
        actors = np.hstack([each for each, _ in batch]).astype(np.uint32)
        table, at = np.zeros((len(actors), self._words), np.uint32), 0
        for _, words in batch:
            rows = np.atleast_2d(words)
            table[at : at + len(rows), : rows.shape[1]] = rows
            at += len(rows)
        return actors, table


@atexit.register
def _stop_all() -> None:
    for post in list(_running):
        post.stop()
