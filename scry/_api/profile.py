"""`scry.profile()`: where the devices' time goes."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from scry._runtime.queues.profiler import Profiler, profilers
from scry._runtime.runtime import reroute_all
from scry._support.pickles import Versioned, public
from scry.errors import ArgumentError


@public
@dataclass(frozen=True)
class ProfileEntry(Versioned):
    """One piece of work. `start` and `seconds` are by the device's clock."""

    name: str
    """The kernel's name, or else the kind."""
    kind: str
    """`"dispatch"`, `"upload"`, `"download"`, `"copy"`, `"fill"` or `"replay"`."""
    device: str
    stream: int
    """0 outside a stream."""
    start: float
    """Seconds since the profile began."""
    seconds: float
    nbytes: int

    @property
    def bytes_per_second(self) -> float | None:
        """None where the bytes aren't known."""
        return self.nbytes / self.seconds if self.nbytes and self.seconds else None


class Profile:
    """Made by `with scry.profile() as profile:`. It records all devices, from all threads."""

    def __init__(self, graphs: bool = False) -> None:
        self._profiler = Profiler(graphs)

    def __enter__(self) -> Self:
        if self._profiler in profilers:
            raise ArgumentError("This profile is already recording.")
        profilers.append(self._profiler)
        reroute_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        profilers.remove(self._profiler)
        reroute_all()
        if kind is None:
            self._profiler.resolve()

    @property
    def entries(self) -> tuple[ProfileEntry, ...]:
        """In the order issued. This waits for the work."""
        return tuple(ProfileEntry(*timing) for timing in self._profiler.resolve())

    def table(self) -> str:
        """A row for each name on each device, the slowest first."""
        groups: dict[tuple[str, str], list[ProfileEntry]] = defaultdict(list)
        for entry in self.entries:
            groups[entry.name, entry.device].append(entry)
        totals = {key: sum(entry.seconds for entry in group) for key, group in groups.items()}
        whole = sum(totals.values())
        rows = [("name", "device", "calls", "total ms", "mean us", "share", "GB/s")]
        for key, total in sorted(totals.items(), key=lambda item: -item[1]):
            calls, moved = len(groups[key]), sum(entry.nbytes for entry in groups[key])
            name = key[0] if key[0].isprintable() else repr(key[0])
            times = f"{total * 1e3:.3f}", f"{total / calls * 1e6:.1f}"
            share = f"{total / whole:.0%}" if whole else ""
            rate = f"{moved / total / 1e9:.2f}" if moved and total else ""
            rows.append((name, key[1], str(calls), *times, share, rate))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(
                cell.ljust(width) if column < 2 else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )

    def print(self) -> None:
        """Print the table."""
        print(self.table())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace in Chrome's JSON format, which Perfetto opens."""
        entries = self.entries
        pids = {name: pid for pid, name in enumerate(sorted({e.device for e in entries}), 1)}
        events: list[dict[str, object]] = [
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
            for name, pid in pids.items()
        ]
        for device, stream in sorted({(entry.device, entry.stream) for entry in entries}):
            title = {"name": f"stream {stream}" if stream else "main"}
            where = {"pid": pids[device], "tid": stream + 1}
            events.append({"ph": "M", "name": "thread_name", **where, "args": title})
        events += (
            {
                "ph": "X",
                "name": entry.name,
                "cat": entry.kind,
                "pid": pids[entry.device],
                "tid": entry.stream + 1,
                "ts": entry.start * 1e6,
                "dur": entry.seconds * 1e6,
                "args": {"bytes": entry.nbytes} if entry.nbytes else {},
            }
            for entry in entries
        )
        try:
            Path(path).write_text(json.dumps({"traceEvents": events}), encoding="ascii")
        except (OSError, TypeError) as error:
            raise ArgumentError(f"Can't save the trace to {path!r}: {error}") from None

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        count = len(self._profiler)
        return f"<Profile of {count} {'entry' if count == 1 else 'entries'}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook shows the table."""
        printer.text(self.table())
