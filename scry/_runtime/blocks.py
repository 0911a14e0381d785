"""The `with` blocks that a thread or task is in.

Generators end their blocks in any order, and may do so on another thread or in another task.
"""

from __future__ import annotations

import sys
from contextvars import ContextVar, Token
from dataclasses import dataclass
from types import FrameType
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class _Block(Generic[T]):
    owner: object
    value: T
    frame: FrameType | None
    """That of the `with` statement, which tells the blocks of one owner apart."""
    ended_elsewhere: bool = False


class Blocks(Generic[T]):
    """An owner's `__enter__` and `__exit__` call `enter` and `leave` directly.

    A task that is made inside a block stays in it.
    """

    def __init__(self, name: str) -> None:
        self._mine: ContextVar[tuple[_Block[T], ...]] = ContextVar(name, default=())
        self._open: dict[_Block[T], Token[Any]] = {}  # In all threads and tasks.

    def values(self) -> list[T]:
        """Those of this thread or task, innermost last."""
        return [block.value for block in self._mine.get() if not block.ended_elsewhere]

    def innermost(self) -> T | None:
        for block in self._mine.get()[::-1]:
            if not block.ended_elsewhere:
                return block.value
        return None

    def enter(self, owner: object, value: T) -> None:
        block = _Block(owner, value, sys._getframe(2))
        self._open[block] = self._mine.set((*self._without(None), block))

    def leave(self, owner: object) -> bool:
        """False if the owner has no open block."""
        frame, mine = sys._getframe(2), self._mine.get()
        owned = [block for block in list(self._open) if block.owner is owner]
        if not owned:
            return False
        block = max(reversed(owned), key=lambda each: (each.frame is frame, each in mine))
        block.frame, rest = None, self._without(block)
        try:
            self._mine.reset(self._open.pop(block))
        except ValueError:  # It began in a context that can't be changed from here.
            block.ended_elsewhere = True
        self._mine.set(rest)
        return True

    def _without(self, ended: _Block[T] | None) -> tuple[_Block[T], ...]:
        return tuple(b for b in self._mine.get() if b is not ended and not b.ended_elsewhere)
