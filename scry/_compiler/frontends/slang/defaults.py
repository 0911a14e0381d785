"""The initializers of uniforms, which the compiler ignores, as their defaults.

A second entry point stores each number of each initializer, and the optimizer works them out.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator

from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op, StorageClass
from scry._compiler.spirv.notes import with_defaults
from scry._compiler.spirv.types import (
    Array,
    Matrix,
    Scalar,
    Struct,
    Type,
    TypeReader,
    Vector,
    extent,
)

ENTRY = "scry_defaults"
_MAX_NUMBERS = 4096
_FORMATS = {"f2": "e", "f4": "f", "f8": "d", "2": "H", "4": "I", "8": "Q"}
_DECLARATION = re.compile(r"(?:\w+ )*?(\w+(?: <[^=]*>)?) (\w+ (?:\[[^=]*\] )?[:=,].*)")
_DECLARATOR = re.compile(r"(\w+) ((?:\[[^=]*\] )?)(?::[^=]*)?= (.*)")


def add_defaults(module: Module, code: str, evaluate: Callable[[str], Module]) -> Module:
    """`code` is preprocessed, and `evaluate` optimizes `ENTRY` with some more declarations."""
    initializers = dict(_initializers(code))
    numbers: list[tuple[str, str, int, int, Scalar]] = []
    declarations, stores = list[str](), list[str]()
    for block in _uniform_blocks(module) if initializers else ():
        for member in block.members:
            if member.name in initializers and extent(member.type) <= 4 * _MAX_NUMBERS:
                name = f"scry_default{len(declarations)}"
                declarations.append(initializers[member.name].replace("@", name, 1))
                for path, offset, scalar in _numbers(member.type):
                    stores.append(f"scry_values[{len(stores)}] = (double){name}{path};")
                    numbers.append((block.name, member.name, extent(member.type), offset, scalar))
    if not numbers:
        return module
    text = f"{' '.join(declarations)} RWStructuredBuffer<double> scry_values;"
    values = _stored(
        evaluate(f"{text} [numthreads(1, 1, 1)] void {ENTRY}() {{ {' '.join(stores)} }}")
    )
    unknown = {number[:2] for at, number in enumerate(numbers) if at not in values}
    found: dict[str, dict[str, bytearray]] = {}
    for at, (owner, name, size, offset, scalar) in enumerate(numbers):
        if (owner, name) not in unknown:
            data = found.setdefault(owner, {}).setdefault(name, bytearray(size))
            form = _FORMATS.get(f"{scalar.kind}{scalar.size}") or _FORMATS.get(
                str(scalar.size), "B"
            )
            value = values[at] if scalar.kind == "f" else int(values[at]) % 256**scalar.size
            struct.pack_into(f"<{form}", data, offset, value)
    for owner, members in found.items():
        module = with_defaults(module, owner, {name: bytes(data) for name, data in members.items()})
    return module


def _uniform_blocks(module: Module) -> Iterator[Struct]:
    """Those whose members the source names as globals: each `cbuffer`, and the loose uniforms."""
    for variable in module.find(Op.Variable):
        pointee = module.defs[module.defs[variable.type].args[1]]
        if variable.args[0] == StorageClass.Uniform and pointee.op == Op.TypeStruct:
            block = TypeReader(module).struct(pointee.id)
            if block.name.lower() == module.names.get(variable.id, "").lower():
                yield block


def _initializers(code: str) -> Iterator[tuple[str, str]]:
    """Each global's name, and a constant called `@` that has its type and initializer."""
    for statement in _split(re.sub(r"\bcbuffer \w+ [^{;]*\{", ";", code), ";"):
        found = _DECLARATION.fullmatch(statement) if " = " in statement else None
        if found and "static" not in statement[: found.start(2)].split():
            for declarator in filter(None, map(_DECLARATOR.fullmatch, _split(found[2], ","))):
                name, lengths, value = declarator.groups()
                yield name, f"static const {found[1]} @ {lengths}= {value};"


def _split(code: str, separator: str) -> Iterator[str]:
    """At each separator outside brackets, and after the body of a function or a struct."""
    depth, words = 0, list[str]()
    for word in (*code.split(), separator):
        if depth == 0 and word in (separator, "}"):
            yield " ".join(words)
            words = []
            continue
        depth += (word in ("(", "{")) - (word in (")", "}"))
        words.append(word)
        if depth == 0 and word == "}" and "=" not in words[: words.index("{")][-1:]:
            words = []


def _numbers(type_: Type, path: str = "", offset: int = 0) -> Iterator[tuple[str, int, Scalar]]:
    match type_:
        case Scalar():
            yield path, offset, type_
        case Vector(scalar, count):
            yield from ((f"{path}[{i}]", offset + i * scalar.size, scalar) for i in range(count))
        case Matrix(scalar, columns, rows, stride, row_major):  # SPIR-V's columns are HLSL's rows.
            outer, inner = (scalar.size, stride) if row_major else (stride, scalar.size)
            for i in range(columns):
                for j in range(rows):
                    yield f"{path}[{i}][{j}]", offset + i * outer + j * inner, scalar
        case Array(element, length, stride):
            for i in range(length or 0):
                yield from _numbers(element, f"{path}[{i}]", offset + i * stride)
        case Struct(_, members):
            for member in members:
                yield from _numbers(member.type, f"{path}.{member.name}", offset + member.offset)


def _stored(module: Module) -> dict[int, float]:
    values = {}
    for inst in module.instructions:
        if inst.op == Op.Store:
            pointer, value = (module.defs[each] for each in inst.args[:2])
            if value.op in (Op.FConvert, Op.ConvertSToF, Op.ConvertUToF):  # Left unfolded.
                value = module.defs[value.args[0]]
            into = pointer.op == Op.AccessChain and module.names.get(pointer.args[0])
            if into == "scry_values" and value.op in (Op.Constant, Op.ConstantNull):
                index = int(constant_value(module, pointer.args[-1]))
                values[index] = float(constant_value(module, value.id))
    return values
