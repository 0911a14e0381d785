"""What the commands print with. Users' text is never read as markup or as escape codes."""

from __future__ import annotations

import contextlib
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click

from scry._compiler.frontends import detect
from scry._compiler.frontends.files import printable

_EXTENSIONS = [extension for each in detect.DETECTED for extension in each.extensions]
# The library's messages name Python arguments, and here the user has flags.
_FLAGS = {
    "Add its folder to include_dirs.": "Add its folder with -I.",
    "Pass entry= with one of": "Pass --entry with one of",
    "Pass entry= one of": "Pass --entry with one of",
    detect.ADVICE: f"Name it {', '.join(_EXTENSIONS[:-1])} or {_EXTENSIONS[-1]}.",
    "Choose a device with scry.device(requires=kernel.requires).": "See `scry devices`.",
}
_AS = r" it with scry\.upload\(data, dtype=np\.(\w+)\)"


def in_cli_terms(message: str) -> str:
    for old, new in _FLAGS.items():
        message = message.replace(old, new)
    message = re.sub(f"Upload{_AS}", r"Save it as \1", message)
    message = re.sub(f"upload{_AS}", r"save it as \1", message)
    return "\n".join(map(printable, message.split("\n")))


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def byte_size(nbytes: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if nbytes >= size:
            return f"{nbytes / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{nbytes} B"


def heading(text: str) -> None:
    click.secho(printable(text), bold=True)


def table(rows: Iterable[Sequence[object]], indent: int = 0) -> None:
    """Aligned columns that never wrap, so that `grep` finds a whole row."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in cells:
        for column, cell in enumerate(row[:-1]):
            widths[column] = max(widths.get(column, 0), len(cell))
    for row in cells:
        padded = (cell.ljust(widths.get(column, 0)) for column, cell in enumerate(row))
        click.echo((" " * indent + "  ".join(padded)).rstrip())


def print_json(data: object) -> None:
    click.echo(json.dumps(_finite(data), indent=2))


def _finite(data: Any) -> Any:
    """JSON has no infinity or NaN, so those become the strings "inf", "-inf" and "nan"."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(item) for item in data]
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data


@contextlib.contextmanager
def progress(total: int, *, shown: bool) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with each finished name: a bar on a terminal, else a line each."""
    if not (shown and total):
        yield lambda name: None
    elif sys.stderr.isatty():
        from rich import progress as rich
        from rich.console import Console

        label = rich.TextColumn("{task.description}", markup=False)
        columns = (rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeElapsedColumn(), label)
        with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=total)
            yield lambda name: bar.update(task, advance=1, description=name)
    else:
        numbers = iter(range(1, total + 1))
        yield lambda name: click.echo(f"[{next(numbers)}/{total}] {name}", err=True)
