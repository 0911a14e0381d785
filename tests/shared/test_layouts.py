"""Layouts, with offsets worked out from the specifications and confirmed by the shaders."""

import numpy as np
import pytest

import scry
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.strip import strip_debug

GLSL_ITEM = """
struct Inner { float a; vec2 b; };
struct Item {
    float x; vec3 v; float w; Inner inner; float list[2]; mat3 m; Inner pair[2]; uint z;
};
"""
WGSL_ITEM = """
struct Inner { a: f32, b: vec2f }
struct Item {
    x: f32, v: vec3f, w: f32, inner: Inner, list: array<f32, 2>, m: mat3x3f,
    pair: array<Inner, 2>, z: u32,
}
"""
PROBES = ["x", "v[2]", "w", "inner.a", "inner.b[1]", "list[1]", "m[2][1]", "pair[1].b[0]"]

# For each layout: the offsets of Item's fields, its size, and the offset of each probe.
LAYOUTS = {
    "std430": ([0, 16, 28, 32, 48, 64, 112, 144], 160, [0, 24, 28, 32, 44, 52, 100, 136]),
    "std140": ([0, 16, 28, 32, 48, 80, 128, 160], 176, [0, 24, 28, 32, 44, 64, 116, 152]),
    "scalar": ([0, 4, 16, 20, 32, 40, 76, 100], 104, [0, 12, 16, 20, 28, 36, 68, 92]),
}
LAYOUTS["wgsl"] = LAYOUTS["std430"]

PACKED = np.dtype(
    [
        ("z", "u4"),
        ("pair", [("b", "f4", 2), ("a", "f4")], 2),
        ("m", "f4", (3, 3)),
        ("list", "f4", 2),
        ("inner", [("a", "f4"), ("b", "f4", 2)]),
        ("w", "f4"),
        ("v", "f4", 3),
        ("x", "f4"),
    ]
)


def glsl(declarations, body):
    return scry.Kernel(f"""#version 450
        #extension GL_EXT_scalar_block_layout : enable
        #extension GL_EXT_shader_explicit_arithmetic_types : enable
        layout(local_size_x = 1) in;
        {declarations}
        void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}""")


def wgsl(declarations, body):
    return scry.Kernel(f"""{declarations}
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let i = id.x; {body}
        }}""")


def item_kernel(layout):
    """Adds 1000 times its number to each probe."""
    body = "".join(f"items[i].{probe} += {n}000.0;" for n, probe in enumerate(PROBES, 1))
    if layout == "wgsl":
        items = "@group(0) @binding(0) var<storage, read_write> items: array<Item>;"
        return wgsl(WGSL_ITEM + items, body)
    return glsl(GLSL_ITEM + f"layout({layout}, binding = 0) buffer B {{ Item items[]; }};", body)


