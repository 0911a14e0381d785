"""Checks of the compiler's arguments."""

import math
import operator
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from scry._compiler.frontends import languages
from scry.errors import ArgumentError

SUBGROUP_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
_MAX_LENGTH = (1 << 31) - 1


class Options(NamedTuple):
    """Everything but the source that decides a compile's result."""

    language: languages.Language | None
    path: str | None
    entry: str | None
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[str, ...]
    any_entry: bool = False  # the caller only wants to learn the entries
    workgroup_size: tuple[int, int, int] | None = None  # for a source that states none
    function: tuple[str, int] | None = None  # in place of an entry: a name, and which overload
    handlers: tuple[str, ...] = ()  # in place of an entry: the functions of actors


def check(
    language: object, path: object, entry: object, defines: object, include_dirs: object
) -> Options:
    """The arguments in canonical form, or an `ArgumentError`."""
    named = None if language is None else languages.named(language)
    if entry is not None and not (isinstance(entry, str) and entry and entry.isprintable()):
        raise ArgumentError(f"entry is {entry!r}, but must be the name of an entry point.")
    if defines is None:
        defines = {}
    if not isinstance(defines, Mapping):
        raise ArgumentError(
            f"defines is a {type(defines).__name__}, but must be a mapping such as {{'N': 4}}."
        )
    if isinstance(include_dirs, str | os.PathLike):
        include_dirs = [include_dirs]
    if include_dirs is None:
        include_dirs = ()
    if not isinstance(include_dirs, Iterable):
        raise ArgumentError(f"include_dirs is {include_dirs!r}, but must be a list of folders.")
    return Options(
        named,
        None if path is None else path_text(path, "path"),
        None if entry is None else _plain(entry),
        tuple(sorted(_define(name, value) for name, value in defines.items())),
        tuple(path_text(folder, "each of include_dirs") for folder in include_dirs),
    )


def workgroup_size(given: Any) -> tuple[int, int, int] | None:
    """The user's value, with three axes."""
    if given is None:
        return None
    is_sequence = isinstance(given, tuple | list) or getattr(given, "ndim", 0) == 1
    with suppress(TypeError):
        lengths = [*given[:4]] if is_sequence else [given]
        counts = [0 if isinstance(each, bool) else operator.index(each) for each in lengths]
        if 1 <= len(counts) <= 3 and all(1 <= each <= _MAX_LENGTH for each in counts):
            x, y, z = (*counts, 1, 1)[:3]
            return x, y, z
    raise ArgumentError(
        f"workgroup_size is {given!r:.80}, but must be an int or (x, y, z), each from 1 to "
        f"{_MAX_LENGTH}."
    )


def subgroup_size(given: Any) -> int | None:
    """The user's value."""
    if given is None:
        return None
    with suppress(TypeError):
        if not isinstance(given, bool) and operator.index(given) in SUBGROUP_SIZES:
            return operator.index(given)
    raise ArgumentError(
        f"subgroup_size is {given!r:.80}, but must be a power of two from 1 to 128."
    )


def path_text(path: object, what: str) -> str:
    """A path-like argument as a string."""
    text = os.fsdecode(path) if isinstance(path, str | os.PathLike) else None
    if text is None or "\0" in text:
        raise ArgumentError(f"{what} must be a str or a Path, not {path!r:.80}.")
    return _plain(text)


def _plain(text: str) -> str:
    """A subclass, such as NumPy's or an enum, can't be marshalled, and would reach pickles."""
    return str.__str__(text)


def _define(name: object, value: object) -> tuple[str, str]:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*(\([\w, ]*\))?", name, re.ASCII)):
        raise ArgumentError(f"defines has the name {name!r}, which is not an identifier.")
    name = _plain(name)
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    # Not "true": `#if true` is false in GLSL.
    if value is None or isinstance(value, int):
        return name, str(1 if value is None else int(value))
    if isinstance(value, float) and math.isfinite(value):
        return name, repr(value)
    if not isinstance(value, str):
        raise ArgumentError(
            f"defines['{name}'] is {value!r:.80}, but must be a str, an int, a finite float, "
            "a bool or None."
        )
    # Any of these would let the value reach beyond its own #define.
    if not value.replace("\t", " ").isprintable() or re.search(r"/\*|\\\s*$", value):
        raise ArgumentError(
            f"defines['{name}'] is {value!r:.80}, but must be one line, with no '/*' and no "
            "final backslash."
        )
    return name, _plain(value)
