"""A kernel's PTX, without a GPU: to read, or to ship."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scry._compiler.codegen import ptx
from scry._runtime.calls.builtin import builtin

if TYPE_CHECKING:
    from scry._api.kernel import Kernel

_BUILTINS = ("guard_counts", "merge_changes")  # Any dispatch may come to need these.


def text(kernel: Kernel, arch: object) -> str:
    number, program = ptx.parse_arch(arch), kernel._launcher.programs.plain
    return program.native.ptx(number) if program.native else ptx.generate(program, number)


def precompile(kernel: Kernel, arch: object) -> dict[str, str]:
    """All the PTX that dispatches of a shader need on `arch` or later, for `ptx.preload`."""
    number, programs = ptx.parse_arch(arch), kernel._launcher.programs
    needed = [
        programs.plain,
        programs.offset,
        *(builtin(n)._launcher.programs.plain for n in _BUILTINS),
    ]
    return {name: code for p in needed for name, code in ptx.precompile(p, number).items()}
