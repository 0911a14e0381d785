"""The Rust modules in native/ don't use each other in a circle."""

import graphlib
import re
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "native"


def order(sources):
    """`sources` maps a module's path to its text. A parent counts as using its children."""
    graph = {}
    for module, text in sources.items():
        code = re.sub(r"//.*", "", text)
        paths = [(*module, child) for child in re.findall(r"\bmod (\w+);", code)]
        for root, middle, last in re.findall(
            r"\b(crate|super)((?:::\w+)*)(?:::\{([^;]*)\})?", code
        ):
            start = (*(module[:-1] if root == "super" else ()), *re.findall(r"\w+", middle))
            items = re.findall(r"(?:^|,)\s*([\w:]+)", re.sub(r"\{[^{}]*\}", "", last)) or [""]
            paths += [(*start, *re.findall(r"\w+", item)) for item in items if middle or last]
        graph[module] = {max((m for m in sources if p[: len(m)] == m), key=len) for p in paths}
        graph[module].discard(module)
    return list(graphlib.TopologicalSorter(graph).static_order())


@pytest.mark.parametrize("crate", ["src", "build"])
def test_there_is_no_circle(crate):
    sources = {}
    for path in (NATIVE / crate).rglob("*.rs"):
        parts = path.relative_to(NATIVE / crate).with_suffix("").parts
        module = parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts
        sources[module] = path.read_text(encoding="utf-8")
    assert order(sources)[-1] == ()


@pytest.mark.parametrize(
    "sources",
    [
        {(): "mod a; fn helper() {}", ("a",): "use crate::helper;"},
        {(): "mod a; mod b;", ("a",): "use super::{b, c};", ("b",): "crate::a::f();"},
        {(): "mod a; mod b;", ("a",): "use crate::b::{X, y};", ("b",): "use super::a::Z;"},
    ],
)
def test_the_check_can_fail(sources):
    with pytest.raises(graphlib.CycleError):
        order(sources)
