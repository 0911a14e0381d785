"""Which argument goes where, and what is refused: on a first call and on a repeated one."""

import dataclasses
import struct
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import scry
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.strip import strip_debug

WGSL = """
struct Params {{ a: f32, n: u32, shift: vec2i, spare: f32 }}
{}
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {{
    if id.x < params.n {{ y[id.x] += params.a * x[id.x] + f32(params.shift.y); }}
}}
"""
GLSL = """#version 450
layout(local_size_x = 4) in;
layout({}) uniform Params {{ float a; uint n; ivec2 shift; float spare; }} params;
layout(binding = 0) buffer X {{ float x[]; }};
layout(binding = 1) buffer Y {{ float y[]; }};
void main() {{
    uint i = gl_GlobalInvocationID.x;
    if (i < params.n) y[i] += params.a * x[i] + params.shift.y;
}}
"""
SOURCES = {
    "wgsl-push": WGSL.format("var<immediate> params: Params;"),
    "wgsl-uniform": WGSL.format("@group(2) @binding(0) var<uniform> params: Params;"),
    "glsl-push": GLSL.format("push_constant"),
    "glsl-uniform": GLSL.format("set = 1, binding = 0"),
}
SAXPY = """
struct Params { a: f32, n: u32 }
var<immediate> params: Params;
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.n { y[id.x] += params.a * x[id.x]; }
}
"""
UNIFORM_SAXPY = SAXPY.replace("var<immediate>", "@group(0) @binding(2) var<uniform>")
VALUES = {"a": 2.0, "n": 3, "shift": (0, -1)}
STEP = np.array([1, 3, 5, 0])  # What one call with VALUES adds to y.
RECORD = np.dtype([("a", "f4"), ("n", "u4"), ("shift", "i4", 2), ("spare", "f4")])

MAIN = "@compute @workgroup_size(1) fn main()"
OUT = "@group(1) @binding(0) var<storage, read_write> out: array<f32>;"


@pytest.fixture(params=SOURCES)
def kernel(request):
    return scry.Kernel(SOURCES[request.param], name="saxpy")


@pytest.fixture
def x(device):
    return scry.upload([1, 2, 3, 4], np.float32)


@pytest.fixture
def y(device):
    return scry.zeros(4, np.float32)


def refused(call, *args, **named):
    with pytest.raises(scry.ArgumentError) as caught:
        call(*args, **named)
    return str(caught.value)


def test_each_way_to_pass_arguments(kernel, x, y):
    record = np.array((2, 3, (0, -1), 0), RECORD)
    wide = np.array(((0, -1), 3, 2), [("shift", "i8", 2), ("n", "i8"), ("a", "f8")])
    wholes = [
        VALUES,
        dict(reversed(VALUES.items())),
        {**VALUES, "spare": None},
        record,
        record[()],
        record.reshape(1),
        wide,
        struct.pack("<fIiif", 2, 3, 0, -1, 0),
        (2, 3, (0, -1), 0),
        namedtuple("Params", VALUES)(**VALUES),
        dataclasses.make_dataclass("Params", VALUES)(**VALUES),
    ]
    calls = [
        lambda: kernel.dispatch(4, x, y, **VALUES),
        lambda: kernel.dispatch(4, y, x=x, **VALUES),
        lambda: kernel.dispatch(4, x, y=y, **VALUES),
        lambda: kernel.dispatch(4, **VALUES, y=y, x=x, spare=None),
        lambda: kernel.dispatch(4, x, y, a=np.float64(2), n=np.int8(3), shift=np.array([0, -1])),
        lambda: kernel.dispatch(4, x, y, a=np.array(2), n=3.0, shift=[0.0, -1.0], spare=1),
        lambda: kernel.dispatch((3, 1), x, y, **VALUES),
        lambda: kernel.dispatch(np.int64(1), x, y, **VALUES),
        lambda: kernel.dispatch(np.array([4, 1, 1]), x, y, **VALUES),
        lambda: kernel.dispatch_groups(1, x, y, **VALUES),
        lambda: kernel.dispatch_groups([1, 1, 1], x, y, **VALUES),
        lambda: kernel.dispatch_indirect(scry.upload([1, 1, 1], np.uint32), x, y, **VALUES),
        *(lambda whole=whole: kernel.dispatch(4, x, y, whole) for whole in wholes),
        *(lambda whole=whole: kernel.dispatch(4, x, y, params=whole) for whole in wholes),
    ]
    for index, call in enumerate(calls):
        y.fill(0)
        call()
        call()
        assert y.download().tolist() == (2 * STEP).tolist(), index


