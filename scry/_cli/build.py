"""`scry build` and `scry check`."""

from __future__ import annotations

import dataclasses
import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import click

from scry._cli import builder, flags, terminal
from scry._cli.plan import DEFAULT_BUNDLE, EXTENSIONS, Outputs, Project, Target, find_targets
from scry._cli.watch import keep_building
from scry._compiler.frontends import files
from scry.errors import ScryError

_DIAGNOSTIC = re.compile(r"^(\S.*?):(\d+):(?:(\d+):)? (.*)", re.MULTILINE)


def _listed(_: object, __: object, given: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.strip() for text in given for item in text.split(",")))


def _forms(context: object, option: object, given: Sequence[str]) -> tuple[str, ...]:
    forms = _listed(context, option, given)
    if unknown := set(forms) - set(EXTENSIONS):
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(EXTENSIONS)}.")
    return forms


def _archs(context: object, option: object, given: Sequence[str]) -> tuple[str, ...]:
    from scry._compiler.codegen.ptx import parse_arch

    archs = _listed(context, option, given)
    try:
        return tuple(sorted(archs, key=parse_arch))
    except ScryError as error:
        raise click.BadParameter(str(error)) from None


def _shared(command: flags.Command) -> flags.Command:
    return flags.combine(
        click.argument("sources", metavar="[SRC]...", nargs=-1),
        flags.compiling,
        click.option("--config", metavar="FILE", help="Read [tool.scry] from this TOML file."),
        click.option(
            "-j", "--jobs", type=click.IntRange(min=1), metavar="N",
            help="How many to compile at once; by default, one a core.",
        ),
        click.option("--watch", is_flag=True, help="Run again whenever an input changes."),
        click.option("-q", "--quiet", is_flag=True, help="Print only errors."),
        flags.json_output,
    )(command)  # fmt: skip


@click.command()
@click.option(
    "-o", "--output", metavar="PATH",
    help=f"The bundle ({DEFAULT_BUNDLE} by default), or with --emit the folder.",
)  # fmt: skip
@click.option(
    "--emit", metavar="FORMATS", multiple=True, callback=_forms,
    help=f"Write loose files instead of a bundle: any of {','.join(EXTENSIONS)}.",
)  # fmt: skip
@click.option(
    "--ptx", metavar="ARCH", multiple=True, callback=_archs,
    help="Add PTX for sm_80, say, and later GPUs, so that CUDA needs no LLVM.",
)  # fmt: skip
@click.option("--python", metavar="FILE", help="Also write a typed module that loads the bundle.")
@click.option(
    "--depfile", metavar="FILE", help="Also write the inputs as a rule for make or ninja."
)
@click.option("--check", is_flag=True, help="Write nothing, and fail if an output is out of date.")
@_shared
def build(
    output: str | None,
    emit: tuple[str, ...],
    ptx: tuple[str, ...],
    python: str | None,
    depfile: str | None,
    check: bool,
    **shared: Any,
) -> None:
    """Compile shaders into one bundle, for scry.load.

    Each SRC is a shader or a folder of them. With none, [tool.scry] in the nearest pyproject.toml
    says what to build. It needs no GPU, and compiles only what has changed.

    \b
    Examples:
      scry build shaders/ -o kernels.scry
      scry build blur.comp -D RADIUS=3 -I common --constant TILE=16 -o blur.scry
      scry build shaders/ -o app/kernels.scry --python app/kernels.py --ptx sm_80
      scry build shaders/ --emit spirv,msl -o generated/
      scry build --watch
      scry build --check
    """

    def choose(configured: Outputs) -> Outputs:
        # Asked for loose files, the bundle of the project and its module don't apply.
        own = Outputs(ptx=configured.ptx) if emit and not configured.emit else configured
        chosen = Outputs(
            output or own.output or (None if emit or own.emit else DEFAULT_BUNDLE),
            python or own.python,
            depfile or own.depfile,
            emit or own.emit,
            ptx or own.ptx,
            check,
        )
        _check_outputs(chosen)
        return chosen

    _run(choose, **shared)


@click.command()
@_shared
def check(**shared: Any) -> None:
    """Compile shaders and report their errors, writing nothing.

    It takes the same sources as `scry build`.

    \b
    Examples:
      scry check shaders/
      scry check matmul.wgsl -D T=f16 --json
    """
    _run(lambda _: Outputs(), **shared)


