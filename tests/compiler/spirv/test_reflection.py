"""What a kernel says of its shader."""

import io
import warnings

import numpy as np
import pytest

import scry
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.strip import strip_debug

MAIN = "@compute @workgroup_size(1) fn main()"


def glsl(declarations, body=""):
    return scry.Kernel(f"#version 450\n{declarations}\nvoid main() {{ {body} }}")


def summary(kernel):
    return [(b.name, b.set, b.binding, b.kind, b.writable) for b in kernel.bindings]


def layout(dtype):
    return {name: dtype.fields[name][1] for name in dtype.names}, dtype.itemsize


def test_glsl_bindings_are_in_slot_order_used_or_not():
    kernel = glsl("""
        layout(set = 2, binding = 0) writeonly buffer Late { vec2 items[]; } late;
        layout(binding = 7) readonly buffer Input { int values[]; };
        layout(binding = 1) uniform Settings { float a; vec3 b; };
        layout(binding = 3) buffer Pair { readonly uint first; uint second; };""")
    assert summary(kernel) == [
        ("Settings", 0, 1, "uniform", False),
        ("Pair", 0, 3, "storage", True),
        ("values", 0, 7, "storage", False),
        ("late", 2, 0, "storage", True),
    ]
    assert kernel.bindings[2] == scry.Binding("values", 0, 7, "storage", False, np.dtype("i4"))
    assert [b.count for b in kernel.bindings] == [1] * 4
    assert [b.dtype for b in kernel.bindings[2:]] == [np.int32, np.dtype(("f4", 2))]
    assert layout(kernel.bindings[0].dtype) == ({"a": 0, "b": 16}, 32)
    assert kernel.dtype("Input") == kernel.dtype("values") == np.int32
    assert kernel.push_constants is None


WGSL = """
struct Wrapped { values: array<f32> }
@group(1) @binding(0) var<storage, read_write> counter: atomic<i32>;
@group(0) @binding(2) var<storage> wrapped: Wrapped;
@group(0) @binding(1) var<uniform> turn: mat3x3f;
var<immediate> step: i32;
fn bump() { atomicAdd(&counter, step); }
@compute @workgroup_size(2, 3, 4) fn first() { bump(); }
"""


def test_one_wgsl_entry_lists_all_that_is_declared():
    kernel = scry.Kernel(WGSL)
    assert summary(kernel) == [
        ("turn", 0, 1, "uniform", False),
        ("wrapped", 0, 2, "storage", False),
        ("counter", 1, 0, "storage", True),
    ]
    assert [b.dtype for b in kernel.bindings] == [np.dtype(("f4", (3, 4))), np.float32, np.int32]
    assert kernel.push_constants == np.dtype([("step", "i4")])
    assert kernel.workgroup_size == (2, 3, 4)


def test_each_of_several_entries_lists_what_it_uses():
    source = f"""{WGSL}
        @group(1) @binding(0) var<storage, read_write> other: array<f32>;
        @compute @workgroup_size(8) fn second() {{ other[0] = turn[0][0]; }}"""
    first, second = (scry.Kernel(source, entry=name) for name in ("first", "second"))
    assert [b.name for b in first.bindings] == ["counter"]
    assert [b.name for b in second.bindings] == ["turn", "other"]
    assert (second.workgroup_size, second.push_constants) == ((8, 1, 1), None)
    for entry in (None, "third"):
        with pytest.raises(scry.ScryError, match="first, second"):
            scry.Kernel(source, entry=entry)


def test_aliases_are_one_binding():
    kernel = glsl("""
        layout(binding = 0) readonly buffer A { float floats[]; };
        layout(binding = 0) buffer B { uvec4 words[]; };""")
    assert summary(kernel) == [("floats", 0, 0, "storage", True)]
    assert kernel.dtype("words") == np.dtype(("u4", 4))


def test_push_constants_count_from_byte_zero():
    kernel = glsl("""layout(push_constant) uniform P {
        layout(offset = 16) vec3 a; float b; double c; mat2 d; int e[2]; bool f; } p;""")
    assert layout(kernel.push_constants) == (
        {"a": 16, "b": 28, "c": 32, "d": 40, "e": 56, "f": 64},
        68,
    )


def test_trailing_padding_belongs_to_the_element():
    kernel = glsl("""
        struct S { vec3 a; mat3 m; float b; };
        layout(binding = 0) buffer B { S items[]; };""")
    assert layout(kernel.dtype("items")) == ({"a": 0, "m": 16, "b": 64}, 80)
    with warnings.catch_warnings(action="error"):
        np.save(io.BytesIO(), np.zeros(2, kernel.dtype("items")))


