"""WGSL to SPIR-V through naga."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable

from scry.compiler import detect, diagnostics
from scry.compiler.diagnostics import Fault
from scry.compiler.files import Includer
from scry.compiler.options import Options
from scry.compiler.preprocessor import Line, preprocess
from scry.compiler.shader import Override, Shader
from scry.compiler.toolchain import native
from scry.errors import ArgumentError, CompileError
from scry.spirv.module import Module
from scry.spirv.wgsl_rules import apply_wgsl_rules

_TYPES: dict[str, tuple[str, type[bool | int | float]]] = {
    "bool": ("bool", bool),
    "i32": ("int32", int),
    "u32": ("uint32", int),
    "f16": ("float16", float),
    "f32": ("float32", float),
    "f64": ("float64", float),
}
_DIRECTIVE = re.compile(r"\s*(?:(enable|requires)\s+([\w\s,]+)|diagnostic\s*\([^()]*\)\s*);")
# naga has these, but refuses a request for them.
_ALWAYS_ON = {"subgroups", "subgroup_id", "immediate_address_space"}
_PUSH_CONSTANT = re.compile(r"(<\s*)push_constant(?=\s*[>,])")
_ELECT = "fn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }"

# naga's validator speaks of its own data structures. In order, these turn that into WGSL's terms.
_KINDS = {"Float": "f", "Sint": "i", "Uint": "u"}
_SIZES = {"Bi": "2", "Tri": "3", "Quad": "4"}
_REWORDINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"(Entry point \S+ at \w+|Function \[\d+\] '\w*'|Expression \[\d+\]) is invalid: ", ""),
    (r"Scalar \{ kind: Bool, width: 1 \}", "bool"),
    (r"Scalar \{ kind: (Float|.int), width: (\d) \}", lambda m: f"{_KINDS[m[1]]}{int(m[2]) * 8}"),
    (r"Scalar\((\w+)\)", r"\1"),
    (r"Vector \{ size: (\w+), scalar: (\w+) \}", lambda m: f"vec{_SIZES[m[1]]}<{m[2]}>"),
    (
        r"Matrix \{ columns: (\w+), rows: (\w+), scalar: (\w+) \}",
        lambda m: f"mat{_SIZES[m[1]]}x{_SIZES[m[2]]}<{m[3]}>",
    ),
    (r"\[\d+\] \(of type ([\w<>]+)\)", r"\1"),
    (r"The `return` expression None does not match.*", "this function must return a value"),
    (r"Some\((\[\d+\])\)", r"\1"),
    (r" \[\d+\]", ""),
    (r"The pointer doesn't relate to a valid destination for a store", "this is read-only"),
    (r"internal WGSL front end error.*recursion limit.*", "the code is nested too deeply"),
    (r"; unknown identifier$", ""),
)


def compile_source(includer: Includer, options: Options) -> Shader:
    """Preprocess, choose the entry point and compile it with its default overrides."""
    lines = _normalize(preprocess(includer, options.defines))
    index = {file: at for at, file in enumerate(includer.sources)}
    shader = Shader(
        language="wgsl",
        file=includer.file,
        spirv=b"",
        entry=None,
        sources=includer.sources,
        wgsl="\n".join(line.text for line in lines),
        lines=tuple((index[line.file], line.number) for line in lines),
    )
    module = parse(shader)
    stages = dict(module.entry_points())
    entries = tuple(name for name, stage in stages.items() if stage == "compute")
    if not entries:
        message = "there is no entry point: a compute shader needs a function marked @compute"
        if stages:
            message = detect.wrong_stage(" and ".join(dict.fromkeys(stages.values())))
        raise diagnostics.error([Fault(message, shader.file)], shader.sources)
    if options.any_entry:
        return dataclasses.replace(shader, entries=entries)
    entry = _choose(options.entry, entries, shader.file)
    return _generate(dataclasses.replace(shader, entry=entry, entries=entries), module, {})


def specialize(shader: Shader, values: dict[str, float]) -> Shader:
    """Compile again with `values` for the overrides."""
    return _generate(shader, parse(shader), values)


def parse(shader: Shader) -> native.WgslModule:
    """Parse and validate a shader's WGSL."""
    try:
        return native.parse_wgsl(shader.wgsl or "")
    except native.Error as failure:
        raise _error(shader, *failure.args) from None


def _generate(shader: Shader, module: native.WgslModule, values: dict[str, float]) -> Shader:
    try:
        spirv, found = module.to_spirv(
            shader.entry or "", values, list(shader.sources), list(shader.lines)
        )
    except native.Error as failure:
        message, offset = failure.args
        if values:
            message += f" (with {', '.join(f'{k} = {v:.10g}' for k, v in values.items())})"
        raise _error(shader, message, offset) from None
    overrides = []
    for name, number, wgsl_type, value, required in found:
        dtype, convert = _TYPES[wgsl_type]
        typed = None if value is None else convert(value)
        overrides.append(Override(name, number, dtype, typed, required))
    spirv = apply_wgsl_rules(Module.parse(spirv)).to_bytes()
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
    return directives + body


def _error(shader: Shader, message: str, offset: int | None) -> CompileError:
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    if offset is None or not shader.lines:
        return diagnostics.error([Fault(message, shader.file)], shader.sources)
    data = (shader.wgsl or "").encode()
    before, after = data[:offset].decode(errors="ignore"), data[offset:].decode(errors="ignore")
    file, line = shader.lines[before.count("\n")]
    token = found[0] if (found := re.match(r"\w+|\S", after)) else ""
    earlier = diagnostics.token_pattern(token).findall(before.rpartition("\n")[2])
    fault = Fault(message, list(shader.sources)[file], line, token, len(earlier))
    return diagnostics.error([fault], shader.sources)
