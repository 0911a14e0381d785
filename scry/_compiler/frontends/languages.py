"""The languages that scry takes: how each is detected, compiled and stored.

A new language is a row here and a folder beside this file. No compiler is imported until it runs.
"""

import os
from importlib import import_module
from typing import Any, NamedTuple

from scry.errors import ArgumentError


class Language(NamedTuple):
    name: str
    """As in `Kernel(language=)`, `kernel.language`, bundles and pickles."""
    title: str
    extensions: tuple[str, ...]
    compiler: str | None
    """`module.function` in this package, called with an `Includer` and `Options`.

    It returns a `Shader` whose SPIR-V it has validated, or for `hand_written` a `HandWritten`.
    """
    marks: str | None = None
    """A pattern in code, outside comments, that shows this language."""
    entry_mark: str | None = None
    """A pattern that shows an entry point, by which a folder's kernels are told from includes."""
    nested_comments: bool = False
    several_entries: bool = True
    """Otherwise a file is one kernel, which starts at `main`."""
    overrides: bool = False
    """Constants are set by compiling again, so the text is stored beside the SPIR-V."""
    hand_written: bool = False
    """It has no SPIR-V: only CUDA devices run it, and no library or bundle holds it."""

    @property
    def binary(self) -> bool:
        """It is compiled already, by someone else: it takes no defines, and is validated."""
        return self.compiler is None

    def compile(self, *args: object) -> Any:
        module, _, function = str(self.compiler).rpartition(".")
        return getattr(import_module(f"{__package__}.{module}"), function)(*args)


GLSL = Language(
    "glsl",
    "GLSL",
    (".comp", ".glsl"),
    "glsl.compile_source",
    marks=r"\blayout\s*\(|\bvoid\s+main\s*\(|#[ \t]*extension\b",
    entry_mark=r"void\s+main\s*\(",
    several_entries=False,
)
WGSL = Language(
    "wgsl",
    "WGSL",
    (".wgsl", ".wesl"),
    "wgsl.compile_source",
    marks=r"@\s*(compute|group|vertex|fragment|workgroup_size)\b|\bfn\s+\w+\s*\("
    r"|\bvar\s*<\s*(storage|uniform|workgroup|private|immediate|push_constant)\s*[,>]",
    entry_mark=r"@\s*compute\b",
    nested_comments=True,
    overrides=True,
)
_NUMTHREADS = r"\[\s*(?i:numthreads)\s*\("
_SHADER_ATTRIBUTE = r'\[\s*shader\s*\(\s*"compute"'
HLSL = Language(
    "hlsl",
    "HLSL",
    (".hlsl", ".compute"),
    "slang.compile_hlsl",
    marks=rf"{_NUMTHREADS}|:\s*SV_(Dispatch|Group)\w+\s*[,)]",
    entry_mark=rf"{_NUMTHREADS}|#[ \t]*pragma[ \t]+kernel\b",
)
SLANG = Language(
    "slang",
    "Slang",
    (".slang",),
    "slang.compile_slang",
    # Slang grew from HLSL, so what both could be is taken as HLSL.
    marks=rf"{_SHADER_ATTRIBUTE}|\A(?=[\s\S]*{_NUMTHREADS})[\s\S]*"
    r"\b(import\s+[\w.\"]+\s*;|(let|var)\s+\w+\s*[=:]|interface\s+\w|ParameterBlock\s*<)",
    entry_mark=f"{_NUMTHREADS}|{_SHADER_ATTRIBUTE}",
)
SPIRV = Language("spirv", "SPIR-V", (".spv",), None)
CUDA = Language(
    "cuda",
    "CUDA C",
    (".cu",),
    "cuda.compile.compile_cuda",
    marks=r"\b__global__\b",
    hand_written=True,
)
PTX = Language(
    "ptx",
    "PTX",
    (".ptx",),
    "cuda.compile.compile_ptx",
    marks=r"(?m)^[ \t]*\.target\s+sm_",
    hand_written=True,
)

LANGUAGES = {language.name: language for language in (GLSL, WGSL, HLSL, SLANG, SPIRV, CUDA, PTX)}
SHADER_LANGUAGES = tuple(each for each in LANGUAGES.values() if not each.hand_written)
SHADER_EXTENSIONS = tuple(extension for each in SHADER_LANGUAGES for extension in each.extensions)


def named(name: object) -> Language:
    """The language that a user asked for, or an `ArgumentError`."""
    if not (isinstance(name, str) and name in LANGUAGES):
        *first, last = map(repr, LANGUAGES)
        raise ArgumentError(f"language is {name!r}, but must be {', '.join(first)} or {last}.")
    return LANGUAGES[name]


def of_path(path: str | os.PathLike[str]) -> Language | None:
    """The language that a file's extension stands for."""
    extension = os.path.splitext(os.fsdecode(path))[1].lower()
    return next((each for each in LANGUAGES.values() if extension in each.extensions), None)
