"""Draws the README's chart from the Vulkan table of docs/performance.md. It needs matplotlib."""

from __future__ import annotations

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
ROWS = [
    "Plain dispatch, µs",
    "Dispatch and wait, µs",
    "Upload, GB/s",
    "Readback into a new array, GB/s",
]
OURS, THEIRS = "#2563c9", "#aab1bb"


def read_table() -> dict[str, dict[str, str]]:
    """Each row's cells, by library."""
    section = (DOCS / "performance.md").read_text(encoding="utf-8").split("\n## Vulkan\n")[1]
    table = next(part for part in section.strip().split("\n\n") if part.startswith("|"))
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def main() -> None:
    table = read_table()
    figure, panels = pyplot.subplots(2, 2, figsize=(8, 3.9), layout="constrained")
    for title, panel in zip(ROWS, panels.flat, strict=True):
        cells = table[title]
        colours = [OURS if who == "scry" else THEIRS for who in cells]
        bars = panel.barh(list(cells), [float(cell) for cell in cells.values()], color=colours)
        panel.bar_label(bars, list(cells.values()), padding=3)
        panel.set_title(title, loc="left", fontsize=10, weight="bold")
        better = "less" if title.endswith("µs") else "more"
        panel.set_xlabel(f"{better} is better", loc="left", fontsize=8, color="dimgrey")
        panel.invert_yaxis()
        panel.margins(x=0.12)
        panel.set_xticks([])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=150)


if __name__ == "__main__":
    main()
