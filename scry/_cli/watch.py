"""`--watch`. It polls by content, which sees every editor's way of saving on any file system."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

import click

from scry._cli.plan import Project, Target
from scry._cli.terminal import in_cli_terms
from scry._compiler.frontends.files import Probes, fingerprint
from scry.errors import ScryError

Plan = tuple[Project, list[Target]]

_POLL_SECONDS = 0.2


def keep_building(
    plan: Callable[[], Plan], build: Callable[[Project, list[Target], Probes], object]
) -> None:
    """Until Ctrl-C. No error ends it, since the next save may mend that."""
    planned = _attempt(plan, (ScryError, OSError))
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            probes: Probes = {}
            if isinstance(planned, str):
                _show(planned)
            else:
                try:
                    build(*planned, probes)
                except (ScryError, OSError) as error:
                    _show(str(error))
            click.echo("Watching for changes. Ctrl-C stops.", err=True)
            planned = _wait(plan, planned, probes)


def _wait(plan: Callable[[], Plan], built: Plan | str, probes: Probes) -> Plan | str:
    pause = _POLL_SECONDS
    while True:
        time.sleep(pause)
        start = time.perf_counter()
        planned = _attempt(plan, (ScryError, OSError, click.UsageError))
        if planned != built or any(fingerprint(path) != was for path, was in probes.items()):
            return planned
        pause = max(_POLL_SECONDS, 10 * (time.perf_counter() - start))  # A tenth of a core at most.


def _attempt(plan: Callable[[], Plan], errors: tuple[type[Exception], ...]) -> Plan | str:
    try:
        return plan()
    except errors as error:
        return str(error)


def _show(problem: str) -> None:
    click.echo(f"Error: {in_cli_terms(problem)}", err=True)
