"""Hand-written kernels, in PTX or CUDA C: their code, and their parameters."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from scry._compiler.frontends import files
from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.cuda import nvrtc
from scry._compiler.frontends.cuda.ptx_entries import Entry, Parameter, choose_entry, read_entry
from scry._compiler.frontends.options import Options
from scry.errors import ArgumentError, CompileError

_REFLECTED_ARCH = 90  # Only the signature is taken from this compile.

_SCALARS = {
    "float": "f4", "double": "f8", "__half": "f2",
    "signed char": "i1", "short": "i2", "int": "i4", "long long": "i8",
    "unsigned char": "u1", "unsigned short": "u2", "unsigned": "u4", "unsigned long long": "u8",
}  # fmt: skip
_VECTORS = {
    "float": "f4", "double": "f8", "char": "i1", "short": "i2", "int": "i4",
    "uchar": "u1", "ushort": "u2", "uint": "u4",
}  # fmt: skip
_TYPES = [
    *((name, scalar, 1) for name, scalar in _SCALARS.items()),
    *((f"{name}{n}", scalar, n) for name, scalar in _VECTORS.items() for n in (2, 3, 4)),
]
_POINTER, _CONST = 1000, 2000

# Only the compiler can see through macros, typedefs and templates. It is made to spell a number
# for each parameter's type in the symbol of an empty kernel: a position in _TYPES, from 1.
_PROBE = "\n".join(
    [
        '\n#line 1 "<scry>"',
        "struct __half;",
        "template <int N> struct scry_is { static const int code = N; };",
        "template <class T> struct scry_type : scry_is<0> {};",
        *(
            f"template <> struct scry_type<{name}> : scry_is<{code}> {{}};"
            for code, (name, _, _) in enumerate(_TYPES, 1)
        ),
        "template <bool Wide, class W, class N> struct scry_long : scry_type<N> {};",
        "template <class W, class N> struct scry_long<true, W, N> : scry_type<W> {};",
        "template <> struct scry_type<long> : scry_long<sizeof(long) == 8, long long, int> {};",
        "template <> struct scry_type<unsigned long>",
        "    : scry_long<sizeof(long) == 8, unsigned long long, unsigned> {};",
        "template <class T> struct scry_type<volatile T> : scry_type<T> {};",
        "template <class T> struct scry_type<T*>",
        f"    : scry_is<{_POINTER} + scry_type<T>::code * (scry_type<T>::code < {_POINTER})> {{}};",
        "template <class T> struct scry_type<const T*>",
        f"    : scry_is<{_CONST - _POINTER} + scry_type<T*>::code> {{}};",
        "template <int... N> struct scry_codes {};",
        "template <class... A>",
        "__device__ scry_codes<scry_type<A>::code...> scry_describe(void (*)(A...));",
        "template <class T> __global__ void scry_probe() {}\n",
    ]
)
_KERNEL = re.compile(
    r"\b__global__\b(?:\s|\b(?:void|static|inline)\b|__\w+__\s*\([^()]*\))+(\w+)\s*\("
)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)', re.MULTILINE)


@dataclass(frozen=True)
class HandWritten:
    """A kernel for CUDA devices alone. It is self-contained: nothing rereads a file."""

    name: str
    symbol: str
    signature: tuple[Parameter, ...]
    workgroup_size: tuple[int, ...] | None
    code: str | nvrtc.Unit

    def ptx(self, arch: int) -> str:
        code = self.code
        return code if isinstance(code, str) else nvrtc.compile_unit(code, arch).code.decode()

    def image(self, arch: int) -> bytes:
        # Machine code, since a driver refuses PTX from an NVRTC that is newer than itself.
        code = self.code
        return (
            code.encode()
            if isinstance(code, str)
            else nvrtc.compile_unit(code, arch, binary=True).code
        )


def compile_ptx(includer: files.Includer, chosen: Options) -> HandWritten:
    if chosen.defines:
        raise ArgumentError("PTX has no preprocessor, so defines cannot apply.")
    text = includer.sources[includer.file]
    entry = read_entry(text, chosen.entry, includer.file)
    return HandWritten(entry.name, entry.name, entry.parameters, entry.workgroup_size, text)


def compile_cuda(includer: files.Includer, chosen: Options) -> HandWritten:
    file, text = includer.file, includer.sources[includer.file]
    headers: dict[str, str] = {}
    _find_headers(includer, text, 1, headers)
    unit = nvrtc.Unit(((file, text), *headers.items()), chosen.defines, ())
    code = "\n".join(blank_comments(source, nested=False) for _, source in unit.sources)
    kernels = {match[1]: match.end() for match in _KERNEL.finditer(code)}
    name = chosen.entry or ""
    bare = name.partition("<")[0].rpartition("::")[2].strip()
    if not (kernels or name):
        nvrtc.compile_unit(unit, _REFLECTED_ARCH)  # Its own errors say more.
        raise CompileError(f"{file}: there is no __global__ function; expected a kernel", file, 1)
    if kernels and bare not in kernels:
        name = bare = choose_entry(list(kernels), chosen.entry)

    expressions = (name, f"scry_probe<decltype(scry_describe({name}))>")
    probing = nvrtc.Unit(((file, text + _PROBE), *headers.items()), chosen.defines, expressions)
    ptx, (symbol, probe) = nvrtc.compile_unit(probing, _REFLECTED_ARCH)
    entry = read_entry(ptx.decode(), symbol, file)
    codes = [int(code) for code in re.findall(r"Li(\d+)E", probe)]
    names = _names(code[kernels[bare] :], entry) if kernels else _names("", entry)
    signature = tuple(map(_parameter, names, codes, entry.parameters))
    unit = replace(unit, expressions=(name,))
    return HandWritten(name, symbol, signature, entry.workgroup_size, unit)


def _find_headers(includer: files.Includer, text: str, depth: int, found: dict[str, str]) -> None:
    for opening, name in _INCLUDE.findall(blank_comments(text, nested=False)):
        if name not in found:
            with suppress(files.IncludeError):  # It may be the toolkit's, or under a false #if.
                found[name] = includer.include(name, opening == "<", depth)[1]
                _find_headers(includer, found[name], depth + 1, found)


def _names(rest: str, entry: Entry) -> list[str]:
    """Those of the parameters that `rest` begins with; `arg0` and up where macros hide them."""
    pieces, depth = [""], 0
    for character in rest:
        depth += (character in "(<[") - (character in ")>]")
        if depth < 0:
            break
        if character == "," and not depth:
            pieces.append("")
        elif not depth and character not in ")>]":
            pieces[-1] += character
    words = [re.findall(r"\w+", piece.partition("=")[0]) for piece in pieces]
    names = [found[-1] for found in words if len(found) > 1]
    usable = len(set(names)) == len(pieces) == len(entry.parameters)
    return names if usable else [f"arg{index}" for index in range(len(entry.parameters))]


def _parameter(name: str, code: int, lowered: Parameter) -> Parameter:
    position = code % _POINTER
    scalar, count = _TYPES[position - 1][1:] if position else ("", 1)
    if code >= _POINTER:
        return Parameter(name, scalar, count, pointer=True, writable=code < _CONST)
    if position:
        return Parameter(name, scalar, count)
    return Parameter(name, "u8") if lowered.pointer else replace(lowered, name=name)
