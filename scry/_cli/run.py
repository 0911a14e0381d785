"""`scry run` and `scry compare`."""

from __future__ import annotations

import dataclasses
import io
import os
import re
from typing import TYPE_CHECKING, Any

import click

from scry._cli import flags, terminal
from scry._compiler.frontends.files import printable
from scry.errors import ArgumentError, ScryError, UnsupportedError

if TYPE_CHECKING:
    from scry._api.trace import Trace
    from scry._cli.trial import Arrays, Trial


def _grid(_: object, __: object, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,20}([,x][0-9]{1,20}){0,2}", text):
        raise click.BadParameter(f"{text!r} is not X, X,Y or X,Y,Z in whole numbers.")
    return tuple(map(int, re.split("[,x]", text)))


def _shared(command: flags.Command) -> flags.Command:
    return flags.combine(
        click.argument("source"),
        click.argument("arguments", metavar="[ARG]...", nargs=-1),
        click.option(
            "-n", "--invocations", metavar="X[,Y[,Z]]", callback=_grid,
            help="How many to run; by default, the size of the first array or image written.",
        ),
        click.option(
            "--groups", metavar="X[,Y[,Z]]", callback=_grid, help="Count workgroups instead."
        ),
        flags.kernel_name,
        flags.compiling,
        flags.json_output,
    )(command)  # fmt: skip


def _trial(
    source: str,
    arguments: tuple[str, ...],
    invocations: tuple[int, ...] | None,
    groups: tuple[int, ...] | None,
    name: str | None,
    **compiling: Any,
) -> Trial:
    if invocations and groups:
        raise click.UsageError("Give either --invocations or --groups, not both.")
    from scry._cli.opening import open_kernel
    from scry._cli.trial import Trial

    kernel = open_kernel(source, name, flags.given(**compiling))
    return Trial(kernel, arguments, invocations, groups)


@click.command()
@click.option("-d", "--device", metavar="NAME", help="Run here, rather than on the default device.")
@click.option(
    "-o",
    "--output",
    metavar="FOLDER",
    help="Save what is written here: as NAME.npy, and a 2D image also as NAME.png.",
)
@click.option(
    "--trace", "traced", metavar="X[,Y[,Z]]", callback=_grid,
    help="Show this invocation's lines and values, and not the results.",
)  # fmt: skip
@_shared
def run(
    device: str | None,
    output: str | None,
    traced: tuple[int, ...] | None,
    as_json: bool,
    **shared: Any,
) -> None:
    """Run a kernel on .npy files or pictures, and show what it writes.

    SOURCE is a shader, a folder or a bundle. The input files are never changed.

    \b
    Each ARG is VALUE, to fill the bindings in order, or NAME=VALUE. A value is:
      x.npy        an array
      zeros:1000   that many zeroed elements of the binding's type; also zeros:32,32
      2.5          a push constant or uniform member; a vector is 1,2,3
      x.png        an image; also x.npy, zeros:HEIGHT,WIDTH or zeros:HEIGHT,WIDTH:FORMAT
      linear       a sampler; also nearest+repeat, or with its image x.png@nearest+repeat
      [x.png,y.png]  an array of resources

    \b
    Examples:
      scry run saxpy.wgsl x=x.npy y=y.npy a=2 n=1000 -o results/
      scry run kernels.scry -k blur image.npy zeros:512,512 -n 512,512 -d sanitizer
      scry run resize.comp photo.png zeros:480,640 -o results/
    """
    from scry._api.device import device as open_device
    from scry._runtime.data.layouts import describe

    trial = _trial(**shared)
    if traced:
        _show_trace(trial.trace(traced, open_device("interpreter")), as_json)
        return
    target = open_device(device)
    arrays, seconds = trial.run(target)
    pictures = trial.pictures(arrays) if output else {}
    saved = _save(arrays, pictures, output, trial.files) if output else {}
    if as_json:
        results = {
            name: {"dtype": describe(array.dtype), "shape": array.shape, "file": None}
            | dict(zip(("file", "picture"), saved.get(name, ()), strict=False))
            | ({} if output else {"values": _listed(array)})
            for name, array in arrays.items()
        }
        facts = {"kernel": trial.kernel.name, "device": target.info.id, "seconds": seconds}
        terminal.print_json({**facts, "invocations": trial.invocations, "outputs": results})
        return
    grid = " x ".join(map(str, trial.invocations))
    terminal.heading(
        f"{trial.kernel.name} on {target.info.id}: {grid} invocations, {_time(seconds)}"
    )
    for name, array in arrays.items():
        place = f", saved as {' and '.join(saved[name])}" if output else ""
        click.echo(printable(f"{name}: {describe(array.dtype)}, shape {array.shape}{place}"))
        click.echo(_excerpt(array))


