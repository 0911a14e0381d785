"""A device's state under `debug=True`: the log that its kernels print to, and the reading of it."""

from __future__ import annotations

import contextlib
import os
import struct
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scry._backends import printing
from scry._backends.base import Program, Span
from scry._compiler.ir import Hardware, lower
from scry._compiler.ir import nodes as n
from scry._compiler.ir.checks import log
from scry._compiler.ir.checks.options import Checks
from scry._compiler.ir.operations import Type
from scry._runtime.data.layouts import DType, fields_of
from scry._runtime.programs.builtin import builtin
from scry._runtime.programs.programs import Programs
from scry._support import locks
from scry.errors import SanitizerError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

MOST_LINES = 10_000
"""That one wait prints."""
_PACKAGE = os.path.join(Path(__file__).parents[1], "")
_MOST_FRAMES = 8

Stack = tuple[tuple[str, int, str], ...]


class Record(NamedTuple):
    program: Program
    statement: n.Print
    args: list[list[NDArray[Any]]]
    group: tuple[int, ...]
    local: int
    stack: Stack

    @property
    def text(self) -> str:
        return printing.lines(self.statement.format, 1, self.args)[0]


class Debugger:
    def __init__(self, runtime: Runtime, checks: Checks, *, logs: bool) -> None:
        """Without `logs`, the backend prints and raises by itself."""
        self._checks, self._logs = checks, logs
        self._lanes = runtime.info.subgroup_size
        self._callers: dict[tuple[Program, Stack], int] = {}
        self._sites: dict[Program, dict[int, n.Print]] = {}
        self._lock = locks.reentrant()
        self._unread = False
        self.listen: Callable[[list[Record], int], None] = _print
        """It is given the lines in order, and the number of those that were dropped."""
        self.most = MOST_LINES
        if logs:
            self._lease = runtime.pool.allocate(4 * log.WORDS, charge=False)
            runtime.backend.queue.fill(self.spans[0], 0)

    @cached_property
    def spans(self) -> list[Span]:
        """For the slots that `checked` adds after the buffers."""
        if not (self._logs and (allocation := self._lease.allocation)):
            return []
        return [Span(allocation, allocation.offset, 4 * log.WORDS)]

    def checked(self, programs: Programs) -> Programs:
        return programs.checked(self._checks, logs=self._logs)

    @contextmanager
    def dispatching(self, runtime: Runtime, program: Program) -> Iterator[None]:
        """Tell the log whose dispatch the block issues."""
        with self._lock:
            if self._logs:
                caller = self._callers.setdefault((program, _user_stack()), len(self._callers))
                marker = builtin("begin_checked")
                call = marker.bind(runtime, marker.prepare(runtime), self.spans)
                runtime.queue.dispatch(call, (1, 1, 1), struct.pack("<I", caller))
                self._unread = True
            yield

    def replayed(self) -> None:
        self._unread = self._logs

    def report(self, runtime: Runtime) -> None:
        """Print what has been logged, and raise the first finding."""
        if not self._unread:
            return
        with self._lock:
            self._unread = False
            header = self._read(runtime, 0, log.HEADER).tolist()
            found, printed = min(header[log.FOUND], log.FINDINGS), header[log.PRINTED]
            if not (found or printed):
                return
            findings = self._read(runtime, log.HEADER, found * log.FINDING).reshape(-1, log.FINDING)
            words = self._read(runtime, log.LINES, min(printed, log.WORDS - log.LINES))
            for start, count in ((0, log.HEADER), (log.LINES, len(words))):
                self._write_zeros(runtime, start, count)
        starts = np.fromiter(_starts(words), np.int64)
        serial, x, y, z, local = (words[starts + at] for at in (2, 4, 5, 6, 7))
        starts = starts[np.lexsort((local, x, y, z, serial))]
        dropped = header[log.DROPPED] + (header[log.DROPPED_HIGH] << 32)
        callers = list(self._callers)
        records = [self._record(words[start:], callers) for start in starts[: self.most].tolist()]
        self.listen(records, dropped + len(starts) - len(records))
        if found:
            first = min(findings, key=lambda row: row[[6, 5, 4, 7]].tolist())
            _raise(self._record(first, callers))

    def check_download(
        self, runtime: Runtime, span: Span, dtype: DType, shape: tuple[int, ...]
    ) -> None:
        marks = runtime.backend.unwritten(span) if self._checks.unset and span.size else None
        if marks is None:
            return
        missing: Any = (
            _any_byte(marks.view(dtype)).reshape(shape)
            if dtype.names
            else marks.reshape(*shape, -1).any(-1)
        )
        if (
            len(shape) > 1 and shape[-1] == 4 and missing[..., 3].all()
        ):  # As vectors of three are padded.
            missing = missing[..., :3]
        if missing.any():
            first = ", ".join(map(str, np.argwhere(missing)[0].tolist()))
            raise SanitizerError(
                f"download: uninitialized: nothing has written {np.count_nonzero(missing):,} of "
                f"this buffer's {missing.size:,} elements, of which the first is [{first}].\n"
                "A buffer from `empty` may hold old data. Check the grid, or use `zeros`.",
                "uninitialized",
            )

    def _read(self, runtime: Runtime, start: int, count: int) -> NDArray[np.uint32]:
        words = np.zeros(count, np.uint32)
        if count:
            runtime.router.read_now(self.spans[0].part(4 * start, 4 * count), words.view(np.uint8))
        return words

    def _write_zeros(self, runtime: Runtime, start: int, count: int) -> None:
        if count:
            runtime.router.write_now(
                self.spans[0].part(4 * start, 4 * count), np.zeros(4 * count, np.uint8)
            )

    def _record(self, words: NDArray[np.uint32], callers: list[tuple[Program, Stack]]) -> Record:
        _, site, _, caller, *group, local = words[: log.RECORD].tolist()
        program, stack = callers[caller]
        statement, at = self._site(program, site), log.RECORD
        args: list[list[NDArray[Any]]] = []
        for arg in statement.args:
            args.append([])
            for value in arg:
                type, count = value.type, 1 + (value.type.bits == 64)
                bits = np.resize(words[at : at + count], count).view(np.uint8)[: max(type.size, 1)]
                kind = "?" if type is Type.BOOL else f"{'f' if type.is_float else 'u'}{type.size}"
                args[-1].append(bits.view(kind))
                at += count
        return Record(program, statement, args, tuple(group), local, stack)

    def _site(self, program: Program, site: int) -> n.Print:
        """The program is lowered again, in each way that a backend may have."""
        sites, derivation = self._sites.setdefault(program, {}), program.derivation
        assert derivation and derivation.checks
        for whole_blocks in (True, False):
            if site not in sites:
                function = lower(
                    program.module,
                    program.slots,
                    emulation=program.emulation,
                    derivation=derivation._replace(logged=False),
                    whole_blocks=whole_blocks,
                    hardware=Hardware(program.subgroup_size or self._lanes),
                )
                sites |= {
                    log.site_of(s): s for s in n.walk(function.body) if isinstance(s, n.Print)
                }
        return sites[site]


