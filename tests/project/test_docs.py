"""The README and docs/: their Python runs, their links resolve, and the reference is whole.

A page's ```python blocks run in order, as one program. A ```python no-run block is only compiled.
"""

import dataclasses
import inspect
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest

import scry

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(?P<info>[^`\n]*)\n(?P<code>.*?)^\1```$", re.MULTILINE | re.DOTALL)
CLASSES = [name for name in scry.__all__ if inspect.isclass(getattr(scry, name))]


def read(page):
    return page.read_text(encoding="utf-8")


def python_blocks(text):
    """Each block as (whether it runs, its code), with blank lines to keep the page's numbering."""
    for block in FENCE.finditer(text):
        language, *marks = block["info"].split() or [""]
        if language in ("python", "py"):
            assert marks in ([], ["no-run"]), block["info"]
            above = "\n" * text.count("\n", 0, block.start("code"))
            yield not marks, above + textwrap.dedent(block["code"])


def run_page(page, folder):
    program = ""
    for runs, code in python_blocks(read(page)):
        compile(code, str(page), "exec")
        if runs:
            program += code[program.count("\n") :]
    script = folder / f"{page.stem}_page.py"
    script.write_text(program, encoding="utf-8")
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, script.name],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": search},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def anchors(page):
    """The headings' names in links, by GitHub's rule."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", read(page)))
    for link in re.findall(r"\]\(([^)\s]+)", prose):
        if re.match(r"\w+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        to_heading = anchor and target.suffix == ".md"
        if not target.exists() or (to_heading and anchor not in anchors(target)):
            yield link


def defined_names(text):
    """The names that start a piece of code, as in `name` and `name(arguments)`."""
    return {re.match(r"\w*", code)[0] for code in re.findall(r"`([^`\n]+)`", text)}


def public_attributes(cls):
    if issubclass(cls, BaseException):
        names = [*vars(cls), *vars(cls("message"))]
    else:
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        names = [*dir(cls), *(field.name for field in fields)]
    return {name for name in names if not name.startswith("_")}


def page_id(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if "```py" in read(p)], ids=page_id)
def test_python_blocks_run(page, tmp_path):
    done = run_page(page, tmp_path)
    if "needs llvmlite" in done.stderr:
        pytest.importorskip("llvmlite")
    assert done.returncode == 0, f"Line numbers are those of {page.name}.\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def test_the_checks_find_a_bad_page(tmp_path):
    page = tmp_path / "bad.md"
    page.write_text(
        "# A `title`\n[1](#a-title) [2](#other) [3](bad.md) [4](gone.md) `x[5](code)`\n"
        "```python\nzero = 0\n```\n```python no-run\nunknown\n```\n```python\n1 / zero\n```\n"
    )
    assert list(broken_links(page)) == ["#other", "gone.md"]
    errors = run_page(page, tmp_path).stderr
    assert "line 10" in errors and "ZeroDivisionError" in errors

    page.write_text("```python no-run\n1 +\n```\n")
    with pytest.raises(SyntaxError):
        run_page(page, tmp_path)


def test_the_reference_has_every_public_name():
    assert set(scry.__all__) - defined_names(read(ROOT / "docs/api.md")) == set()


@pytest.mark.parametrize("name", CLASSES)
def test_the_reference_has_every_public_attribute(name):
    cls, text = getattr(scry, name), read(ROOT / "docs/api.md")
    own_part = (
        rf"^\| `{name}` .*" if issubclass(cls, Exception) else rf"^## `{name}`\n(?:(?!## ).*\n)*"
    )
    section = re.search(own_part, text, re.MULTILINE)
    assert section, f"docs/api.md has no part for {name}."
    assert public_attributes(cls) - defined_names(section[0]) == set()


def test_every_built_in_kernel_is_documented():
    assert set(scry.ops.__all__) - defined_names(read(ROOT / "docs/ops.md")) == set()


def test_every_example_is_documented():
    text = read(ROOT / "docs/examples.md")
    assert [path.name for path in ROOT.glob("examples/*.py") if f"/{path.name})" not in text] == []
