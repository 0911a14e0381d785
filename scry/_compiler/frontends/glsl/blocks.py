"""How GLSL declares the layout of its blocks, which SPIR-V keeps only as offsets."""

from __future__ import annotations

import re

from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.offsets import RULES, Declared, variable_blocks, with_layouts

_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_STORAGE = re.compile(r"\b(buffer|uniform|shared)\b")
_PLACED = re.compile(r"\b(?:offset|align)\s*=", re.IGNORECASE)
# What stands before a `;` or a `{`, and in the second case up to the first `}`.
_STATEMENT = re.compile(r"(?<![^;{}])([^;{}]*+)(?:;|\{([^{}]*+)\})")


def note_layouts(module: Module, text: str) -> Module:
    """Record what preprocessed `text` says of each block that a constant can resize."""
    members = {
        module.names.get(block): {n for (of, _), n in module.member_names.items() if of == block}
        for block in variable_blocks(module)
    }
    if not members:
        return module
    defaults = {"buffer": "std430", "uniform": "std140", "shared": "std430"}
    blocks = {}
    for statement in _STATEMENT.finditer(_DIRECTIVE.sub("", text)):
        head, body = statement.groups()
        if not (storage := _STORAGE.search(head)):
            continue
        *qualifiers, last = re.findall(r"\w+", head)
        default = "std430" if "push_constant" in qualifiers else defaults[storage[1]]
        rule = next((word for word in map(str.lower, qualifiers[::-1]) if word in RULES), default)
        if body is None and last == storage[1]:
            defaults[last] = rule
        elif body is not None and last in members:
            placed = " ".join(each for each in body.split(";") if _PLACED.search(head + each))
            blocks[last] = Declared(rule, frozenset(re.findall(r"\w+", placed)) & members[last])
    return with_layouts(module, blocks)