def _check_outputs(chosen: Outputs) -> None:
    if chosen.emit and chosen.output is None:
        raise click.UsageError("--emit needs -o, with the folder to write into.")
    if chosen.emit and chosen.python:
        raise click.UsageError("--python needs a bundle to load, and --emit writes none.")
    named = [
        os.path.realpath(path) for path in (chosen.output, chosen.python, chosen.depfile) if path
    ]
    if len(set(named)) < len(named):
        raise click.UsageError("-o, --python and --depfile must name different files.")
    if not chosen.emit and (chosen.output or "").endswith(("/", os.sep)):
        raise click.UsageError("-o names the bundle's file. For a folder of files, add --emit.")


def _run(
    choose: Callable[[Outputs], Outputs],
    sources: tuple[str, ...],
    config: str | None,
    jobs: int | None,
    watch: bool,
    quiet: bool,
    as_json: bool,
    **compiling: Any,
) -> None:
    if sources and config:
        raise click.UsageError("Give either SRC or --config, not both.")
    given = flags.given(**compiling)

    def plan() -> tuple[Project, list[Target]]:
        project = Project(sources) if sources else _configured(config)
        project = dataclasses.replace(
            project, common=given.under(project.common), outputs=choose(project.outputs)
        )
        return project, find_targets(project)

    def once(project: Project, targets: list[Target], probes: files.Probes) -> bool:
        start = time.perf_counter()
        workers = jobs or _cores()
        outcome = builder.build(project, targets, probes, jobs=workers, quiet=quiet or as_json)
        if as_json:
            terminal.print_json(_as_data(outcome))
        elif outcome.errors:
            _print_errors(outcome, project)
        elif outcome.stale:
            listed = files.printable(", ".join(outcome.stale))
            click.secho(f"Out of date: {listed}. Run `scry build`.", err=True, fg="red")
        elif not quiet:
            click.echo(_summary(outcome, project, time.perf_counter() - start))
        return not (outcome.errors or outcome.stale)

    if watch:
        keep_building(plan, once)
    elif not once(*plan(), {}):
        raise SystemExit(1)


def _configured(path: str | None) -> Project:
    from scry._cli import config

    path = path or config.find()
    project = config.read(path) if path else None
    if project is None:
        where = f"{path} has no" if path else "there is no pyproject.toml with a"
        raise click.UsageError(f"Name the shaders or their folder: {where} [tool.scry] table.")
    return project


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _print_errors(outcome: builder.Outcome, project: Project) -> None:
    variants = {each.name for listed in project.kernels.values() for each in listed}
    for message, names in outcome.errors.items():
        click.echo(terminal.in_cli_terms(message), err=True)
        # The place alone doesn't say which variant, or which user of an include, failed.
        if names and (variants & {*names} or names[0] not in message.partition(":")[0]):
            more = f" and {len(names) - 5} more" * (len(names) > 5)
            click.echo(f"    (in {files.printable(', '.join(names[:5]))}{more})", err=True)
    failed = sum(map(len, outcome.errors.values()))
    parts = [f"{terminal.count(failed, 'shader')} failed."] * bool(failed)
    parts += ["Nothing was written."] * bool(project.outputs.output)
    click.secho(" ".join(parts), err=True, fg="red")


def _summary(outcome: builder.Outcome, project: Project, seconds: float) -> str:
    kernels, output = terminal.count(len(outcome.kernels), "kernel"), project.outputs.output
    compiled = len(outcome.compiled)
    detail = f"{compiled} compiled, {len(outcome.kernels) - compiled} unchanged, {seconds:.2f} s"
    if output is None:
        return f"No errors in {kernels} ({detail})."
    state = "Wrote" if outcome.written else "Up to date:"
    return f"{state} {files.printable(output)}, {kernels} ({detail})."


def _as_data(outcome: builder.Outcome) -> dict[str, object]:
    errors = []
    for text, names in outcome.errors.items():
        text = terminal.in_cli_terms(text)
        for file, line, column, message in _DIAGNOSTIC.findall(text) or [("", "", "", text)]:
            errors.append(
                {
                    "file": file or None,
                    "line": int(line) if line else None,
                    "column": int(column) if column else None,
                    "message": message,
                    "kernels": names,
                }
            )
    return {**vars(outcome), "errors": errors}
