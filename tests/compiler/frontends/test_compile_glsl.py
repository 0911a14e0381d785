"""GLSL to SPIR-V. The output is read by the Khronos tools, where they are installed."""

import os
import pickle
import shutil
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from scry._compiler.frontends import compile_file, compile_shader
from scry.errors import ArgumentError, CompileError

HEAD = "#version 450\nlayout(local_size_x = 1) in;\nlayout(binding = 0) buffer B { float x[]; };\n"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path / "cache"))


def disassemble(shader, environment="vulkan1.1"):
    if not (shutil.which("spirv-val") and shutil.which("spirv-dis")):
        pytest.skip("needs spirv-val and spirv-dis: run tools/drivers")
    subprocess.run(["spirv-val", "--target-env", environment, "-"], input=shader.spirv, check=True)
    return subprocess.check_output(["spirv-dis", "-"], input=shader.spirv).decode()


def test_names_files_and_lines_are_kept(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/outer.glsl").write_text('#include "inner.glsl"')
    (tmp_path / "lib/inner.glsl").write_text("\n\n\n\n\n\nvoid set() {\n  x[0] = 1.0;\n}")
    path = tmp_path / "main.comp"
    path.write_text(HEAD + '#include "lib/outer.glsl"\nvoid main() {\n  set();\n}')
    shader = compile_file(path)
    assert pickle.loads(pickle.dumps(shader)) == shader
    assert [os.path.basename(n) for n in shader.sources] == [
        "main.comp",
        "outer.glsl",
        "inner.glsl",
    ]
    text = disassemble(shader)
    ids = {row.split('"')[1]: row.split()[0] for row in text.split("\n") if "OpString" in row}
    assert f"OpLine {ids[str(path)]} 6 " in text
    assert f"OpLine {ids[str(tmp_path / 'lib/inner.glsl')]} 8 " in text
    assert 'OpMemberName %B 0 "x"' in text


@pytest.mark.parametrize(
    ("value", "expected"),
    [(3, 3), (-2.5, -2.5), ("1 + 1", 2), (True, 1), (False, 0), (None, 1), (np.int32(7), 7)],
)
def test_defines(value, expected):
    shader = compile_shader(HEAD + "void main() { x[0] = V; }", defines={"V": value})
    assert f"OpConstant %float {expected}\n" in disassemble(shader)


def test_specialization_constants_size_workgroups_and_arrays():
    shader = compile_shader("""#version 450
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const int N = 4;
        shared float tile[N * 2];
        void main() { tile[0] = 1.0; }""")
    text = disassemble(shader)
    assert "SpecId 0" in text and "OpDecorate %N SpecId 1" in text and "OpSpecConstantOp" in text


@pytest.mark.parametrize(
    ("extension", "statement", "minor"),
    [
        ("GL_KHR_shader_subgroup_ballot", "x[0] = subgroupBroadcast(x[1], 0u);", 3),
        ("GL_KHR_shader_subgroup_ballot", "x[0] = subgroupBroadcast(x[1], uint(x[2]));", 5),
        ("GL_EXT_debug_printf", 'debugPrintfEXT("// %f \\"(\\n", x[0]);', 3),
    ],
)
def test_the_lowest_target_is_chosen(extension, statement, minor):
    shader = compile_shader(f"{HEAD}#extension {extension} : require\nvoid main() {{{statement}}}")
    assert struct.unpack_from("<I", shader.spirv, 4) == (0x10000 + (minor << 8),)
    disassemble(shader, "vulkan1.1" if minor == 3 else "vulkan1.2")


def test_no_version_and_a_huge_workgroup_compile():
    shader = compile_shader("layout(local_size_z = 4096) in; void main() {}")
    assert shader.language == "glsl"
    assert "LocalSize 1 1 4096" in disassemble(shader)


def test_another_function_can_be_the_entry():
    source = HEAD + "void fill() { x[0] = 7.0; }\nvoid main() { x[0] = 9.0; }"
    text = disassemble(compile_shader(source, entry="fill"))
    assert "%float 7" in text and "%float 9" not in text
    with pytest.raises(ArgumentError, match="no entry point 'missing'.*fill, main"):
        compile_shader(source, entry="missing")


def test_every_error_is_shown_at_its_own_line(tmp_path):
    header = tmp_path / "bad.glsl"
    header.write_text("// one\nvoid f() {\n    x[0]  =  first;\n}\n")
    source = HEAD + "#include <bad.glsl>\nvoid main() { x[0] = second; }"
    with pytest.raises(CompileError) as caught:
        compile_shader(source, include_dirs=[tmp_path], defines={"A": 1})
    assert (caught.value.file, caught.value.line, caught.value.column) == (str(header), 3, 14)
    assert str(caught.value).split("\n") == [
        f"{header}:3:14: 'first': undeclared identifier",
        "    x[0]  =  first;",
        "             ^",
        "<source>:5:22: 'second': undeclared identifier",
        "    void main() { x[0] = second; }",
        "                         ^",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "metal"}, "language is 'metal'"),
        ({"language": "spirv"}, "the source is text"),
        ({"entry": 3}, "entry is 3"),
        ({"defines": ["A"]}, "must be a mapping"),
        ({"defines": {"A B": 1}}, "not an identifier"),
        ({"defines": {"A": "1\nvoid f() {}"}}, "one line"),
        ({"defines": {"A": "1 /*"}}, "one line"),
        ({"defines": {"A": "1 \\"}}, "one line"),
        ({"defines": {"A": float("nan")}}, "finite float"),
        ({"defines": {"A": [1]}}, "must be a str"),
        ({"include_dirs": [3]}, "include_dirs must be a str or a Path"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ArgumentError, match=message):
        compile_shader(HEAD + "void main() {}", **options)


def variant(number):
    return compile_shader(HEAD + f"void main() {{ x[0] = {number}.5; }}").spirv


def test_threads_compile_at_once():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(variant, range(24)))
    assert all(struct.pack("<f", n + 0.5) in spirv for n, spirv in enumerate(results))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_compile_can_compile():
    import signal

    # glslang holds its lock while it sets up a version that it hasn't seen.
    source = "#version 440\nvoid main() {}"
    thread = threading.Thread(target=compile_shader, args=(source,))
    thread.start()
    thread.join(0.02)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(30)
            os._exit(0 if struct.pack("<f", 99.5) in variant(99) else 1)
        finally:
            os._exit(2)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
