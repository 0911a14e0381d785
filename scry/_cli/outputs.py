"""Writing a build's files, so that a failure or a kill leaves the old ones whole."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Mapping, Sequence

from scry._bundles import archives
from scry._cli.plan import Project
from scry._cli.products import Product
from scry._compiler.frontends.files import PACKAGE_MARK, Probes
from scry.errors import ArgumentError


def write(project: Project, made: Sequence[Product], probes: Probes) -> list[str]:
    """Returns the files that changed, or in a check, those that would."""
    chosen = project.outputs
    if chosen.output is None:
        return []
    members = {name: data for product in made for name, data in product.files.items()}
    if chosen.emit:
        contents = {os.path.join(chosen.output, name): members[name] for name in sorted(members)}
    else:
        records = {name: record for product in made for name, record in product.records.items()}
        contents = {chosen.output: archives.pack(chosen.output, records, members)}
    if chosen.python is not None:
        from scry._cli.python_module import render

        signatures = {name: each for product in made for name, each in product.signatures.items()}
        text = render(signatures, _relative(chosen.output, chosen.python))
        contents[chosen.python] = text.encode()

    if chosen.check:
        return [path for path, data in contents.items() if not _holds(path, data)]

    sources = (p for p, found in probes.items() if found and not p.endswith(PACKAGE_MARK))
    inputs = sorted({_tidy(path) for path in sources})
    inputs += [project.config] if project.config else []
    results = list(contents)
    if chosen.depfile is not None:
        # A folder changes when a shader is added to it.
        folders = [_tidy(each) for each in project.sources if os.path.isdir(each)]
        contents[chosen.depfile] = os.fsencode(_depfile(results, [*inputs, *folders]))
    refuse_inputs(contents, inputs)
    changed = replace_all(contents)
    if chosen.depfile is not None:
        for path in results:  # Otherwise make would take an unchanged output for stale, for ever.
            os.utime(path)
    return changed


def replace_all(contents: Mapping[str, bytes]) -> list[str]:
    """Write every file beside its place, and only then rename them. Returns those that changed."""
    changed = [path for path, data in contents.items() if not _holds(path, data)]
    staged: dict[str, str] = {}
    path = ""
    try:
        for path in changed:
            real = os.path.realpath(path)
            os.makedirs(os.path.dirname(real), exist_ok=True)
            temporary = os.path.join(os.path.dirname(real), f".scry-{os.urandom(8).hex()}.tmp")
            staged[temporary] = real
            with open(temporary, "xb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for temporary, path in staged.items():
            os.replace(temporary, path)
    except OSError as error:
        raise ArgumentError(f"Cannot write '{path}': {error.strerror}.") from None
    finally:
        for temporary in staged:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
    return changed


def _holds(path: str, data: bytes) -> bool:
    if not os.path.exists(path):
        return False
    if not os.path.isfile(path):
        what = "a folder" if os.path.isdir(path) else "not a regular file"
        raise ArgumentError(f"Cannot write '{path}': it is {what}.")
    if os.path.getsize(path) != len(data):
        return False
    with open(path, "rb") as file:
        return file.read() == data


def refuse_inputs(contents: Collection[str], inputs: Sequence[str]) -> None:
    real = {os.path.realpath(path) for path in inputs}
    for path in contents:
        if os.path.realpath(path) in real:
            raise ArgumentError(f"The output '{path}' is one of the inputs. Write it elsewhere.")


def _tidy(path: str) -> str:
    """Without `..` where that is the same file. After a link to a folder, it isn't."""
    short = os.path.normpath(path)
    return short if os.path.realpath(short) == os.path.realpath(path) else path


def _relative(bundle: str, module: str) -> str:
    """The way as it was given, which survives moving the project, unless a link bends it."""
    folder, real = os.path.dirname(module) or os.curdir, os.path.realpath(bundle)
    start = os.path.realpath(folder)
    try:
        way = os.path.relpath(bundle, folder)
        if os.path.realpath(os.path.join(start, way)) != real:
            way = os.path.relpath(real, start)
        return way.replace(os.sep, "/")
    except ValueError:
        raise ArgumentError(f"'{module}' and '{bundle}' must be on the same drive.") from None


def _depfile(results: Sequence[str], inputs: Sequence[str]) -> str:
    """A rule that make and ninja both read. Each input has an empty one, so it may be deleted."""
    targets, needs = list(map(_escape, results)), list(map(_escape, dict.fromkeys(inputs)))
    rule = " \\\n  ".join([f"{' '.join(targets)}:", *needs])
    return "\n".join([rule, "", *(f"{need}:" for need in needs)]) + "\n"


def _escape(path: str) -> str:
    # In a makefile a line break or ";" would start a command, and neither can be quoted.
    if re.search(r"[\n\r\t;=|]|\\\Z", path):
        raise ArgumentError(f"A depfile can't name {path!r}: make has no way to quote it.")
    drive, rest = os.path.splitdrive(path.replace(os.sep, "/"))
    return drive + re.sub(r"(\\*)([ #:])", r"\1\1\\\2", rest).replace("$", "$$")
