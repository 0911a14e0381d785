"""A kernel's PTX, without a GPU: to read, or to ship."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scry._compiler.codegen import ptx
from scry._runtime.programs.builtin import builtin

if TYPE_CHECKING:
    from scry._runtime.programs.programs import Programs

_BUILTINS = ("guard_counts", "merge_changes")  # Any dispatch may come to need these.


def text(programs: Programs, arch: object) -> str:
    number, program = ptx.parse_arch(arch), programs.typical(textures=True).plain
    return program.native.ptx(number) if program.native else ptx.generate(program, number)


def precompile(programs: Programs, arch: object) -> dict[str, str]:
    """All the PTX that dispatches of a shader need on `arch` or later, for `ptx.preload`."""
    number = ptx.parse_arch(arch)
    variants = dict.fromkeys(programs.typical(textures=each) for each in (True, False))
    needed = [program for each in variants for program in (each.plain, each.offset)]
    needed += (builtin(name).plain for name in _BUILTINS)
    return {name: code for p in needed for name, code in ptx.precompile(p, number).items()}
