"""The compiler's entry points: check the arguments, try the cache, else call a front end."""

from __future__ import annotations

import array
import dataclasses
import os
from collections.abc import Iterable, Mapping

from scry._compiler.frontends import files, languages, options, shader_cache
from scry._compiler.frontends.languages import SPIRV
from scry._compiler.frontends.options import Options
from scry._compiler.frontends.shader import Shader
from scry.errors import ArgumentError, CompileError

StrPath = str | os.PathLike[str]
Defines = Mapping[str, object]

_BIG_ENDIAN_MAGIC = bytes.fromhex("07230203")
_MAGICS = (_BIG_ENDIAN_MAGIC, _BIG_ENDIAN_MAGIC[::-1])


def compile_shader(
    source: str | bytes,
    *,
    language: str | None = None,
    path: StrPath | None = None,
    entry: str | None = None,
    defines: Defines | None = None,
    include_dirs: Iterable[StrPath] = (),
    workgroup_size: tuple[int, int, int] | None = None,
    function: tuple[str, int] | None = None,
    handlers: tuple[str, ...] = (),
) -> Shader:
    """Compile text, or pass on SPIR-V. `path` names the source, and includes resolve beside it.

    With `function`, the result is that one's probe, and `entries` has each overload's signature.
    """
    chosen = options.check(language, path, entry, defines, include_dirs)
    chosen = chosen._replace(workgroup_size=workgroup_size, function=function, handlers=handlers)
    if not isinstance(source, str | bytes | bytearray | memoryview):
        hint = " For a file, use Kernel.from_file." if isinstance(source, os.PathLike) else ""
        raise ArgumentError(
            f"source is a {type(source).__name__}, but must be text, or SPIR-V as bytes.{hint}"
        )
    if isinstance(source, str):
        return _compile(source, chosen)
    return _compile(bytes(source), chosen._replace(language=chosen.language or SPIRV))


def compile_file(
    path: StrPath,
    *,
    language: str | None = None,
    entry: str | None = None,
    defines: Defines | None = None,
    include_dirs: Iterable[StrPath] = (),
    workgroup_size: tuple[int, int, int] | None = None,
    probes: files.Probes | None = None,
    function: tuple[str, int] | None = None,
) -> Shader:
    """Compile a file. Its extension gives the language, or failing that its content.

    `probes` gains each place where an include was sought, even if the compile fails.
    """
    chosen = options.check(language, None, entry, defines, include_dirs)
    chosen = chosen._replace(workgroup_size=workgroup_size, function=function)
    return _compile(*_open(path, chosen), probes)


def list_entries(
    path: StrPath,
    *,
    language: str | None = None,
    defines: Defines | None = None,
    include_dirs: Iterable[StrPath] = (),
    workgroup_size: tuple[int, int, int] | None = None,
    probes: files.Probes | None = None,
) -> tuple[str, ...]:
    """A file's compute entry points, without having to choose one. Cached like a compile."""
    data, chosen = _open(path, options.check(language, None, None, defines, include_dirs))
    any_entry = chosen.language is None or chosen.language.several_entries
    chosen = chosen._replace(any_entry=any_entry, workgroup_size=workgroup_size)
    shader = _compile(data, chosen, probes)
    if not shader.traits.binary:
        return shader.entries
    from scry._compiler.frontends.validation.cached import parse_untrusted
    from scry._compiler.spirv.names import ExecutionModel

    points = parse_untrusted(shader.spirv).entry_points
    return tuple(point.name for point in points if point.model == ExecutionModel.GLCompute)


def with_overrides(shader: Shader, values: Mapping[str, bool | int | float]) -> Shader:
    """A WGSL shader with `values`, by name, for its overrides, and defaults for all others."""
    numbers = {name: float(value) for name, value in sorted(values.items())}
    # Compared as text, which tells -0.0 from 0.0.
    if shader.wgsl is None or repr([*numbers.items()]) == repr(sorted(shader.applied.items())):
        return shader
    key = shader_cache.key(
        shader.wgsl, repr((shader.entry, numbers, [*shader.sources], shader.lines))
    )
    if (compiled := shader_cache.load(key)) is None:
        from scry._compiler.frontends import wgsl

        result = wgsl.specialize(shader, numbers)
        compiled = dataclasses.replace(result, sources={}, wgsl=None, lines=(), ptx={})
        shader_cache.save(key, compiled, {})
    return dataclasses.replace(
        shader, spirv=compiled.spirv, overrides=compiled.overrides, applied=numbers
    )


def _open(given: StrPath, chosen: Options) -> tuple[bytes, Options]:
    path = options.path_text(given, "path")
    language = chosen.language or languages.of_path(path)
    try:
        data = files.read(path, files.MAX_SOURCE_BYTES)
        if chosen.language is None and data.startswith(_MAGICS):
            language = SPIRV
        if language is SPIRV and len(data) > files.MAX_SOURCE_BYTES:
            data = files.read(path, files.MAX_FILE_BYTES)
    except OSError as error:
        hint = " For source text, use Kernel(source)." if "\n" in path else ""
        raise ArgumentError(
            f"Cannot read the shader '{files.printable(path):.300}': {error.strerror}.{hint}"
        ) from None
    return data, chosen._replace(path=path, language=language)


def _compile(source: str | bytes, chosen: Options, probes: files.Probes | None = None) -> Shader:
    file = "<source>" if chosen.path is None else files.printable(chosen.path)
    if chosen.function and chosen.language and not chosen.language.entry_mark:
        raise ArgumentError(
            f"A Function's source is GLSL, WGSL, HLSL or Slang, not {chosen.language.title}. "
            "For a whole kernel, use kernel.function."
        )
    if chosen.language is SPIRV:
        _check_handlers(chosen, SPIRV)
        return _spirv(source, file, chosen)
    text = files.decode(source, file)
    key = shader_cache.key(text, repr(chosen))
    if shader := shader_cache.load(key, probes):
        return shader

    from scry._compiler.frontends import detect

    includer = files.Includer(file, text, chosen.path, chosen.include_dirs)
    try:
        language = detect.language(
            text,
            file,
            chosen.language,
            languages.GLSL if chosen.function or chosen.handlers else None,
        )
        _check_handlers(chosen, language)
        includer.extension = f".{language.name}"
        compiled: Shader = language.compile(includer, chosen)
    finally:
        if probes is not None:
            probes.update(includer.probes)
    shader_cache.save(key, compiled, includer.probes)
    return compiled


def _check_handlers(chosen: Options, language: languages.Language) -> None:
    if chosen.handlers and language not in (languages.GLSL, languages.WGSL):
        raise ArgumentError(f"The source of actors is GLSL or WGSL, not {language.title}.")


def _spirv(source: str | bytes, file: str, chosen: Options) -> Shader:
    if isinstance(source, str):
        raise ArgumentError("language is 'spirv', but the source is text. Pass the module's bytes.")
    if chosen.defines:
        raise ArgumentError(
            "SPIR-V is already compiled, so defines cannot apply. Use constants= for its "
            "specialization constants."
        )
    if not source:
        raise CompileError(f"{file}: the SPIR-V module is empty", file)
    if source.startswith(_BIG_ENDIAN_MAGIC):
        whole = len(source) // 4 * 4  # the reader reports a truncated module
        words = array.array("I", source[:whole])
        words.byteswap()
        source = words.tobytes() + source[whole:]
    return Shader(SPIRV.name, file, source, chosen.entry)
