"""WGSL's layout rules, runtime arrays, and indices out of range.

The offsets come from the specification's table of alignments and sizes, not from reflection.
"""

import functools
import itertools
import re
from typing import NamedTuple

import numpy as np
import pytest

import scry

PADDING = 0xA5


class Layout(NamedTuple):
    name: str
    align: int
    size: int
    leaves: list  # For each scalar: the path to it, its offset and its type.
    declarations: tuple = ()


def round_up(value, multiple):
    return value + -value % multiple


def repeated(name, element, count):
    stride = round_up(element.size, element.align)
    leaves = [
        (f"[{i}]{path}", i * stride + offset, type)
        for i in range(count)
        for path, offset, type in element.leaves
    ]
    return Layout(name, element.align, count * stride, leaves, element.declarations)


def plain(name):
    """A scalar, or a vector or matrix by its short name."""
    if name[0] not in "vm":
        size = int(name[1:]) // 8
        return Layout(name, size, size, [("", 0, name)])
    count = int(name[3])
    if name[0] == "m":
        return repeated(name, plain(f"vec{name[5:]}"), count)
    scalar = plain({"f": "f32", "h": "f16", "i": "i32", "u": "u32"}[name[4]])
    return repeated(name, scalar, count)._replace(align=scalar.size * (2 if count == 2 else 4))


def layout_of(type):
    return plain(type) if isinstance(type, str) else type


def array(element, count):
    element = layout_of(element)
    return repeated(f"array<{element.name}, {count}>", element, count)


def struct(name, *members):
    """A member is a type, or a type and its attributes."""
    end, align, leaves, lines, declarations = 0, 1, [], [], []
    for at, member in enumerate(members):
        type, attributes = member if isinstance(member, list) else (member, {})
        type = layout_of(type)
        start = round_up(end, attributes.get("align", type.align))
        end = start + attributes.get("size", type.size)
        align = max(align, attributes.get("align", type.align))
        leaves += [(f".m{at}{path}", start + offset, t) for path, offset, t in type.leaves]
        prefix = "".join(f"@{key}({value}) " for key, value in attributes.items())
        lines.append(f"{prefix}m{at}: {type.name}")
        declarations += type.declarations
    declarations.append(f"struct {name} {{ {', '.join(lines)} }}")
    return Layout(name, align, round_up(end, align), leaves, tuple(dict.fromkeys(declarations)))


ALIGNED = struct("Aligned", "u32", ["f32", {"align": 32}])
TWO_ROWS = struct("TwoRows", "mat3x2f", "f32", "vec4f")
LAYOUTS = {
    "vectors": struct("S", "f32", "vec3f", "u32", "vec2i", "vec3u", array("vec3f", 2), "i32"),
    "sizes": struct("S", ["f32", {"size": 20}], "u32", ["vec3f", {"size": 28}], "i32", "vec2f"),
    "alignments": struct("S", "f32", ALIGNED, "u32", array(ALIGNED, 2), ["i32", {"align": 16}]),
    "matrices": struct("S", "f32", "mat2x2f", "mat2x3f", "f32", "mat3x2f", "mat4x2f"),
    "nested matrices": struct("S", array("mat2x2f", 2), array(TWO_ROWS, 2)),
    "bare matrix": plain("mat3x2f"),
    "bare array": array(array("mat2x2f", 2), 2),
    "tight": struct("S", "f32", array("f32", 3), struct("T", "u32"), "i32", array("vec2f", 2)),
    "half vectors": struct(
        "S", "f16", "vec3h", "f16", "f16", "u32", "vec2h", ["f16", {"size": 6}], "f16"
    ),
    "half matrices": struct("S", "f16", "mat3x2h", "mat2x3h", "mat2x4h", "f32"),
    "half arrays": struct("S", array("f16", 3), array("vec3h", 2), array("mat2x2h", 2)),
}
DTYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "u32": np.uint32}


def image(layout, first, padding):
    """The bytes of a value whose scalars count up from `first`."""
    data = np.full(round_up(layout.size, 16), padding, np.uint8)
    for value, (_, offset, type) in enumerate(layout.leaves, first):
        raw = np.array([value], DTYPES[type]).view(np.uint8)
        data[offset : offset + len(raw)] = raw
    return data


@functools.cache
def copier(name, space):
    """Reads each scalar by constant and by unknown indices, and copies the whole value."""
    layout = LAYOUTS[name]
    paths = [path for path, _, _ in layout.leaves]
    unknown = [re.sub(r"\[(\d)\]", r"[\1 + zero]", path) for path in paths]
    reads = [f"given{path}" for path in paths + unknown] + [f"kept{path}" for path in unknown]
    return scry.Kernel(f"""
        {"enable f16;" * ("half" in name)}
        {" ".join(layout.declarations)}
        @group(0) @binding(0) var<{space}> given: {layout.name};
        @group(0) @binding(1) var<storage, read_write> copy: {layout.name};
        @group(0) @binding(2) var<storage, read_write> found: array<f32>;
        var<workgroup> passed: {layout.name};
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {{
            let zero = id.x;
            var kept = given;
            {" ".join(f"found[{at}] = f32({read});" for at, read in enumerate(reads))}
            passed = kept;
            copy = passed;
        }}""")


