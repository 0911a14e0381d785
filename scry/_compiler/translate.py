"""A kernel as the text of another shading language, for use outside scry.

SPIRV-Cross and naga keep names, types and functions. What they refuse is tried again by way of the
IR, which has only flat arrays of numbers, and so no layout that a language could lack.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from scry._compiler import ir
from scry._compiler.codegen import opencl
from scry._compiler.codegen import wgsl as wgsl_writer
from scry._compiler.codegen.source import Source
from scry._compiler.codegen.spirv import round_trip
from scry._compiler.codegen.wgsl.interface import TextureAccess, combined_sampler_binding
from scry._compiler.frontends import wgsl
from scry._compiler.frontends.native import workers
from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.shader import Shader
from scry._compiler.spirv.editor import NAMES, Editor
from scry._compiler.spirv.formats import FORMATS, Format
from scry._compiler.spirv.module import Module, read_string, string_words
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.passes.for_naga import fit_for_naga
from scry._compiler.spirv.passes.rebind import rebind
from scry._compiler.spirv.passes.remainders import spell_out
from scry._compiler.spirv.passes.strip import strip_debug
from scry._compiler.spirv.reflect import Interface, Resource
from scry._compiler.spirv.types import RAW_BYTES, WRAPPER
from scry.errors import UnsupportedError

_WIDEST = {"f32": "rgba32float", "u32": "rgba32uint", "i32": "rgba32sint"}
_ATOMIC = {"f32": "r32float", "u32": "r32uint", "i32": "r32sint"}
_EXTENDED = (
    "void {name}(T{n} a, T{n} b, out T{n} high, out T{n} low) "
    "{{ high = T{n}(T64_t{n}(a) * T64_t{n}(b) >> 32); low = a * b; }}"
)
_WITH_CARRY = "uint{n} {name}(uint{n} a, uint{n} b, out uint{n} carry) {{ "
_HLSL_LACKS = {
    "uaddCarry": _WITH_CARRY + "carry = uint{n}(a + b < a); return a + b; }}",
    "usubBorrow": _WITH_CARRY + "carry = uint{n}(a < b); return a - b; }}",
    "umulExtended": _EXTENDED.replace("T", "uint"),
    "imulExtended": _EXTENDED.replace("T", "int"),
}
_PLACE = re.compile(r"@group\(0\) @binding\((\d+)\)( var(?:<[^>]*>)? )(\w+)")


def translate(shader: Shader, interface: Interface, program: Source, target: str) -> str:
    """`target` is "glsl", "hlsl", "msl", "wgsl" or "opencl". An `UnsupportedError` says why not."""
    if target == "opencl":
        try:
            return opencl.generate(program, opencl.Options())
        except UnsupportedError as error:
            raise UnsupportedError(f"this shader can't be written in OpenCL C: {error}.") from None
    try:
        if target != "wgsl":
            return _cross(interface.module, interface, target)
        if shader.wgsl is None:
            return native.translate_spirv(
                fit_for_naga(_legible(program.module)).to_bytes(), interface.entry
            )
        values = {o.name: float(o.value) for o in shader.overrides if o.value is not None}
        return wgsl.parse(shader, values)[0].translate(interface.entry, values)
    except (native.Error, UnsupportedError) as error:
        reasons = [error.args[0]]
    try:
        if target == "wgsl":
            return _flat_wgsl(interface, program)
        return _cross(_flat_module(interface, program), interface, target)
    except UnsupportedError as error:
        reasons.append(error.args[0])
    listed = "; and once simplified, ".join(dict.fromkeys(each.rstrip(".") for each in reasons))
    raise UnsupportedError(f"this shader can't be written in {target.upper()}: {listed}.")


def _cross(module: Module, interface: Interface, target: str) -> str:
    if target != "glsl":  # Their `%` takes its sign from the dividend.
        module = spell_out(module, {inst.id for inst in module.instructions if inst.op == Op.SMod})
    places, spare = [], max((each.set + 1 for each in interface.resources if each.used), default=0)
    if target == "msl":
        slots = [0, 0, 0]
        for each in filter(lambda resource: resource.used, interface.resources):
            count = each.count or 1
            places.append((each.set, each.binding, count, *slots))
            takes = not each.kind.opaque, each.kind.has_image, each.kind.has_sampler
            slots = [slot + count * taken for slot, taken in zip(slots, takes, strict=True)]
        spare = slots[0]
    entry = "main_" if (target, interface.entry) == ("msl", "main") else interface.entry
    code = _legible(module).with_entry_name(entry).to_bytes()
    try:
        text: str = workers.call("cross_compile", code, target, places, spare)
    except workers.RefusedError as refusal:
        raise UnsupportedError(refusal.args[0]) from None
    except workers.CrashError:
        raise UnsupportedError("SPIRV-Cross crashed on it") from None
    return _completed_hlsl(text) if target == "hlsl" else text


def _completed_hlsl(text: str) -> str:
    """SPIRV-Cross writes some of GLSL into HLSL without a word."""
    if "???" in text:
        raise UnsupportedError("HLSL has no 8-bit integers")
    helpers = (
        code.format(name=name, n=count)
        for name, code in _HLSL_LACKS.items()
        if f"{name}(" in text
        for count in ("", 2, 3, 4)
    )
    return "\n".join([*helpers, text])


def _legible(module: Module) -> Module:
    """With no debug information but names, and those as identifiers."""
    stripped, names = strip_debug(module), []
    for inst in module.find(*NAMES):
        start = 1 + (inst.op == Op.MemberName)
        name = read_string(inst.args, start)[0].removesuffix(RAW_BYTES).replace(WRAPPER, "Wrapper")
        if inst.args[0] in stripped.defs:
            words = string_words(name.replace(".", "_"))
            names.append(inst._replace(args=(*inst.args[:start], *words)))
    body = stripped.instructions[len(stripped.preamble) :]
    return Editor(stripped).finish((*stripped.preamble, *names), body)


def _resources(interface: Interface, program: Source) -> list[Resource]:
    """That of each slot."""
    if any(each.is_array and each.used for each in interface.resources):
        raise UnsupportedError("it has an array of resources")
    found = {(each.set, each.binding): each for each in interface.resources}
    return [found[slot.set, slot.binding] for slot in program.slots]


def _flat_module(interface: Interface, program: Source) -> Module:
    places = {(0, at): (r.set, r.binding) for at, r in enumerate(_resources(interface, program))}
    return rebind(round_trip(program, robust=False), places)


def _flat_wgsl(interface: Interface, program: Source) -> str:
    resources = _resources(interface, program)
    if program.has_references:
        raise UnsupportedError("WGSL has no buffer references")
    options = wgsl_writer.Options(
        push_size=program.push_size,
        uniform=frozenset(at for at, each in enumerate(resources) if each.kind.by_value),
        writable=frozenset(at for at, each in enumerate(resources) if each.writable),
        slots=len(resources),
        storage_textures=dict(_storage_textures(resources)),
    )
    function = ir.lower(program.module, program.slots, whole_blocks=True, passes=wgsl_writer.PASSES)
    written = wgsl_writer.generate(function, options)
    if written.fenced:
        raise UnsupportedError("WGSL has no memory barrier that stands apart from a barrier()")
    # WGSL has no combined images, so their samplers follow the last binding of their set.
    places = {at: (each.set, each.binding, each.name) for at, each in enumerate(resources)}
    for at, each in enumerate(resources):
        if each.kind.has_image and each.kind.has_sampler:
            taken = [(r.set, r.binding) for r in interface.resources] + [
                p[:2] for p in places.values()
            ]
            free = 1 + max(binding for set_, binding in taken if set_ == each.set)
            places[combined_sampler_binding(len(resources), at)] = (
                each.set,
                free,
                f"{each.name}_sampler",
            )
    text = written.text
    for number, _, old in _PLACE.findall(text):
        new = re.sub(r"\W", "_", places[int(number)][2])
        with contextlib.suppress(native.Error):  # Such as a word that WGSL reserves.
            native.parse_wgsl(f"const {new} = 0;")
            text = text if re.search(rf"\b{new}\b", text) else re.sub(rf"\b{old}\b", new, text)
    return _PLACE.sub(
        lambda found: (
            "@group({}) @binding({})".format(*places[int(found[1])]) + found[2] + found[3]
        ),
        text,
    )


def _storage_textures(
    resources: list[Resource],
) -> Iterator[tuple[int, tuple[Format, TextureAccess]]]:
    for at, each in enumerate(resources):
        if each.kind.name == "storage_image" and (image := each.blocks[0].image):
            fallback = FORMATS[(_ATOMIC if image.atomic else _WIDEST)[image.sample_type]]
            access: TextureAccess = (
                "read" if not each.stores else "read_write" if each.loads else "write"
            )
            yield at, (image.format or fallback, access)
