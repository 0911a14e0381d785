"""The IR as text, for people."""

from __future__ import annotations

from collections.abc import Iterable
from typing import assert_never

from scry._compiler.ir import nodes as n


def format_function(function: n.Function, *, lines: bool = False) -> str:
    """The text of a function; with `lines`, each statement ends with its source line."""
    printer = _Printer(lines)
    printer.out.append(f"kernel {function.name} {function.workgroup_size}")
    for region in function.regions:
        slot = f", slot {region.slot}" if region.slot >= 0 else ""
        zeroed = ", zeroed" if region.zeroed else ""
        printer.out.append(f"  {region.space} {region.name}: {region.size} bytes{slot}{zeroed}")
    printer.body(function.body, "  ")
    return "\n".join(printer.out) + "\n"


class _Printer:
    def __init__(self, lines: bool) -> None:
        self.lines = lines
        self.out: list[str] = []
        self.numbers: dict[n.Value, int] = {}
        self.labels: dict[n.Label, int] = {}

    def body(self, body: n.Body, indent: str) -> None:
        inner = indent + "  "
        for statement in body:
            defined = ", ".join(map(self.declare, n.results(statement)))
            text = indent + (f"{defined} = " if defined else "") + self.head(statement)
            if self.lines and statement.location:
                text += f"  ; {statement.location.file}:{statement.location.line}"
            self.out.append(text)
            for position, nested in enumerate(n.bodies(statement)):
                if position and nested:
                    self.out.append(indent + "else")
                self.body(nested, inner)
            if isinstance(statement, n.Loop):
                self.out.append(f"{inner}next {self.values(statement.next)}".rstrip())

    def head(self, s: n.Statement) -> str:
        words: tuple[object, ...]
        match s:
            case n.Compute():
                words = (s.precise and "precise", s.op, self.values(s.args))
            case n.Load():
                used = "".join("x" if result else "_" for result in s.results)
                shape = len(used) > 1 and used
                words = (s.volatile and "volatile", "load", shape, self.address(s.address))
            case n.Store():
                stored = self.values(s.values)
                words = (s.volatile and "volatile", "store", self.address(s.address), stored)
            case n.Atomic():
                address = self.address(s.address)
                words = ("atomic", s.op, s.scope, s.order, address, self.values(s.args))
            case n.Barrier():
                fence = s.memory and f"fence {s.memory} ({', '.join(sorted(s.spaces))})"
                words = (s.execution and f"barrier {s.execution}", fence)
            case n.Subgroup():
                cluster = s.cluster and f"cluster {s.cluster}"
                words = ("subgroup", s.op, s.combine, cluster, self.values(s.args))
            case n.Print():
                words = ("print", repr(s.format), *(f"({self.values(arg)})" for arg in s.args))
            case n.ImageAccess():
                words = ("image", s.op, s.image.name, self.values(n.operands(s)))
            case n.If():
                words = ("if", self.value(s.condition))
            case n.Block():
                words = ("block", self.label(s.label))
            case n.Exit():
                words = ("exit", self.label(s.label), self.values(s.values))
            case n.Loop():
                pairs = zip(s.params, s.initial, strict=False)
                words = (
                    "loop",
                    ", ".join(f"{self.declare(p)} = {self.value(v)}" for p, v in pairs),
                )
            case _:
                assert_never(s)
        return " ".join(str(word) for word in words if word)

    def address(self, address: n.Address) -> str:
        terms = [
            f"({self.value(index.value)} < {self.value(index.length)}) * {index.stride}"
            for index in address.indices
        ]
        if address.offset or not terms:
            terms.append(str(address.offset))
        return f"{address.region.name}[{' + '.join(terms)}, align {address.align}]"

    def label(self, label: n.Label) -> str:
        return f"L{self.labels.setdefault(label, len(self.labels))}"

    def declare(self, value: n.Value) -> str:
        return f"{self.value(value)}: {value.type.label}"

    def values(self, values: Iterable[n.Value]) -> str:
        return ", ".join(map(self.value, values))

    def value(self, value: n.Value) -> str:
        match value:
            case n.Const():
                return repr(value.number)
            case n.Input():
                return value.builtin
            case n.Length():
                return f"length({value.region.name}, {value.offset}, {value.stride})"
            case n.Value():
                return f"%{self.numbers.setdefault(value, len(self.numbers))}"
            case _:
                assert_never(value)
