"""Runs the WGSL in `programs`, whose files are made of sections that each start with `// ## `.

A section has a `fn test()`, in which each `expect(expression, literal);` must be reached and hold.
The sections of a file run in one invocation of one kernel, and may use what `PRELUDE` declares.
"""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import scry

FILES = sorted(Path(__file__).with_name("programs").glob("*.wgsl"))
UNREACHED = -123456789
PRELUDE = """
@group(0) @binding(0) var<storage> n: array<i32>;  // n[i] is i, which no compiler knows.
@group(0) @binding(1) var<storage, read_write> found: array<i32>;
var<private> digits: i32;
fn note(digit: i32) -> i32 { digits = digits * 10 + digit; return digit; }
fn noted() -> i32 { let so_far = digits; digits = 0; return so_far; }
"""


@functools.cache
def build(sections):
    """The kernel, and for each result its section's title, its expression and its value."""
    expectations, parts = [], [PRELUDE]

    def store(match):
        value = {"true": "1", "false": "0"}.get(match[2], match[2])
        expectations.append((match.string.partition("\n")[0], match[1], int(value, 0)))
        return f"found[{len(expectations) - 1}] = i32({match[1]});"

    for index, section in enumerate(sections):
        text = re.sub(r"expect\((.*?), (-?\d\w*|true|false)\);", store, section)
        parts.append("// " + text.replace("fn test()", f"fn test_{index}()"))
    calls = "".join(f"digits = 0; test_{index}(); " for index in range(len(sections)))
    parts.append(f"@compute @workgroup_size(1) fn main() {{ {calls}}}")
    return scry.Kernel("\n".join(parts), language="wgsl"), expectations


def mistakes(sections):
    kernel, expectations = build(sections)
    found = scry.upload(np.full(len(expectations), UNREACHED, np.int32))
    kernel.dispatch(1, scry.upload(np.arange(64, dtype=np.int32)), found)
    return [
        f"{title}: {text} is {'not reached' if got == UNREACHED else got}, not {wanted}"
        for (title, text, wanted), got in zip(expectations, found.download().tolist(), strict=True)
        if (got - wanted) % 2**32
    ]


def one_by_one(sections):
    """One refusal would hide what is wrong with the other sections."""
    for section in sections:
        try:
            yield from mistakes((section,))
        except scry.ScryError as error:
            yield f"{section.splitlines()[0]}: refused: {error}"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_programs(device, path):
    sections = tuple(path.read_text().split("// ## ")[1:])
    try:
        wrong = mistakes(sections)
    except scry.ScryError as whole:
        wrong = [*one_by_one(sections)] or [str(whole)]
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)
