"""`scry devices` and `scry cache`: what this machine has."""

from __future__ import annotations

import dataclasses
import textwrap
from typing import TYPE_CHECKING

import click

from scry._cli import flags, terminal
from scry._support import cache
from scry.errors import DeviceError

if TYPE_CHECKING:
    from scry._backends.info import DeviceInfo


@click.command(short_help="List the devices, and why a backend is missing.")
@flags.json_output
def devices(as_json: bool) -> None:
    """List the devices, their limits and features, and why a backend is missing.

    \b
    Examples:
      scry devices
      scry devices --json
    """
    from scry._runtime import selection

    # The notice about falling back to the CPU only says to run this command.
    selection.silence_fallback_notice()
    infos, missing = selection.all_devices(), selection.missing_backends()
    default, problem = None, None
    try:
        default = selection.select().info.id
    except DeviceError as error:
        problem = str(error)
    if as_json:
        listed = [{**dataclasses.asdict(info), "features": sorted(info.features)} for info in infos]
        terminal.print_json(
            {"default": default, "default_error": problem, "devices": listed, "missing": missing}
        )
        return
    for info in infos:
        _show(info, is_default=info.id == default)
    if missing:
        terminal.heading("Missing backends")
        terminal.table(((name, " ".join(why.split())) for name, why in missing.items()), 2)
        click.echo()
    click.echo(f"Default: {default or f'none. {problem}'}")
    if default and not any(info.is_gpu for info in infos):
        click.echo("There is no GPU here. Software drivers are used only when they are named.")


def _show(info: DeviceInfo, *, is_default: bool) -> None:
    terminal.heading(f"{info.id}: {info.name}" + " (default)" * is_default)
    memory = terminal.byte_size(info.memory) if info.memory else "unknown"
    rows = [("kind", info.kind + f", {info.driver}" * bool(info.driver)), ("memory", memory)]
    sizes = ", ".join(map(str, info.subgroup_sizes)) or "none"
    rows.append(("subgroup size", f"{info.subgroup_size}; a kernel can require {sizes}"))
    for name, value in dataclasses.asdict(info.limits).items():
        if isinstance(value, tuple):
            text = " x ".join(map(str, value))
        elif name.endswith(("size", "memory", "alignment")):
            text = terminal.byte_size(value)
        else:
            text = str(value)
        rows.append((name.replace("_", " "), text))
    lines = textwrap.wrap(" ".join(sorted(info.features)), 72) or ["none"]
    rows += [("" if at else "features", line) for at, line in enumerate(lines)]
    terminal.table(rows, 2)
    click.echo()


@click.group("cache")
def cache_command() -> None:
    """Show or clear the cache of compiled shaders.

    SCRY_CACHE_DIR moves it, and SCRY_CACHE_MAX_MIB bounds it.

    \b
    Examples:
      scry cache info
      scry cache clear
    """


@cache_command.command()
@flags.json_output
def info(as_json: bool) -> None:
    """Show where the cache is and what it holds."""
    folder, usage = str(cache.directory()), cache.usage()
    total = cache.Usage(*(sum(each[at] for each in usage.values()) for at in (0, 1)))
    if as_json:
        kinds = {kind: _as_data(each) for kind, each in usage.items()}
        terminal.print_json(
            {"directory": folder, **_as_data(total), "limit": cache.limit(), "kinds": kinds}
        )
        return
    terminal.heading(folder)
    terminal.table([(kind, _as_text(each)) for kind, each in usage.items()], 2)
    click.echo(f"  In all {_as_text(total)}, of at most {terminal.byte_size(cache.limit())}")


@cache_command.command()
@flags.json_output
def clear(as_json: bool) -> None:
    """Remove scry's entries, and nothing else in the folder."""
    removed = cache.clear()
    if as_json:
        terminal.print_json(_as_data(removed))
    else:
        click.echo(f"Removed {_as_text(removed)}.")
    if left := sum(each.entries for each in cache.usage().values()):
        entries = terminal.count(left, "entry", "entries")
        raise click.ClickException(f"{entries} could not be removed from '{cache.directory()}'.")


def _as_data(usage: cache.Usage) -> dict[str, int]:
    return {"entries": usage.entries, "bytes": usage.nbytes}


def _as_text(usage: cache.Usage) -> str:
    return (
        f"{terminal.count(usage.entries, 'entry', 'entries')}, {terminal.byte_size(usage.nbytes)}"
    )
