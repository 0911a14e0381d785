"""`scry.watch`: a kernel that follows the edits to its files."""

from __future__ import annotations

import logging
import os
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any, Self

from scry._api.kernel import GridLike, Kernel, PathLike
from scry._compiler.frontends import files, options
from scry._runtime.programs.compiled import Compiled
from scry._support.pickles import public
from scry.errors import ScryError

_INTERVAL = 0.1  # Seconds. A change must have stood for one, so that no half-saved file is read.


@public
def watch(path: PathLike, **options: Any) -> Kernel:
    """As `Kernel.from_file`, but it follows edits to the file and to its includes.

    After an edit that doesn't compile, it logs the error and stays the last good kernel.
    """
    return Watched(path, options)


class Watched(Kernel):
    """All its state is that of `_current`, which a thread replaces."""

    __slots__ = ("_current", "_options", "_path", "_places", "_seen", "_settling")

    def __init__(self, path: PathLike, given: Mapping[str, Any]) -> None:
        self._path = os.path.abspath(options.path_text(path, "path"))
        folders = given.get("include_dirs") or ()
        folders = [folders] if isinstance(folders, str | os.PathLike) else folders
        self._options = {**given, "include_dirs": [os.path.abspath(each) for each in folders]}
        self._places = [self._path]
        self._seen = self._settling = self._state()
        Kernel.from_file(self._path, **self._options)  # It checks the options' names.
        self._load()
        threading.Thread(
            target=_follow, args=(weakref.ref(self),), name="scry-watch", daemon=True
        ).start()

    @property
    def __scry__(self) -> Compiled:  # type: ignore[override]
        return self._current.__scry__

    @property
    def _size(self) -> tuple[int, int, int]:  # type: ignore[override]
        return self._current.workgroup_size

    def dispatch(self, invocations: GridLike, /, *args: Any, **named: Any) -> None:
        self._current.dispatch(invocations, *args, **named)

    def dispatch_groups(self, groups: GridLike, /, *args: Any, **named: Any) -> None:
        self._current.dispatch_groups(groups, *args, **named)

    def dispatch_indirect(self, buffer: Any, /, *args: Any, **named: Any) -> None:
        self._current.dispatch_indirect(buffer, *args, **named)

    def specialize(self, constants: Mapping[Any, Any] | None = None, /, **named: Any) -> Self:
        """The kernel as it is now, with other constants. That one follows nothing."""
        return self._current.specialize(constants, **named)  # type: ignore[return-value]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__new__, (Kernel,), self._current.__getstate__()

    def poll(self) -> None:
        state, before = self._state(), self._settling
        self._settling = state
        if state == before and state != self._seen:
            self._seen = state
            try:
                self._load()
            except ScryError as error:
                logging.getLogger("scry").error("scry: %s stays as it was.\n%s", self.name, error)

    def _load(self) -> None:
        given, probes = dict(self._options), files.Probes()
        constants, name = given.pop("constants", None), given.pop("name", None)
        try:
            compiled = Compiled.from_file(self._path, constants, name, probes=probes, **given)
            self._current = Kernel.__from_scry__(compiled)
        finally:
            known, self._places = self._seen, [self._path, *probes]
            self._seen = self._settling = {p: known.get(p, now) for p, now in self._state().items()}

    def _state(self) -> dict[str, object]:
        return {place: _stamp(place) for place in self._places}


def _stamp(path: str) -> object:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino


def _follow(reference: weakref.ref[Watched]) -> None:
    while watched := reference():
        watched.poll()
        del watched
        time.sleep(_INTERVAL)
