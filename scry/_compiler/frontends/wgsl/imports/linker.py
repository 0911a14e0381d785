"""Makes one WGSL module of a main file and the declarations that it needs from others.

An import is followed only when its name is used. A declaration keeps its name wherever it can,
since bindings, structs and overrides go by it in Python.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from scry._compiler.frontends.diagnostics import Fault, token_pattern
from scry._compiler.frontends.files import MAX_INCLUDE_DEPTH, IncludeError, Includer
from scry._compiler.frontends.options import Options
from scry._compiler.frontends.renaming import SUFFIX
from scry._compiler.frontends.wgsl.imports.modules import JOINER, LinkError, Module, Path
from scry._compiler.frontends.wgsl.imports.packages import Packages, Place
from scry._compiler.frontends.wgsl.preprocessor import Line, Preprocessor

_STAGES = ("compute", "vertex", "fragment")
_MAY_BE_LEFT_OUT = ("fn", "struct", "const", "alias")


class _Symbol(NamedTuple):
    module: Module
    name: str


class _Missing(Exception):
    """A path leads nowhere. Whoever knows its line reports it."""


def link(includer: Includer, options: Options, main: Preprocessor) -> list[Line]:
    """`main` has read the main file."""
    try:
        linker = _Linker(includer, options, main)
        linker.gather()
    except LinkError as failure:
        raise main.error(failure.args) from None
    return list(linker.lines())


class _Linker:
    def __init__(self, includer: Includer, options: Options, main: Preprocessor) -> None:
        self._includer = includer
        self._main = main
        self._packages = Packages(includer, options.path, options.include_dirs)
        self._root = Module(Place(options.path), main)
        self._loaded = {os.path.realpath(options.path): self._root} if options.path else {}
        self._found: dict[tuple[Module, Path], Module | None] = {}
        self._kept: dict[Module, dict[range, dict[int, _Symbol | str]]] = {}
        """For each item that is kept, what its names stand for: a symbol, or a value's text."""
        self._pending: list[tuple[Module, range]] = []
        self._predeclared: set[str] = set()
        self._replaced: dict[_Symbol, _Symbol] = {}
        """By naga_oil's `override fn`."""

    def gather(self) -> None:
        """Find all that the main file's entry points, variables and overrides need."""
        root, faults = self._root, list[Fault]()
        for name, declaration in root.names.globals.items():
            if JOINER in name and isinstance(old := self._resolve(root, declaration.name), _Symbol):
                self._replaced[old] = _Symbol(root, name)
        has_entry = any(root.has_attribute(item, *_STAGES) for item in root.items)
        self._keep(root, [])
        for name, items in root.declared.items():
            is_entry = any(root.has_attribute(item, *_STAGES) for item in items)
            if is_entry or not has_entry or root.names.globals[name].kind not in _MAY_BE_LEFT_OUT:
                self._keep(root, items)
        while self._pending:
            module, item = self._pending.pop()
            for at in module.global_names(item):
                try:
                    self._follow(module, item, at)
                except LinkError as failure:
                    faults += failure.args
        if faults:
            raise LinkError(*sorted(faults, key=lambda fault: (fault.file, fault.line)))

    def lines(self) -> Iterator[Line]:
        names = self._choose_names()
        for module, kept in self._kept.items():
            tokens = module.tokens
            for item in module.items:
                if item in kept:
                    new = {
                        at: e if isinstance(e, str) else names[e] for at, e in kept[item].items()
                    }
                    _rename(module, item, new)
                else:
                    tokens.replace(item, "")
            for name, declaration in module.names.globals.items():
                if _Symbol(module, name) in names:
                    tokens.output[declaration.name] = names[_Symbol(module, name)]
            texts = tokens.text().replace(JOINER, "::").split("\n")
            yield from (line._replace(text=t) for line, t in zip(module.lines, texts, strict=False))

    def _keep(self, module: Module, items: list[range]) -> None:
        if module not in self._kept:  # Its directives and assertions come with the first.
            declaring = {item for each in module.declared.values() for item in each}
            items = [*items, *(item for item in module.items if item not in declaring)]
        kept = self._kept.setdefault(module, {})
        for item in items:
            if item not in kept:
                kept[item] = {}
                self._pending.append((module, item))

    def _follow(self, module: Module, item: range, at: int) -> None:
        meaning = self._resolve(module, at)
        if meaning is None:
            self._predeclared.add(module.tokens.words[at])
            return
        if isinstance(meaning, _Symbol):
            new = self._replaced.get(meaning)
            if new and not (new.module is module and item in module.declared[new.name]):
                meaning = new
            self._keep(meaning.module, meaning.module.declared[meaning.name])
        self._kept[module][item][at] = meaning

    def _resolve(self, module: Module, at: int) -> _Symbol | str | None:
        try:
            return self._meaning(module, tuple(module.tokens.words[at].split(JOINER)), 0)
        except _Missing as failure:
            raise LinkError(module.fault(str(failure), at)) from None

    def _meaning(self, module: Module, path: Path, depth: int) -> _Symbol | str | None:
        """What a name or a path stands for inside a module. None if it is left to WGSL."""
        head, *rest = path
        if not rest and head in module.declared:
            return _Symbol(module, head)
        if head not in module.imports and rest:
            return self._item(module, path, depth)
        meanings, faults = set(), []
        for imported, line in module.imports.get(head) or module.imports.get("*") or []:
            is_wild = imported[-1] == "*"
            try:
                whole = (*imported[:-1], head) if is_wild else (*imported, *rest)
                meanings.add(self._item(module, whole, depth))
            except _Missing as failure:
                faults += [Fault(str(failure), line.file, line.number, imported[-1])] * (
                    not is_wild
                )
        if len(meanings) > 1:
            raise _Missing(f"'{head}' is imported twice, as different things; rename one with `as`")
        # The name of a module may also be that of a built-in function.
        if faults and not meanings and (rest or not self._names_module(module, head)):
            raise LinkError(*faults)
        return next(iter(meanings), None)

    def _names_module(self, module: Module, name: str) -> bool:
        return any(self._module(module, each.path) for each in module.imports[name])

    def _item(self, importer: Module, path: Path, depth: int) -> _Symbol | str:
        *parents, name = path
        module = self._module(importer, tuple(parents)) if parents else None
        if module is None:
            if parents == ["constants"] and (value := self._main.value(name)) is not None:
                return f"({value})"  # Bevy's way to pass numbers in.
            hint = "Add the folder that holds it to include_dirs."
            hint = f"Pass {name} in defines." if parents == ["constants"] else hint
            raise _Missing(f"cannot find the module '{'::'.join(parents or path)}'. {hint}")
        if depth > MAX_INCLUDE_DEPTH:
            raise _Missing(f"'{name}' is imported in a circle, and declared nowhere")
        if (found := self._meaning(module, (name,), depth + 1)) is None:
            source = self._includer.read(module.place.path or "") or ""
            hint = " with these defines" * bool(token_pattern(name).search(source))
            raise _Missing(f"the module '{'::'.join(parents)}' has no '{name}'{hint}")
        return found

    def _module(self, importer: Module, path: Path) -> Module | None:
        if (importer, path) not in self._found:
            try:
                place = self._packages.find(importer.place, path)
                self._found[importer, path] = place and self._load(place)
            except IncludeError as failure:
                raise _Missing(failure) from None
        return self._found[importer, path]

    def _load(self, place: Place) -> Module:
        real = os.path.realpath(path := place.path or "")
        if real not in self._loaded:
            preprocessor = self._main.fork()
            preprocessor.run(*self._includer.open_module(path), 0)
            module = self._loaded[real] = Module(place, preprocessor)
            for name, declaration in module.names.globals.items():
                if JOINER in name:
                    message = "only the main file can override another module's function"
                    raise LinkError(module.fault(message, declaration.name))
        return self._loaded[real]

    def _choose_names(self) -> dict[_Symbol, str]:
        """The first to want a name gets it, and another has its file's name put before it."""
        words = {word for module in self._kept for word in module.tokens.words}
        names: dict[_Symbol, str] = {}
        taken = set()
        for module, kept in self._kept.items():
            stem = os.path.basename(module.place.path or "main").partition(".")[0]
            for own in (name for name, items in module.declared.items() if items[0] in kept):
                name = own
                if name in taken or JOINER in name:
                    name = re.sub(r"\A[\W\d_]+|\W", "", f"{stem}_{own}", flags=re.ASCII)
                    while name in taken or name in words or not name.isidentifier():
                        name = f"other_{name}"
                taken.add(name)
                # It must not hide the built-in of that name from the other modules.
                names[_Symbol(module, own)] = name + SUFFIX * (name in self._predeclared)
        return names


def _rename(module: Module, item: range, new: dict[int, str]) -> None:
    """Write an item's global names, and move aside any local one that would hide them."""
    tokens, words = module.tokens, module.tokens.words
    hidden = {name for at, name in new.items() if name != words[at]}
    is_function = words[tokens.next(item.start, "fn", "{", ";")] == "fn"
    for at in item:
        if at in new:
            tokens.output[at] = new[at]
        elif is_function and words[at] in hidden and words[at - 1] not in (".", "@", "fn"):
            tokens.output[at] += SUFFIX * (words[at - 2] != "builtin")
