"""`scry.trace`, `scry.watch`, and the smaller aids to debugging."""

import pickle
import time

import numpy as np
import pytest
from click.testing import CliRunner

import scry
from scry._cli import command

FILES = {
    "comp": (
        """#version 450
layout(local_size_x = 2) in;
layout(binding = 0) buffer X { float x[]; };
#include "helper.glsl"
void main() {
    int i = int(gl_GlobalInvocationID.x);
    vec2 v = vec2(x[i], -i);
    for (int k = 0; k < 2; k++)
        v.x = twice(v.x);
    x[i] = v.x < 0 ? 0 : v.x;
}""",
        "helper.glsl",
        "float twice(float a) {\n    float b = a + a;\n    return b;\n}",
    ),
    "wgsl": (
        """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
#include "helper.wgsl"
@compute @workgroup_size(2)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    var v = vec2f(x[i], f32(-i));
    for (var k = 0; k < 2; k++) {
        v.x = twice(v.x); }
    x[i] = select(v.x, 0, v.x < 0);
}""",
        "helper.wgsl",
        "fn twice(a: f32) -> f32 {\n    let b = a + a;\n    return b;\n}",
    ),
}


@pytest.fixture(params=FILES)
def path(request, tmp_path):
    main, name, helper = FILES[request.param]
    (tmp_path / name).write_text(helper)
    (tmp_path / f"main.{request.param}").write_text(main)
    return tmp_path / f"main.{request.param}"


def test_trace(path):
    x = scry.device("interpreter").upload([1, 2, 3, 5], np.float32)
    trace = scry.trace(scry.Kernel.from_file(path), 3, 4, x)
    assert x.download().tolist() == [1, 2, 3, 5]
    inner = [step.values for step in trace.steps if "helper" in step.file and step.line == 2]
    assert [(each["a"], each["b"]) for each in inner] == [(5, 10), (10, 20)] and "v" not in inner[0]
    own = {step.line: step.values for step in trace.steps if step.file == str(path)}
    assert (own[6]["i"], own[7]["v"], own[9]["v"], own[10]["k"]) == (3, [5, -3], [20, -3], 2)
    assert "v" not in own[6] and "b" not in own[10]
    assert "v = (5, -3)" in str(trace) and "v.x &lt; 0" in trace._repr_html_()
    assert pickle.loads(pickle.dumps(trace)) == trace
    with pytest.raises(scry.ArgumentError, match="no invocation"):
        scry.trace(scry.Kernel.from_file(path), (0, 1), 4, x)


def test_the_command_traces(path):
    result = CliRunner().invoke(command, ["run", str(path), "zeros:4", "--trace", "2,0,0"])
    assert result.exit_code == 0 and "v = (0, -2)" in result.output


def eventually(test):
    deadline = time.monotonic() + 20
    while not test():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_watch(path, caplog):
    kernel, (helper,) = scry.watch(path), path.parent.glob("helper.*")

    def result():
        x = np.ones(2, np.float32)
        with scry.device("interpreter"):
            kernel.dispatch(2, **{kernel.bindings[0].name: x})
        return x[0]

    assert isinstance(kernel, scry.Kernel) and result() == 4
    good = helper.read_text()
    helper.write_text(good.replace("a + a", "a + nothing"))
    eventually(lambda: caplog.records)
    time.sleep(0.4)
    assert len(caplog.records) == 1 and "nothing" in caplog.text and result() == 4
    helper.write_text(good.replace("a + a", "a * 3"))
    eventually(lambda: result() == 9)
    path.write_text(path.read_text().replace("x[", "y[").replace("x:", "y:"))
    eventually(lambda: kernel.bindings[0].name == "y")
    assert result() == 9 and type(pickle.loads(pickle.dumps(kernel))) is scry.Kernel


def test_load_takes_one_file(path):
    assert scry.load(path)["main"].workgroup_size == (2, 1, 1) and len(scry.load(path)) == 1


@pytest.mark.parametrize(
    "head", ["void main() {\nfloat", "@compute @workgroup_size(1) fn main() {\nlet  "]
)
def test_a_caret_points_at_the_macro(head):
    macros = "#define ONE 1.0\n#define INNER oops\n#define OUTER(x) (x + INNER)\n"
    with pytest.raises(scry.CompileError) as caught:
        scry.Kernel(f"{macros}{head} a = ONE + OUTER(2.0); }}")
    assert (caught.value.line, caught.value.column) == (5, 17)


def test_a_profile_opens_graphs(device):
    x, y = scry.zeros(1000, np.float32), scry.zeros(1000, np.float32)
    with device.record() as graph:
        y.copy_from(x)
        scry.ops.elementwise("y + 1", y=y, out=x)
    with scry.profile(graphs=True) as profile:
        graph.replay(2)
        assert np.mean(x) == 2
    names = [entry.name for entry in profile.entries]
    assert names == ["copy", "ops.elementwise"] * 2 + ["download by NumPy"]
    copy, dispatch = profile.entries[:2]
    assert copy.nbytes == 4000 and dispatch.bytes_per_second is None
