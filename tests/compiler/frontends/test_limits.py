"""Past each stated limit, the refusal comes under a cap on processor time and on memory."""

import json
import re
import sys
import zipfile

import numpy as np
import pytest

import scry

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

# It forks for each case, so that each has the whole of the caps and a crash names its case.
CAPPED = """
import json, os, resource, sys
import scry

def attempt(path):
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + (1 << 30),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (4, 4))
    try:
        if path.endswith(".scry"):
            dict(scry.load(path))
        else:
            scry.Kernel.from_file(path).prepare("interpreter")
    except scry.ScryError as error:
        return str(error)
    return "It was accepted."

scry.Kernel("void main() {}").prepare("interpreter")
for path in json.loads(os.environ["PATHS"]):
    if not (child := os.fork()):
        print(json.dumps(attempt(path)), flush=True)
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        print(json.dumps(f"The process ended with status {status}."), flush=True)
"""


def glsl(head="", body=""):
    return (
        f"#version 450\n{head}\nlayout(binding = 0) buffer B {{ uint x[]; }};\n"
        f"void main() {{ uint a = x[1];\n{body}\n}}"
    )


def wgsl(head="", body=""):
    return (
        f"{head}\n@group(0) @binding(0) var<storage, read_write> x: array<u32>;\n"
        f"@compute @workgroup_size(1) fn main() {{ let a = x[1];\n{body}\n}}"
    )


def chain(first, step, levels):
    return first + "".join(step.format(n, n + 1) for n in range(levels))


def spirv(bound, size=0):
    return np.array([0x07230203, 0x10300, 0, bound, 0], "<u4").tobytes() + bytes(size)


def bundle(path, mebibytes):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", bytes(mebibytes << 20))
    return path.read_bytes()


BOTH = {
    "source size": ("", " " * (9 << 20), "limit of 8 MiB"),
    "include depth": ('#include "deep0.h"', "", "limit of 64"),
    "include count": ('#include "wide0.h"', "", "limit of 10000"),
    "brackets": ("", "{" * 5000 + "}" * 5000, "limit of 256"),
    "operators": ("", f"x[0] = a{' + a' * 20_000};", "limit of 10000"),
    "macros": (chain("#define M0 a;\n", "#define M{1} M{0} M{0}\n", 60), "M60", "limit of"),
    "macro depth": (chain("#define M0 a\n", "#define M{1} M{0}\n", 5000), "M5000;", "limit of"),
}
GLSL = {
    "pasted macros": (
        chain("#define M0 a;\n", "#define M{1} M ## {0} M ## {0}\n", 60),
        "M60",
        "limit of",
    ),
    "pasted parameters": (
        chain("#define M0_(p) a;\n", "#define M{1}_(p) M{0} ## p(p) M{0} ## p(p)\n", 60),
        "M60_(_)",
        "limit of",
    ),
    "nested #if": ("#if 1\n" * 100 + "#endif\n" * 100, "", "nesting depth"),
    "inlining": (
        chain("uint c; void f0() { c++; }", "void f{1}() {{ f{0}(); f{0}(); }}", 40),
        "f40();",
        "500,000 operations",
    ),
    "array copies": ("shared uint p[2000], q[2000];", "p = q; q = p;" * 100, "500,000 operations"),
    "nesting": ("", "if (x[2] > a) {" * 80 + "x[2]++; }" * 80, "150 levels"),
    "local array": ("", "uint p[1 << 28]; p[a] = a; x[0] = p[x[2]];", "one local array"),
    "type depth": (
        chain("struct S0 { uint a; };", "struct S{1} {{ S{0} a; }};", 100) + "shared S100 s;",
        "",
        "64 deep",
    ),
    "type members": (
        chain("struct S0 { uint a; };", "struct S{1} {{ S{0} a, b; }};", 40) + "shared S40 s;",
        "",
        "members at all levels",
    ),
}
WGSL = {
    "type members": (
        chain("struct S0 { a: u32 }", "struct S{1} {{ a: S{0}, b: S{0} }}", 26)
        + "@group(0) @binding(1) var<storage> s: S26;",
        "",
        "members at all levels",
    ),
    "local array": ("", "var p: array<u32, 268435456>; p[a] = a; x[0] = p[x[2]];", "local array"),
    "array copies": (
        "@group(0) @binding(1) var<storage, read_write> p: array<u32, 2000>;"
        "@group(0) @binding(2) var<storage, read_write> q: array<u32, 2000>;",
        "p = q; q = p;" * 100,
        "500,000 operations",
    ),
}


def test_each_limit_is_refused_quickly_and_by_name(run_python, tmp_path):
    for level in range(100):
        (tmp_path / f"deep{level}.h").write_text(f'#include "deep{level + 1}.h"\n')
        (tmp_path / f"wide{level}.h").write_text(
            f'#include "wide{level + 1}.h"\n' * 2 * (level < 30)
        )
    cases = {
        "size.spv": (spirv(1, 65 << 20), "limit"),
        "ids.spv": (spirv(2**32 - 1), "4194303"),
        "unpacked.scry": (bundle(tmp_path / "bomb", 65), "too large"),
    }
    for frame, suffix, own in ((glsl, "comp", GLSL), (wgsl, "wgsl", WGSL)):
        for name, (head, body, message) in {**BOTH, **own}.items():
            cases[f"{name}.{suffix}"] = frame(head, body).encode(), message
    paths = [tmp_path / f"{number}.{name.partition('.')[2]}" for number, name in enumerate(cases)]
    for path, (data, _) in zip(paths, cases.values(), strict=True):
        path.write_bytes(data)
    output = run_python(CAPPED, PATHS=json.dumps(list(map(str, paths))))
    said = dict(zip(cases, map(json.loads, output.splitlines()), strict=True))
    wrong = {name: text for name, text in said.items() if not re.search(cases[name][1], text)}
    assert not wrong, json.dumps(wrong, indent=1)


def test_a_block_too_large_for_numpy_is_listed_as_bytes():
    kernel = scry.Kernel(glsl("layout(binding = 1) buffer H { uint n; uint p[3 << 28]; } h;"))
    assert [binding.dtype for binding in kernel.bindings] == [np.uint32, np.uint8]
    with pytest.raises(scry.ArgumentError, match="untyped"):
        kernel.dtype("h")


def test_usual_pasting_is_far_within_the_limit():
    head = chain("#define R0(s) s\n", "#define R{1}(s) R{0}(s) R{0}(s)\n", 8) + (
        "#define REPEAT(n, s) R ## n(s)\n#define CAT(p, q) p ## q\n#define V(n) uvec ## n\n"
    )
    x = np.array([0, 1], np.uint32)
    kernel = scry.Kernel(glsl(head, "V(2) CAT(v, 1) = V(2)(a); REPEAT(8, x[0] += CAT(v, 1).y;)"))
    with scry.device("interpreter"):
        kernel.dispatch(1, x)
    assert x[0] == 256
