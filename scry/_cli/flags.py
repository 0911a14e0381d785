"""The flags that several commands share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from scry._cli.plan import Key, Number, Target, constant_key
from scry._compiler.frontends import options
from scry.errors import ArgumentError

Command = TypeVar("Command", bound=Callable[..., Any])


def number(text: str) -> Number:
    """Raises ValueError."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for base in (10, 0):
        with contextlib.suppress(ValueError):
            return int(text, base)
    return float(text)


def _defines(_: object, __: object, texts: Sequence[str]) -> dict[str, str]:
    pairs = (text.partition("=") for text in texts)
    defines = {name: value if equals else "1" for name, equals, value in pairs}
    try:
        options.check(None, None, None, defines, ())
    except ArgumentError as error:
        raise click.BadParameter(str(error)) from None
    return defines


def _constants(_: object, __: object, texts: Sequence[str]) -> dict[Key, Number]:
    constants = {}
    for text in texts:
        name, _, value = text.partition("=")
        try:
            constants[constant_key(name)] = number(value)
        except ValueError:
            raise click.BadParameter(
                f"{text!r} is not NAME=VALUE or ID=VALUE, with a number, true or false."
            ) from None
    return constants


def _size(_: object, __: object, text: str | None) -> tuple[int, int, int] | None:
    try:
        return options.workgroup_size(None if text is None else list(map(int, text.split(","))))
    except (ValueError, ArgumentError):
        raise click.BadParameter(f"{text!r} is not one to three lengths, such as 16,16.") from None


def combine(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def compiling(command: Command) -> Command:
    return combine(
        click.option(
            "-D", "--define", "defines", metavar="NAME[=VALUE]", multiple=True, callback=_defines,
            help="Define a macro; as 1 if there is no value.",
        ),
        click.option(
            "-I", "--include-dir", "include_dirs", metavar="FOLDER", multiple=True,
            help="Also look here for includes.",
        ),
        click.option(
            "--entry", "entries", metavar="NAME", multiple=True,
            help="Take this entry point, rather than all of them.",
        ),
        click.option(
            "--constant", "constants", metavar="NAME=VALUE", multiple=True, callback=_constants,
            help="Set a specialization constant or override, by name or id.",
        ),
        click.option(
            "--workgroup-size", metavar="X[,Y[,Z]]", callback=_size,
            help="Set the size of a shader that states none, or states it by constants.",
        ),
        click.option(
            "--subgroup-size", type=click.Choice([str(size) for size in options.SUBGROUP_SIZES]),
            metavar="N", help="Require subgroups of this size.",
        ),
    )(command)  # fmt: skip


def given(
    defines: dict[str, str],
    include_dirs: tuple[str, ...],
    entries: tuple[str, ...],
    constants: dict[Key, Number],
    workgroup_size: tuple[int, int, int] | None,
    subgroup_size: str | None,
) -> Target:
    """What the flags of `compiling` say."""
    return Target(
        entries=tuple(dict.fromkeys(entries)),
        defines=defines,
        include_dirs=include_dirs,
        shared_constants=constants,
        workgroup_size=workgroup_size,
        subgroup_size=int(subgroup_size) if subgroup_size else None,
    )


def json_output(command: Command) -> Command:
    return click.option("--json", "as_json", is_flag=True, help="Print JSON.")(command)


def kernel_name(command: Command) -> Command:
    return click.option(
        "-k", "--kernel", "name", metavar="NAME", help="Take this kernel of a bundle or folder."
    )(command)