def _show_trace(trace: Trace, as_json: bool) -> None:
    if as_json:
        terminal.print_json(dataclasses.asdict(trace))
    else:
        click.echo("\n".join(map(printable, str(trace).expandtabs(4).split("\n"))))


@click.command(short_help="Run a kernel on every device, and compare the results.")
@click.option(
    "-d", "--device", "names", metavar="NAME", multiple=True,
    help="Use these devices, rather than all. The first is the reference.",
)  # fmt: skip
@click.option(
    "--tolerance", type=click.FloatRange(min=0), metavar="NUMBER",
    help="Exit with 1 if an absolute difference is larger.",
)  # fmt: skip
@click.option(
    "--repeat", type=click.IntRange(min=1), default=3, show_default=True, metavar="N",
    help="Report the best time of up to this many runs.",
)  # fmt: skip
@_shared
def compare(
    names: tuple[str, ...], tolerance: float | None, repeat: int, as_json: bool, **shared: Any
) -> None:
    """Run a kernel on every device, and report the largest difference and the time.

    It takes the same arguments as `scry run`. A device that lacks something is skipped, and one
    that fails makes the exit code 1.

    \b
    Examples:
      scry compare saxpy.wgsl x=x.npy y=y.npy a=2 n=1000
      scry compare blur.comp image.npy zeros:4096 -d interpreter -d vulkan --tolerance 1e-5
    """
    from scry._api.device import device, devices
    from scry._cli.trial import largest_difference

    trial = _trial(**shared)
    rows: list[dict[str, Any]] = []
    reference: Arrays | None = None
    for name in [device(name).info.id for name in names] or [info.id for info in devices()]:
        row: dict[str, Any] = {"device": name, "status": "ok", "seconds": None, "difference": None}
        try:
            arrays, row["seconds"] = trial.run(device(name), repeat)
        except UnsupportedError as error:
            row |= {"status": "skipped", "reason": str(error)}
        except ArgumentError:
            raise
        except ScryError as error:
            row |= {"status": "failed", "reason": str(error)}
        else:
            reference = arrays if reference is None else reference
            row["difference"], row["where"] = largest_difference(reference, arrays)
            if tolerance is not None and row["difference"] > tolerance:
                row["status"] = "differs"
        rows.append(row)

    ran = [row for row in rows if row["seconds"] is not None]
    largest = max((row["difference"] for row in ran), default=None)
    first = ran[0]["device"] if ran else None
    if as_json:
        facts = {"kernel": trial.kernel.name, "reference": first, "difference": largest}
        terminal.print_json({**facts, "devices": rows})
    else:
        _show_comparison(rows, first)
    if not ran or any(row["status"] in ("failed", "differs") for row in rows):
        raise SystemExit(1)


def _show_comparison(rows: list[dict[str, Any]], reference: str | None) -> None:
    lines = [("device", "time", "largest difference")]
    for row in rows:
        if row["seconds"] is None:
            lines.append((row["device"], "-", row["status"]))
            continue
        text = f"{row['difference']:.3g}" + f" at {row['where']}" * bool(row["difference"])
        text += " (the reference)" * (row["device"] == reference)
        text += ", over the tolerance" * (row["status"] == "differs")
        lines.append((row["device"], _time(row["seconds"]), text))
    terminal.table(lines)
    for row in rows:
        if "reason" in row:
            click.echo(f"\n{row['device']}: {terminal.in_cli_terms(row['reason'])}")


def _save(
    arrays: Arrays, pictures: dict[str, bytes], folder: str, inputs: list[str]
) -> dict[str, list[str]]:
    import numpy as np

    from scry._cli.outputs import refuse_inputs, replace_all

    paths: dict[str, list[str]] = {}
    contents: dict[str, bytes] = {}
    for name, array in arrays.items():
        # SPIR-V can call a binding anything, even "../x".
        path = os.path.join(folder, re.sub(r"[^\w-]", "_", name))
        while f"{path}.npy" in contents:
            path += "_"
        np.save(data := io.BytesIO(), array)
        own = {f"{path}.npy": data.getvalue()}
        own |= {f"{path}.png": pictures[name]} if name in pictures else {}
        paths[name] = list(own)
        contents |= own
    refuse_inputs(contents, inputs)
    replace_all(contents)
    return paths


def _listed(array: Any) -> Any:
    if array.dtype.names:
        return {name: _listed(array[name]) for name in array.dtype.names}
    return array.tolist()


def _excerpt(array: Any) -> str:
    import numpy as np

    return np.array2string(array, threshold=32, max_line_width=100)


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