def test_a_header_takes_a_count():
    kernel = glsl("layout(binding = 0) buffer List { uint count; vec3 points[]; };")
    assert layout(kernel.dtype("List", 5)) == ({"count": 0, "points": 16}, 96)
    assert kernel.dtype("List", count=np.int64(1))["points"].shape == (1, 4)
    assert kernel.dtype("List") == kernel.dtype("List", 0) == kernel.bindings[0].dtype
    for count in (-1, 1.5, "1", 2**27, 2**70):
        with pytest.raises(scry.ArgumentError):
            kernel.dtype("List", count)
    with pytest.raises(scry.ArgumentError, match="no binding 'list'. It has: List"):
        kernel.dtype("list")


def test_a_stripped_module_gets_names_from_its_slots():
    named = glsl("""
        struct S { float a; vec2 b; };
        layout(binding = 1) readonly buffer A { S items[]; };
        layout(set = 1, binding = 0) buffer B { uint words[]; };
        layout(push_constant) uniform P { int first; float second; };""")
    kernel = scry.Kernel(strip_debug(Module.parse(named.spirv)).to_bytes())
    assert summary(kernel) == [
        ("binding1", 0, 1, "storage", False),
        ("set1_binding0", 1, 0, "storage", True),
    ]
    assert layout(kernel.dtype("binding1")) == ({"m0": 0, "m1": 8}, 16)
    assert kernel.dtype("set1_binding0") == np.uint32
    assert kernel.push_constants == np.dtype([("m0", "i4"), ("m1", "f4")])


@pytest.mark.parametrize(
    ("extension", "statement", "features"),
    [
        ("GL_EXT_shader_explicit_arithmetic_types", "a[0]++;", set()),
        ("GL_EXT_shader_explicit_arithmetic_types", "a[0] = uint(double(a[1]) / 3);", {"f64"}),
        ("GL_EXT_shader_explicit_arithmetic_types", "a[0] = uint(float16_t(a[1]));", {"f16"}),
        ("GL_EXT_shader_explicit_arithmetic_types", "a[0] = uint(int64_t(a[1]) >> 3);", {"i64"}),
        ("GL_EXT_shader_explicit_arithmetic_types", "a[0] = uint8_t(a[1]) >> 1;", {"i8"}),
        ("GL_KHR_shader_subgroup_arithmetic", "a[0] = subgroupAdd(a[1]);", {"subgroups"}),
    ],
)
def test_requires(extension, statement, features):
    declarations = f"#extension {extension} : enable\nlayout(binding = 0) buffer A {{ uint a[]; }};"
    requires = glsl(declarations, statement).requires
    assert requires == features
    assert isinstance(requires, frozenset)


@pytest.mark.parametrize(
    ("declaration", "use", "message"),
    [
        ("uniform sampler2DMS thing;", "textureSize(thing);", "'thing' is a multisampled image"),
    ],
)
def test_unsupported_glsl_resources_are_named(declaration, use, message):
    source = f"""#version 450
        layout(binding = 0) {declaration}
        void main() {{ {use} }}"""
    with pytest.raises(scry.UnsupportedError, match=message):
        scry.Kernel(source)


@pytest.mark.parametrize(
    ("declaration", "use", "message"),
    [
        ("var thing: texture_multisampled_2d<f32>", "textureDimensions(thing)", "multisampled"),
    ],
)
def test_unsupported_wgsl_resources_are_named(declaration, use, message):
    source = f"struct S {{ x: f32 }} @group(0) @binding(0) {declaration}; {MAIN} {{ _ = {use}; }}"
    with pytest.raises(scry.UnsupportedError, match=message):
        scry.Kernel(source)


def test_unused_wgsl_push_constants_are_listed():
    kernel = scry.Kernel(f"var<immediate> shift: vec2i; {MAIN} {{}}")
    assert kernel.push_constants == np.dtype([("shift", "i4", 2)])


def test_nesting_has_a_limit():
    def nested(depth):
        structs = "".join(f"struct S{n + 1} {{ S{n} a; }};" for n in range(depth))
        block = f"layout(binding = 0) buffer B {{ S{depth} s[]; }};"
        return glsl(f"struct S0 {{ float a; }}; {structs} {block}")

    assert nested(60).dtype("s").itemsize == 4
    with pytest.raises(scry.CompileError, match="64 deep"):
        nested(1000)
