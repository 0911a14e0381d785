"""What the executor tells those who watch it. An observer stops a dispatch by raising."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from scry._compiler.ir.nodes import Atomic, Barrier, Load, Loop, Store

if TYPE_CHECKING:
    from scry._backends.interpreter.batch import Batch
    from scry._backends.interpreter.lanes import Frame, Lanes
    from scry._backends.interpreter.places import Place

Access: TypeAlias = Load | Store | Atomic


class Observer:
    """Serves one dispatch. Each event comes before the lanes of `frame` do the statement."""

    def begin(self, batch: Batch) -> None:
        """All earlier batches have ended."""

    def access(self, frame: Frame, statement: Access, place: Place) -> None:
        """`place` is that of the first scalar, among elements of the scalar's size."""

    def out_of_bounds(self, frame: Frame, statement: Access, inside: Lanes) -> None:
        """The lanes for which `inside` is false will read zeros and write nothing."""

    def barrier(self, frame: Frame, statement: Barrier) -> None:
        pass

    def enter(self, frame: Frame, statement: Loop) -> None:
        pass

    def repeat(self, frame: Frame, statement: Loop) -> None:
        """These lanes have finished an iteration, and will begin another."""
