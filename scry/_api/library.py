"""`Library`: kernels by name, from a bundle, a folder of shaders or an installed package."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from scry._api.kernel import Kernel
from scry._bundles.catalogs import Catalog, open_catalog
from scry._runtime.selection import resolve
from scry._support import locks
from scry._support.pickles import public
from scry.errors import ArgumentError, BundleError, ScryError, UnknownNameError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint
    from importlib.resources.abc import Traversable

    from scry._api.device import Device

ENTRY_POINT_GROUP = "scry.kernels"


@public
class Library(Mapping[str, Kernel]):
    """A mapping from name to `Kernel`, made by `scry.load`. Each kernel loads on first use."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        kernel = self._kernels.get(name)
        if kernel is None:
            if name not in self:
                raise unknown_name(f"'{self._catalog.place}' has no kernel", name, self)
            # Threads may both load it, but they all get the same one.
            kernel = self._kernels.setdefault(name, Kernel.__from_scry__(self._catalog.load(name)))
        return kernel

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._catalog.has(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalog.names())

    def __len__(self) -> int:
        return len(self._catalog.names())

    def prepare(self, device: Device | str | None = None) -> Self:
        """Load every kernel and build its pipeline, in parallel.

        A kernel that still needs a value for an override has no pipeline, and is left out. If some
        fail, the others are built all the same, and then the first failure is raised.
        """
        from concurrent.futures import ThreadPoolExecutor

        target = resolve(device)  # Here, since `with device:` doesn't reach other threads.

        def build(name: str) -> None:
            compiled = self[name].__scry__
            if not compiled.unset:
                compiled.programs.prepare(target)

        pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="scry-prepare")
        try:
            futures = {name: pool.submit(build, name) for name in self}
            failures = {name: e for name, future in futures.items() if (e := future.exception())}
        finally:
            pool.shutdown(cancel_futures=True)
        for error in failures.values():
            error.add_note(f"Not prepared on {target.info.id}: {', '.join(failures)}.")
            raise error
        return self

    def __repr__(self) -> str:
        return f"<Library '{self._catalog.place}'>"

    def __reduce__(self) -> tuple[Any, ...]:
        place = self._catalog.place
        return load, (str(place) if isinstance(place, Path) else place,)


@public
def load(path: str | os.PathLike[str] | Traversable) -> Library:
    """The kernels of a bundle, of a folder of shaders or of one shader. Each may be package data.

    A bundle is code: load only one that you would trust as a Python module.
    """
    given: object = path
    if isinstance(path, str | os.PathLike):
        if "\0" in os.fsdecode(path):
            raise ArgumentError(f"{given!r:.80} is not a path.")
        path = Path(os.fsdecode(path)).absolute()
    elif not hasattr(path, "iterdir"):
        raise ArgumentError(
            "load takes the path of a bundle or a folder, or a result of "
            f"importlib.resources.files, not {given!r:.80}."
        )
    return Library(open_catalog(path))


def libraries() -> Mapping[str, Library]:
    """The libraries that installed packages register as `scry.kernels` entry points, by name.

    Listing them imports nothing: a package is imported when its library is looked up.
    """
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(point.name, []).append(point)
    return _Registered(found)


class _Registered(Mapping[str, Library]):
    def __init__(self, points: dict[str, list[EntryPoint]]) -> None:
        self._points = points
        self._lock = locks.reentrant()
        self._opened: dict[str, Library] = {}

    def __getitem__(self, name: str) -> Library:
        if name not in self._points:
            raise unknown_name("No installed package registers the library", name, self)
        with self._lock:
            if name not in self._opened:
                self._opened[name] = self._open(name)
            return self._opened[name]

    def __contains__(self, name: object) -> bool:
        return name in self._points

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._points))

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<scry libraries: {', '.join(self) or 'none'}>"

    def _open(self, name: str) -> Library:
        point, *others = self._points[name]
        if values := {other.value for other in others} - {point.value}:
            listed = ", ".join(sorted([point.value, *values]))
            raise BundleError(f"Several packages register the library {name!r}: {listed}.")
        try:
            return _library_of(point.load())
        except ScryError:
            raise
        except Exception as error:  # It is another package's code that ran.
            raise BundleError(
                f"The library {name!r} ({point.value}) can't be loaded: {error!r}"
            ) from error


def _library_of(value: Any) -> Library:
    """What an entry point names: a library, a path, a function that gives either, or a package."""
    if isinstance(value, ModuleType):
        from importlib.resources import files

        own = getattr(value, "library", None)
        return own if isinstance(own, Library) else load(files(value))
    value = value() if callable(value) else value
    return value if isinstance(value, Library) else load(value)


def unknown_name(start: str, name: object, known: Iterable[str]) -> UnknownNameError:
    from difflib import get_close_matches

    names = list(known)
    hint = "".join(f" Did you mean {n!r}?" for n in get_close_matches(str(name), names, 1))
    listed = ", ".join(names[:20]) + f" and {len(names) - 20} more" * (len(names) > 20)
    return UnknownNameError(f"{start} {name!r}.{hint} There is: {listed or 'none'}.")
