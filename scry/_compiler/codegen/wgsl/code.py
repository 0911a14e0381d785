"""The statements of a function as they are written, and the names of its values."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scry._compiler.codegen.wgsl.scalars import NAMES, literal
from scry._compiler.ir.nodes import Const, Value
from scry._compiler.ir.operations import Type


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.boundaries: set[int] = set()
        """The lines at which a statement of the IR starts. Only `types` are named across them."""
        self.types: dict[str, str] = {}
        self._names: dict[Value, str] = {}
        self._known: dict[Value, Const] = {}
        self._numbers = itertools.count()

    def __getitem__(self, value: Value) -> str:
        value = self.resolve(value)
        return literal(value) if isinstance(value, Const) else self._names[value]

    def resolve(self, value: Value) -> Value:
        """`value`, or the constant that it is in this copy of an unrolled loop."""
        return self._known.get(value, value)

    def assume(self, value: Value, constant: Const) -> None:
        self._known[value] = constant

    def add(self, line: str) -> None:
        self.lines.append(line)

    def let(self, expression: str) -> str:
        name = f"v{next(self._numbers)}"
        self.add(f"let {name} = {expression};")
        return name

    def variable(self, type: Type, initial: str = "") -> str:
        name = f"v{next(self._numbers)}"
        self.add(f"var {name}: {NAMES[type]}{' = ' * bool(initial)}{initial};")
        return name

    def define(self, value: Value, expression: str) -> None:
        self._known.pop(value, None)
        name = self._names[value] = self.let(expression)
        self.types[name] = NAMES[value.type]

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.add(f"{head} {{")
        yield
        self.add("}")


def indented(lines: Iterable[str]) -> str:
    depth, text = 1, []
    for line in filter(None, lines):
        depth -= line[0] == "}"
        text.append("  " * depth + line)
        depth += line[-1] == "{"
    return "\n".join(text)
