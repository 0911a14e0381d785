"""Each bug is reported at its line, and the mended shader runs clean.

In a case, «bug|mend» is what differs between the two, and `//!` marks the lines to be named.
"""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from checked_shaders import run, source

import scry

BOUNDS = {
    "buffer read": ("y[i] = x[«i + 1|i»]; //!", None, r"x\[192\].*length of 192"),
    "buffer write": ("y[«2 * i|i»] = 1; //!", None, r"\(96, 0, 0\).* writes y\[192\]"),
    "workgroup array": (
        "tile[«l + 1|l»] = 1; //!\nbarrier(); y[i] = tile[l];",
        None,
        r"tile\[64\].*length of 64",
    ),
    "local array": (
        "uint a[4] = uint[](1, 2, 3, x[i]);\ny[i] = a[l % «5|4»]; //!",
        "var a = array(1u, 2, 3, x[i]);\ny[i] = a[l % «5|4»]; //!",
        r"a\[4\].*length of 4",
    ),
    "negative index": (
        "y[i] = x[«int(i) - 1|i»]; //!",
        "y[i] = x[«i32(i) - 1|i»]; //!",
        r"reads x\[-1\]",
    ),
    "inner dimension": (
        "uint a[2][3]; for (uint k = 0; k < 6; k++) a[k / 3][k % 3] = k;\n"
        "y[i] = a[g % 1][l % «4|3»]; //!",
        "var a: array<array<u32, 3>, 2>; a[l % 2][l % 3] = 1;\ny[i] = a[g % 1][l % «4|3»]; //!",
        r"a\[0\]\[3\]",
    ),
}
RACES = {
    "read after write": (
        "tile[l] = x[i]; //!\n«|barrier();»\ny[i] = tile[63 - l]; //!",
        None,
        r"\(0, 0, 0\).* reads tile\[63\].*\(63, 0, 0\).* writes tile\[63\]",
    ),
    "write after read": (
        "tile[l] = x[i]; barrier();\ny[i] = tile[l ^ 1]; //!\n«|barrier();»\ntile[l] = 0; //!",
        None,
        r"writes tile\[0\].*\(1, 0, 0\).* reads tile\[0\]",
    ),
    **{
        f"lane {lane} writes what all read": (
            "tile[l] = x[i]; barrier();\ny[i] = tile[0]; //!\n«|barrier();»\n"
            f"if (l == {lane}) {{ tile[0] = 0; }} //!",
            None,
            r"writes tile\[0\]",
        )
        for lane in (0, 63)
    },
    "only in a later workgroup": (
        "tile[l] = x[i]; //!\nif («g != 2|true») { barrier(); }\ny[i] = tile[l ^ 1]; //!",
        None,
        r"workgroup \(2, 0, 0\).*workgroup \(2, 0, 0\)",
    ),
    "data-dependent index": (
        "tile[l] = i; //!\n«|barrier();»\ny[i] = tile[x[i] % 64]; //!",
        None,
        r"reads tile\[1\]",
    ),
    "different values": ("y[«g|i»] = l; //!", None, r"writes y\[0\].*writes y\[0\]"),
    "increment": ("y[«0|i»] += 1; //!", None, r"writes y\[0\].*reads y\[0\]"),
    "buffer in a workgroup": (
        "x[i] = l; //!\nbarrier(); «|memoryBarrierBuffer(); barrier();»\ny[i] = x[i ^ 1]; //!",
        "x[i] = l; //!\n«workgroupBarrier|storageBarrier»();\ny[i] = x[i ^ 1]; //!",
        "storageBarrier",
    ),
    "buffer across workgroups": (
        "x[i] = l; //!\nmemoryBarrierBuffer(); barrier();\ny[i] = x[«(i + 64) % 192|i ^ 1»]; //!",
        "x[i] = l; //!\nstorageBarrier();\ny[i] = x[«(i + 64) % 192|i ^ 1»]; //!",
        "different workgroups",
    ),
    "fence without a barrier": (
        "tile[l] = i; //!\nmemoryBarrierShared(); «|barrier();»\ny[i] = tile[l ^ 1]; //!",
        "",
        "barrier",
    ),
    "atomic and plain": (
        "if (l == 0) total = 0; barrier();\natomicAdd(total, 1); //!\n«|barrier();»\n"
        "y[i] = total; //!",
        "",
        "reads total.*atomically updates total",
    ),
    "zeroing and atomic": (
        "if (l == 0) total = 0; //!\n«|barrier();»\ny[i] = atomicAdd(total, 1); //!",
        "",
        "atomically updates total.*writes total",
    ),
    "past the subgroup": (
        "tile[l] = i; //!\nsubgroupBarrier();\ny[i] = tile[l ^ «32|31»]; //!",
        None,
        r"reads tile\[32\]",
    ),
    "message without a fence": (
        "if (l == 0) {\nx[g] = g; //!\n«|memoryBarrierBuffer();»\n"
        "if (atomicAdd(y[0], 1) == 2) { memoryBarrierBuffer();\ny[1] = x[0] + x[1]; //!\n} }",
        "",
        "different workgroups",
    ),
    "message without a barrier": (
        "x[i] = l; //!\nmemoryBarrierBuffer(); «|barrier();»\n"
        "if (l == 0 && atomicAdd(y[0], 1) == 2) { memoryBarrierBuffer();\ny[1] = x[40]; //!\n}",
        "",
        r"reads x\[40\]",
    ),
}
UNINITIALIZED = {
    "workgroup array": (
        "if (l < «63|64») tile[l] = l; barrier();\ny[i] = tile[63 - l]; //!",
        "",
        r"reads tile\[63\]",
    ),
    "atomic": (
        "«|if (l == 0) total = 0;» barrier();\ny[i] = atomicAdd(total, 1); //!",
        "",
        "atomically updates total",
    ),
}
BARRIERS = {
    "branch": ("if («l < 32|g < 2») {\nbarrier(); //!\n}", None, "only 32 of .* 64"),
    "return": (
        "if («i >= 190|g == 2») { return; }\nbarrier(); //!",
        None,
        r"\(190, 0, 0\).*misses",
    ),
    "loop": (
        "for (uint k = 0; k < «l|g»; k++) {\nbarrier(); //!\n}",
        "for (var k = 0u; k < «l|g»; k++) {\nbarrier(); //!\n}",
        "only 63",
    ),
}
TIMEOUTS = {
    "endless": (
        "uint k = x[i];\nwhile (k != «0|1») { k = (k + 1) / 2; } //!\ny[i] = k;",
        "var k = x[i];\nwhile (k != «0|1») { k = (k + 1) / 2; } //!\ny[i] = k;",
        "after 500 iterations",
    ),
    "round a short loop": (
        "for (uint k = 0; k != «7|8»; k += 2) { //!\nfor (uint j = 0; j < 9; j++) y[i] += j;\n}",
        "",
        "step_limit",
    ),
    "spin": (
        "if (l == 0) {\nwhile (atomicAdd(y[0], 0) != «g + 1|g») {} //!\natomicAdd(y[0], 1); }",
        "if (l == 0) {\nwhile (atomicLoad(&total) != «1|0») {} //!\n}",
        "polls (y|total)",
    ),
}
KINDS = {
    "out-of-bounds": BOUNDS,
    "race": RACES,
    "uninitialized": UNINITIALIZED,
    "divergent-barrier": BARRIERS,
    "timeout": TIMEOUTS,
}