BAD_MEMBERS = {
    "a": [None, "1.5", np.str_("1.5"), b"1", 1j, np.complex64(1), np.ones(1), 1e39, 10**5000],
    "n": [None, -1, 2**32, 1.5, np.float32(1.5), np.int64(-1), np.nan, np.inf, np.ones(1, int), {}],
    "shift": [1, (1,), (1, 2, 3), (1, 2**31), (1, 0.5), b"ab", {0, 1}, np.ones((2, 1)), [1, [2]]],
    "spare": ["x", [1.0], Fraction(1, 3), np.timedelta64(1, "s"), np.ma.masked, object()],
}  # fmt: skip


def test_a_bad_member_gets_the_same_answer_on_any_call(kernel, x, y):
    good = {**VALUES, "spare": 0.0}
    cases = [(name, value) for name, values in BAD_MEMBERS.items() for value in values]
    cases.append(("a", x))

    def messages():
        by_name = [refused(kernel.dispatch, 4, x, y, **{**good, n: v}) for n, v in cases]
        assert by_name == [refused(kernel.dispatch, 4, x, y, {**good, n: v}) for n, v in cases]
        return by_name

    first = messages()
    kernel.dispatch(4, x, y, **good)
    kernel.dispatch(4, x, y, good)
    assert messages() == first
    assert all(m.startswith(f"saxpy: {n!r}") for m, (n, _) in zip(first, cases, strict=True))
    assert y.download().tolist() == (2 * STEP).tolist()


@pytest.mark.parametrize("source", [SAXPY, UNIFORM_SAXPY], ids=["push", "uniform"])
def test_scalars_on_a_repeated_call(source, x, y):
    kernel = scry.Kernel(source)
    for a in (1.5, 3, True, np.inf, -np.inf, np.nan, np.float16(0.5), 1e-60, 2**70, np.True_):
        y.fill(0)
        kernel.dispatch(4, x, y, a=a, n=True)
        np.testing.assert_array_equal(y.download(), np.float32([float(a), 0, 0, 0]))
    for name in ("a", "n"):
        for value in BAD_MEMBERS[name]:
            assert repr(name) in refused(kernel.dispatch, 4, x, y, **{"a": 1, "n": 1, name: value})


def test_a_bad_buffer_gets_the_same_answer_on_any_call(kernel, x, y):
    freed = scry.zeros(4, np.float32)
    view = freed[:]
    freed.free()
    cases = [x.view(np.int32), x.view(np.float64), freed, view, None, 1.0, "x", {}, np.ones(4)]
    first = [refused(kernel.dispatch, 4, bad, y, **VALUES) for bad in cases]
    kernel.dispatch(4, x, y, **VALUES)
    assert [refused(kernel.dispatch, 4, bad, y, **VALUES) for bad in cases] == first
    assert all("'x' (set 0, binding 0)" in message for message in first)
    assert y.download().tolist() == STEP.tolist()


def test_a_bad_grid_is_refused_on_any_call(kernel, x, y):
    grids = [-1, 1.0, True, None, "4", (), (1, 1, 1, 1), (1, -1), (1, 1.0), x, 2**32 + 1, 10**5000]
    for _ in range(2):
        for grid in [*grids, (1, 2**32 + 1)]:
            refused(kernel.dispatch, grid, x, y, **VALUES)
            refused(kernel.dispatch_groups, grid, x, y, **VALUES)
        assert "don't fit 32 bits" in refused(kernel.dispatch_groups, 2**30 + 1, x, y, **VALUES)
        for nothing in (0, (4, 0), (0, 0, 0)):
            kernel.dispatch(nothing, x, y, **VALUES)
            kernel.dispatch_groups(nothing, x, y, **VALUES)
            refused(kernel.dispatch, nothing, x.view(np.int32), y, **VALUES)
        kernel.dispatch(4, x, y, **VALUES)
    assert y.download().tolist() == (2 * STEP).tolist()


def test_messages(x, y):
    dispatch = scry.Kernel(SAXPY, name="saxpy").dispatch
    assert refused(dispatch, 4, scry.upload(np.ones(4)), y, a=1, n=4) == (
        "saxpy: 'x' (set 0, binding 0) is array<f32>, but the buffer holds float64.\n"
        "Upload it with scry.upload(data, dtype=np.float32)."
    )
    assert refused(dispatch, 4, x, y, a=1) == "saxpy: missing 'n' of the push constants."
    assert refused(dispatch, 4, x, a=1, n=1) == "saxpy: missing 'y' (set 0, binding 1)."
    assert refused(dispatch, 4, x, y, a=1, nn=1) == (
        "saxpy: unknown argument 'nn'. Did you mean 'n'? It takes: x, y, a, n."
    )
    assert refused(dispatch, 4, x, y, a=1, n=-1) == (
        "saxpy: 'n' is -1, which doesn't fit uint32 (0 to 4294967295)."
    )
    assert "too many positional" in refused(dispatch, 4, x, y, y, a=1, n=1)
    assert "too many positional" in refused(dispatch, 4, x, y, 2.0, 4)
    assert "also given whole" in refused(dispatch, 4, x, y, params={"a": 1, "n": 1}, n=1)
    assert "no member 'm'" in refused(dispatch, 4, x, y, {"a": 1, "n": 1, "m": 1})
    assert "missing 'n'" in refused(dispatch, 4, x, y, {"a": 1})
    assert "4 bytes were given" in refused(dispatch, 4, x, y, bytes(4))
    assert "12 bytes were given" in refused(dispatch, 4, x, y, bytes(12))
    assert "must be a mapping or a record" in refused(dispatch, 4, x, y, x)
    assert "must be a mapping or a record" in refused(dispatch, 4, x, y, None)


