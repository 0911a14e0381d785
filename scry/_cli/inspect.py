"""`scry inspect`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from scry._cli import flags, terminal
from scry._compiler.frontends.files import printable


@click.command(short_help="Show the bindings, layouts and constants of kernels.")
@click.argument("source")
@flags.kernel_name
@flags.compiling
@flags.json_output
def inspect(source: str, name: str | None, as_json: bool, **compiling: Any) -> None:
    """Show what kernels take: bindings, layouts, constants and features.

    SOURCE is a shader, a .spv file, a folder of them, or a bundle.

    \b
    Examples:
      scry inspect particles.comp
      scry inspect kernels.scry --kernel saxpy --json
    """
    from scry._cli.description import describe
    from scry._cli.opening import open_kernels

    kernels = list(map(describe, open_kernels(source, name, flags.given(**compiling))))
    if as_json:
        terminal.print_json({"kernels": kernels})
        return
    for position, kernel in enumerate(kernels):
        if position:
            click.echo()
        _show(kernel)


def _show(kernel: dict[str, Any]) -> None:
    terminal.heading(kernel["name"])
    facts = [
        ("source", f"{kernel['file']} ({kernel['language']}), entry {kernel['entry']}"),
        ("workgroup size", " x ".join(map(str, kernel["workgroup_size"]))),
        ("workgroup memory", terminal.count(kernel["workgroup_memory"], "byte")),
        ("requires", ", ".join(kernel["requires"]) or "no features"),
    ]
    facts += [("subgroup size", str(kernel["subgroup_size"]))] * bool(kernel["subgroup_size"])
    terminal.table(facts + [("ptx", ", ".join(kernel["ptx"]))] * bool(kernel["ptx"]), 2)

    for binding in kernel["bindings"]:
        access = "read-write" if binding["writable"] else "read-only"
        notes = [binding["kind"].replace("_", " "), access, *["unused"] * (not binding["used"])]
        place = f"set {binding['set']}, binding {binding['binding']}"
        for block in (binding, *binding["aliases"]):
            _section(f"{block['name']}: {block['type']}  ({place}, {', '.join(notes)})", block)
    if push := kernel["push_constants"]:
        _section(f"push constants: {push['type']}", push)
    if kernel["constants"]:
        click.echo("\n  constants")
        rows = [
            (
                "-" if each["id"] is None else each["id"],
                each["name"] or "-",
                each["dtype"],
                "(unset)" if each["value"] is None else each["value"],
            )
            for each in kernel["constants"]
        ]
        terminal.table([("id", "name", "dtype", "value"), *rows], 4)


def _section(title: str, block: dict[str, Any]) -> None:
    click.echo(f"\n  {printable(title)}")
    layout = block["layout"]
    if layout is None:  # An image or a sampler.
        return
    each = " an element" if block["type"].startswith("array<") else ""
    size = f"{terminal.count(layout['size'], 'byte')}{each}"
    if layout["members"]:
        click.echo(f"    {size}")
        terminal.table([("offset", "size", "member", "type"), *_rows(layout, 0, "")], 4)
    else:
        padding = sum(gap["size"] for gap in layout["padding"])
        click.echo(f"    {block['dtype']}, {size}" + f", with {padding} of padding" * bool(padding))


def _rows(layout: dict[str, Any], start: int, indent: str) -> Iterator[tuple[object, ...]]:
    for item in sorted([*layout["members"], *layout["padding"]], key=lambda item: item["offset"]):
        offset = start + item["offset"]
        if "name" not in item:
            yield offset, item["size"], f"{indent}(padding)", ""
            continue
        stride = f", stride {item['stride']}" if item["stride"] else ""
        size = "..." if item["size"] is None else item["size"]
        yield offset, size, indent + item["name"], item["type"] + stride
        if item["layout"]:
            yield from _rows(item["layout"], offset, indent + "  ")
