"""Following an error's advice keeps the data's meaning. Each test runs the advice's own code."""

import re
import sys
import warnings

import numpy as np
import pytest

import scry
from scry import ops

BFLOAT16 = """#version 450
#extension GL_EXT_bfloat16 : require
layout(binding = 0) buffer X { bfloat16_t x[]; };
void main() { x[0] = x[1]; }
"""
VALUES = np.array([1.5, -2.25, 300, 0.125], np.float32)


@pytest.fixture(autouse=True)
def _interpreter():
    with scry.device("interpreter"):
        yield


def values_as(dtype):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    return VALUES.astype(dtype)


def taking(element):
    return scry.Kernel(f"""
        @group(0) @binding(0) var<storage, read_write> x: array<{element}>;
        @compute @workgroup_size(1) fn main() {{ x[0] = x[0]; }}""")


def advice(call, *args):
    with pytest.raises(scry.ArgumentError) as caught:
        call(*args)
    return str(caught.value)


def follow(message, data):
    """Apply the first piece of code in the message."""
    code = re.search(r"scry\.upload\(data[^)]*\)|(\.(reshape|view|astype)\([^)]+\))+", message)[0]
    scope = {"data": data, "np": np, "scry": scry, "ml_dtypes": sys.modules.get("ml_dtypes")}
    return eval(f"data{code}" if code[0] == "." else code, scope)


@pytest.mark.parametrize("hold", [np.array, scry.upload])
@pytest.mark.parametrize("shape", [(4, 4, 4), (4, 4, 3), (8,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.float16, np.float32])
def test_packed_data_keeps_its_bytes(hold, shape, dtype):
    data = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    kernel = taking("u32")
    mended = follow(advice(kernel.dispatch, 1, hold(data)), hold(data))
    kernel.dispatch(1, mended)
    assert np.asarray(mended).tobytes() == data.tobytes()


def test_bytes_for_a_buffer_of_words_keep_their_bytes():
    data, words = np.arange(16, dtype=np.uint8), scry.zeros(4, np.uint32)
    words.upload(follow(advice(words.upload, data), data))
    assert words.download().tobytes() == data.tobytes()


@pytest.mark.parametrize("dtype", [np.float64, np.float16, "bfloat16"])
def test_other_floats_keep_their_values(dtype):
    data, kernel = values_as(dtype), taking("f32")
    for call in (lambda x: kernel.dispatch(1, x), scry.zeros(4, np.float32).upload):
        mended = follow(advice(call, data), data)
        call(mended)
        np.testing.assert_array_equal(np.asarray(mended), VALUES)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_binding_of_bfloat16_keeps_the_values(dtype):
    pytest.importorskip("ml_dtypes")
    data = values_as(dtype)
    mended = follow(advice(scry.Kernel(BFLOAT16).dispatch, 1, data), data)
    scry.Kernel(BFLOAT16).dispatch(0, mended)
    np.testing.assert_array_equal(mended.view(np.uint16), VALUES.view(np.uint32) >> 16)


def test_bfloat16_for_a_binding_of_words_keeps_its_bits():
    data = values_as("bfloat16")
    assert follow(advice(taking("u32").dispatch, 1, data), data).tobytes() == data.tobytes()


def test_a_view_is_advised_only_where_the_parts_have_the_dtype():
    kernel, data = taking("vec2f"), np.array([1 + 2j, 3 + 4j])
    narrow = data.astype(np.complex64)
    assert follow(advice(kernel.dispatch, 1, narrow), narrow).tolist() == [1, 2, 3, 4]
    for wide in (data, np.zeros(2, [("a", "f8"), ("b", "i4")])):
        assert "view" not in advice(kernel.dispatch, 1, wide)


def test_long_integers_stay_integers_in_a_built_in():
    data = np.array([2**24 + 1, -5])
    assert ops.max(data).item() == 2**24 + 1


@pytest.mark.parametrize("hold", [np.array, scry.upload])
@pytest.mark.parametrize(
    ("element", "shape"),
    [
        ("vec4f", (8, 8, 3)),
        ("vec4f", (8, 2)),
        ("vec2f", (8, 3)),
        ("mat4x4f", (16, 3, 3)),
        ("mat4x4f", (4, 3, 4)),
    ],
)
def test_axes_of_another_length_are_warned_of_at_the_users_line(hold, element, shape):
    with pytest.warns(UserWarning, match=re.escape(str(shape))) as caught:
        taking(element).dispatch(1, hold(np.zeros(shape, np.float32)))
    assert [each.filename for each in caught] == [__file__]


def test_shapes_that_fit_and_built_ins_give_no_warning():
    fitting = {
        "vec4f": [(12,), (3, 4), (3, 3, 4), (4, 10), (8, 1)],
        "vec2f": [(3, 4)],
        "f32": [(8, 3)],
        "mat2x2f": [(3, 4), (5, 3, 4), (3, 2, 2)],
        "mat4x4f": [(3, 16), (5, 3, 16), (3, 4, 4)],
    }
    with warnings.catch_warnings(action="error"):
        for element, shapes in fitting.items():
            for shape in shapes:
                taking(element).dispatch(1, np.zeros(shape, np.float32))
        assert (ops.scale(np.ones((8, 3), np.float32), 2).download() == 2).all()
