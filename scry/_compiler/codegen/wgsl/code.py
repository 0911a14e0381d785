"""WGSL's spelling of declarations and control flow."""

from __future__ import annotations

from scry._compiler.codegen.text.code import Code, Dialect
from scry._compiler.codegen.wgsl.scalars import NAMES, literal

_WGSL = Dialect(
    types=NAMES,
    literal=literal,
    constant="let {name}",
    variable="var {name}: {type}",
    branch="if {condition}",
    loop="loop",
)


class WgslCode(Code):
    def __init__(self) -> None:
        super().__init__(_WGSL)

    def let(self, expression: str) -> str:
        """Name an expression of any type, which WGSL infers."""
        name = self.name()
        self.add(f"let {name} = {expression};")
        return name
