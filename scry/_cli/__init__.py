"""The `scry` command. A command imports NumPy, rich and the compilers only when it needs them."""

from __future__ import annotations

import io
import sys
from typing import Any

import click

from scry import __version__
from scry._cli import build, inspect, machine, run
from scry._cli.terminal import in_cli_terms
from scry.errors import ScryError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """A user's error is a message and exit code 1. click gives 2 for bad usage."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            place = f"'{error.filename}': " if error.filename else ""
            message = f"{place}{error.strerror or error}"
        except (ScryError, MemoryError) as error:
            message = in_cli_terms(str(error)) or "out of memory"
        raise click.ClickException(message)


@click.group(
    cls=_Group,
    commands=[
        build.build,
        build.check,
        inspect.inspect,
        machine.devices,
        machine.cache_command,
        run.run,
        run.compare,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="scry %(version)s")
def command() -> None:
    """Build, inspect and run GLSL and WGSL compute shaders.

    The exit code is 0 for success, 1 for an error and 2 for bad usage.

    \b
    Examples:
      scry build shaders/ -o kernels.scry
      scry inspect shaders/saxpy.wgsl
      scry run shaders/saxpy.wgsl x=x.npy y=y.npy a=2 n=1000 -o results/
      scry devices
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file's name may not fit the locale.
            stream.reconfigure(errors="backslashreplace")
    command(prog_name="scry")
