"""NumPy arrays and lists that stand for buffers."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import scry

# Neither is declared readonly, but only `y` is stored to.
ADD = """#version 450
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < y.length()) y[i] += x[i] + i; }
"""
TWO_WRITERS = """#version 450
layout(binding = 0) buffer A { uint a[]; };
layout(binding = 1) buffer B { int b[]; };
layout(binding = 2) buffer C { uint c[]; };
void main() { a[0] = 1; b[1] = 2; c[2] = 3; }
"""
PARTICLES = """
struct Particle { at: vec3f, speed: vec3f, id: u32 }
struct Field { pull: vec3f, scale: f32 }
@group(0) @binding(0) var<storage, read_write> particles: array<Particle>;
@group(0) @binding(1) var<storage> field: Field;
@group(0) @binding(2) var<storage> pushes: array<vec3f>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
    particles[id.x].at += particles[id.x].speed * field.scale + field.pull + pushes[id.x];
}
"""
VIEWS = {
    "plain": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-1],
    "strided": lambda a: a[::2, ::3],
    "new axis": lambda a: a[:, None, 1],
    "0-d": lambda a: a[1, 2, ...],
    "empty": lambda a: a[:, :0],
}


@pytest.fixture(scope="module")
def add():
    return scry.Kernel(ADD, name="add")


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_strides_are_read_and_written_back(device, add, view, dtype):
    x, y = (np.arange(n, n + 28).reshape(4, 7).astype(dtype) for n in (0, 100))
    x.flags.writeable = False
    expected, size = y.copy(), view(y).size
    view(expected)[...] += view(x) + np.arange(size).reshape(view(y).shape)
    add.dispatch(size + 1, view(x), view(y))
    np.testing.assert_array_equal(y, expected, strict=True)


def test_arrays_mix_with_buffers_and_lists(device, add):
    y, held = np.zeros(3, np.float32), scry.zeros(3, np.float32)
    add.dispatch(3, np.broadcast_to(np.float32(5), 3), held)
    add.dispatch(3, held, y)
    add.dispatch(3, [10, 20, 30], y)
    add.dispatch(1, np.zeros((3, 0), np.float32), np.zeros((3, 0), np.float32))
    assert y.tolist() == [15, 28, 41]


def test_one_array_passed_twice_is_one_buffer(device):
    kernel = scry.Kernel(TWO_WRITERS)
    data = np.zeros(4, np.uint32)
    kernel.dispatch(1, data, data.view(np.int32), data.reshape(2, 2))
    assert data.tolist() == [1, 2, 3, 0]
    spaced = np.zeros(8, np.uint32)
    kernel.dispatch(1, spaced[::2], spaced[1::2].view(np.int32), spaced[::2])
    assert spaced.tolist() == [1, 0, 0, 2, 3, 0, 0, 0]


def test_a_refused_call_changes_no_array(device, add):
    data = np.arange(16, dtype=np.float32)
    frozen, square = np.broadcast_to(data[:4], 4), data.reshape(4, 4)
    for x, y, message in [
        (data[:8], data[4:12], "overlap"),
        (data, data[::-1], "overlap"),
        (data, data[:8], "overlap"),
        (square, square.T, "overlap"),
        (data[8:], frozen, "read-only"),
        (data[8:], as_strided(data, (4,), (0,)), "repeats its own memory"),
        (data[8:], as_strided(data, (2, 3), (4, 4)), "repeats its own memory"),
        (data, [0.0] * 4, "can't go back into a list"),
        (np.ones(16), data, "holds float64"),
        (np.ones(16, object), data, "holds object"),
        (np.ones(16, "f4,f4"), data, "the array holds"),
        (["a"], data, "must be of type float32"),
        (np.ma.masked_equal(data.copy(), 0), data, "mask"),
    ]:
        with pytest.raises(scry.ArgumentError, match=message):
            add.dispatch(4, x, y)
    assert data.tolist() == list(range(16))


def test_structured_arrays_and_python_values(device):
    kernel = scry.Kernel(PARTICLES)
    fields = [("id", ">u4"), ("speed", "f4", 3), ("at", ">f4", 3), ("_note", "f8")]
    particles = np.zeros(4, fields)
    particles["speed"], particles["id"], particles["_note"] = [1, 2, 3], range(4), 0.5
    field = {"pull": (0, 0, -1), "scale": 10}
    kernel.dispatch(2, particles[::-2], field, [[0, 0, 0], [100, 0, 0]])
    assert particles["at"].tolist() == [[0, 0, 0], [110, 20, 29], [0, 0, 0], [10, 20, 29]]
    assert (particles["id"].tolist(), particles["_note"].tolist()) == ([0, 1, 2, 3], [0.5] * 4)

    pushes = np.zeros((4, 4), np.float32)
    for wrong, message in [
        (np.zeros(4, fields[1:]), "has the fields speed, at, _note, but at, speed, id are"),
        (np.zeros(4, [("id", "i8"), *fields[1:]]), "field 'id' .* holds int64"),
    ]:
        with pytest.raises(scry.ArgumentError, match=message):
            kernel.dispatch(4, wrong, field, pushes)
    with pytest.raises(scry.ArgumentError, match=r"takes shape \(n, 4\)"):
        kernel.dispatch(4, particles, field, pushes[:, :3])
