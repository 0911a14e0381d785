"""The front end for HLSL and Slang: names, slots, files, errors and the tool."""

import json
import os
import pickle
import runpy
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from bundle_samples import cli, write

import scry
from scry._compiler.spirv.module import Module, string_words
from scry._compiler.spirv.names import Op

pytest.importorskip("slangpy")

MAIN = "[numthreads(1, 1, 1)] void main(uint i : SV_DispatchThreadID) {%s}"
OUT = "RWStructuredBuffer<float> y;\n"
MODULES = {
    "src/fill.slang": f"import maths.steps;\n{OUT}{MAIN % 'y[0] = step(y, i);'}",
    "lib/maths/steps.slang": "public float step(RWStructuredBuffer<float> x, uint i) {\n"
    "    return x[i + 1] + 1;\n}",
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(kernel, count=2, device="interpreter", **named):
    y = scry.device(device).zeros(count, np.float32)
    kernel.dispatch(1, y=y, **named)
    return y.download().tolist()


@pytest.mark.parametrize(
    ("a", "b", "wanted"),
    [
        (": register(u3)", ": register(t1, space1)", [("a", 0, 3), ("b", 1, 1)]),
        (": register(u3)", ": register(t1)", [("b", 0, 1), ("a", 0, 3)]),
        (": register(u1)", ": register(t1)", [("a", 0, 0), ("b", 0, 1)]),
        (": register(u3)", "", [("a", 0, 0), ("b", 0, 1)]),
    ],
)
def test_slots_are_the_sources_unless_one_is_missing_or_taken(a, b, wanted):
    source = f"RWStructuredBuffer<int> a {a}; StructuredBuffer<int> b {b};" + MAIN % "a[0] = b[0];"
    assert [(e.name, e.set, e.binding) for e in scry.Kernel(source).bindings] == wanted


def test_vulkans_slots_and_unused_resources():
    kernel = scry.Kernel(
        "[[vk::binding(4, 1)]] RWStructuredBuffer<int> a; [[vk::binding(2)]] ByteAddressBuffer b;"
        "StructuredBuffer<int> idle : register(t2);" + MAIN % "a[0] = b.Load(0);"
    )
    assert [(e.name, e.set, e.binding) for e in kernel.bindings] == [
        ("b", 0, 2), ("a", 1, 4), ("idle", 1, 5),
    ]  # fmt: skip


def test_initializers_are_defaults():
    kernel = scry.Kernel(
        OUT + "static const float K = 3; uniform float a = K / 2, b = -1;\n"
        "const int2 c = int2(-4, 5); float2x2 m = {1, 2, 3, 4}; float needed;\n"
        "cbuffer More { float d[2] = {6, sqrt(49.0)}; }\n"
        + MAIN
        % "float e = 8; y[0] = a; y[1] = b; y[2] = c.x; y[3] = m[0][1]; y[4] = d[1] + needed;"
    )
    assert run(kernel, 5, needed=0) == [1.5, -1, -4, 2, 7]
    assert run(kernel, 5, needed=1, b=9) == [1.5, 9, -4, 2, 8]
    with pytest.raises(scry.ArgumentError, match="needed"):
        run(kernel, 5)


def test_a_resource_in_a_parameter_block_has_three_spellings():
    kernel = scry.Kernel(
        "struct P { float k; StructuredBuffer<float> x; }; ParameterBlock<P> p;"
        + OUT + MAIN % "y[0] = p.x[0] * p.k;"
    )  # fmt: skip
    x = np.float32([3])
    for named in ({"p": {"k": 2, "x": x}}, {"k": 2, "x": x}, {"k": 2, "p.x": x}):
        assert run(kernel, 1, **named) == [6]
    with pytest.raises(scry.ArgumentError, match="twice"):
        run(kernel, 1, p={"k": 2, "x": x}, **{"p.x": x})
    with pytest.raises(scry.ArgumentError, match="z"):
        run(kernel, 1, p={"k": 2, "x": x, "z": 1})


def test_unitys_pragmas():
    text = "#pragma kernel A ADD=2\n#pragma kernel B ADD=5 // C\n#pragma multi_compile LOW HIGH\n"
    text += '#include "Sub\\Common.CGINC"\n'
    text += "".join(MAIN.replace("main", name) % "y[0] = ADD + LEVEL;" + "\n" for name in "AB")
    common = (
        "RWStructuredBuffer<half> y;\n#if LOW\n#define LEVEL 10\n#else\n#define LEVEL 20\n#endif"
    )
    write(".", {"a.compute": text, "sub/common.cginc": common})
    assert run(scry.Kernel.from_file("a.compute", entry="A"), 1) == [12]
    assert run(scry.Kernel.from_file("a.compute", entry="B", defines={"HIGH": 1}), 1) == [25]
    with pytest.raises(scry.ArgumentError, match="several entry points.*A, B"):
        scry.Kernel.from_file("a.compute")


def test_defines_and_constants():
    source = OUT + "[SpecializationConstant] const int K = 1;" + MAIN % "y[0] = F(N) + K;"
    kernel = scry.Kernel(source, language="slang", defines={"N": 4, "F(x)": "(x * x)"})
    assert run(kernel.specialize(K=3), 1) == [19]


def test_the_host_sets_a_workgroup_size_that_the_source_leaves_out():
    unsized = '[shader("compute")] void main() {}'
    assert scry.Kernel(unsized, workgroup_size=(4, 2)).workgroup_size == (4, 2, 1)
    with pytest.raises(scry.ArgumentError, match="states"):
        scry.Kernel(MAIN % "", workgroup_size=4)


def test_findings_and_the_cache_follow_an_import():
    write(".", MODULES)
    kernel = scry.Kernel.from_file("src/fill.slang", include_dirs=["lib"])
    assert run(kernel) == [1, 0]
    with pytest.raises(scry.SanitizerError, match=r"steps\.slang:2"):
        run(pickle.loads(pickle.dumps(kernel)), 1, "sanitizer")
    path = Path("lib/maths/steps.slang")
    path.write_text(path.read_text().replace("+ 1;", "+ 2;"))
    assert run(scry.Kernel.from_file("src/fill.slang", include_dirs=["lib"])) == [2, 0]
    path.write_text(path.read_text().replace("+ 2;", "+ oops;"))
    with pytest.raises(scry.CompileError, match="undefined identifier 'oops'") as caught:
        scry.Kernel.from_file("src/fill.slang", include_dirs=["lib"])
    assert (Path(caught.value.file), caught.value.line, caught.value.column) == (path, 2, 23)


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("\n" + MAIN % "a = 1;\nb = 2;", 2, "(?s)'a'.*<source>:3:1: .*'b'"),
        ('\n#include "gone.h"\n' + MAIN % "", 2, "cannot find 'gone.h'.*include_dirs"),
        ("float4 main() : SV_Target { return 0; }", 1, r"no entry point.*\[numthreads\]"),
        (OUT + "\n" + MAIN % "float4 v = float2(1, 2).xyx;", 3, "expected an expression of type"),
        ("[numthreads(1, 1, 1)] void main<T>() {}", 1, "entry='main<"),
        ("\ntemplate <typename T> T f(T x) { return x; }" + MAIN % "", 2, "dxc"),
        (OUT + MAIN % f"y[0] = {'(' * 50_000}1{')' * 50_000};", None, "limit of 256"),
        (OUT + MAIN % f"y[0] = i{' + i' * 60_000};", None, "crashed|nest"),
    ],
    ids=range(8),
)
def test_errors(source, line, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    Path("gone.h").touch()  # Text has no folder of its own.
    with pytest.raises(scry.CompileError, match=message) as caught:
        scry.Kernel(source, language="hlsl")
    assert line is None or caught.value.line == line


def test_the_tool_builds_what_loads_without_the_compiler(run_python):
    write(".", MODULES)
    write("src", {"fill.hlsl": "emitted", "one.hlsl": '#include "body.hlsli"'})
    write("src", {"body.hlsli": OUT + "float k;" + MAIN % "y[0] = k;"})
    cli("build", "src", "-I", "lib", "-j1", "-o", "k.scry", "--python", "k.py", "--depfile", "k.d")
    listed = {Path(word).name for word in Path("k.d").read_text().replace("\\\n", "").split()}
    assert {"steps.slang", "body.hlsli"} <= listed and "METADATA" not in listed
    assert json.loads(zipfile.ZipFile("k.scry").read("manifest.json"))["version"] == 2
    y = scry.device("interpreter").zeros(1, np.float32)
    runpy.run_path("k.py")["one"](1, y, k=4)
    assert y.download()[0] == 4
    printed = run_python(f"""
        import sys
        sys.modules["slangpy"] = None
        import numpy as np, scry
        library = scry.load({os.path.abspath("k.scry")!r})
        y = scry.device("interpreter").zeros(2, np.float32)
        library["fill"].dispatch(1, y)
        print(sorted(library), y.download())
        try:
            scry.Kernel("[numthreads(3, 1, 1)] void main() {{}}")
        except scry.UnsupportedError as error:
            print(error)
    """)
    assert "['fill', 'one'] [1. 0.]" in printed and "scry-compute[slang]" in printed


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_dxc_takes_what_slang_refuses(monkeypatch, tmp_path):
    """A script stands in for dxc, and gives a module with dxc's names and colliding slots."""
    stand_in = scry.Kernel("""
        layout(binding = 0) uniform A { float k; } a;
        layout(binding = 1) buffer B { float v[]; } b;
        void main() { b.v[0] = a.k; }
    """)
    module = Module.parse(stand_in.spirv)
    names = {"A": "type.$Globals", "a": "$Globals", "B": "type.RWStructuredBuffer.float", "b": "y"}
    Path("made.spv").write_bytes(
        module.replace(
            inst._replace(args=(inst.args[0], *string_words(names[module.names[inst.args[0]]])))
            if inst.op == Op.Name and module.names[inst.args[0]] in names
            else inst
            for inst in module.instructions
        ).to_bytes()
    )
    Path("dxc").write_text(
        '#!/bin/sh\nwhile [ "$1" != -Fo ]; do shift; done\n'
        'if grep -q oops "$3"; then echo "$3:2:5: error: bad" >&2; exit 1; fi\ncp made.spv "$2"'
    )
    Path("dxc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path / "cache"))
    source = "template <typename T> T f(T x) { return x; }\nfloat k;" + OUT + MAIN % "y[0] = f(k);"
    kernel = scry.Kernel(source)
    assert kernel.bindings[0].name == "y" and run(kernel, 1, k=3) == [3]
    with pytest.raises(scry.CompileError, match="<source>:2:1: dxc: bad"):
        scry.Kernel(source + "oops")
