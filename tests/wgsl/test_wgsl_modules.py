"""Whole modules at the edges of WGSL's grammar, names and limits. Each must store 7."""

import numpy as np
import pytest

import scry

FOUND = "@group(0) @binding(0) var<storage, read_write> found: i32;"
MAIN = "@compute @workgroup_size(1) fn main()"


def module(declarations, body):
    return f"{declarations}\n{FOUND}\n{MAIN} {{ {body} }}"


def listed(pattern, count, between=", "):
    return between.join(pattern.format(i) for i in range(count))


LINE_BREAKS = "\n", "\v", "\f", "\r", "\r\n", "\x85", "\u2028", "\u2029"
MODULES = {
    "each line break ends a comment": module(
        "", "found = -1;" + "".join(f"// a comment{end}found++;" for end in LINE_BREAKS)
    ),
    "each blank": module("", "found\t=\u200e3\u200f+\v\f\x85\u2028\u2029 4;"),
    "a backslash doesn't continue a comment": module("", "// C:\\\nfound = 7;"),
    "a comment may hold anything": module(
        "/*\n#error no\nenable nothing; /* // */ \" */ // /* ' subgroupElect()", "found = 7;"
    ),
    "directives over several lines": module(
        "enable\nf16,\n;requires /* */ pointer_composite_access,\npacked_4x8_integer_dot_product;"
        "diagnostic(\noff, derivative_uniformity,);diagnostic(info, some.rule);",
        "found = 7;",
    ),
    "trailing commas": """
        struct S { @size(8,) @align(8,) a: array<i32, 2,>, }
        @id(1,) override o = 7;
        @group(0,) @binding(0,) var<storage, read_write,> found: i32;
        var<private,> s: S;
        fn f(p: ptr<private, S,>,) -> vec2<i32,> { return vec2<i32,>(bitcast<i32,>(o,),); }
        @workgroup_size(1, 1,) @compute fn main(@builtin(workgroup_id,) id: vec3u,) {
            found = f(&s,).y;
        }""",
    "expressions in attributes": """
        const two = 2;
        struct S { @size(two * 4u) @align(1 << two) a: i32 }
        @id(two + 1) override o = 7;
        @group(two - 2) @binding(vec2(0, 1).x) var<storage, read_write> found: i32;
        @ compute @workgroup_size(two / 2, min(1, two)) fn main() { found = S(o).a; }""",
    "parentheses on the left": module(
        "", "var a = array(1); (a)[0] = 2; (a[0])++; *(&(a[0])) += 3; (found) = a[0]; (*&found)++;"
    ),
    "predeclared types declared again": module(
        "struct vec3f { x: i32 } alias f32 = i32; const u32 = 3; fn mat2x2() -> f32 { return 4; }",
        "found = vec3f(u32).x + mat2x2();",
    ),
    "built-in functions declared again": module(
        "fn bitcast(x: i32) -> i32 { return x; } const select = 2; var<private> atomicAdd = 1;"
        "fn workgroupBarrier() { found++; } fn subgroupElect() -> i32 { return 0; }",
        "found = bitcast(3) + select + atomicAdd + subgroupElect(); workgroupBarrier();",
    ),
    "names that depend on context": module(
        "const compute = 1; const workgroup_id = 1; struct S { size: i32, subgroupElect: i32 }",
        "let storage = 1; let f16 = 1; let push_constant = 1; let array = S(1, 1);"
        "found = compute + workgroup_id + storage + f16 + array.size + array.subgroupElect;"
        "found += max(i32((0 < push_constant)), 0);",
    ),
    "aliases construct": module(
        "alias I = i32; alias V = vec2<I>; alias A = array<V, 2u>; alias P = ptr<function, A>;"
        "fn last(p: P) -> I { return p[1].y; }",
        "var a = A(V(), V(I(7.5))); found = last(&a);",
    ),
    "other stages and their resources": module(
        """@group(0) @binding(0) var image: texture_2d<f32>;
        @group(0) @binding(1) var how: sampler;
        override only_there: f32;
        @fragment fn shade(@location(0) at: vec2f) -> @location(0) vec4f {
            if at.x < only_there { discard; }
            return textureSample(image, how, at);
        }""",
        "found = 7;",
    ),
    "255 parameters": module(
        f"fn f({listed('p{}: i32', 255)}) -> i32 {{ return p254 - p247; }}",
        f"found = f({listed('{}', 255)});",
    ),
    "1023 members": module(
        f"struct S {{ {listed('m{}: i32', 1023)} }}",
        "var s: S; s.m1022 = 7; found = s.m1022 + s.m0;",
    ),
    "1023 case selectors": module(
        "", f"switch found + 1021 {{ case {listed('{}', 1022)} {{ found = 7; }} default {{ }} }}"
    ),
    "2047 elements in a constructor": module(
        f"const a = array({listed('{}', 2047)});", "found = a[2046] - 2039;"
    ),
    "types nested 15 deep": module(
        f"var<private> a: {'array<' * 15}i32{', 1>' * 15};",
        f"a{'[found]' * 15} = 7; found = a{'[0]' * 15};",
    ),
    "braces nested 127 deep": module("", "{" * 126 + "found = 7;" + "}" * 126),
}


@pytest.mark.parametrize("name", MODULES)
def test_valid_module(device, name):
    found = scry.zeros(1, np.int32)
    scry.Kernel(MODULES[name], language="wgsl").dispatch(1, found=found)
    assert found.item() == 7
