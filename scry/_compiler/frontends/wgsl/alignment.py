"""A struct is as aligned as its most aligned member. naga forgets `@align` when it nests one."""

from __future__ import annotations

from contextlib import suppress

from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.names import Names
from scry._compiler.frontends.wgsl.probe import Probe
from scry._compiler.frontends.wgsl.values import NoValueError


def align_members(module: native.WgslModule, tokens: Tokens, names: Names, probe: Probe) -> bool:
    """Give `@align` to each member that naga would align too little. Whether there was any."""
    alignments: dict[str | None, int] = {}
    changed = False
    for name, members in module.structs():
        if name not in names.globals:  # One that naga made.
            continue
        alignments[name] = 1
        items = tokens.items(names.globals[name].name + 1)
        for item, (assumed, inner) in zip(items, members, strict=True):
            alignment = max(assumed, alignments.get(inner, 1))
            if given := tokens.attribute(item, "align"):
                with suppress(NoValueError):
                    alignment = int(probe.value(next(tokens.items(given.start + 2))).numbers)
            elif alignment > assumed:
                tokens.wrap(item, f"@align({alignment}) ", "")
                changed = True
            alignments[name] = max(alignments[name], alignment)
    return changed
