"""The kernels that `inspect`, `run` and `compare` act on."""

from __future__ import annotations

import os
from pathlib import Path

from scry._api.kernel import Kernel
from scry._api.library import load, unknown_name
from scry._bundles.catalogs import is_bundle_folder
from scry._cli.builder import unknown_constant
from scry._cli.compiling import declared_keys, located, make_kernel, shaders_of, with_constants
from scry._cli.plan import Project, Target, find_targets
from scry.errors import ArgumentError, CompileError, ScryError


def open_kernels(source: str, name: str | None, given: Target) -> list[Kernel]:
    """Those of a shader, folder or bundle; or just the one called `name`."""
    if _is_bundle(source):
        sizes = given.workgroup_size or given.subgroup_size
        if given.defines or given.include_dirs or given.entries or sizes:
            raise ArgumentError(
                f"'{source}' is compiled already, so -D, -I, --entry and the sizes don't "
                "apply. Choose a kernel with --kernel."
            )
        library = load(source)
        names = list(library) if name is None else [name]
        kernels = [with_constants(library[each], given) for each in names]
    else:
        targets = find_targets(Project((source,), given))
        if name is not None:
            likely = [each for each in targets if each.name in (name, name.rpartition(".")[0])]
            if not likely:
                raise unknown_name(f"'{source}' has no kernel", name, [t.name for t in targets])
            targets = likely
        kernels = [kernel for target in targets for kernel in _compile(target)]
        names = [kernel.name for kernel in kernels]
        if name is not None and name not in names:
            raise unknown_name(f"'{source}' has no kernel", name, names)
        kernels = [kernel for kernel in kernels if name in (None, kernel.name)]
    if problem := unknown_constant(given, [key for k in kernels for key in declared_keys(k)]):
        raise ArgumentError(problem)
    return kernels


def open_kernel(source: str, name: str | None, given: Target) -> Kernel:
    kernels = open_kernels(source, name, given)
    if len(kernels) != 1:
        names = ", ".join(kernel.name for kernel in kernels)
        raise ArgumentError(
            f"'{source}' has {len(kernels)} kernels. Choose one with --kernel: {names:.600}."
        )
    return kernels[0]


def _compile(target: Target) -> list[Kernel]:
    try:
        return [make_kernel(name, shader, target) for name, shader in shaders_of(target, {})]
    except ScryError as error:
        raise CompileError(located(error, target.path)) from None


def _is_bundle(source: str) -> bool:
    if os.path.isdir(source):
        return is_bundle_folder(Path(source))
    if source.lower().endswith(".scry"):
        return True
    if not os.path.isfile(source):
        return False
    with open(source, "rb") as file:
        return file.read(4) == b"PK\x03\x04"
