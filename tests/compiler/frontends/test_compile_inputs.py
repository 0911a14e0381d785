"""Files as people save them, and input past the limits."""

import codecs

import numpy as np
import pytest

from scry._compiler.frontends import compile_file, compile_shader
from scry.errors import ArgumentError, CompileError

# Each has a comment that looks like the other language, and takes its statements at BODY.
SOURCES = {
    "glsl": "// café: @compute fn main()\n#version 450\nHEAD\n"
    "layout(binding = 0) buffer B { int x[]; };\nvoid main() {\nint a = x[1];\nBODY\n}\n",
    "wgsl": "/* café\n#version 450 */\nHEAD\n"
    "@group(0) @binding(0) var<storage, read_write> x: array<i32>;\n"
    "@compute @workgroup_size(1) fn main() { let a = x[1];\n\nBODY\n}\n",
}
ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(params=SOURCES)
def language(request):
    return request.param


def source(language, head="", body="x[0] = a;"):
    return SOURCES[language].replace("HEAD", head).replace("BODY", body)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings(tmp_path, language, encoding):
    texts = {"main": source(language, '#include "n.h"', "x[0] = N;"), "n.h": "// é\n#define N 3\n"}
    results = []
    for encode in (str.encode, ENCODINGS[encoding]):
        for name, text in texts.items():
            (tmp_path / name).write_bytes(encode(text))
        results.append(compile_file(tmp_path / "main"))
    assert results[0].language == language
    assert results[0].spirv == results[1].spirv


@pytest.mark.parametrize(
    "name", ["a.COMP", "a.glsl", "a.comp.glsl", "A.WGSL", "my café.wgsl", 'a"\\ *b.comp']
)
def test_file_names(tmp_path, name):
    language = "wgsl" if name.lower().endswith("wgsl") else "glsl"
    path = tmp_path / name
    path.write_bytes(source(language).encode())
    shader = compile_file(path)
    assert (shader.language, shader.file) == (language, str(path))
    assert str(path).encode() in shader.spirv


def test_big_endian_spirv(tmp_path):
    spirv = compile_shader(source("glsl")).spirv
    swapped = np.frombuffer(spirv, "<u4").astype(">u4").tobytes()
    (tmp_path / "a.bin").write_bytes(swapped)
    assert compile_shader(swapped).spirv == compile_file(tmp_path / "a.bin").spirv == spirv


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.comp", " \n", "is empty"),
        ("a.spv", "", "is empty"),
        ("a.wgsl", "// soon", "only comments"),
        ("a.frag", "#version 450\nvoid main() {}", "a fragment shader"),
        ("a.glsl", "#version 450\nvoid main() { gl_Position = vec4(0); }", "a vertex shader"),
        ("a.glsl", "layout(location = 0) out vec4 c; void main() {}", "vertex or fragment"),
        ("a.wgsl", "@fragment fn main() {}", "a fragment shader"),
        ("a.wgsl", "fn main() {}", "marked @compute"),
        ("a.comp", "#version 450\nvoid f() {}", "needs `void main"),
        ("a.comp", "v\0o\0i\0d\0", "UTF-16 without"),
        ("a.txt", "hello", "neither GLSL nor WGSL"),
    ],
)
def test_what_is_no_compute_shader(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(CompileError, match=message):
        compile_file(tmp_path / name)


def test_missing_files(tmp_path, language):
    for path in (tmp_path / "missing.comp", tmp_path):
        with pytest.raises(ArgumentError, match="Cannot read the shader"):
            compile_file(path)
    with pytest.raises(CompileError, match=":3:1: cannot find the include 'gone.h'"):
        compile_shader(source(language, '#include "gone.h"'))


@pytest.mark.parametrize("guard", ["{}", "#pragma once\n{}", "#ifndef A\n#define A\n{}\n#endif"])
def test_include_cycles(tmp_path, language, guard):
    (tmp_path / "a.h").write_text(guard.format('#include "b.h"\n#include "b.h"'))
    (tmp_path / "b.h").write_text('#include "a.h"')
    text = source(language, '#include "a.h"')
    if guard == "{}":
        with pytest.raises(CompileError, match=r"include cycle: \S*a.h -> \S*b.h -> \S*a.h\. "):
            compile_shader(text, include_dirs=[tmp_path])
    else:
        assert len(compile_shader(text, include_dirs=[tmp_path]).sources) == 3


@pytest.mark.parametrize(("copies", "levels", "limit"), [(1, 70, "64"), (2, 30, "10000")])
def test_include_limits(tmp_path, language, copies, levels, limit):
    for level in range(levels):
        (tmp_path / f"{level}.h").write_text(f'#include "{level + 1}.h"\n' * copies)
    (tmp_path / f"{levels}.h").touch()
    with pytest.raises(CompileError, match=f"limit of {limit}"):
        compile_shader(source(language, '#include "0.h"'), include_dirs=[tmp_path])


DOUBLING = "#define M0 a;\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))
TOO_MUCH = {
    "size": ("", " " * (9 << 20)),
    "parentheses": ("", f"x[0] = {'(' * 5000}a{')' * 5000};"),
    "blocks": ("", "{" * 5000 + "}" * 5000),
    "sum": ("", f"x[0] = a{' + a' * 20_000};"),
    "commas": ("", f"x[0] = (a{', a' * 20_000});"),
    "negation": ("", f"x[0] = {'~' * 50_000}a;"),
    "else if": ("", "if (a == 0) {}" + " else if (a == 1) {}" * 20_000),
    "doubling macros": (DOUBLING, "M40"),
    "doubling calls": ("#define D(v) v v", "D(" * 40 + "a;" + ")" * 40),
    "condition": (f"#if {'!' * 100_000}1\n#endif", ""),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_input_past_a_limit_is_refused(language, case):
    with pytest.raises(CompileError, match="the limit of") as caught:
        compile_shader(source(language, *TOO_MUCH[case]))
    assert len(str(caught.value)) < 1000


def test_a_limit_names_its_line(language):
    with pytest.raises(CompileError) as caught:
        compile_shader(source(language, *TOO_MUCH["sum"]), defines={"A": 1})
    assert caught.value.line == 7


def test_a_long_table_is_no_deep_expression(language):
    values = ", ".join(str(-n) for n in range(20_000))
    table = {"glsl": "const int t[] = int[]({});", "wgsl": "const t = array<i32, 20000>({});"}
    shader = compile_shader(source(language, table[language].format(values), "x[0] = t[a];"))
    assert len(shader.spirv) > 20_000 * 16


def test_input_just_within_the_limits_compiles(language):
    body = f"x[0] = a{' + a' * 9900};\nx[1] = {'(' * 100}a{')' * 100};"
    assert len(compile_shader(source(language, "", body)).spirv) > 9900 * 20


def test_subclasses_of_str_are_text(tmp_path):
    (tmp_path / "a.comp").write_text("void NAME() {}")
    (tmp_path / "a.wgsl").write_text("@compute @workgroup_size(1) fn NAME() {}")
    for name in ("a.comp", "a.wgsl"):
        path, entry = np.str_(tmp_path / name), np.str_("run")
        shader = compile_file(path, entry=entry, defines={np.str_("NAME"): entry})
        assert shader.file == path and type(shader.file) is type(shader.entry) is str
