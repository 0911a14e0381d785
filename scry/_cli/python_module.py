"""The text of the typed module that `--python` writes.

A name from a shader or a file reaches it only through `_Names`, or quoted by `ascii`.
"""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

# What the module's own code refers to, which no kernel or struct may hide.
_GLOBALS = ("annotations", "library", "np", "npt", "object", "pathlib", "scry", "str", "typing")
_LOCALS = ("invocations", "library")
_HEADER = '''\
"""Typed functions for the kernels of a bundle. `scry build` writes this file: don't edit it."""

# fmt: off
# ruff: noqa
from __future__ import annotations

import pathlib
import typing

import numpy as np
import numpy.typing as npt

import scry

library: scry.Library = scry.load(pathlib.Path(__file__).parent.resolve() / {bundle})
'''


class _Names:
    """Hands out distinct identifiers, each as near to the wanted name as is safe."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)

    def take(self, wanted: str) -> str:
        letters = unicodedata.normalize("NFKD", wanted)
        name = "".join(c for c in letters if not unicodedata.combining(c))
        # Python gives names that start with two underscores meanings of its own.
        name = re.sub(r"\A_+", "_", re.sub(r"\W", "_", name, flags=re.ASCII))
        name = f"_{name}" if not name or name[0].isdigit() else name
        while keyword.iskeyword(name) or name in self._taken:
            name = "_0" if name == "_" else f"{name}_"
        self._taken.add(name)
        return name

    def take_all(self, wanted: list[str]) -> list[str]:
        """Names that are safe as they stand go first, so that none is lost to a mended one."""
        order = sorted(range(len(wanted)), key=lambda at: not wanted[at].isidentifier())
        taken = {at: self.take(wanted[at]) for at in order}
        return [taken[at] for at in range(len(wanted))]


def render(signatures: Mapping[str, Mapping[str, Any]], bundle: str) -> str:
    names = _Names(_GLOBALS)
    kernels = sorted(signatures)
    functions = [
        _function(identifier, kernel, signatures[kernel])
        for identifier, kernel in zip(names.take_all(kernels), kernels, strict=True)
    ]
    dtypes = _dtypes(names, {kernel: signatures[kernel]["structs"] for kernel in kernels})
    return "\n\n".join([_HEADER.format(bundle=ascii(bundle)), *dtypes, *functions])


def _dtypes(names: _Names, structs: Mapping[str, Iterable[tuple[str, str]]]) -> list[str]:
    """Where kernels disagree on a struct's layout, each has its own: `kernel_Struct`."""
    layouts: dict[str, dict[str, list[str]]] = {}
    for kernel, pairs in structs.items():
        for struct, code in pairs:
            layouts.setdefault(struct, {}).setdefault(code, []).append(kernel)
    texts = []
    for struct, codes in layouts.items():
        for code, users in codes.items():
            wanted = [f"{user}_{struct}" for user in users] if len(codes) > 1 else [struct]
            first, *others = map(names.take, dict.fromkeys(wanted))
            text = f"{first}: np.dtype[np.void] = np.dtype(\n    {code}\n)\n"
            texts.append(text + "".join(f"{other} = {first}\n" for other in others))
    return texts


def _function(identifier: str, kernel: str, signature: Mapping[str, Any]) -> str:
    blocks = signature["blocks"]
    buffers = [block for block in blocks if "members" not in block]
    members = [member for block in blocks for member in block.get("members", ())]
    items = [*buffers, *members]
    taken = _Names(_LOCALS).take_all([item["name"] for item in items])
    local = {id(item): name for item, name in zip(items, taken, strict=True)}

    def parameter(item: Mapping[str, Any], *, may_omit: bool = True) -> str:
        optional = "" if item["used"] else " | None = None" if may_omit else " | None"
        return f"{local[id(item)]}: {item['annotation']}{optional}"

    def whole(block: Mapping[str, Any]) -> str:
        if "members" not in block:
            return local[id(block)]
        pairs = (f"{member['name']!a}: {local[id(member)]}" for member in block["members"])
        return f"{{{', '.join(pairs)}}}"

    parameters = ["invocations: typing.SupportsIndex | typing.Sequence[typing.SupportsIndex]", "/"]
    for at, buffer in enumerate(buffers):
        parameters.append(parameter(buffer, may_omit=not any(b["used"] for b in buffers[at:])))
    parameters += ["*", *map(parameter, members)] * bool(members)

    # Keywords are the fast path, but only a mapping can carry a name that is ambiguous or unsafe.
    uses = Counter([*signature["block_names"], *(member["name"] for member in members)])
    if all(uses[m["name"]] == 1 and local[id(m)] == m["name"] for m in members):
        arguments = [local[id(buffer)] for buffer in buffers]
        arguments += [f"{member['name']}={member['name']}" for member in members]
    else:
        arguments = [whole(block) for block in blocks]
    size = " x ".join(str(int(length)) for length in signature["workgroup_size"])
    return (
        f"def {identifier}(\n"
        + "".join(f"    {text},\n" for text in parameters)
        + ") -> None:\n"
        + f'    """Run at least this many invocations, in workgroups of {size}."""\n'
        + f"    library[{kernel!a}].dispatch({', '.join(['invocations', *arguments])})\n"
    )