@pytest.mark.parametrize("space", ["storage", "uniform"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_scalars_lie_where_the_rules_say_and_padding_is_left_alone(device, name, space):
    if "half" in name and not {"f16", "storage16"} <= device.info.features:
        pytest.skip("the device lacks f16")
    layout = LAYOUTS[name]
    count = len(layout.leaves)
    given, copy = scry.upload(image(layout, 1, 0x7E)), scry.upload(image(layout, 500, PADDING))
    found = scry.zeros(3 * count, np.float32)
    copier(name, space).dispatch(1, given.untyped(), copy.untyped(), found)
    assert found.download().tolist() == [*range(1, count + 1)] * 3
    assert copy.download().tolist() == image(layout, 1, PADDING).tolist()


def test_the_length_of_a_runtime_array_counts_whole_strides(device):
    kernel = scry.Kernel("""
        struct Item { @size(20) a: u32 }
        struct Headed { head: vec3f, tail: array<f32> }
        struct Padded { head: u32, @align(32) tail: array<Item> }
        @group(0) @binding(0) var<storage> vectors: array<vec3f>;
        @group(0) @binding(1) var<storage> headed: Headed;
        @group(0) @binding(2) var<storage> padded: Padded;
        @group(0) @binding(3) var<storage, read_write> found: array<u32>;
        fn in_a_function() -> u32 { let p = &headed; return arrayLength(&(*p).tail); }
        @compute @workgroup_size(1) fn main() {
            let p = &vectors;
            found[0] = arrayLength(p);
            found[1] = in_a_function();
            found[2] = arrayLength(&padded.tail);
            found[arrayLength(&found) - 1] = 7 + u32(vectors[0].x + headed.tail[0]) + padded.head;
        }""")
    for size in (64, 108, 112):
        data, found = scry.zeros(size, np.uint8).untyped(), scry.zeros(4, np.uint32)
        kernel.dispatch(1, data, data, data, found)
        assert found.download().tolist() == [size // 16, (size - 12) // 4, (size - 32) // 20, 7]


SPACES = {
    "function": ("", "var before = 1; var inside: Inside; var after = 2;"),
    "private": (
        "var<private> before = 1; var<private> inside: Inside; var<private> after = 2;",
        "",
    ),
    "workgroup": (
        "var<workgroup> before: i32; var<workgroup> inside: Inside; var<workgroup> after: i32;",
        "before = 1; after = 2;",
    ),
}


@pytest.mark.parametrize("space", SPACES)
def test_an_index_out_of_range_stays_inside_its_variable(device, space):
    outer, inner = SPACES[space]
    kernel = scry.Kernel(f"""
        struct Inside {{ list: array<f32, 3>, vector: vec3f, matrix: mat2x2f }}
        const table = array(7f, 7f, 7f);
        @group(0) @binding(0) var<storage> indices: array<i32>;
        @group(0) @binding(1) var<storage, read_write> found: array<array<f32, 8>>;
        {outer}
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {{
            {inner}
            let i = indices[id.x];
            inside = Inside(table, vec3(7), mat2x2(7, 7, 7, 7));
            let copy = inside;
            inside.list[i] = 7;
            inside.vector[u32(i)] = 7;
            inside.matrix[i][i] = 7;
            found[id.x] = array(
                f32(before * 10 + after), inside.list[i], inside.vector[i], inside.matrix[i][1],
                copy.list[u32(i)], copy.vector[i], copy.matrix[i][i], table[i]);
        }}""")
    indices = np.int32([3, 4, -1, 1000, 2**30, 2**31 - 1, -(2**31)])
    found = scry.zeros((len(indices), 8), np.float32)
    kernel.dispatch(len(indices), scry.upload(indices), found)
    assert set(found.download()[:, 0]) == {12}
    assert set(found.download()[:, 1:].flat) <= {0, 7}


def test_invocations_write_neighbouring_components_at_once(device):
    kernel = scry.Kernel("""
        @group(0) @binding(0) var<storage, read_write> found: array<mat3x3f>;
        @compute @workgroup_size(3, 4) fn main(@builtin(local_invocation_id) id: vec3u) {
            found[id.y][id.x] = vec3f(id + 1);
        }""")
    found = scry.upload(np.full((4, 3, 4), -1, np.float32))
    kernel.dispatch((3, 4, 1), found.untyped())
    wanted = [[x + 1, y + 1, 1, -1] for y, x in itertools.product(range(4), range(3))]
    assert found.download().reshape(-1, 4).tolist() == wanted


@pytest.mark.parametrize(("type", "word"), [("f32", np.uint32), ("f16", np.uint16)])
def test_a_copy_keeps_subnormal_numbers(device, type, word):
    if type == "f16" and not {"f16", "storage16"} <= device.info.features:
        pytest.skip("the device lacks f16")
    kernel = scry.Kernel(f"""
        {"enable f16;" * (type == "f16")}
        struct Item {{ key: u32, value: vec2<{type}> }}
        @group(0) @binding(0) var<storage> given: array<Item>;
        @group(0) @binding(1) var<storage, read_write> found: array<vec2<{type}>>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {{
            found[i] = given[i].value.yx;
        }}""")
    bits = np.array([[0, 0, 1, 0x3FF], [0, 0, 0x155, 0x200]], word)
    found = scry.zeros((2, 2), word)
    kernel.dispatch(2, scry.upload(bits).untyped(), found.untyped())
    assert found.download().tolist() == bits[:, :1:-1].tolist()
