"""What to build, from the command line or from `[tool.scry]`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scry._compiler.frontends import folders, languages
from scry.errors import ArgumentError

Key = str | int
Number = bool | int | float

EXTENSIONS = {
    "spirv": "spv", "ptx": "ptx", "glsl": "glsl", "wgsl": "wgsl", "msl": "metal", "hlsl": "hlsl",
    "opencl": "cl",
}  # fmt: skip
DEFAULT_BUNDLE = "kernels.scry"


@dataclass(frozen=True)
class Target:
    """One file under one set of options. It gives a kernel for each entry point."""

    name: str = ""
    path: str = ""
    entries: tuple[str, ...] = ()
    defines: Mapping[str, object] = field(default_factory=dict)
    include_dirs: tuple[str, ...] = ()
    constants: Mapping[Key, Number] = field(default_factory=dict)
    shared_constants: Mapping[Key, Number] = field(default_factory=dict)
    """Set for the whole build, so they apply only where the shader declares them."""
    workgroup_size: tuple[int, int, int] | None = None
    subgroup_size: int | None = None
    exact_name: bool = False
    """The user chose both the name and the entry, so the entry isn't added to the name."""

    def under(self, outer: Target) -> Target:
        """With whatever this one doesn't set taken from `outer`."""
        return Target(
            name=self.name or outer.name,
            path=self.path or outer.path,
            entries=self.entries or outer.entries,
            defines={**outer.defines, **self.defines},
            include_dirs=(*self.include_dirs, *outer.include_dirs),
            constants={**outer.constants, **self.constants},
            shared_constants={**outer.shared_constants, **self.shared_constants},
            workgroup_size=self.workgroup_size or outer.workgroup_size,
            subgroup_size=self.subgroup_size or outer.subgroup_size,
            exact_name=self.exact_name if self.entries else outer.exact_name,
        )


@dataclass(frozen=True)
class Outputs:
    output: str | None = None
    python: str | None = None
    depfile: str | None = None
    emit: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    check: bool = False
    """Compare them with what is there, and write nothing."""


@dataclass(frozen=True)
class Project:
    sources: tuple[str, ...] = ()
    common: Target = Target()
    kernels: Mapping[str, tuple[Target, ...]] = field(default_factory=dict)
    """The variants of each kernel that has a table of its own."""
    outputs: Outputs = Outputs()
    config: str | None = None


def constant_key(text: str) -> Key:
    """A name can't start with a digit, so digits are an id."""
    return int(text) if text.isascii() and text.isdigit() else text


def find_targets(project: Project) -> list[Target]:
    """The project's targets, as its folders stand now."""
    outputs = project.outputs
    skip = [os.path.realpath(outputs.output)] if outputs.emit and outputs.output else []
    found = _find_files(project.sources, skip)
    targets, claimed = [], set()
    for name, variants in project.kernels.items():
        for variant in variants:
            source = _source_of(name, variant, found)
            targets.append(variant.under(project.common).under(source))
            claimed.add(_identity(targets[-1].path))
    targets += [project.common.under(each) for each in found if _identity(each.path) not in claimed]
    if not targets:
        places = ", ".join(f"'{source}'" for source in project.sources) or "[tool.scry]"
        *first, last = languages.SHADER_EXTENSIONS
        raise ArgumentError(
            f"There is no compute shader in {places}. "
            f"scry looks for {', '.join(first)} and {last} files with an entry point."
        )
    return targets


def _find_files(sources: Sequence[str], skip: Sequence[str]) -> list[Target]:
    found: dict[tuple[str, str], Target] = {}
    for source in sources:
        is_folder = os.path.isdir(source)
        for path in folders.find_kernels(source, skip) if is_folder else [source]:
            target = Target(folders.stem(path), path, include_dirs=(source,) * is_folder)
            found.setdefault(_identity(path), target)
    return list(found.values())


def _source_of(name: str, variant: Target, found: Sequence[Target]) -> Target:
    if variant.path:
        same = (each for each in found if _identity(each.path) == _identity(variant.path))
        return next(same, Target())
    matches = [each for each in found if each.name == name]
    if len(matches) != 1:
        problem = " and ".join(f"'{each.path}'" for each in matches)
        raise ArgumentError(
            f"[tool.scry.kernels.{name}] has no `source`, and among `sources` "
            f"{f'{problem} all have' if matches else 'no kernel has'} that name. Give it one."
        )
    return matches[0]


def _identity(path: str) -> tuple[str, str]:
    """A file that is reached twice is one target, but a link under another name is another."""
    folder, name = os.path.split(path)
    return os.path.realpath(folder), name
