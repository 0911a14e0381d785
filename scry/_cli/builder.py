"""One pass of a build: compile what has changed, in parallel, and write the outputs."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scry._cli import outputs, products, terminal
from scry._cli.plan import Project, Target
from scry._cli.products import Product, Wanted
from scry._compiler.frontends import files

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass
class Outcome:
    kernels: list[str] = field(default_factory=list)
    compiled: list[str] = field(default_factory=list)
    """The kernels that this pass had to build."""
    errors: dict[str, list[str]] = field(default_factory=dict)
    """Each message, and the targets that gave it."""
    written: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    """The outputs that a check found missing or out of date."""


def build(
    project: Project, targets: Sequence[Target], probes: files.Probes, *, jobs: int, quiet: bool
) -> Outcome:
    """Nothing is written unless all is well. `probes` gains every file that mattered."""
    chosen = project.outputs
    bundle = chosen.output is not None and not chosen.emit
    wanted = Wanted(bundle, chosen.python is not None, chosen.emit, chosen.ptx)
    fingerprint, here = functools.cache(files.fingerprint), os.getcwd()
    keys = [products.key(target, wanted, here) for target in targets]
    found = {at: item for at, key in enumerate(keys) if (item := products.load(key, fingerprint))}
    stale = {at: target for at, target in enumerate(targets) if at not in found}

    with terminal.progress(len(stale), shown=not quiet) as advance:
        for at, product in _compile(stale, wanted, jobs):
            found[at] = product
            if product.error is None:
                products.save(keys[at], product)
            advance(targets[at].name)

    made = [found[at] for at in range(len(targets))]
    for product in made:
        probes.update(product.probes)
    outcome = Outcome(
        kernels=sorted(name for product in made for name in product.records),
        compiled=sorted(name for at in stale for name in found[at].records),
        errors=_errors(project, targets, made),
    )
    if not outcome.errors:
        (outcome.stale if chosen.check else outcome.written).extend(
            outputs.write(project, made, probes)
        )
    return outcome


def _compile(stale: dict[int, Target], wanted: Wanted, jobs: int) -> Iterator[tuple[int, Product]]:
    if not stale:
        return
    from concurrent.futures import as_completed

    from scry._cli.compiling import build_target

    pool = _pool(min(jobs, len(stale)), wanted)
    try:
        futures = {pool.submit(build_target, target, wanted): at for at, target in stale.items()}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _pool(jobs: int, wanted: Wanted) -> Executor:
    """glslang and naga run without the GIL, and threads share glslang's costly start-up.

    Generating PTX is mostly Python, so it needs processes.
    """
    from concurrent import futures

    if jobs == 1 or not (wanted.ptx or "ptx" in wanted.emit):
        return futures.ThreadPoolExecutor(jobs)
    import multiprocessing

    return futures.ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to the build, and ends with it even if that is killed."""
    import multiprocessing
    import signal

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


def _errors(
    project: Project, targets: Sequence[Target], made: Sequence[Product]
) -> dict[str, list[str]]:
    errors: dict[str, list[str]] = {}
    owners: dict[str, Target] = {}
    for target, product in zip(targets, made, strict=True):
        if product.error is not None:
            errors.setdefault(product.error, []).append(target.name)
        for name in product.records:
            # Loose files whose names differ only in case are one file on Windows and macOS.
            first = owners.setdefault(name.casefold() if project.outputs.emit else name, target)
            if first is not target:
                message = (
                    f"{target.path}:1:1: the kernel name {name!r} clashes with that of "
                    f"{first.path}. Rename one, or name it in [tool.scry.kernels]."
                )
                errors.setdefault(message, []).append(target.name)
    declared = [key for product in made for key in product.declared]
    if not errors and (unknown := unknown_constant(project.common, declared)):
        errors[unknown] = []
    return errors


def unknown_constant(common: Target, declared: Sequence[object]) -> str | None:
    """The message, if a constant that is set for all kernels belongs to none."""
    for key in common.shared_constants:
        if key not in declared:
            known = ", ".join(dict.fromkeys(map(str, declared))) or "none"
            return f"No kernel has the constant {key!r}. There is: {known:.300}."
    return None