def test_a_uniform_block_may_change_its_form_between_calls(x, y):
    kernel = scry.Kernel(UNIFORM_SAXPY)
    held = scry.upload({"a": 100, "n": 4}, kernel.dtype("params"))
    wholes = [held, {"a": 1, "n": 4}, held.untyped(), {"a": 10, "n": 4}, struct.pack("fI8x", 5, 4)]
    for whole in wholes * 2:
        kernel.dispatch(4, x, y, whole)
    held.upload({"a": 1000, "n": 4})
    kernel.dispatch(4, x, y, held)
    assert y.download()[0] == 2 * 216 + 1000
    assert "laid out differently" in refused(kernel.dispatch, 4, x, y, x)


def test_each_call_keeps_its_own_uniform_values(device, x):
    kernel, ys = scry.Kernel(UNIFORM_SAXPY), scry.zeros((3, 64), np.float32)
    for step in range(300):
        kernel.dispatch(1, x, ys[step % 3], a=step // 2, n=1)
    with device.record() as graph:
        kernel.dispatch(1, x, ys[0], a=0.5, n=1)
    kernel.dispatch(1, x, ys[0], a=0, n=1)
    graph.replay(2)
    expected = (np.arange(300) // 2).reshape(-1, 3).sum(0) + np.array([1, 0, 0])
    assert ys.download()[:, 0].tolist() == expected.tolist()


def test_threads_keep_their_own_uniform_values(x, y):
    kernel = scry.Kernel(UNIFORM_SAXPY)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda a: kernel.dispatch(1, x, y, a=a, n=1), range(400)))
    assert y.download()[0] == sum(range(400))


def test_uniform_values_hold_no_memory_of_the_user(own_device):
    kernel = scry.Kernel(UNIFORM_SAXPY)
    with scry.zeros(4, np.float32) as y:
        for a in range(3):
            kernel.dispatch(4, y, y, a=a, n=4)
        assert own_device.memory.used == 16
    own_device.memory.trim()
    assert own_device.memory.reserved == 0


def test_uniforms_that_are_no_struct(y):
    kernel = scry.Kernel(f"""{OUT}
        @group(0) @binding(0) var<uniform> scale: f32;
        @group(0) @binding(1) var<uniform> offset: vec3f;
        @group(0) @binding(2) var<uniform> table: array<vec4f, 2>;
        {MAIN} {{ out[0] += scale * offset.z + table[1].w; }}""")
    table = np.arange(8, dtype=np.float32).reshape(2, 4)
    kernel.dispatch(1, y, scale=2, offset=(0, 0, 5), table=table)
    kernel.dispatch(1, 2, [0, 0, 5], table.tolist(), y)
    kernel.dispatch(1, np.float32(2), np.array([0, 0, 5]), table.ravel(), y)
    kernel.dispatch(1, *(scry.upload(v, np.float32) for v in (2, [0, 0, 5], table)), y)
    assert y.download()[0] == 4 * 17
    for wrong in ([1, 2], table[:, :3].tolist(), 0, table[:1]):
        assert "'table'" in refused(kernel.dispatch, 1, 2, (0, 0, 5), wrong, y)


