"""The statements of a function as they are written, and the names of its values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from scry._compiler.ir.nodes import Const, Value
from scry._compiler.ir.operations import Type


@dataclass(frozen=True)
class Dialect:
    """How a language spells what control flow needs. The strings are for `str.format`."""

    types: Mapping[Type, str]
    literal: Callable[[Const], str]
    constant: str
    """Declares a `{name}` of a `{type}` that is set once. ` = value;` follows."""
    variable: str
    """Likewise for one that is assigned to. ` = value;` or `;` follows."""
    branch: str
    """What stands before the brace of an `if` on `{condition}`."""
    loop: str
    """What stands before the brace of a loop without end."""


class Code:
    """Lines without indentation. A block opens at the end of one, and closes at a start."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines: list[str] = []
        self.boundaries: set[int] = set()
        """The lines at which a statement of the IR starts. Only `types` are named across them."""
        self.types: dict[str, str] = {}
        self._names: dict[Value, str] = {}
        self._known: dict[Value, Const] = {}
        self._numbers = itertools.count()

    def __getitem__(self, value: Value) -> str:
        value = self.resolve(value)
        return self.dialect.literal(value) if isinstance(value, Const) else self._names[value]

    def resolve(self, value: Value) -> Value:
        """`value`, or the constant that it is in this copy of an unrolled loop."""
        return self._known.get(value, value)

    def assume(self, value: Value, constant: Const) -> None:
        self._known[value] = constant

    def add(self, line: str) -> None:
        self.lines.append(line)

    def name(self) -> str:
        """One that nothing else has."""
        return f"v{next(self._numbers)}"

    def declaration(self, name: str, type: Type, initial: str = "") -> str:
        """The line that declares a variable."""
        head = self.dialect.variable.format(name=name, type=self.dialect.types[type])
        return f"{head} = {initial};" if initial else f"{head};"

    def variable(self, type: Type, initial: str = "") -> str:
        name = self.name()
        self.add(self.declaration(name, type, initial))
        return name

    def define(self, value: Value, expression: str) -> None:
        self._known.pop(value, None)
        name = self._names[value] = self.name()
        type = self.types[name] = self.dialect.types[value.type]
        self.add(f"{self.dialect.constant.format(name=name, type=type)} = {expression};")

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
