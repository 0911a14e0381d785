"""`scry.trace`: one invocation, line by line."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import Any

import numpy as np

from scry._api.buffer import Buffer
from scry._api.device import Device
from scry._api.image import Image
from scry._api.kernel import GridLike, Kernel
from scry._api.shortcuts import from_dlpack
from scry._compiler.frontends.wgsl import lets
from scry._compiler.ir.checks.options import Checks
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op, StorageClass
from scry._runtime import grids, selection
from scry._runtime.debugging import Debugger, Record
from scry._runtime.exchange.importing import is_tensor
from scry._runtime.programs.compiled import Compiled
from scry._support.pickles import Versioned, public
from scry.errors import ArgumentError, CompileError, SanitizerError, UnsupportedError

_MOST_EVENTS = 200_000
_TEMPORARY = ("param", "indexable", "")
_LONGEST = 60


@public
@dataclasses.dataclass(frozen=True)
class Step(Versioned):
    file: str
    line: int
    values: dict[str, Any]
    """The variables by name, as the line leaves them: numbers, and lists and dicts of those."""
    text: str
    changed: tuple[str, ...]
    """The variables that it set."""


@public
@dataclasses.dataclass(frozen=True)
class Trace(Versioned):
    """Printed, it is the source with the values beside it."""

    kernel: str
    invocation: tuple[int, int, int]
    steps: tuple[Step, ...]
    ending: str = ""
    """Why it is cut short, or what failed."""

    def __str__(self) -> str:
        rows = list(self._rows())
        places, texts = (max((len(row[at]) for row in rows), default=0) for at in (0, 1))
        lines = (f"{a:<{places}}  {b:<{min(texts, _LONGEST)}}  {c}".rstrip() for a, b, c in rows)
        return "\n".join([self._title, *lines, self.ending]).rstrip()

    def __repr__(self) -> str:
        return f"<Trace of {self._title}: {len(self.steps)} steps>"

    def _repr_html_(self) -> str:
        cell = '<td style="text-align: left; white-space: pre"><code>{}</code></td>'
        rows = ("".join(cell.format(escape(text)) for text in row) for row in self._rows())
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        caption = f"<caption>{escape(self._title)}</caption>"
        return f"<table>{caption}{table}</table><pre>{escape(self.ending)}</pre>"

    @property
    def _title(self) -> str:
        return f"{self.kernel}, invocation {self.invocation}"

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        for step in self.steps:
            shown = ", ".join(f"{name} = {_show(step.values[name])}" for name in step.changed)
            yield f"{os.path.basename(step.file)}:{step.line}", step.text, shown


def _show(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_show(each)}' for name, each in value.items())}}}"
    if isinstance(value, list):
        return f"({', '.join(map(_show, value[:16]))}{', ...' * (len(value) > 16)})"
    return f"{value:.7g}" if isinstance(value, float) else str(value).lower()


@public
def trace(
    kernel: Kernel, invocation: GridLike, invocations: GridLike, /, *args: Any, **named: Any
) -> Trace:
    """Run a dispatch on copies of its arguments, and follow the invocation with this global id."""
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"trace takes a Kernel, not {type(kernel).__name__}.")
    compiled = kernel.__scry__
    if compiled.shader.traits.hand_written:
        raise UnsupportedError(
            f"{kernel.name} is written in {kernel.language}, so can't be traced."
        )
    size = kernel.workgroup_size
    given = invocation if isinstance(invocation, Sequence | np.ndarray) else (invocation,)
    ids = [grids.count_of(each, "trace: the invocation") for each in given]
    x, y, z = (*ids, 0, 0, 0)[:3]
    groups = grids.workgroups(kernel.name, invocations, size, size)
    if not 1 <= len(ids) <= 3 or any(
        at >= count * length for at, count, length in zip((x, y, z), groups, size, strict=True)
    ):
        raise ArgumentError(f"trace: the grid {invocations} has no invocation {invocation}.")

    device = Device(selection.select("interpreter", limits={}))
    runtime, events, ending = device.__scry__, list[Record](), ""
    runtime.debugger = debugger = Debugger(runtime, Checks(trace=(x, y, z)), logs=True)

    def listen(records: list[Record], dropped: int) -> None:
        nonlocal ending
        events.extend(record for record in records if record.statement.finding)
        ending += "The rest is too long to keep.\n" * bool(dropped)

    debugger.listen, debugger.most = listen, _MOST_EVENTS
    copies: dict[int, Any] = {}
    try:
        with device:
            own = _copied(list(args), device, copies), _copied(named, device, copies)
            Kernel.__from_scry__(_with_lets(compiled)).dispatch(invocations, *own[0], **own[1])
            device.synchronize()
    except SanitizerError as error:
        ending += str(error)
    finally:
        device.close()
    return Trace(kernel.name, (x, y, z), tuple(_Reader().steps(events)), ending)


def _copied(value: Any, device: Device, copies: dict[int, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_copied(each, device, copies) for each in value)
    if isinstance(value, Mapping):
        return {key: _copied(each, device, copies) for key, each in value.items()}
    if id(value) not in copies:
        if isinstance(value, Buffer | Image):
            copies[id(value)] = value.to(device)
        elif isinstance(value, np.ndarray):
            copies[id(value)] = value.copy()
        elif is_tensor(value):
            copies[id(value)] = from_dlpack(value, device=device, copy=True)
    return copies.get(id(value), value)


def _with_lets(compiled: Compiled) -> Compiled:
    if compiled.shader.wgsl is not None:
        with suppress(CompileError):  # One may be a copy of a pointer, which no variable holds.
            return Compiled.of(
                lets.named(compiled.shader), compiled.specialized.given, compiled.name
            )
    return compiled


class _Reader:
    """Follows the events that `ir/lowering/watching.py` prints."""

    def __init__(self) -> None:
        self._scopes: list[dict[str, int]] = [{}]
        self._values: dict[int, Any] = {}
        self._changed: set[int] = set()

    def steps(self, events: list[Record]) -> Iterator[Step]:
        place, sources = None, events[0].program.sources if events else {}
        texts = {file: text.split("\n") for file, text in sources.items()}
        for event in (*events, None):
            kind, *ids = event.statement.format.split() if event else ["leave"]
            moved = event and kind == "line" and event.statement.location != place
            if place and (moved or kind in ("enter", "leave")):
                text = "".join(texts.get(place.file, [])[place.line - 1 : place.line])
                yield self._step(place.file, place.line, text.rstrip())
                place = None
            if event is None:
                return
            module = event.program.module
            if kind == "line":
                place = event.statement.location
            elif kind == "enter":
                self._scopes.append({})
            elif kind == "leave":
                self._scopes.pop()
            elif kind == "see" and int(ids[0]) in self._values:
                continue
            elif kind in ("set", "see"):
                type_id = module.defs[int(ids[0])].type
                self._values[int(ids[0])] = _value(module, type_id, (arg[0] for arg in event.args))
                self._changed.add(int(ids[0]))
                self._rename(module, int(ids[0]))
            else:
                self._name(module, *map(int, ids))

    def _name(self, module: Module, own: int, root: int) -> None:
        if own == root:
            self._values.pop(root, None)
        name = _name_of(module, own)
        if name and (own != root or name not in self._scopes[-1]):
            self._scopes[-1][name] = root
            self._changed |= {root} if own != root else set()

    def _rename(self, module: Module, root: int) -> None:
        """Of several variables of one name, it means the one that was set last."""
        if (name := _name_of(module, root)) in self._scopes[-1]:
            known = self._scopes[-1][name]
            if _name_of(module, known) == name and module.defs[known].op == module.defs[root].op:
                self._scopes[-1][name] = root

    def _step(self, file: str, line: int, text: str) -> Step:
        visible = {
            name: root
            for name, root in (self._scopes[0] | self._scopes[-1]).items()
            if root in self._values
        }
        changed = tuple(name for name, root in visible.items() if root in self._changed)
        self._changed.clear()
        return Step(
            file, line, {name: self._values[root] for name, root in visible.items()}, text, changed
        )


def _name_of(module: Module, id: int) -> str:
    name = module.names.get(id, "").removeprefix(lets.PREFIX)
    return "" if name in _TEMPORARY or name.startswith("scry_") else name


def _value(module: Module, type_id: int, scalars: Iterator[Any]) -> Any:
    inst = module.defs[type_id]
    if inst.op == Op.TypePointer and inst.args[0] != StorageClass.PhysicalStorageBuffer:
        return _value(module, inst.args[1], scalars)
    if inst.op == Op.TypeStruct:
        names = (module.member_names.get((type_id, at), f"m{at}") for at in range(len(inst.args)))
        return {
            name: _value(module, each, scalars) for name, each in zip(names, inst.args, strict=True)
        }
    if inst.op in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray):
        length = constant_value(module, inst.args[1]) if inst.op == Op.TypeArray else inst.args[1]
        return [_value(module, inst.args[0], scalars) for _ in range(int(length))]
    scalar = next(scalars)
    return (
        scalar.view(f"i{scalar.itemsize}") if inst.op == Op.TypeInt and inst.args[1] else scalar
    ).item()
