"""Building one target. This is the slow path, which a build with nothing to do never imports."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from typing import Any

from scry._api.kernel import Kernel
from scry._bundles import records
from scry._cli import signatures
from scry._cli.plan import EXTENSIONS, Key, Target
from scry._cli.products import Product, Wanted
from scry._compiler.codegen.ptx import abi
from scry._compiler.frontends import Shader, compile_file, files, languages, list_entries
from scry._compiler.frontends.relocate import relocate
from scry._compiler.spirv.outline import outline
from scry._runtime.programs import ptx_text, specialization
from scry._runtime.programs.compiled import Compiled
from scry.errors import ArgumentError, CompileError, ScryError, UnsupportedError

DEFAULT_ARCH = "sm_80"


def build_target(target: Target, wanted: Wanted) -> Product:
    """A user's error is returned in the product, so that a build can report them all."""
    product = Product(probes={target.path: files.fingerprint(target.path)})
    try:
        for name, shader in shaders_of(target, product.probes):
            kernel = _relocated_kernel(name, shader, target, wanted)
            product.records[kernel.name] = _encode(kernel, wanted, product) if wanted.bundle else {}
            product.declared += declared_keys(kernel)
            if wanted.python:
                product.signatures[kernel.name] = signatures.describe(kernel)
            for form in wanted.emit:
                product.files.update(_emit(kernel, form, wanted.ptx))
    except ScryError as error:
        return Product(product.probes, located(error, target.path))
    return product


def shaders_of(target: Target, probes: files.Probes) -> Iterator[tuple[str, Shader]]:
    """Each entry point, compiled, and the name of its kernel."""
    path, searched = target.path, target.include_dirs
    if os.path.exists(path) and not os.path.isfile(path):  # A build reads it more than once.
        raise ArgumentError("this is not a regular file. Save the shader as one.")
    language = languages.of_path(path)
    if language and language.hand_written:
        *first, last = (each.title for each in languages.SHADER_LANGUAGES)
        others = " or ".join(e.title for e in languages.LANGUAGES.values() if e.hand_written)
        raise UnsupportedError(
            f"the scry command takes {', '.join(first)} and {last}, not {others}."
        )
    # A build's macros are for its sources. SPIR-V among them has no use for any.
    defines = None if language and language.binary else target.defines
    given: dict[str, Any] = {"defines": defines, "include_dirs": searched, "probes": probes}
    given["workgroup_size"] = target.workgroup_size
    entries: tuple[str | None, ...] = (None,)
    if language is None or language.several_entries:
        entries = list_entries(path, **given)
    elif not target.entries:  # Only Godot's have several, and one compile serves for the rest.
        only = compile_file(path, **given)
        if len(entries := only.entries) == 1:
            yield files.printable(target.name), only
            return
    several = max(len(entries), len(target.entries)) > 1 and not target.exact_name
    for entry in target.entries or entries or (None,):
        shader = compile_file(path, entry=entry, **given)
        yield files.printable(f"{target.name}.{entry}" if several else target.name), shader


def make_kernel(name: str, shader: Shader, target: Target) -> Kernel:
    compiled = Compiled.of(shader, None, name, None, target.workgroup_size, target.subgroup_size)
    return with_constants(Kernel.__from_scry__(compiled), target)


def _relocated_kernel(name: str, original: Shader, target: Target, wanted: Wanted) -> Kernel:
    shader = relocate(original, target.include_dirs)
    needs_code = wanted.python or wanted.emit or wanted.ptx or target.workgroup_size
    if shader.traits is languages.GLSL and not needs_code:
        # Only errors and constants matter here, and reflecting the code would take twice as long
        # as compiling it. The outline errs on the strict side, so the whole has the last word.
        with contextlib.suppress(ScryError):
            made = Compiled.of(
                shader, None, name, outline(shader.spirv), None, target.subgroup_size
            )
            return with_constants(Kernel.__from_scry__(made), target)
    try:
        return make_kernel(name, shader, target)
    except CompileError:
        make_kernel(name, original, target)  # The same error, with the paths that the user knows.
        raise


def declared_keys(kernel: Kernel) -> list[Key]:
    declared = kernel.__scry__.declared
    return [key for each in declared for key in (each.name, each.id) if key is not None]


def with_constants(kernel: Kernel, target: Target) -> Kernel:
    keys = declared_keys(kernel)
    shared = {key: value for key, value in target.shared_constants.items() if key in keys}
    if not (shared or target.constants):
        return kernel
    # In two steps, as one layer may use a constant's name and the other its id.
    declared = kernel.__scry__.declared
    layers = (
        specialization.check(kernel.name, declared, each) for each in (shared, target.constants)
    )
    return kernel.specialize({key: value for layer in layers for key, value in layer.items()})


def _encode(kernel: Kernel, wanted: Wanted, product: Product) -> dict[str, object]:
    shader = kernel.__scry__.specialized.shader
    ptx: dict[str, str] = {}
    # A kernel that still needs an override has no code until the user sets it.
    if not kernel.__scry__.unset:
        for arch in wanted.ptx:
            ptx |= ptx_text.precompile(kernel.__scry__.programs, arch)
    shader = dataclasses.replace(shader, entry=kernel.entry, ptx=ptx)
    own = kernel.__scry__
    record, members = records.encode(shader, own.module, own.specialized.given, abi.VERSION)
    product.files.update(members)
    return record


def _emit(kernel: Kernel, form: str, archs: tuple[str, ...]) -> dict[str, bytes]:
    name, extension = kernel.name, EXTENSIONS[form]
    if unset := kernel.__scry__.unset:
        raise ArgumentError(f"{name}: {unset[0]!r} has no default. Set it with --constant.")
    if form == "spirv":
        return {f"{name}.{extension}": kernel.spirv}
    if form == "ptx":
        infixes = {arch: f".{arch}" * (len(archs) > 1) for arch in archs or (DEFAULT_ARCH,)}
        return {f"{name}{infix}.ptx": kernel.ptx(arch).encode() for arch, infix in infixes.items()}
    return {f"{name}.{extension}": _translate(kernel, form).encode()}


def _translate(kernel: Kernel, form: str) -> str:
    from scry._compiler import translate

    own = kernel.__scry__
    return translate.translate(own.specialized.shader, own.interface, own.programs.plain, form)


def located(error: ScryError, path: str) -> str:
    """Editors look for `file:line:col:`, so an error about a whole file is put at its start."""
    message, file = str(error), files.printable(path)
    if isinstance(error, CompileError) and error.file is not None:
        file = error.file
    place = re.match(rf"{re.escape(file)}(?::(\d+))?(?::(\d+))?: ", message)
    if place is None:
        return f"{file}:1:1: {message}"
    return f"{file}:{place[1] or 1}:{place[2] or 1}: {message[place.end() :]}"
