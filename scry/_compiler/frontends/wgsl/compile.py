"""WGSL to SPIR-V through naga."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping
from contextlib import suppress

from scry._compiler.frontends import detect, diagnostics
from scry._compiler.frontends.diagnostics import Fault
from scry._compiler.frontends.files import Includer
from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.options import Options
from scry._compiler.frontends.renaming import SUFFIX, restore_names
from scry._compiler.frontends.shader import Override, Shader
from scry._compiler.frontends.validation.validator import output_fault
from scry._compiler.frontends.wgsl import blame, messages, recovery
from scry._compiler.frontends.wgsl.parsing import ParseError, parse_text
from scry._compiler.frontends.wgsl.preprocessor import MODULE_SYNTAX, Line, preprocess
from scry._compiler.frontends.wgsl.sizes import with_size
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.spills import spill_once
from scry._compiler.spirv.passes.subgroup_barriers import mend_subgroup_barriers
from scry._compiler.spirv.passes.wgsl_rules import apply_wgsl_rules
from scry.errors import ArgumentError, CompileError

_TYPES: dict[str, tuple[str, type[bool | int | float]]] = {
    "bool": ("bool", bool),
    "i32": ("int32", int),
    "u32": ("uint32", int),
    "f16": ("float16", float),
    "f32": ("float32", float),
    "f64": ("float64", float),
}
_DIRECTIVE = re.compile(r"\s*(?:(enable|requires)\s+([\w\s,]+)|diagnostic\s*\([^()]*\)\s*);")
# These are there for every shader, but naga refuses a request for them.
_ALWAYS_ON = {
    "subgroups", "subgroup_id", "subgroup_uniformity", "linear_indexing", "swizzle_assignment",
    "uniform_buffer_standard_layout", "unrestricted_pointer_parameters",
}  # fmt: skip
_PUSH_CONSTANT = re.compile(r"(<\s*)push_constant(?=\s*[>,])")
_ELECT = "fn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }"


def compile_source(includer: Includer, options: Options) -> Shader:
    """Preprocess, choose the entry point and compile it with its default overrides."""
    preprocessor = preprocess(includer, options.defines)
    lines = preprocessor.output
    if MODULE_SYNTAX.search("\n".join(line.text for line in lines)):
        from scry._compiler.frontends.wgsl.imports.linker import link

        lines = link(includer, options, preprocessor)
    lines = _normalize(lines)
    overloads: tuple[str, ...] = ()
    if options.function:
        lines, overloads = _with_probe(lines, options.function[0], includer.file)
    if options.handlers:
        lines = _with_senders(lines, options, includer.file)
    text = "\n".join(line.text for line in lines)
    index = {file: at for at, file in enumerate(includer.sources)}
    shader = Shader(
        language="wgsl",
        file=includer.file,
        spirv=b"",
        entry=None,
        sources=includer.sources,
        wgsl=with_size(text, options.workgroup_size) if options.workgroup_size else text,
        lines=tuple((index[line.file], line.number) for line in lines),
    )
    module, text = parse(shader, {})
    stages = {name.replace(SUFFIX, ""): stage for name, stage in module.entry_points()}
    entries = tuple(name for name, stage in stages.items() if stage == "compute")
    if not entries:
        message = "there is no entry point: a compute shader needs a function marked @compute"
        if stages:
            message = detect.wrong_stage(" and ".join(dict.fromkeys(stages.values())))
        raise diagnostics.error([Fault(message, shader.file)], shader.sources)
    if options.any_entry:
        return dataclasses.replace(shader, entries=entries)
    entry = (
        entries[-1]
        if overloads or options.handlers
        else _choose(options.entry, entries, shader.file)
    )
    shader = dataclasses.replace(shader, entry=entry, entries=overloads or entries)
    try:
        return _generate(shader, module, text, {})
    except CompileError:
        # A default such as `override size = 0` may be there to be replaced. Whoever makes a kernel
        # sees in `applied` that the defaults were left out, and compiles again.
        if unknown := {name.replace(SUFFIX, ""): math.nan for name in module.overrides()}:
            with suppress(CompileError):
                return dataclasses.replace(specialize(shader, unknown), applied=unknown)
        raise


def _with_probe(lines: list[Line], name: str, file: str) -> tuple[list[Line], tuple[str, ...]]:
    from scry._compiler.frontends import probes

    code = "\n".join(line.text for line in lines)
    for found in probes.overloads(code, name, "wgsl", file)[:1]:
        place = next((line for line in lines if f"fn {found.name}" in line.text), lines[-1])
        return [*lines, place._replace(text=probes.write(found, "wgsl", code))], (found.text,)
    return lines, ()


def _with_senders(lines: list[Line], options: Options, file: str) -> list[Line]:
    from scry._compiler.frontends import probes

    code, (size, _, _) = "\n".join(line.text for line in lines), options.workgroup_size or (1, 1, 1)
    senders, probe = probes.for_actors(code, options.handlers, "wgsl", file, size)
    return [*lines, lines[-1]._replace(text=" ".join([*senders.values(), probe]))]


def specialize(shader: Shader, values: dict[str, float]) -> Shader:
    """Compile again with `values` for the overrides."""
    return _generate(shader, *parse(shader, values), values)


def parse(shader: Shader, values: Mapping[str, float]) -> tuple[native.WgslModule, str]:
    """The valid module, with `values` for the overrides, and the text that naga was given."""
    try:
        return parse_text(shader.wgsl or "", {_in_text(shader, k): v for k, v in values.items()})
    except ParseError as failure:
        complaints = [recovery.complaint_of(failure)]
        if not values:
            complaints = recovery.all_complaints(shader.wgsl or "", *complaints)
        raise messages.error(shader, complaints) from None


def _in_text(shader: Shader, name: str) -> str:
    """What the linker has called an entry point or an override."""
    renamed = re.search(rf"\b(?:fn|override)\s+{re.escape(name)}{SUFFIX}\b", shader.wgsl or "")
    return name + SUFFIX * bool(renamed)


def _generate(
    shader: Shader, module: native.WgslModule, text: str, values: dict[str, float]
) -> Shader:
    given = {_in_text(shader, name): value for name, value in values.items()}
    request = _in_text(shader, shader.entry or ""), given, list(shader.sources), list(shader.lines)
    try:
        spirv, found = module.to_spirv(*request)
    except native.Error as failure:
        message, offset = failure.args
        if offset is None:
            offset = blame.locate(message, text, lambda t: native.parse_wgsl(t).to_spirv(*request))
        if values:
            message += f" (with {', '.join(f'{k} = {v:.10g}' for k, v in values.items())})"
        raise messages.error(shader, [messages.Complaint.at(message, offset, text)]) from None
    overrides = []
    for name, number, wgsl_type, value, required in found:
        dtype, convert = _TYPES[wgsl_type]
        typed = None if value is None else convert(value)
        overrides.append(Override(name.replace(SUFFIX, ""), number, dtype, typed, required))
    mended = mend_subgroup_barriers(apply_wgsl_rules(spill_once(Module.parse(spirv))))
    mended = restore_names(mended) if SUFFIX in text else mended
    spirv = mended.to_bytes()
    if fault := output_fault(mended, spirv, shader.file, shader.sources):
        raise diagnostics.error([fault], shader.sources)
    return dataclasses.replace(shader, spirv=spirv, overrides=tuple(overrides))


def _choose(entry: str | None, entries: tuple[str, ...], file: str) -> str:
    wanted = entry or (entries[0] if len(entries) == 1 else "main")
    if wanted in entries:
        return wanted
    problem = f"no compute entry point '{entry}'" if entry else "several entry points"
    raise ArgumentError(f"{file} has {problem}. Pass entry= with one of: {', '.join(entries)}.")


def _normalize(lines: list[Line]) -> list[Line]:
    """Rewrite the spellings found in the wild into the one that naga takes."""
    directives, body = [], []
    for line in lines:
        text = _PUSH_CONSTANT.sub(r"\1immediate", line.text)
        # Directives must come first, though an include may bring one in anywhere.
        position = 0
        while found := _DIRECTIVE.match(text, position):
            position = found.end()
            if found[1] is None:
                directives.append(line._replace(text=found[0]))
            elif names := [n for n in re.findall(r"\w+", found[2]) if n not in _ALWAYS_ON]:
                directives.append(line._replace(text=f"{found[1]} {', '.join(names)};"))
        if text[position:].strip():
            body.append(line._replace(text=text[position:]))
    # naga lacks this one built-in.
    uses = [line for line in body if re.search(r"\bsubgroupElect\b", line.text)]
    if uses and not any(re.search(r"\bfn\s+subgroupElect\b", line.text) for line in uses):
        body.insert(0, uses[0]._replace(text=_ELECT))
    printing = [line for line in body if re.search(r"\bdebugPrintf\s*\(\s*(\"|$)", line.text)]
    directives += [line._replace(text="enable wgpu_debug_printf;") for line in printing[:1]]
    return directives + body
