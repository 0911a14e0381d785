"""Finds a barrier that only part of a workgroup reaches."""

from __future__ import annotations

import numpy as np

from scry._backends.interpreter.frames import Frame, Observer
from scry._backends.interpreter.lanes import GROUP, LOCAL
from scry._backends.interpreter.report import Culprit, Reporter, Side
from scry._compiler.ir.nodes import Barrier
from scry._compiler.ir.operations import Scope


class BarrierChecker(Observer):
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def barrier(self, frame: Frame, statement: Barrier) -> None:
        batch = frame.batch
        if statement.execution is not Scope.WORKGROUP or frame[LOCAL] is batch.locals:
            return
        width, groups = batch.shape[1], frame.spread(frame[GROUP])
        arrived = np.bincount(groups)[frame[GROUP]]
        if (arrived == width).all():
            return
        culprit = Culprit(frame, arrived != width)
        present = frame.spread(frame[LOCAL])[groups == culprit.pick(frame[GROUP])]
        absent = culprit.invocation._replace(local=int(np.setdiff1d(range(width), present)[0]))
        raise self._reporter.error(
            "divergent-barrier",
            f"only {len(present)} of a workgroup's {width} invocations reach a barrier",
            [
                Side(culprit.invocation, "waits at the barrier", statement),
                Side(absent, "has returned or gone another way, and misses it", statement),
            ],
            "All invocations of a workgroup must reach each barrier together. "
            "Move it out of the branch, or put an `if` round the work in place of an early return.",
        )
