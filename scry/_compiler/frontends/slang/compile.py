"""Chooses the entry point of an HLSL or Slang source, and compiles it."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import shutil

from scry._compiler.frontends import diagnostics, probes
from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.diagnostics import Fault
from scry._compiler.frontends.files import Includer
from scry._compiler.frontends.options import Options
from scry._compiler.frontends.shader import Shader
from scry._compiler.frontends.slang import defaults, dxc, hlsl, interface, unity
from scry._compiler.frontends.slang.session import (
    DIRECT3D_LAYOUT,
    SCALAR_LAYOUT,
    Output,
    RefusedError,
    Session,
)
from scry._compiler.frontends.validation.validator import output_fault
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.wgsl_rules import wrap_shifts
from scry.errors import ArgumentError

_MAX_ATTEMPTS = 12  # One fault can hide the next.
_FUNCTION = re.compile(r"(\[[^;{}]*?\]) (?:\w+ )*void (\w+) [(<]")
_STAGE = re.compile(r'\[ (?i:shader) \( "(\w+)"')


def compile_slang(includer: Includer, options: Options) -> Shader:
    return _Job(includer, options, "slang").run()


def compile_hlsl(includer: Includer, options: Options) -> Shader:
    return _Job(includer, options, "hlsl").run()


class _Job:
    def __init__(self, includer: Includer, options: Options, language: str) -> None:
        self._includer, self._options, self._language = includer, options, language
        self._file = includer.file
        self._wave_size: int | None = None
        self._repairs = hlsl.Repairs(language)
        self._session = Session(includer, options, self._repairs)
        if language == "hlsl":
            self._session.defines = hlsl.TYPES | self._session.defines

    def run(self) -> Shader:
        sources = self._includer.sources
        try:
            kernels = unity.kernels(sources[self._file])
            if function := self._options.function:
                entry, entries = probes.ENTRY, self._add_probe(*function)
            else:
                entries = tuple(kernels) or self._entries()
                if self._options.any_entry:
                    return Shader(self._language, self._file, b"", None, entries, sources)
                entry = _choose(self._options.entry, entries, self._file)
            if kernels:
                own = kernels.get(entry, {})
                self._session.defines = unity.defines(
                    sources[self._file], own, self._session.defines
                )
            name = entry.partition("<")[0].strip()
            if size := self._options.workgroup_size:
                found = _FUNCTION.findall(self._session.preprocess())
                if not any(own == name and "numthreads" in text for text, own in found):
                    self._repairs.set_size(name, size)
            # Direct3D packs a member into the end of a matrix's last row, and Vulkan doesn't.
            for self._session.layout in (DIRECT3D_LAYOUT, SCALAR_LAYOUT):
                module = self._module(entry, alone=len(entries) == 1).with_entry_name(name)
                spirv = module.to_bytes()
                if not (fault := output_fault(module, spirv, self._file, sources)):
                    shader = Shader(self._language, self._file, spirv, name, entries, sources)
                    return dataclasses.replace(shader, subgroup_size=self._wave_size)
            raise RefusedError([fault])
        except RefusedError as refusal:
            raise diagnostics.error(refusal.args[0], sources) from None

    def _add_probe(self, name: str, which: int) -> tuple[str, ...]:
        code = self._session.preprocess()
        found = probes.overloads(code, name, self._language, self._file)
        if found:
            self._repairs.additions[probes.write(found[which], self._language, code)] = None
        return tuple(each.text for each in found)

    def _entries(self) -> tuple[str, ...]:
        """From the text where it shows them, so that a fault in another stage does no harm."""
        found = [
            name
            for attributes, name in _FUNCTION.findall(self._session.preprocess())
            if (_STAGE.findall(attributes) or ["compute"] * ("numthreads" in attributes.lower()))
            == ["compute"]
        ]
        if not found:
            points = self._session.check().get("entryPoints", [])
            found = [each["name"] for each in points if each.get("stage") == "compute"]
        if found:
            return tuple(dict.fromkeys(found))
        message = "there is no entry point: a compute shader needs a function marked [numthreads]"
        raise RefusedError([Fault(message, self._file, 1)])

    def _module(self, entry: str, alone: bool) -> Module:
        session, code = self._session, self._session.preprocess()
        try:
            output = self._compile(self._repairs.study(code, entry), alone)
        except RefusedError as refusal:
            if self._language != "hlsl":
                raise
            return self._through_dxc(entry, code, refusal)
        everything = "\n".join(
            (code, *(blank_comments(t, nested=False) for t in session.texts.values()))
        )
        module, self._wave_size = Module.parse(output.code), output.wave_size
        module = interface.from_slang(module, output.reflection, everything, session.name_of)
        with contextlib.suppress(RefusedError):  # Then a call must give each uniform.
            module = defaults.add_defaults(module, session.preprocess(), self._evaluate)
        return wrap_shifts(module) if self._language == "hlsl" else module

    def _compile(self, entry: str, alone: bool) -> Output:
        """The only entry point of a source takes all its resources, as in other languages."""
        for _ in range(_MAX_ATTEMPTS):
            try:
                return self._session.compile(entry, ["-O0", "-g1"] + ["-preserve-params"] * alone)
            except RefusedError as refusal:
                faults = refusal.args[0]
            if alone and faults[0].line is None:
                alone = False  # The compiler fails on some resources that are never used.
            elif not self._repairs.learn(faults):
                break
        raise RefusedError(faults)

    def _evaluate(self, declarations: str) -> Module:
        self._repairs.additions[declarations] = None
        try:
            return Module.parse(self._session.compile(defaults.ENTRY, ["-O2"]).code)
        finally:
            del self._repairs.additions[declarations]

    def _through_dxc(self, entry: str, code: str, refusal: RefusedError) -> Module:
        faults = refusal.args[0]
        if program := shutil.which("dxc"):
            defines, folders = self._session.defines, self._session.folders
            own = {name: value for name, value in defines.items() if name not in hlsl.TYPES}
            return dxc.compile_with(program, self._includer, entry, own, folders, code)
        if re.search(r"\btemplate <", code):
            advice = "HLSL's templates need Microsoft's compiler, dxc, on the PATH"
            faults = [*faults, Fault(advice, self._file)]
        raise RefusedError(faults)


def _choose(entry: str | None, entries: tuple[str, ...], file: str) -> str:
    wanted = entry or (entries[0] if len(entries) == 1 else "main")
    if wanted.partition("<")[0].strip() in entries:  # A generic one has its arguments.
        return wanted
    problem = f"no compute entry point '{entry}'" if entry else "several entry points"
    raise ArgumentError(f"{file} has {problem}. Pass entry= with one of: {', '.join(entries)}.")
