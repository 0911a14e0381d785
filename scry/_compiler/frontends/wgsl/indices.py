"""The built-in values `global_invocation_index` and `workgroup_index`, which naga lacks.

An entry point that takes one becomes a plain function, and a new entry point calls it.
"""

from __future__ import annotations

from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.names import Declaration, Names

# For each, the id that it flattens, and whether the grid of that id counts invocations.
_INDICES = {
    "global_invocation_index": ("global_invocation_id", True),
    "workgroup_index": ("workgroup_id", False),
}


def supply_indices(tokens: Tokens, names: Names) -> None:
    marked = [at - 3 for at in tokens.find(*_INDICES) if tokens.words[at - 2] == "builtin"]
    if not marked:
        return
    previous = 0
    for declared in (each for each in names.declarations if not each.local):
        attributes = range(previous, declared.span.start)
        if declared.kind == "fn" and (size := tokens.attribute(attributes, "workgroup_size")):
            _Entry(tokens, names, size).wrap(declared)
        previous = declared.span.stop
    for at in marked:
        tokens.replace(range(at, tokens.partner[at + 2] + 1), "")


class _Entry:
    def __init__(self, tokens: Tokens, names: Names, size: range) -> None:
        self._tokens, self._names = tokens, names
        self._size = [tokens.flat(item) for item in tokens.items(size.start + 2)] + ["1"]
        self._inputs: dict[str, str] = {}  # The type of each built-in value that is taken.

    def wrap(self, function: Declaration) -> None:
        tokens, opener = self._tokens, function.name + 1
        parameters = list(tokens.items(opener)) if tokens.words[opener] == "(" else []
        arguments = ", ".join(map(self._argument, parameters))
        if "scry_grid" not in arguments:
            return
        for parameter in parameters:
            if attribute := tokens.attribute(parameter, "builtin"):
                tokens.replace(attribute, "")
        name = tokens.words[function.name]
        inputs = (f"@builtin({each}) scry_{each}: {type_}" for each, type_ in self._inputs.items())
        tokens.output[function.name] = (
            f"{name}({', '.join(inputs)}) {{ let scry_grid = scry_num_workgroups; "
            f"scry_body_{name}({arguments}); }} fn scry_body_{name}"
        )

    def _argument(self, item: range, nested: bool = False) -> str:
        """The value for a parameter, or for a member of one."""
        tokens = self._tokens
        type_ = range(tokens.next(item.start, ":") + 1, item.stop)
        attribute = tokens.attribute(item, "builtin")
        if attribute is None:
            struct = self._names.uses.get(type_.start)
            if (
                nested
                or not struct
                or struct.kind != "struct"
                or tokens.words[struct.name + 1] != "{"
            ):
                return ""  # Not valid, as naga will say.
            members = (self._argument(each, True) for each in tokens.items(struct.name + 1))
            return f"{tokens.flat(type_)}({', '.join(members)})"
        name = tokens.words[attribute.start + 3]
        if name not in _INDICES:
            self._inputs[name] = tokens.flat(type_)
            return f"scry_{name}"
        position, scaled = _INDICES[name]
        self._inputs |= {position: "vec3<u32>", "num_workgroups": "vec3<u32>"}
        x, y = (f"scry_grid[{axis}]" + f" * u32({self._size[axis]})" * scaled for axis in range(2))
        return f"scry_{position}.x + {x} * (scry_{position}.y + {y} * scry_{position}.z)"
