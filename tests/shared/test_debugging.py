"""`debug=True` on every device: printing, assertions and faults, each named by its line."""

import traceback
from pathlib import Path

import numpy as np
import pytest

import scry
from scry import ops

SOURCES = {
    "glsl": """#version 450
#include <scry/debug>
layout(local_size_x = 4) in;
layout(binding = 0) buffer X { int x[]; };
void main() { uint i = gl_GlobalInvocationID.x;
    if (x[i] == 1) for (int k=0; k<2; k++) debugPrintfEXT("%u: %d%% %.1f {x}", i, k - 1, 0.5 * i);
    SCRY_ASSERT(x[i] < 900);
    x[x[i]] = x[x[i]];
}""",
    "wgsl": """#include <scry/debug>
@group(0) @binding(0) var<storage, read_write> x: array<i32>;

@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) { let i = id.x;
    if x[i]==1 { for (var k=0; k<2; k++) { debugPrintf("%u: %d%% %.1f {x}", i, k-1, f32(i)/2); } }
    SCRY_ASSERT(x[i] < 900);
    x[x[i]] = x[x[i]];
}""",
    "hlsl": """#include <scry/debug>
RWStructuredBuffer<int> x;

[numthreads(4, 1, 1)]
void main(uint i : SV_DispatchThreadID) {
    if (x[i] == 1) for (int k = 0; k < 2; k++) printf("%u: %d%% %.1f {x}", i, k - 1, 0.5 * i);
    SCRY_ASSERT(x[i] < 900);
    InterlockedAdd(x[x[i]], 0);
}""",
}


@pytest.fixture(scope="module")
def opened():
    devices = {}
    yield devices
    for device in devices.values():
        device.close()


@pytest.fixture
def debugging(backend, opened):
    if backend not in opened:
        opened[backend] = scry.device(backend, debug=True, limits={"workgroup_count": (8, 8, 8)})
    with opened[backend] as device:
        yield device


@pytest.fixture(params=SOURCES)
def kernel(request):
    if request.param == "hlsl":
        pytest.importorskip("slangpy")
    return scry.Kernel(SOURCES[request.param])


def data(**values):
    x = np.zeros(64, np.int32)
    for name, value in values.items():
        x[int(name[1:])] = value
    return scry.upload(x)


def printed(*invocations):
    return "".join(f"{i}: {k}% {i / 2:.1f} {{x}}\n" for i in invocations for k in (-1, 0))


def test_printing_is_in_order_by_the_next_wait(debugging, kernel, capsys):
    first, second = data(x50=1, x3=1, x9=1), data(x2=1)
    kernel.dispatch(64, first)
    with debugging.record() as graph:
        kernel.dispatch(32, second)
        kernel.dispatch(8, first)
    graph.replay(2)
    debugging.synchronize()
    assert capsys.readouterr().out == printed(3, 9, 50, 2, 3, 2, 3)
    graph.replay()
    first.download()
    assert capsys.readouterr().out == printed(2, 3)


@pytest.mark.parametrize(
    ("value", "kind", "line", "text"),
    [
        (905, "assertion", 7, r"905 with 900|900 with 905"),
        (64, "out-of-bounds", 8, r"x\[64\]: index 64 is outside a length of 64"),
        (-2, "out-of-bounds", 8, r"index (-2|4294967294) is outside"),
    ],
)
def test_findings(debugging, kernel, value, kind, line, text):
    x, later = data(x41=value, x42=value, x63=value), data(x0=999)
    kernel.dispatch(64, x)  # The dispatch at fault.
    kernel.dispatch(64, later)
    with pytest.raises(scry.SanitizerError, match=text) as caught:
        debugging.synchronize()
    error = caught.value
    assert (error.kind, error.line) == (kind, line) and "invocation (41, 0, 0)" in str(error)
    assert "The dispatch at fault" in traceback.extract_tb(error.__traceback__)[-1].line
    kernel.dispatch(64, data())
    debugging.synchronize()


def test_without_debug_they_do_nothing(device, kernel, capsys):
    if device.info.backend != "interpreter":
        kernel.dispatch(64, data(x1=1, x2=999))
        device.synchronize()
        assert capsys.readouterr().out == ""
        return
    with pytest.raises(scry.SanitizerError, match="999") as caught:
        kernel.dispatch(64, data(x1=1, x2=999))
    assert caught.value.kind == "assertion" and capsys.readouterr().out == printed(1)


def test_a_flood_is_cut_off(own_device, capsys):
    with scry.device(debug=True) as device:
        scry.Kernel(SOURCES["glsl"]).dispatch(300_000, scry.upload(np.ones(300_000, np.int32)))
        device.close()
    *lines, last = capsys.readouterr().out.splitlines()
    assert len(lines) == 10_000 and last == "scry: 590,000 more lines were dropped."


ARITHMETIC = """#version 450
layout(binding = 0) buffer X { float x[]; };
void main() {
    int n = int(x[0]);
    x[1] = n == 0 ? 0 : 7 / n;
    x[2] = atan(0.0, x[0]) + pow(x[0], 2.5) + x[3] * 2;
    x[4] = 7 % (n - 1);
    x[5] = sqrt(2 - x[0]) + 1;
}"""