def _any_byte(marks: NDArray[Any]) -> NDArray[np.bool_]:
    """For each record, whether a field is marked. The fourth of four may be padding."""
    found = np.zeros(len(marks), np.bool_)
    for name in fields_of(marks.dtype):
        field = marks[name][..., :3] if marks[name].shape[1:][-1:] == (4,) else marks[name]
        flat = np.ascontiguousarray(field).reshape(-1)
        own = _any_byte(flat) if flat.dtype.names else flat.view(np.uint8)
        found |= own.reshape(len(marks), -1).any(1)
    return found


def _starts(words: NDArray[np.uint32]) -> Iterator[int]:
    at, lengths = 0, words.tolist()
    while at < len(lengths) and lengths[at]:
        yield at
        at += lengths[at]


def _print(records: list[Record], dropped: int) -> None:
    text = "".join(record.text for record in records)
    text += f"scry: {dropped:,} more lines were dropped.\n" * bool(dropped)
    if sys.stdout is not None:
        sys.stdout.write(text)


def _user_stack() -> Stack:
    frames = traceback.walk_stack(sys._getframe())
    found = ((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames)
    return tuple(each for each in found if not each[0].startswith((_PACKAGE, contextlib.__file__)))[
        :_MOST_FRAMES
    ]


def _raise(record: Record) -> None:
    """From a frame that stands for the dispatch, so that the traceback ends there."""
    who = printing.invocation(record.program, record.group, record.local)
    error = printing.finding(record.program, record.statement, record.text, who)
    if not record.stack:
        raise error
    file, line, name = record.stack[0]
    listed = traceback.StackSummary.from_list([(*each, None) for each in reversed(record.stack)])
    error.add_note(
        f"It was found at this wait, and dispatched here:\n{''.join(listed.format()).rstrip()}"
    )
    code = compile("\n" * (line - 1) + "raise error", file, "exec").replace(co_name=name)
    exec(code, {"error": error})
