"""The on-disk cache: checksummed entries, written atomically, that only ever save time.

An entry is the file `<folder>/<kind>/<key>.scry`. Nothing here raises on a damaged entry or an
unusable folder: `load` misses and `store` does nothing. Past a size, the oldest entries go.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

_MAGIC = b"scry\x00\x01"
_DIGEST_SIZE = 32
# Entries, and the temporary files that a killed writer leaves behind.
_OWN_FILE = r"[0-9a-f]{64}\.scry(\.[0-9a-f]{16}\.tmp)?"
_DEFAULT_LIMIT_MIB = 1024
_BLOCK = 4096  # What even the smallest file takes on disk.
_TRIMS_PER_FILL = 32


class Usage(NamedTuple):
    """How much of one kind the cache holds."""

    entries: int
    nbytes: int


def directory() -> Path:
    """The cache folder: `SCRY_CACHE_DIR`, else the user's. It may not exist yet."""
    from pathlib import Path

    return Path(_folder())


def limit() -> int:
    """The bytes that the cache may hold: `SCRY_CACHE_MAX_MIB`, if that is a whole number."""
    chosen = os.environ.get("SCRY_CACHE_MAX_MIB", "").strip()
    return (int(chosen) if chosen.isdecimal() else _DEFAULT_LIMIT_MIB) << 20


def key(*parts: bytes | str) -> str:
    """A key that differs whenever the sequence of parts does."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


def load(kind: str, key: str) -> bytes | None:
    """What `store` was given, or None if the entry is missing or damaged."""
    try:
        with open(os.path.join(_folder(), kind, f"{key}.scry"), "rb") as file:
            stored = file.read()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
        return None
    start = len(_MAGIC) + _DIGEST_SIZE
    data = stored[start:]
    return data if stored[:start] == _header(key, data) else None


def store(kind: str, key: str, data: bytes) -> None:
    """Save `data` under a key made by `key()`. A reader sees the old entry or the new one."""
    with contextlib.suppress(OSError, RuntimeError):
        path = directory() / kind / f"{key}.scry"
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
        try:
            temporary.write_bytes(_header(key, data) + data)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        # Measuring the folder is slow, and a shared counter would need a lock. So each store
        # measures by chance, on average once in every 1/32 of the limit that is written.
        if _on_disk(len(data)) * _TRIMS_PER_FILL > limit() * (
            int.from_bytes(os.urandom(4)) / 2**32
        ):
            _trim()


def usage() -> dict[str, Usage]:
    """The number and size of the entries, by kind."""
    totals: dict[str, Usage] = {}
    for path, status in _own_files():
        entries, nbytes = totals.get(path.parent.name, (0, 0))
        totals[path.parent.name] = Usage(entries + 1, nbytes + status.st_size)
    return dict(sorted(totals.items()))


def clear() -> Usage:
    """Remove scry's entries, and no other file in the folder. Returns what was removed."""
    entries = nbytes = 0
    folders = set()
    for path, status in _own_files():
        with contextlib.suppress(OSError):
            path.unlink()
            entries, nbytes = entries + 1, nbytes + status.st_size
            folders.add(path.parent)
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
    return Usage(entries, nbytes)


def _trim() -> None:
    """Remove the entries that were last written or read longest ago, to 3/4 of the limit."""
    total = sum(_on_disk(status.st_size) for _, status in _own_files())
    if total <= limit() * 7 // 8:  # The rest is room for what is written before the next look.
        return
    ages = ((max(s.st_mtime_ns, s.st_atime_ns), s.st_size, str(path)) for path, s in _own_files())
    for _, size, path in sorted(ages):
        if total <= limit() * 3 // 4:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        total -= _on_disk(size)


def _on_disk(size: int) -> int:
    return (size // _BLOCK + 1) * _BLOCK


def _folder() -> str:
    # Importing platformdirs and pathlib would be a quarter of the time to a cached kernel.
    if chosen := os.environ.get("SCRY_CACHE_DIR"):
        return os.path.expanduser(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if sys.platform == "linux" and os.path.isabs(base):
        return os.path.join(base, "scry")
    import platformdirs

    return platformdirs.user_cache_dir("scry", appauthor=False)


def _header(key: str, data: bytes) -> bytes:
    # The key is covered too, so an entry copied over another counts as damaged.
    digest = hashlib.sha256(key.encode())
    digest.update(data)
    return _MAGIC + digest.digest()


def _own_files() -> Iterator[tuple[Path, os.stat_result]]:
    """One at a time: a list of a full cache takes memory that the process seldom gives back."""
    for folder in directory().glob("*/"):
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if re.fullmatch(_OWN_FILE, entry.name):
                    try:
                        status = entry.stat()
                    except OSError:  # another process removed it
                        continue
                    yield folder / entry.name, status
