"""Which argument of a call goes where.

That depends only on how many positionals there are and which keywords, so it is worked out once
for each such shape of call, as a `Plan` that indexes the values: positionals, then keywords.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scry._compiler.spirv.reflect import Block, Interface, Resource
from scry._compiler.spirv.types import LOOSE_UNIFORMS, extent
from scry._runtime.data import typecheck
from scry._runtime.data.convert import as_array
from scry._runtime.data.packing import Form, Packer
from scry.errors import ArgumentError

Values = tuple[Any, ...]
_PUSH = -1  # In place of a resource's index.


@dataclass(frozen=True)
class Members:
    """A block that is given member by member, at these indexes."""

    packer: Packer
    form: Form
    indexes: tuple[int, ...]

    def pack(self, values: Values) -> bytes:
        return self.packer.members(self.form, [values[index] for index in self.indexes])


@dataclass(frozen=True)
class Whole:
    """A binding or a block that is one value. A storage binding has nothing to `convert` it."""

    index: int
    convert: Callable[[Any], bytes] | None

    def pack(self, values: Values) -> bytes:
        return self.convert(values[self.index]) if self.convert else b""


Source = Members | Whole


class Plan:
    """One shape of call: the source of each resource that is given, and of the push constants."""

    __slots__ = ("count", "push", "sources", "used")

    def __init__(
        self, count: int, sources: Sequence[tuple[Resource, Source]], push: Source | None
    ) -> None:
        self.count = count
        """Of its values."""
        self.sources = tuple(sources)
        self.used = tuple((at, r) for at, (r, _) in enumerate(sources) if r.used)
        """The resources that the entry uses, each with its place in `sources`."""
        self.push = push


class Signature:
    """The names by which a kernel takes its arguments.

    A hand-written kernel also takes them all by position, in the `order` of its own parameters.
    """

    def __init__(self, kernel: str, interface: Interface, order: Sequence[str] = ()) -> None:
        self._kernel = kernel
        self._order = order
        self._resources = interface.resources
        self._push_used = interface.push_size > 0
        self._blocks: dict[int, Block] = {
            index: _uniform_block(resource)
            for index, resource in enumerate(self._resources)
            if resource.kind.by_value
        }
        if interface.push:
            self._blocks[_PUSH] = interface.push
        self._packers = {
            index: Packer(block, kernel, self._describe(index), uniform=index != _PUSH)
            for index, block in self._blocks.items()
        }

    def plan(self, positionals: int, keywords: Sequence[str]) -> Plan:
        rest = [name for name in self._order if name not in keywords]
        if positionals == len(rest):
            positionals, keywords = 0, [*rest, *keywords]
        whole, members = self._place_keywords(positionals, keywords)
        open_ = [i for i in range(len(self._resources)) if i not in whole and i not in members]
        if _PUSH in self._blocks and _PUSH not in whole and _PUSH not in members:
            open_.append(_PUSH)
        if positionals > len(open_):
            listed = ", ".join(map(self._describe, open_))
            raise ArgumentError(
                f"{self._kernel}: too many positional arguments: {positionals} after the grid, "
                f"where the keywords leave room for {len(open_)}{': ' * bool(listed)}{listed}."
            )
        whole.update(zip(open_, range(positionals), strict=False))

        sources: list[tuple[Resource, Source]] = []
        for index, resource in enumerate(self._resources):
            if index in whole:
                convert = None
                if resource.kind.by_value:
                    convert = partial(_whole_uniform, self._kernel, resource, self._packers[index])
                sources.append((resource, Whole(whole[index], convert)))
            elif index in members or (resource.used and self._has_defaults(index)):
                sources.append((resource, self._members(index, members)))
            elif resource.used:
                raise self._missing(index)
        count = positionals + len(keywords)
        if _PUSH in whole:
            return Plan(count, sources, Whole(whole[_PUSH], self._whole_push))
        return Plan(
            count, sources, self._members(_PUSH, members) if _PUSH in self._blocks else None
        )

    def takes(self, keyword: str) -> bool:
        return bool(self._meanings(keyword))

    def locate(self, keyword: str) -> tuple[Resource | None, bool]:
        """Its resource, or None for the push constants, and whether it is all of that."""
        meanings = self._meanings(keyword)
        if len(meanings) != 1:
            raise self._unplaced(keyword, meanings, meanings)
        ((index, is_whole),) = meanings
        return None if index == _PUSH else self._resources[index], is_whole

    def _whole_push(self, value: object) -> bytes:
        if value is None and not self._push_used:
            return b""
        return self._packers[_PUSH].whole(value)

    def _place_keywords(
        self, first: int, keywords: Sequence[str]
    ) -> tuple[dict[int, int], dict[int, dict[str, int]]]:
        """The index of each block that is given whole, and of each member that is given alone."""
        meanings = {keyword: self._meanings(keyword) for keyword in keywords}
        certain = [found[0] for found in meanings.values() if len(found) == 1]
        given_whole = {index for index, is_whole in certain if is_whole}
        whole: dict[int, int] = {}
        members: dict[int, dict[str, int]] = {}
        for position, keyword in enumerate(keywords, first):
            # A block that is given whole no longer claims its members' names.
            found = [m for m in meanings[keyword] if m[1] or m[0] not in given_whole]
            if len(found) != 1:
                raise self._unplaced(keyword, meanings[keyword], found)
            ((index, is_whole),) = found
            if not is_whole:
                members.setdefault(index, {})[keyword] = position
            elif index in whole:
                raise ArgumentError(f"{self._kernel}: {self._describe(index)} was given twice.")
            else:
                whole[index] = position
        for index in whole.keys() & members.keys():
            raise self._unplaced(next(iter(members[index])), [(index, False)], [])
        return whole, members

    def _meanings(self, keyword: str) -> list[tuple[int, bool]]:
        """Each block that `keyword` could be (True) or be a member of (False)."""
        blocks = [(i, b) for i, resource in enumerate(self._resources) for b in resource.blocks]
        blocks += [(_PUSH, self._blocks[_PUSH])] if _PUSH in self._blocks else []
        found = {index: True for index, block in blocks if keyword in block.names}
        for index, block in self._blocks.items():
            names = [member.name for member in block.fields.members]
            is_array = index != _PUSH and self._resources[index].is_array
            if keyword in names and not is_array and (len(names) > 1 or index not in found):
                found[index] = False
        return list(found.items())

    def _members(self, index: int, members: dict[int, dict[str, int]]) -> Members:
        packer, given = self._packers[index], members.get(index, {})
        form = packer.form(given)
        return Members(packer, form, tuple(given[name] for name in form.names))

    def _has_defaults(self, index: int) -> bool:
        return index in self._blocks and bool(self._blocks[index].defaults)

    def _describe(self, index: int) -> str:
        if index in self._blocks and self._blocks[index].fields.name == LOOSE_UNIFORMS:
            return "the uniforms"
        return "the push constants" if index == _PUSH else str(self._resources[index])

    def _missing(self, index: int) -> ArgumentError:
        block = self._blocks.get(index)
        names = ", ".join(member.name for member in block.fields.members) if block else ""
        return ArgumentError(
            f"{self._kernel}: missing {self._describe(index)}"
            + (f". Pass it whole, or its members by keyword: {names}." if names else ".")
        )

    def _unplaced(
        self, keyword: str, meanings: list[tuple[int, bool]], left: list[tuple[int, bool]]
    ) -> ArgumentError:
        places = [f"{'' if whole else 'a member of '}{self._describe(i)}" for i, whole in meanings]
        if left:
            return ArgumentError(
                f"{self._kernel}: {keyword!r} is ambiguous: it is {' and '.join(places)}. "
                "Pass each block whole, by position or by its own name, as a mapping."
            )
        if places:
            return ArgumentError(
                f"{self._kernel}: {keyword!r} is {places[0]}, which was also given whole."
            )
        from difflib import get_close_matches

        known = [resource.name for resource in self._resources]
        known += [m.name for block in self._blocks.values() for m in block.fields.members]
        hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(keyword, known, 1))
        return ArgumentError(
            f"{self._kernel}: unknown argument {keyword!r}.{hint} "
            f"It takes: {', '.join(dict.fromkeys(known)) or 'nothing'}."
        )


def _uniform_block(resource: Resource) -> Block:
    """The alias whose members can be given: one that the entry reads, and of those the largest."""
    read = [block for block in resource.blocks if block.used_fields] or [resource.blocks[0]]
    block = max(read, key=lambda alias: extent(alias.fields))
    if len(read) > 1:  # The others may read any of its bytes.
        return block._replace(used_fields=frozenset(m.name for m in block.fields.members))
    return block


def _whole_uniform(kernel: str, resource: Resource, packer: Packer, value: object) -> bytes:
    if isinstance(value, np.ndarray) and typecheck.fits(resource, value.dtype, value.shape):
        typecheck.check(kernel, resource, value.dtype, value.shape, "array")
        return packer.resized(as_array(value).tobytes())
    return packer.whole(value)