def cases():
    """A WGSL body of None is the GLSL one; an empty one means that WGSL can't have the bug."""
    for kind, table in KINDS.items():
        for name, (glsl, wgsl, pattern) in table.items():
            yield pytest.param(kind, source("glsl", glsl), pattern, id=f"{kind}, {name}, glsl")
            if wgsl != "":
                body = (wgsl or glsl).replace("barrier()", "workgroupBarrier()")
                yield pytest.param(kind, source("wgsl", body), pattern, id=f"{kind}, {name}, wgsl")


@pytest.fixture(scope="module")
def sanitizer():
    device = scry.device("sanitizer", step_limit=500)
    yield device
    device.close()


@pytest.mark.parametrize(("kind", "text", "pattern"), list(cases()))
def test_bug_and_mend(sanitizer, kind, text, pattern):
    buggy, mended = (re.sub(r"«(.*?)\|(.*?)»", side, text) for side in (r"\1", r"\2"))
    with pytest.raises(scry.SanitizerError) as caught:
        run(sanitizer, buggy)
    error = caught.value
    marked = {n: line for n, line in enumerate(buggy.split("\n"), 1) if "//!" in line}
    assert error.kind == kind
    assert error.line in marked
    assert re.search(pattern, str(error), re.DOTALL), str(error)
    for number, line in marked.items():
        assert f"{error.file}:{number}: {line}" in str(error)
    run(sanitizer, mended)