@pytest.mark.parametrize(
    ("first", "kind", "line", "text"),
    [(1, "division-by-zero", 7, "7 is divided by 0"), (3, "nan", 8, "sqrt of -1 gives -?nan")],
)
@pytest.mark.parametrize("sanitizer", [False, True])
def test_arithmetic(backend, sanitizer, first, kind, line, text):
    if sanitizer and backend != "interpreter":
        pytest.skip("once is enough")
    kernel = scry.Kernel(ARITHMETIC)
    with scry.device("sanitizer" if sanitizer else backend, debug=True, nan=True):
        kernel.dispatch(1, np.float32([0, 0, 0, np.inf, 0, 0]))
        with pytest.raises(scry.SanitizerError, match=text) as caught:
            kernel.dispatch(1, np.float32([first, 0, 0, 0, 0, 0]))
    assert (caught.value.kind, caught.value.line) == (kind, line)
    with scry.device("sanitizer"):
        kernel.dispatch(1, np.float32([first, 0, 0, 0, 0, 0]))


@pytest.mark.parametrize(
    ("declaration", "use", "name"),
    [
        ("float a; if (x[0] > 0) a = 1; float copy = a;", "copy + 1", "a"),
        ("float a[3]; a[int(x[0])] = 1;", "a[int(x[1])]", "a"),
        ("ivec2 v; v.x = 1; for (int k = 0; k < x[0]; k++) v.y = k;", "v.x * v.y", "v"),
    ],
)
def test_unset_locals(declaration, use, name):
    kernel = scry.Kernel(
        f"layout(binding = 0) buffer X {{ float x[]; }};\n"
        f"void main() {{ {declaration}\nx[2] = {use}; }}"
    )
    with scry.device("sanitizer", debug=True):
        kernel.dispatch(1, np.float32([1, 1, 0]))
        with pytest.raises(scry.SanitizerError, match=f"uninitialized: {name} is read") as caught:
            kernel.dispatch(1, np.float32([0, 1, 0]))
    assert caught.value.line == 3
    with scry.device("sanitizer"):
        kernel.dispatch(1, np.float32([0, 1, 0]))


def test_downloading_what_nothing_wrote():
    padded = np.dtype({"names": ["a"], "formats": ["f4"], "itemsize": 8})
    with scry.device("sanitizer", debug=True):
        x, records = scry.empty((3, 2), np.float32), scry.empty(2, padded)
        x[:2].fill(1)
        records["a"] = 1
        assert x[:2].download().all() and records.download()["a"].all()
        with pytest.raises(scry.SanitizerError, match=r"2 of .* 6 elements.*\[2, 0\]"):
            x.download()
    assert scry.device("sanitizer").empty(2, np.float32).download().shape == (2,)


def test_the_environment_turns_it_on(run_python):
    script = f"import scry\nscry.Kernel({SOURCES['glsl']!r})"
    script += ".dispatch(4, scry.upload([0, 1, 0, 0], 'i4'))"
    assert run_python(script, SCRY_DEBUG="1", SCRY_DEVICE="cpu") == printed(1)


def test_functions_and_gradients_in_pieces_of_a_grid(debugging):
    f = scry.Function("float f(float a[2], int i) {\n return a[i] * a[i]; }", "f")
    a, i = np.arange(6000, dtype=np.float32).reshape(-1, 2), np.ones(3000, np.int32)
    y, pullback = f.vjp(a, i)
    np.testing.assert_array_equal(y, a[:, 1] ** 2)
    np.testing.assert_array_equal(pullback(1)["a"], 2 * a * [0, 1])
    i[2900] = 2
    with pytest.raises(scry.SanitizerError, match=r"(?s)a\[2\].*\(2900, 0, 0\).*<source>:2"):
        f(a, i)


def test_the_built_ins_are_silent(backend):
    if backend == "opencl" and not scry.device(backend).info.is_gpu:
        pytest.skip("PoCL takes minutes to compile them with every check.")
    x = np.random.default_rng(0).random((33, 70), np.float32)
    with scry.device(backend, debug=True, nan=True):
        for op in ("sum", "sort", "softmax", "transpose", "cumsum", "argmax", "layer_norm"):
            getattr(ops, op)(x).download()
        np.testing.assert_allclose(ops.matmul(x, x.T.copy()).download(), x @ x.T, 1e-4)


def test_a_bug_planted_in_an_example(debugging):
    text = (Path(__file__).parents[2] / "shaders" / "nbody.wgsl").read_text()
    bodies = scry.zeros(70, scry.Kernel(text).dtype("before"))

    def run(text):
        scry.Kernel(text).dispatch(70, bodies, bodies.copy(), dt=1, softening=1)
        debugging.synchronize()

    run(text)
    for old, new, line in ("i < count", "i <= count", 16), ("id.x >= count", "id.x > count", 13):
        with pytest.raises(scry.SanitizerError, match=r"before\[70\]") as caught:
            run(text.replace(old, new))
        assert caught.value.line == line


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ("rows - 1u", "rows", "own[item] = HELD"),
        ("column < columns", "column <= columns", "result[matrix"),
        ("tile[across][down", "tile[across + 1u][down", "HELD value"),
        ("SIDE + 1]", "SIDE - 1]", "tile[down + item"),
    ],
)
def test_a_bug_planted_in_a_built_in(debugging, old, new, culprit):
    (path,) = Path(scry.__file__).parent.glob("shaders/**/transpose.comp")
    text, x = path.read_text(), np.arange(99, dtype=np.uint32).reshape(11, 9)

    def run(text):
        kernel = scry.Kernel(text, defines={"SIDE": 8, "GROUP": 32, "UNIT": "uint", "HELD": "uint"})
        result = np.zeros((9, 11), np.uint32)
        kernel.dispatch_groups((2, 2), result, x, rows=11, columns=9)
        return result

    np.testing.assert_array_equal(run(text), x.T)
    with pytest.raises(scry.SanitizerError) as caught:
        run(text.replace(old, new))
    assert culprit in text.splitlines()[caught.value.line - 1]
