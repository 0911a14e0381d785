"""WGSL to SPIR-V, and on to other languages."""

import re
import shutil
import subprocess

import pytest

from scry._compiler.frontends import Override, compile_shader, list_entries, with_overrides
from scry.errors import ArgumentError, CompileError

BUFFERS = """
@group(0) @binding(0) var<storage, read> x1: array<f32>;
@group(0) @binding(1) var<storage, read_write> y_: array<f32>;
@group(1) @binding(0) var<storage, read> spare: array<u32>;
"""
MAIN = "@compute @workgroup_size(1) fn main() { y_[0] = x1[0]; }\n"
TWO = MAIN.replace("main", "copy") + "@compute @workgroup_size(2) fn clear() { y_[0] = 0; }"
OVERRIDES = """
@id(7) override size: u32;
override quarter = size / 4;
override scale: f32 = 1.5;
override twice = scale * 2;
override flag = true;
override never: i32;
var<workgroup> tile: array<f32, quarter>;
@compute @workgroup_size(size) fn main() { y_[0] = tile[0] * twice; }
"""


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path / "cache"))


def listing(shader):
    tools = [["spirv-val", "--target-env", "vulkan1.1", "-"], ["spirv-dis", "-"]]
    if not all(shutil.which(tool[0]) for tool in tools):
        pytest.skip("needs spirv-val and spirv-dis: run tools/drivers")
    return b"".join(subprocess.check_output(tool, input=shader.spirv) for tool in tools).decode()


def buffers(text):
    return re.findall(r"%(\w+) = OpVariable \S+ StorageBuffer", text)


@pytest.mark.parametrize("code", [MAIN, OVERRIDES])
def test_one_entry_keeps_every_resource_without_using_it(code):
    text = listing(compile_shader(BUFFERS + code))
    assert buffers(text) == ["x1", "y_", "spare"]
    assert "%spare" not in text.partition("OpFunction ")[2]
    assert re.findall(r"%(\w+) NonWritable", text) == ["x1", "spare"]


def test_one_of_several_entries_keeps_only_its_own(tmp_path):
    shader = compile_shader(BUFFERS + TWO, entry="clear")
    assert (shader.entry, shader.entries) == ("clear", ("copy", "clear"))
    (tmp_path / "two.wgsl").write_text(BUFFERS + TWO)
    assert list_entries(tmp_path / "two.wgsl") == ("copy", "clear")
    text = listing(shader)
    assert buffers(text) == ["y_"]
    assert text.count("OpEntryPoint") == 1


def test_choosing_an_entry():
    assert compile_shader(BUFFERS + TWO + MAIN).entry == "main"
    with pytest.raises(ArgumentError, match="several entry points.*copy, clear"):
        compile_shader(BUFFERS + TWO)
    with pytest.raises(ArgumentError, match="no compute entry point 'cpy'.*copy, clear"):
        compile_shader(BUFFERS + TWO, entry="cpy")


def test_overrides():
    shader = compile_shader(BUFFERS + OVERRIDES)
    assert shader.overrides and set(shader.overrides) == {
        Override("size", 7, "uint32", None, True),
        Override("quarter", None, "uint32", None, False),
        Override("scale", None, "float32", 1.5, False),
        Override("twice", None, "float32", 3.0, False),
        Override("flag", None, "bool", True, False),
        Override("never", None, "int32", None, False),
    }
    special = with_overrides(shader, {"size": 32, "scale": 4, "flag": False})
    values = {override.name: override.value for override in special.overrides}
    assert values == {
        "size": 32,
        "quarter": 8,
        "scale": 4,
        "twice": 8,
        "flag": False,
        "never": None,
    }
    assert not any(override.required for override in special.overrides)
    assert "LocalSize 32 1 1" in listing(special)


@pytest.mark.parametrize("size", [0, 2])
def test_an_override_that_makes_a_size_zero_is_refused(size):
    with pytest.raises(CompileError, match=f"size = {size}"):
        with_overrides(compile_shader(BUFFERS + OVERRIDES), {"size": size})


@pytest.mark.parametrize("enable", ["enable f16;", "enable subgroups, f16;"])
@pytest.mark.parametrize("space", ["immediate", "push_constant"])
def test_dialects(enable, space):
    shader = compile_shader(f"""{BUFFERS}
        {enable}
        var<{space}> scale: f32;
        @compute @workgroup_size(8) fn main() {{
            let sum = subgroupAdd(f32(1.5h * f16(scale)));
            if subgroupElect() {{ y_[0] = sum; }}
        }}""")
    text = listing(shader)
    assert "PushConstant" in text and "Float16" in text and "OpGroupNonUniformFAdd" in text


def test_a_type_shared_by_a_buffer_and_workgroup_memory_is_valid():
    shader = compile_shader("""
        struct Cell { position: vec3f, history: array<f32, 3>, turn: mat2x2f }
        struct Counts { total: atomic<u32>, bins: array<atomic<i32>, 5> }
        @group(0) @binding(0) var<storage, read_write> cells: array<Cell>;
        var<workgroup> tile: array<array<Cell, 2>, 3>;
        var<workgroup> counts: Counts;
        @compute @workgroup_size(4) fn main() {
            tile[0][1] = cells[0];
            atomicAdd(&counts.bins[1], 1);
            cells[1] = workgroupUniformLoad(&tile)[0][1];
        }""")
    assert "OpControlBarrier" in listing(shader)


def test_lines_are_those_of_the_include(tmp_path):
    (tmp_path / "lib.wgsl").write_text("\n" * 40 + "fn fill() {\n    y_[0] = 2.0;\n}")
    source = BUFFERS + '#include "lib.wgsl"\n@compute @workgroup_size(1) fn main() {\nfill(); }'
    text = listing(compile_shader(source, include_dirs=[tmp_path]))
    main, library = re.findall(r'(%\w+) = OpString ".+"', text)
    assert set(re.findall(r"OpLine (\S+) (\d+)", text)) == {(main, "7"), (library, "42")}


@pytest.mark.parametrize(
    ("statement", "column", "message"),
    [
        ("let é = N + missing;", 17, "no definition in scope for identifier: `missing`"),
        ("x1[0] = N;", 5, "this is read-only"),
        ("y_[0] = x1[0] + 1u;", 13, "Operation Add can't work with f32 and u32"),
    ],
)
def test_errors_point_into_the_include(tmp_path, statement, column, message):
    header = tmp_path / "bad.wgsl"
    header.write_text(f"/* a\n comment */ fn f() {{\n    {statement}\n}}", encoding="utf-8")
    source = f'{BUFFERS}#include "bad.wgsl"\n{MAIN}'
    with pytest.raises(CompileError) as caught:
        compile_shader(source, include_dirs=[tmp_path], defines={"N": "1000.0"})
    assert (caught.value.file, caught.value.line) == (str(header), 3)
    assert str(caught.value).startswith(f"{header}:3:{column}: {message}\n    {statement}\n")
