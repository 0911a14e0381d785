"""A bundle's container: a zip, or the same files in a folder. See docs/bundle-format.md."""

from __future__ import annotations

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

from scry._support import locks
from scry.errors import BundleError

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

FORMAT = "scry-bundle"
VERSION = 2
MANIFEST = "manifest.json"

MAX_BYTES = 1 << 30  # Both as a file and unpacked.
MAX_MEMBER_BYTES = 64 << 20
MAX_KERNEL_BYTES = 256 << 20  # A member counts each time that the kernel names it.
MAX_MEMBERS = 200_000

_MEMBER = re.compile(r"[a-z]+/[0-9a-f]+\.[a-z]+")
_DIRECTORY_RECORD = b"PK\x01\x02"
# What `zipfile` raises on damage, which its documentation doesn't list.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, OverflowError, RuntimeError,
)  # fmt: skip


def member_name(folder: str, extension: str, data: bytes) -> str:
    """Members are named by content, so kernels share those that they have in common."""
    return f"{folder}/{hashlib.sha256(data).hexdigest()[:32]}.{extension}"


def pack(label: str, kernels: Mapping[str, Any], members: Mapping[str, bytes]) -> bytes:
    """The zip. Nothing is compressed, because the output of deflate differs between libraries."""
    manifest = {
        "format": FORMAT,
        "version": max((record.get("version", 1) for record in kernels.values()), default=1),
        "kernels": kernels,
        "files": {
            name: {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            for name, data in members.items()
        },
    }
    text = json.dumps(manifest, sort_keys=True, separators=(",", ":"), allow_nan=False)
    contents = {MANIFEST: text.encode(), **dict(sorted(members.items()))}
    _check_sizes(label, {name: len(data) for name, data in contents.items()})
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, data in contents.items():
            info = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            info.create_system, info.external_attr = 3, 0o100644 << 16
            archive.writestr(info, data)
    check_limit(label, "the file has", output.tell(), MAX_BYTES, "bytes")
    return output.getvalue()


class Archive:
    """An open bundle. A zip is held in memory, so a rebuild doesn't disturb a running program."""

    def __init__(self, place: Traversable) -> None:
        self.label = str(place)
        self._place = place
        self._lock = locks.lock()
        self._zip = None if place.is_dir() else self._open_zip()
        manifest = self.json(self._read(MANIFEST, MAX_MEMBER_BYTES), MANIFEST)
        if not isinstance(manifest, dict):
            raise self.damaged(f"{MANIFEST} holds no object")
        self._check_version(manifest)
        self.kernels: dict[str, Any] = self._table(manifest, "kernels")
        self._files: dict[str, Any] = self._table(manifest, "files")
        for name, facts in self._files.items():
            if not (_MEMBER.fullmatch(name) and type(facts.get("size")) is int):
                raise self.damaged(f"{MANIFEST} lists {name!r:.80} wrongly")
        _check_sizes(self.label, {name: abs(facts["size"]) for name, facts in self._files.items()})

    def read(self, name: str) -> bytes:
        """A member, once its checksum has matched."""
        if name not in self._files:
            raise self.damaged(f"{MANIFEST} has no checksum for {name!r:.80}")
        facts = self._files[name]
        data = self._read(name, MAX_MEMBER_BYTES)
        if (len(data), hashlib.sha256(data).hexdigest()) != (facts["size"], facts.get("sha256")):
            raise self.damaged(f"the checksum of {name} doesn't match")
        return data

    def json(self, data: bytes, name: str) -> Any:
        try:
            return json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self.damaged(f"{name} is not JSON ({error})") from None

    def damaged(self, problem: str) -> BundleError:
        return BundleError(
            f"The bundle '{self.label}' is damaged: {problem}. Build or fetch it again."
        )

    def _open_zip(self) -> zipfile.ZipFile:
        with self._place.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            check_limit(self.label, "the file has", size, MAX_BYTES, "bytes")
            file.seek(0)
            data = file.read(size)
        # Counted first: `zipfile` would spend minutes and gigabytes on millions of members.
        check_limit(self.label, "it has", data.count(_DIRECTORY_RECORD), MAX_MEMBERS, "members")
        try:
            archive = zipfile.ZipFile(io.BytesIO(data))
        except _DAMAGE as error:
            problem = f"it is cut short or corrupt ({error})"
            if not data.startswith(b"PK"):
                problem = "it is not a zip file, so perhaps no bundle" if data else "it is empty"
            raise self.damaged(problem) from None
        sizes = {info.filename: info.file_size for info in archive.infolist()}
        _check_sizes(self.label, sizes)
        if len(sizes) < len(archive.infolist()):
            raise self.damaged("two members have the same name")
        return archive

    def _read(self, name: str, limit: int) -> bytes:
        try:
            with self._lock, self._open(name) as file:
                data = file.read(limit + 1)
        except (KeyError, FileNotFoundError):
            raise self.damaged(f"{name} is missing") from None
        except _DAMAGE as error:
            raise self.damaged(f"{name} can't be read ({error})") from None
        _check_sizes(self.label, {name: len(data)})
        return data

    def _open(self, name: str) -> IO[bytes]:
        if self._zip is None:
            return self._place.joinpath(*name.split("/")).open("rb")
        # The other methods have no bound on what one read unpacks.
        if self._zip.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.damaged(f"{name} is neither stored nor deflated")
        return self._zip.open(name)

    def _check_version(self, manifest: dict[str, Any]) -> None:
        version = manifest.get("version")
        if type(version) is int and version > VERSION:
            raise BundleError(
                f"The bundle '{self.label}' is newer than this scry: it has format version "
                f"{version}, and this release reads up to {VERSION}. Upgrade scry-compute, or "
                "build the bundle again with this release."
            )
        if manifest.get("format") != FORMAT or type(version) is not int or version < 1:
            raise self.damaged(f"{MANIFEST} doesn't give the format {FORMAT!r} and its version")

    def _table(self, manifest: dict[str, Any], key: str) -> dict[str, Any]:
        table = manifest.get(key)
        if not (isinstance(table, dict) and all(isinstance(v, dict) for v in table.values())):
            raise self.damaged(f"{key!r} in {MANIFEST} is not a table of objects")
        return table


def _check_sizes(label: str, sizes: Mapping[str, int]) -> None:
    check_limit(label, "it has", len(sizes), MAX_MEMBERS, "members")
    check_limit(label, "it unpacks to", sum(sizes.values()), MAX_BYTES, "bytes")
    for name, size in sizes.items():
        check_limit(label, f"{name!r:.80} unpacks to", size, MAX_MEMBER_BYTES, "bytes")


def check_limit(label: str, subject: str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise BundleError(
            f"The bundle '{label}' is too large (oversized): {subject} {amount:,} {unit}, "
            f"and the limit is {limit:,}. Split it into several."
        )