def test_structs_and_arrays_among_the_members(y):
    kernel = scry.Kernel("""#version 450
        struct Light { vec3 at; float power; };
        layout(binding = 0) uniform Scene { Light sun; Light lamps[2]; float weights[3]; };
        layout(binding = 1) buffer Out { float result[]; };
        layout(push_constant) uniform Push { layout(offset = 16) Light torch; };
        void main() { result[0] += sun.at.y + lamps[1].power + weights[2] + torch.power; }""")
    light = {"at": (0, 1, 0), "power": 10}
    good = {"sun": light, "lamps": [light, light], "weights": [0, 0, 100], "torch": light}
    kernel.dispatch(1, y, **good)
    scene = np.zeros((), kernel.dtype("Scene"))
    scene["sun"]["at"][1], scene["lamps"]["power"], scene["weights"][2, 0] = 1, 10, 100
    kernel.dispatch(1, scene, y, {"torch": light})
    kernel.dispatch(1, y, **{name: scene[name] for name in scene.dtype.names}, torch=light)
    kernel.dispatch(1, scene[()], y, struct.pack("<28xf", 10))
    assert y.download()[0] == 4 * 121
    for wrong, message in [
        ({"sun": {"at": (0, 1, 0)}}, "'sun' lacks its member 'power'"),
        ({"sun": {**light, "hue": 1}}, "'sun' has no member 'hue'"),
        ({"lamps": [light]}, "'lamps' takes 2 elements"),
        ({"lamps": [light, {**light, "at": 1}]}, "'lamps'[1].at is vec3<f32>"),
        ({"weights": [1, 2]}, "'weights' is array<f32, 3>"),
    ]:
        assert message in refused(kernel.dispatch, 1, y, **{**good, **wrong})


def test_what_the_entry_never_uses_may_be_left_out(x, y):
    kernel = scry.Kernel(f"""{OUT}
        struct U {{ level: u32 }}
        var<immediate> push: vec2f;
        @group(0) @binding(0) var<storage> idle: array<f32>;
        @group(0) @binding(1) var<uniform> settings: U;
        {MAIN} {{ out[0] += 1; }}""")
    for _ in range(2):
        kernel.dispatch(1, out=y)
        kernel.dispatch(1, None, None, y)
        kernel.dispatch(1, x, None, y)
        kernel.dispatch(1, None, {}, y, None)
        kernel.dispatch(1, x, y, level=3, push=(1, 2))
        assert "'idle'" in refused(kernel.dispatch, 1, x.view(np.int32), None, y)
        assert "'level'" in refused(kernel.dispatch, 1, x, y, level=-3, push=(1, 2))
    assert y.download()[0] == 10


@pytest.mark.parametrize("space", ["var<immediate>", "@group(0) @binding(0) var<uniform>"])
def test_loading_a_whole_block_uses_only_the_members_taken_from_it(y, space):
    start = f"{OUT} struct P {{ idle: f32, v: vec2f }} {space} p: P;"
    copied = scry.Kernel(f"{start} {MAIN} {{ let q = p; out[0] = q.v.y; }}")
    copied.dispatch(1, y, v=(1, 2))
    assert y.download()[0] == 2
    assert "missing 'v'" in refused(copied.dispatch, 1, y, idle=1)
    passed = f"{start} fn f(q: P) -> f32 {{ return q.idle; }} {MAIN} {{ out[0] = f(p); }}"
    assert "missing 'idle'" in refused(scry.Kernel(passed).dispatch, 1, y, v=(1, 2))


def test_a_name_in_two_places_is_ambiguous(y):
    kernel = scry.Kernel(f"""{OUT}
        struct A {{ n: f32, buffer: f32, invocations: f32 }}
        struct B {{ n: f32 }}
        @group(0) @binding(0) var<uniform> first: A;
        var<immediate> second: B;
        {MAIN} {{ out[0] += first.n * second.n + first.buffer + first.invocations; }}""")
    assert "'n' is ambiguous" in refused(kernel.dispatch, 1, y, n=1, buffer=1, invocations=1)
    kernel.dispatch(1, y, second={"n": 3}, n=2, buffer=10, invocations=100)
    kernel.dispatch(1, (2, 10, 100), y, {"n": 3})
    assert y.download()[0] == 2 * 116


def test_a_stripped_module_takes_records_by_offset(x, y):
    for source in (SOURCES["glsl-push"], SOURCES["wgsl-uniform"]):
        kernel = scry.Kernel(strip_debug(Module.parse(scry.Kernel(source).spirv)).to_bytes())
        y.fill(0)
        kernel.dispatch(4, x, y, np.array((2, 3, (0, -1), 0), RECORD)[()])
        kernel.dispatch(4, x, y, struct.pack("<fIiif", 2, 3, 0, -1, 0))
        kernel.dispatch(4, binding1=y, binding0=x, m0=2, m1=3, m2=(0, -1))
        assert y.download().tolist() == (3 * STEP).tolist()


def test_the_buffers_decide_the_device(own_device):
    kernel, other = scry.Kernel(SAXPY), scry.device("interpreter")
    here, there = own_device.upload([1], np.float32), other.upload([1], np.float32)
    for _ in range(2):
        for buffer in (here, there):
            kernel.dispatch(1, buffer, buffer, a=1, n=1)
        assert "different devices" in refused(kernel.dispatch, 1, here, there, a=1, n=1)
        assert "different devices" in refused(kernel.dispatch, 1, there, here, a=1, n=1)
    assert here.download()[0] == there.download()[0] == 4
