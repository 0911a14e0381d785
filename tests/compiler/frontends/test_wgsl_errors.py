"""A WGSL source's errors are all reported, and each once."""

import re

import pytest

import scry
from scry._compiler.frontends.wgsl.recovery import MAX_ERRORS

SOURCE = """@group(0) @binding(0) var<storage, read_write> x: array<i32>;
struct Broken { a: nothing }  // wrong
fn uses_it(b: Broken) -> i32 { return b.a; }
fn sign_of(a: i32) -> i32 {
    if a > 0 { return one; } else { return -1; }  // wrong
}
@compute @workgroup_size(1) fn main() {
    let a = missing;  // wrong
    let b = a + 1;
    x[0] = b + sign_of(1) + uses_it(Broken());
    let c = 1.5f;
    for (var i = 0; i < 4; i++) {
        let c: u32 = true;  // wrong
        x[i] = i32(c << 1u);
        x[i] = 2 +;  // wrong
    }
    switch x[0] {
        case 1: { x[1] = c; }  // wrong
        default: { x[2] = sign_of(1, 2); }  // wrong
    }
}"""


def lines_of(source):
    with pytest.raises(scry.CompileError) as caught:
        scry.Kernel(source)
    lines = [int(line) for line in re.findall(r"(?m)^<source>:(\d+):", str(caught.value))]
    assert caught.value.line == lines[0]
    return lines


def test_every_mistake_is_reported_and_nothing_that_follows_from_one():
    wrong = [at for at, line in enumerate(SOURCE.split("\n"), 1) if "// wrong" in line]
    assert lines_of(SOURCE) == wrong


def test_a_missing_semicolon_is_one_mistake():
    body = "let a = 1\nlet b = a;\nvar c = b;\n{ var d = 1; d++\n}\nc = oops;\nlet e = oops;"
    assert lines_of(f"@compute @workgroup_size(1) fn main() {{\n{body}\n}}") == [3, 6, 8]


def test_the_search_ends():
    body = "".join(f"\n_ = missing{i};" for i in range(100))
    assert len(lines_of(f"@compute @workgroup_size(1) fn main() {{{body}}}")) == MAX_ERRORS
