"""WGSL in several files: WESL, naga_oil, and the bare `#import`."""

import pickle

import numpy as np
import pytest

import scry

X = "@group(0) @binding(0) var<storage, read_write> x: array<i32>;"


def main(head, body, entry="main"):
    return f"{head}\n{X}\n@compute @workgroup_size(1) fn {entry}() {{\n{body}\n}}"


@pytest.fixture
def project(tmp_path):
    """Writes files, and makes a kernel of the first."""

    def make(files, include_dirs=(), **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        folders = [tmp_path / each for each in include_dirs]
        return scry.Kernel.from_file(tmp_path / next(iter(files)), include_dirs=folders, **options)

    return make


def run(kernel, count=1, **named):
    x = np.zeros(count, np.int32)
    kernel.dispatch(1, x=x, **named)
    return x.tolist()


def returns(name, value):
    return f"fn {name}() -> i32 {{ return {value}; }}\n"


def test_every_form_of_wesl_path(project):
    head = """
        import package::util::{f, deep::{g as h, }};
        import super::util;
        import noise::
            simplex::f as from_package;
        import package::all::*;
        import never::used;"""
    body = """x[0] = f(); x[1] = h(); x[2] = util::f(); x[3] = from_package();
        x[4] = noise::top(); x[5] = super::super::util::again(); x[6] = wild();"""
    files = {
        "app/passes/main.wesl": main(head, body),
        "app/util.wesl": "import package::util::deep::g as again;" + returns("f", 1),
        "app/util/deep.wgsl": returns("g", 2),
        "app/passes/util.wesl": returns("f", 3),
        "app/all.wesl": returns("wild", 7),
        "libs/noise/src/simplex.wesl": returns("f", "package::util::f()"),
        "libs/noise/src/util.wesl": returns("f", 4),
        "libs/noise/src/lib.wesl": returns("top", 5),
    }
    assert run(project(files, ["app", "libs"]), 7) == [1, 2, 3, 4, 5, 2, 7]


def test_wesl_toml_gives_the_root_and_the_dependencies(project):
    files = {
        "app/gpu/a/main.wesl": main("", "x[0] = package::util::f() + renamed::util::f();"),
        "app/gpu/a/util.wesl": returns("f", 100),
        "app/gpu/util.wesl": returns("f", 1),
        "app/wesl.toml": "[package]\nroot = 'gpu'\n[dependencies]\nrenamed = {path = '../lib'}",
        "lib/wesl.toml": "[package]\nedition = '2026_pre'",
        "lib/shaders/util.wesl": returns("f", 20),
    }
    assert run(project(files)) == [21]


def test_modules_may_import_each_other(project):
    files = {
        "main.wesl": main("import package::a::f; const K = 3;", "x[0] = f();"),
        "a.wesl": "import package::b::g; const A = 4;" + returns("f", "g()"),
        "b.wesl": returns("g", "package::a::A * package::main::K"),
    }
    assert run(project(files)) == [12]


def test_each_module_has_its_own_names(project):
    head = """import package::lib::{f as g, C}; override min = 2;
        @group(0) @binding(1) var<uniform> max: i32;
        fn abs(a: i32) -> i32 { return 100; } const ONE = 5;"""
    body = """let f = 7; x[0] = g(f); x[1] = abs(-1) + max + min;
        switch 1 { case package::lib::ONE: { x[2] = ONE; } case C: { x[2] = -1; } default {} }"""
    lib = """const ONE = 1; const C = 2;
        @group(1) @binding(0) var<uniform> x: i32;
        @group(1) @binding(1) var<uniform> gain: i32;
        @group(0) @binding(0) var<uniform> unused: i32;
        fn f(a: i32) -> i32 { return abs(-a) * gain + max(x, min(0, 1)) + i32(step(1.0, 0.0)); }"""
    files = {"main.wesl": main(head, body, "step"), "lib.wesl": lib}
    kernel = project(files, constants={"min": 30})
    assert kernel.entry == "step"
    assert [each.name for each in kernel.bindings] == ["x", "max", "lib_x", "gain"]
    assert run(kernel, 3, max=4, lib_x=1, gain=2) == [15, 134, 5]


CONDITIONAL = main(
    """@if(fast) import package::lib::f; @else import package::lib::g as f;
    struct S { @if(wide && !fast) a: array<i32, 2>, @else a: i32, b: i32 }
    @if(wide) { const W = 1; } @elif(fast) { const W = 2; } @else { const W = 3; }
    fn sum(@if(wide) a: vec2<i32>, b: i32) -> i32 { return b; }""",
    """let fast = 10; x[0] = f() + fast; x[1] = W;
    @if(wide) if fast > 0 { x[2] = sum(vec2(0), 1); } else { x[2] = -1; }
    @else x[2] = sum(2);
    @if(fast) { let k = 5; } @else { let k = 6; }
    @if(true) { let fast = 0; let t = 1; } @if(true) { let t = 2; x[0] += fast - 10; }
    switch k { @if(fast || wide) case 5, 6 { x[3] = k; } default { x[3] = 0; } }""",
)


@pytest.mark.parametrize(
    ("defines", "expected"),
    [
        ({}, [12, 3, 2, 0]),
        ({"fast": True, "wide": False}, [11, 2, 2, 5]),
        ({"wide": True}, [12, 1, 1, 6]),
    ],
)
def test_defines_set_the_conditions(project, defines, expected):
    files = {"main.wesl": CONDITIONAL, "lib.wesl": returns("f", 1) + returns("g", 2)}
    assert run(project(files, defines=defines), 4) == expected


def test_naga_oil(project):
    head = """#define LOCAL 3
        #import my::math::{
            twice,  // a comment
            SEVEN as seven,
        }
        #import my::math as m
        #import my::math ONE, TWO
        #import helpers
        #import "shaders/asset.wgsl"::from_asset
        const N: i32 = #{N};
        override fn my::math::hook() -> i32 { return my::math::hook() + 10; }"""
    body = """x[0] = twice(seven) + m::ONE + TWO; x[1] = helpers::f() + from_asset();
        x[2] = N * #LOCAL + constants::N; x[3] = m::calls_hook();"""
    math = """#define_import_path my::math
        const SEVEN = 7; const ONE = 1; const TWO = 2;
        virtual fn hook() -> i32 { return 1; }
        fn calls_hook() -> i32 { return hook(); }
        fn twice(a: i32) -> i32 {
        #ifdef NEVER
            return 0;
        #else if LOCAL == 3
            return a * 2;
        #else
            return -1;
        #endif
        }"""
    files = {
        "assets/shaders/main.wgsl": main(head, body),
        "assets/shaders/asset.wgsl": returns("from_asset", 20),
        "crates/deep/down/anything.wgsl": math,
        "crates/other.wgsl": "#define_import_path helpers\n" + returns("f", "my::math::ONE"),
    }
    assert run(project(files, ["crates"], defines={"N": 4}), 4) == [17, 21, 16, 11]


def test_a_bare_import_is_included_once(project):
    files = {
        "main.wgsl": main("#import config\n#import tile", "fill();"),
        "shared/config.wgsl": "const SIZE = 16;",
        "shared/tile.wgsl": "#import config\nfn fill() { x[0] = SIZE; }",
    }
    assert run(pickle.loads(pickle.dumps(project(files, ["shared"])))) == [16]


@pytest.mark.parametrize("head", ["import lib::a::f;", "#import lib::a::f"])
def test_the_cache_notices_edited_and_new_modules(project, head):
    declared = "#define_import_path lib::a\n" * head.startswith("#")
    name = "x/y.wgsl" if declared else "lib/a.wesl"
    files = {"app/main.wgsl": main(head, "x[0] = f();")}
    for folder, value in (("far", 1), ("far", 2), ("near", 3)):
        new = {f"{folder}/{name}": declared + returns("f", value)}
        assert run(project(files | new, ["near", "far"])) == [value]


@pytest.mark.parametrize(
    ("head", "lib", "message", "place"),
    [
        ("\nimport package::nowhere::f;", "", "find the module 'package::nowhere'", "main.wesl:2"),
        ("\nimport package::lib::f;", "", "'package::lib' has no 'f'", "main.wesl:2"),
        ("import package::lib::f;", "\n\nfn f() -> i32 { return x[0]; }", "`x`", "lib.wesl:3"),
        ("import package::lib::f;", "\nfn f() -> i32 { return 1.5; }", "convert", "lib.wesl:2"),
        ("import package::lib::f;", "\nfn f() -> i32 { return (1; }", "bracket", "lib.wesl:2"),
        ("import package::lib::f;", "import package::lib::f;", "circle", "lib.wesl:1"),
        (
            "import package::lib::f;",
            f"\nconst_assert 1 > 2;{returns('f', 1)}",
            "assert",
            "lib.wesl:2",
        ),
        ("import package::lib::{f g};", "", "expected an import", "main.wesl:1"),
        ("import package::lib::{f, g as f};", "const f = 1; const g = 2;", "twice", "main.wesl:4"),
        ("import package::lib::f;", "\noverride fn a::b() {}", "only the main", "lib.wesl:2"),
        ("\n#import nowhere", "", "cannot find the import 'nowhere.wgsl'", "main.wesl:2"),
        ("\n#import a::{b,\n", "", "lacks a '}'|expected an import", "main.wesl:2"),
        ("\nconst N = #{N};", "", "Pass N in defines", "main.wesl:2"),
        ("\n@else const N = 1;", "", "follows no @if", "main.wesl:2"),
        ("\n@if(A &&) const N = 1;", "", "condition", "main.wesl:2"),
    ],
)
def test_errors_are_at_the_file_and_line(project, head, lib, message, place):
    with pytest.raises(scry.CompileError, match=message) as caught:
        project({"main.wesl": main(head, "x[0] = f();"), "lib.wesl": lib})
    assert f"{caught.value.file}:{caught.value.line}".endswith(place)


def test_the_sanitizer_names_the_imported_line(project):
    lib = "fn unused() {}\n\nfn f(i: i32) {\n    package::main::x[i] = 1;\n}"
    kernel = project({"main.wesl": main("", "package::lib::f(5);"), "lib.wesl": lib})
    with pytest.raises(scry.SanitizerError) as caught, scry.device("sanitizer"):
        run(kernel)
    assert f"{caught.value.file}:{caught.value.line}".endswith("lib.wesl:4")