@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_buffer_from_empty(sanitizer, language):
    copy = source(language, "y[i] = x[i];")
    sanitizer.zeros(192, np.uint32).free()
    x = sanitizer.empty(192, np.uint32)
    x[:100].fill(1)
    x[101:].upload(np.ones(91, np.uint32))
    for partly_written in (x, x.copy()):
        with pytest.raises(scry.SanitizerError, match=r"reads x\[100\]") as caught:
            run(sanitizer, copy, x=partly_written)
        assert caught.value.kind == "uninitialized"
    x[100:101].copy_from(x[:1])
    written_by_a_kernel = sanitizer.empty(192, np.uint32)
    run(sanitizer, copy, x=x, y=written_by_a_kernel)
    assert (run(sanitizer, copy, x=written_by_a_kernel) == 1).all()


@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_overlapping_bindings(sanitizer, language):
    text = source(language, "y[i] = x[i] + 1;")
    memory = sanitizer.zeros(193, np.uint32)
    assert (run(sanitizer, text, x=memory[:192], y=memory[:192]) == 1).all()
    with pytest.raises(scry.SanitizerError, match=r"(?s)writes y\[0\].*reads x\[1\].*share"):
        run(sanitizer, text, x=memory[:192], y=memory[1:])


def test_a_byte_races_with_its_word(sanitizer):
    bytes_too = "layout(binding = 2) buffer B { uint8_t b[]; };"
    memory = sanitizer.zeros(193, np.uint32)
    text = source("glsl", "b[4 * i + OFFSET] = uint8_t(1); y[i] = x[i];", bytes_too)
    y = run(sanitizer, text.replace("OFFSET", "1"), x=memory, b=memory.untyped())
    assert (y == 256).all()
    with pytest.raises(scry.SanitizerError, match=r"(?s)reads x\[1\].*writes b\[5\]"):
        run(sanitizer, text.replace("OFFSET", "5"), x=memory, b=memory.untyped())


def test_race_between_distant_workgroups(sanitizer):
    text = source("glsl", "y[i] = i; if (g == 2999) x[i] = y[l];")
    with pytest.raises(scry.SanitizerError, match=r"(?s)workgroup \(2999, 0, 0\).*workgroup \(0, "):
        run(sanitizer, text, groups=3000)


def test_an_included_file_is_named(sanitizer, tmp_path):
    (tmp_path / "helper.glsl").write_text("uint at(uint k) {\n  return x[k + 1];\n}\n")
    (tmp_path / "main.comp").write_text(source("glsl", "y[i] = at(i);", '#include "helper.glsl"'))
    x = sanitizer.zeros(64, np.uint32)
    with pytest.raises(scry.SanitizerError, match=r"return x\[k \+ 1\]") as caught:
        scry.Kernel.from_file(tmp_path / "main.comp").dispatch(64, x, x.copy())
    assert (Path(caught.value.file).name, caught.value.line) == ("helper.glsl", 2)


def test_the_example(capsys):
    runpy.run_path(Path(__file__).parents[3] / "examples" / "find_a_race.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert "race: two invocations use partial[" in printed
    assert "32640" in printed


def test_memory_of_another_library_counts_as_written(sanitizer):
    copy = source("glsl", "y[i] = x[i];")
    exported = sanitizer.empty(192, np.uint32)
    np.from_dlpack(exported)
    run(sanitizer, copy, x=exported)
    array = np.arange(193, dtype=np.uint32)
    with sanitizer:
        first, shifted = scry.from_dlpack(array[:192]), scry.from_dlpack(array[1:])
    np.testing.assert_array_equal(run(sanitizer, copy, x=shifted), array[1:])
    with pytest.raises(scry.SanitizerError, match="share this memory"):
        run(sanitizer, copy, x=first, y=shifted)
