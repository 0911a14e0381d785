"""Array constructors that are longer than naga takes.

Such a table becomes a private variable, and a constant with its values in shorter rows, which
`native/src/wgsl/tables.rs` joins.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.names import Names
from scry._compiler.frontends.wgsl.probe import Probe
from scry._compiler.frontends.wgsl.questions import question
from scry._compiler.frontends.wgsl.values import NoValueError

_LONGEST = 2047


def split_tables(tokens: Tokens, names: Names, probe: Probe, types: Mapping[int, str]) -> None:
    """`types` has the answers to the questions so far, by token."""
    owners = {each.initializer: each for each in names.declarations if each.initializer}
    for at, opener in _constructors(tokens, names):
        call, items = range(at, tokens.partner[opener] + 1), list(tokens.items(opener))
        if len(items) <= _LONGEST:
            continue
        with suppress(NoValueError):
            if any(each.local or each.kind == "override" for each in probe.needs(call)):
                continue
            owner = owners.get(call)
            named = owner and not owner.local
            whole = tokens.flat(owner.type if owner and owner.type else range(at, opener)).strip()
            element = types.get(at)
            values = [tokens.flat(item) for item in items]
            rows = _rows(values, f"array<{element}, {_LONGEST}>" if element else "array")
            if element is None:
                sample = f"{rows}[0][0]" if whole == "array" else f"{whole}()[0]"
                tokens.replace(call, f"{question(at)}({sample})")
                continue
            name = tokens.words[owner.name] if owner and named else f"scry_table_{at}"
            type_ = f"array<{element}, {len(values)}>"
            text = f"var<private> {name}: {type_}; const scry_parts_{name} = {rows};"
            if whole != "array":  # So that naga checks the length.
                text += f" fn scry_check_{name}() -> {whole} {{ return {name}; }}"
            if owner and named:
                tokens.replace(owner.span, text)
            else:
                tokens.replace(call, name)
                tokens.declare(text)
                if owner and owner.kind == "const":
                    tokens.output[owner.span.start] = "let"


def _constructors(tokens: Tokens, names: Names) -> Iterator[tuple[int, int]]:
    """The name and the opening bracket of each that is long enough to look at."""
    aliases = [at for at, used in names.uses.items() if used.kind == "alias"]
    for at in tokens.find("array") + aliases:
        opener = tokens.after_template(at)
        if tokens.words[opener] == "(" and tokens.partner[opener] - opener > 2 * _LONGEST:
            yield at, opener


def _rows(values: list[str], constructor: str) -> str:
    padded = values + values[-1:] * (-len(values) % _LONGEST)
    rows = (",".join(padded[at : at + _LONGEST]) for at in range(0, len(padded), _LONGEST))
    return f"array({', '.join(f'{constructor}({row})' for row in rows)})"