def packed_items(count):
    return np.arange(count * PACKED.itemsize // 4, dtype=np.float32).view(PACKED)


def probes(items):
    pair, inner = items["pair"], items["inner"]
    picked = [items["x"], items["v"][:, 2], items["w"], inner["a"], inner["b"][:, 1]]
    return np.stack([*picked, items["list"][:, 1], items["m"][:, 2, 1], pair["b"][:, 1, 0]], 1)


def offsets(dtype):
    return [dtype.fields[name][1] for name in dtype.names]


def needs(device, kernel):
    try:
        return kernel.prepare(device)
    except scry.UnsupportedError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_dtype_and_the_shader_agree_on_each_offset(device, layout):
    kernel, (fields, size, probed) = needs(device, item_kernel(layout)), LAYOUTS[layout]
    dtype = kernel.dtype("items")
    assert (offsets(dtype), dtype.itemsize) == (fields, size)
    items = scry.zeros(3, dtype)
    kernel.dispatch(3, items)
    expected = np.zeros((3, size // 4), np.float32)
    expected[:, np.array(probed) // 4] = np.arange(1, 9) * 1000
    np.testing.assert_array_equal(items.view(np.float32).reshape(3, -1).download(), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_packed_records_are_repacked_by_name(device, layout):
    kernel, (_, size, probed) = needs(device, item_kernel(layout)), LAYOUTS[layout]
    items = packed_items(3)
    before = probes(items)
    words = scry.upload(items, kernel.dtype("items")).view(np.float32).download()
    np.testing.assert_array_equal(words.reshape(3, size // 4)[:, np.array(probed) // 4], before)

    kernel.dispatch(3, items)
    np.testing.assert_array_equal(probes(items), before + np.arange(1, 9) * 1000)
    changed = items.view(np.float32) != packed_items(3).view(np.float32)
    assert changed.sum() == 3 * len(PROBES)


@pytest.mark.parametrize("layout", ["std430", "std140"])
def test_lists_of_mappings_become_records(device, layout):
    def plain(value):
        if value.dtype.names is None:
            return value.tolist()
        if value.ndim:
            return [plain(item) for item in value]
        return {name: plain(np.asarray(value[name])) for name in value.dtype.names}

    dtype, items = item_kernel(layout).dtype("items"), packed_items(2)
    from_lists, from_array = scry.upload(plain(items), dtype), scry.upload(items, dtype)
    assert from_lists.shape == (2,)
    assert from_lists.download().tobytes() == from_array.download().tobytes()


def test_a_stripped_module_goes_by_offsets(device):
    named = item_kernel("std430")
    kernel = scry.Kernel(strip_debug(Module.parse(named.spirv)).to_bytes())
    assert offsets(kernel.bindings[0].dtype) == LAYOUTS["std430"][0]
    items = scry.zeros(1, named.dtype("items"))
    kernel.dispatch(1, items)
    assert probes(items.download()).tolist() == [list(range(1000, 9000, 1000))]
    with pytest.raises(scry.ArgumentError, match="laid out differently"):
        kernel.dispatch(1, scry.upload(packed_items(1)))


def test_wgsl_align_and_size_attributes(device):
    kernel = wgsl(
        """struct S { a: u32, @align(32) b: u32, @size(20) c: u32, d: u32 }
        @group(0) @binding(0) var<storage, read_write> s: array<S>;""",
        "s[i] = S(1, 2, 3, 4 + i);",
    )
    assert (offsets(kernel.dtype("s")), kernel.dtype("s").itemsize) == ([0, 32, 36, 56], 64)
    s = scry.zeros(2, kernel.dtype("s"))
    kernel.dispatch(2, s)
    assert s.download().tolist() == [(1, 2, 3, 4), (1, 2, 3, 5)]


@pytest.mark.parametrize(
    ("layout", "element", "last", "shape", "unpadded"),
    [
        ("std430", "vec2", "[1]", (2,), (2,)),
        ("std430", "vec3", "[2]", (4,), (3,)),
        ("scalar", "vec3", "[2]", (3,), (3,)),
        ("std140", "float", "", (4,), ()),
        ("std140", "vec2", "[1]", (4,), (2,)),
        ("std430", "mat2", "[1][1]", (2, 2), (2, 2)),
        ("std140", "mat2", "[1][1]", (2, 4), (2, 2)),
        ("std430", "mat2x3", "[1][2]", (2, 4), (2, 3)),
        ("std430, row_major", "mat2x3", "[1][2]", (3, 2), (3, 2)),
        ("std430, row_major", "mat3x2", "[2][1]", (2, 4), (2, 3)),
        ("scalar", "mat3", "[2][2]", (3, 3), (3, 3)),
    ],
)
def test_padded_elements(device, layout, element, last, shape, unpadded):
    kernel = glsl(
        f"""layout({layout}, binding = 0) buffer A {{ {element} a[]; }};
        layout(binding = 1) buffer B {{ float b[]; }};""",
        f"b[i] = a[i]{last};",
    )
    needs(device, kernel)
    assert kernel.dtype("a") == np.dtype((np.float32, shape))
    data = np.arange(4.0 * np.prod(unpadded)).reshape(4, *unpadded)
    expected = data.reshape(4, -1)[:, -1].tolist()
    a, b = scry.upload(data, kernel.dtype("a")), scry.zeros(4, np.float32)
    assert (a.shape, a.dtype) == ((4, *shape), np.float32)
    for given in (a, a.untyped(), a.download()):
        b.fill(0)
        kernel.dispatch(4, given, b)
        assert b.download().tolist() == expected
    if shape == unpadded:
        kernel.dispatch(4, a.reshape(-1), b)
        return
    for wrong in (scry.upload(data, np.float32), a.reshape(-1), a.reshape(-1)[:4]):
        with pytest.raises(scry.ArgumentError, match=r"padded to \d+ bytes"):
            kernel.dispatch(4, wrong, b)


def test_only_real_padding_is_filled_in(device):
    kernel = wgsl(
        """struct S { v: vec4f }
        @group(0) @binding(0) var<storage> a: array<vec3f>;
        @group(0) @binding(1) var<storage> s: array<S>;""",
        "",
    )
    for shape in [(5, 2), (5, 1), (5,), (12,), (5, 5), ()]:
        with pytest.raises(scry.ArgumentError, match=r"but \(n, 3\) or \(n, 4\) is expected"):
            scry.upload(np.ones(shape), kernel.dtype("a"))
    for shape in [(), (2,)]:
        with pytest.raises(scry.ArgumentError, match="field 'v' of the data has shape"):
            scry.upload(np.ones(4, [("v", "f4", shape)]), kernel.dtype("s"))
    for empty in ([], np.zeros((0, 3))):
        assert scry.upload(empty, kernel.dtype("a")).shape == (0, 4)
    assert scry.upload([], kernel.dtype("s")).shape == (0,)


@pytest.mark.parametrize("major", ["column_major", "row_major"])
def test_matrices_are_indexed_in_memory_order(device, major):
    kernel = glsl(
        f"""layout(push_constant, {major}) uniform P {{ mat2x3 pushed; }};
        layout(binding = 0, {major}) uniform U {{ float scale; mat2x3 held; }};
        layout(binding = 1) buffer B {{ vec4 result[]; }};""",
        "result[0].xyz = pushed * vec2(1, 10); result[1].xyz = held * vec2(1, 10) * scale;",
    )
    matrix = np.arange(6.0).reshape(3, 2)
    given = matrix if major == "row_major" else matrix.T
    result = np.zeros((2, 4), np.float32)
    for value in (given, given.tolist(), given.ravel()):
        kernel.dispatch(1, result, pushed=value, held=value, scale=2)
        np.testing.assert_array_equal(result[:, :3], [matrix @ [1, 10], matrix @ [2, 20]])
    with pytest.raises(scry.ArgumentError, match="'pushed' is .*mat2x3<f32>, which takes shape"):
        kernel.dispatch(1, result, pushed=given.T, held=given, scale=2)


HEADERS = {
    "glsl": lambda: glsl(
        """struct P { vec3 at; uint id; float mass; };
        layout(binding = 0) buffer List { uint count; float total; P items[]; } list;""",
        """list.count = list.items.length();
        for (uint n = 0; n < list.count; n++) list.total += list.items[n].mass;""",
    ),
    "wgsl": lambda: wgsl(
        """struct P { at: vec3f, id: u32, mass: f32 }
        struct List { count: u32, total: f32, items: array<P> }
        @group(0) @binding(0) var<storage, read_write> list: List;""",
        """list.count = arrayLength(&list.items);
        for (var n = 0u; n < list.count; n++) { list.total += list.items[n].mass; }""",
    ),
}


@pytest.mark.parametrize("language", HEADERS)
@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_header_before_a_runtime_array(device, language, count):
    kernel = HEADERS[language]()
    dtype = kernel.dtype("list", count)
    assert (offsets(dtype), dtype.itemsize) == ([0, 4, 16], 16 + 32 * count)
    element = [("mass", "f4"), ("id", "u4"), ("at", "f4", 3)]
    packed = np.zeros((), [("items", element, (count,)), ("count", "u4"), ("total", "f4")])
    packed["items"]["mass"], packed["count"] = 1.5, 99
    items = [{"at": (0, 0, 0), "id": 0, "mass": 1.5}] * count
    forms = [packed, packed.reshape(1), {"count": 99, "total": 0, "items": items}]
    buffers = [scry.upload(form, dtype) for form in forms]
    for given in (*buffers, packed):
        kernel.dispatch(1, given)
        result = np.asarray(given).reshape(())
        assert (result["count"], result["total"]) == (count, 1.5 * count)


def test_a_header_takes_one_record_of_its_own_layout(device):
    kernel = HEADERS["wgsl"]()
    with pytest.raises(scry.ArgumentError, match="so it takes one record"):
        kernel.dispatch(1, scry.zeros(2, kernel.dtype("list", 3)))
    with pytest.raises(scry.ArgumentError, match=r"kernel.dtype\('list', count\)"):
        kernel.dispatch(1, scry.zeros(28, np.uint32))
    words = scry.zeros(28, np.uint32)
    kernel.dispatch(1, words.untyped())
    assert words.download()[0] == 3


def test_a_buffer_must_hold_a_fixed_array(device):
    kernel = wgsl("@group(0) @binding(0) var<storage, read_write> a: array<u32, 6>;", "a[5] = 7;")
    with pytest.raises(scry.ArgumentError, match="takes 24 bytes, but the buffer has only 20"):
        kernel.dispatch(1, scry.zeros(5, np.uint32))
    longer = scry.zeros(8, np.uint32)
    kernel.dispatch(1, longer)
    kernel.dispatch(1, longer[4:6].untyped())
    assert longer.download().tolist() == [0, 0, 0, 0, 0, 7, 0, 0]


def test_the_same_fields_at_the_same_offsets(device):
    kernel = wgsl(
        """struct P { at: vec3f, speed: vec3f, id: u32, mass: f32 }
        @group(0) @binding(0) var<storage, read_write> p: array<P>;""",
        "p[i].id = 5;",
    )
    at, speed, rest = ("at", "f4", 3), ("speed", "f4", 3), [("id", "u4"), ("mass", "f4")]
    gap, end = ("_gap", "u4"), ("_end", "u4", 3)
    for fields in ([at, gap, speed, *rest, end], [("at", "f4", 4), speed, *rest, end]):
        p = scry.zeros(2, fields)
        kernel.dispatch(2, p)
        assert p.download()["id"].tolist() == [5, 5]
    for fields in (
        [at, speed, *rest],
        [at, gap, speed, *rest],
        [speed, gap, at, *rest, end],
        [at, gap, speed, ("id", "i4"), ("mass", "f4"), end],
        [at, gap, speed, ("key", "u4"), ("mass", "f4"), end],
        np.float32,
    ):
        with pytest.raises(scry.ArgumentError, match="shader: .*speed: float32.3. at 16"):
            kernel.dispatch(2, scry.zeros(24, fields))


SIZED = ["int8", "uint8", "int16", "uint16", "float16", "int64", "uint64", "float64"]


@pytest.mark.parametrize("name", SIZED)
def test_sized_types_in_arrays_structs_and_push_constants(device, name):
    kernel = glsl(
        f"""struct S {{ {name}_t a; uint b; {name}_t c; }};
        layout(binding = 0) buffer A {{ {name}_t values[]; }};
        layout(binding = 1) buffer B {{ S records[]; }};
        layout(push_constant) uniform P {{ {name}_t first; {name}_t second; }};""",
        "values[i] = i == 0 ? first : second; records[i].a = first; records[i].c = second;",
    )
    needs(device, kernel)
    dtype = np.dtype(name)
    slot = max(dtype.itemsize, 4)
    assert offsets(kernel.dtype("records")) == [0, slot, 2 * slot]
    assert kernel.dtype("records").itemsize == 3 * slot
    assert offsets(kernel.push_constants) == [0, dtype.itemsize]
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low, high = (np.array(limit, dtype).item() for limit in (limits.min, limits.max))
    values, records = scry.zeros(3, dtype), scry.zeros(3, kernel.dtype("records"))
    for _ in range(2):
        kernel.dispatch(3, values, records, first=low, second=high)
        with pytest.raises(scry.ArgumentError, match=f"'second' is .*doesn't fit {name}"):
            kernel.dispatch(3, values, records, first=low, second=int(high) * 2)
    assert values.download().tolist() == [low, high, high]
    assert records.download().tolist() == [(low, 0, high)] * 3


def test_bools_are_words(device):
    kernel = glsl(
        """layout(binding = 0) buffer A { bool flags[]; };
        layout(push_constant) uniform P { bool on; bvec2 both; };""",
        "flags[0] = on; flags[1] = both.x; flags[2] = both.y;",
    )
    flags = scry.zeros(3, kernel.dtype("flags"))
    for value in (True, False, np.True_, np.False_, 1):
        kernel.dispatch(1, flags, on=value, both=(not value, value))
        assert flags.download().tolist() == [value, not value, value]
    with pytest.raises(scry.ArgumentError, match="holds bool"):
        kernel.dispatch(1, scry.zeros(12, bool), on=True, both=(0, 0))


def test_aliases_of_one_slot_accept_each_type(device):
    kernel = glsl(
        """layout(binding = 0) buffer A { float floats[]; };
        layout(binding = 0) readonly buffer B { uvec4 words[]; };""",
        "floats[0] = float(words[1].y);",
    )
    for dtype, name in [(np.float32, "words"), (np.uint32, "floats"), (np.uint32, "A")]:
        data = scry.upload(np.arange(8, dtype=np.uint32)).view(dtype)
        kernel.dispatch(1, **{name: data})
        assert data.view(np.float32).download()[0] == 5
    with pytest.raises(scry.ArgumentError, match="array<f32> or array<vec4<u32>>"):
        kernel.dispatch(1, scry.zeros(8, np.int32))
    with pytest.raises(scry.ArgumentError, match="given twice"):
        kernel.dispatch(1, floats=data, words=data)
