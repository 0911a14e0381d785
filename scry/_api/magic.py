"""The `%%scry` cell magic. Only `%load_ext scry` imports this module, and with it IPython."""

from __future__ import annotations

import argparse
import ast
import keyword
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError

from scry._api.kernel import Kernel
from scry.errors import CompileError, ScryError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().rstrip()}")


class _CellError(CompileError):
    """IPython shows it as the compiler's message alone: Python's frames say nothing about it."""

    def _render_traceback_(self) -> list[str]:
        return [f"CompileError: {self}"]


def register(shell: Any) -> None:
    parser = _parser()

    def scry(line: str, cell: str) -> None:
        try:
            words = shlex.split(line)
        except ValueError as error:
            parser.error(f"{error} in {line!r}")
        options = parser.parse_args(words)
        shell.user_ns[options.name] = _kernel(cell, options)

    scry.__doc__ = parser.format_help()
    # A shader is full of braces, and so may a macro be: nothing here is Python's to fill in.
    scry._ipython_magic_no_var_expand = True  # type: ignore[attr-defined]
    shell.register_magic_function(scry, "cell")


def _kernel(cell: str, options: argparse.Namespace) -> Kernel:
    try:
        return Kernel(
            "\n" + cell,  # For the `%%scry` line, so that line numbers are the cell's.
            language=options.language,
            entry=options.entry,
            defines=dict(options.define),
            include_dirs=[*options.include_dir, "."],
            constants=dict(options.constant),
            name=options.name,
            workgroup_size=options.workgroup_size,
            subgroup_size=options.subgroup_size,
        )
    except CompileError as error:
        raise _CellError(str(error), error.file, error.line, error.column) from None
    except ScryError as error:
        raise UsageError(str(error)) from None


def _parser() -> _Parser:
    parser = _Parser("%%scry", description="Define a Kernel from the cell.", add_help=False)
    add = parser.add_argument
    add("name", type=_name, help="the variable that gets the kernel")
    add("--entry", help="the entry point")
    add("--language", help="cuda, ptx, or a language that is otherwise detected")
    add("--workgroup-size", type=_literal, metavar="X[,Y[,Z]]", help="for cuda and ptx")
    add("--subgroup-size", type=int, metavar="N", help="the size to require")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("-D", "--define", type=_define, metavar="NAME[=VALUE]", help="a macro", **repeated)
    add("-c", "--constant", type=_constant, metavar="NAME=VALUE", help="by name or id", **repeated)
    add("-I", "--include-dir", metavar="DIR", help="searched before the current one", **repeated)
    return parser


def _name(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise argparse.ArgumentTypeError(f"{text!r} can't be a Python variable")
    return text


def _define(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    return name, value if equals else None


def _constant(text: str) -> tuple[str | int, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return int(name) if name.isdecimal() else name, _literal(value)


def _literal(text: str) -> object:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, true or false") from None
