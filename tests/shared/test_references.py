"""Buffer references: as arguments, inside data, and in order with other work."""

import gc
import pickle

import numpy as np
import pytest
from bundle_samples import cli

import scry

HEAD = """#version 460
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(buffer_reference, buffer_reference_align = 4) buffer Ints { int v[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Int { int v; };
layout(buffer_reference) buffer Node;
layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; int value, seen; };
#define ID gl_GlobalInvocationID.x
"""
RESULT = "layout(binding = 0) buffer R { int r; };"
NODE = np.dtype([("next", np.uint64), ("value", np.int32), ("seen", np.int32)])


def glsl(declarations, body, size=1):
    return scry.Kernel(
        f"{HEAD}layout(local_size_x = {size}) in; {declarations}\nvoid main() {{ {body} }}"
    )


def push(members):
    return f"layout(push_constant) uniform P {{ {members} }};"


ADD = glsl(push("Ints x; Ints y; uint n;"), "if (ID < n) y.v[ID] += x.v[ID];", 32)
BUMP_EACH = glsl("layout(binding = 0) buffer T { Ints table[]; };", "table[ID].v[0] += 1;")
# A reference that is the same for all invocations is checked in another way than one from data.
POKES = {
    "pushed": glsl(push("Ints x; int i;") + RESULT, "r = x.v[i]++;"),
    "loaded": glsl("layout(binding = 1) uniform U { Ints x; int i; };" + RESULT, "r = x.v[i]++;"),
}


@pytest.fixture
def device(device):
    if device.info.backend in ("wgpu", "opencl"):
        pytest.skip("It has no buffer references.")
    return device


def ints(*values):
    return scry.upload(np.array(values, np.int32))


def addresses(*buffers):
    return np.array([buffer.address for buffer in buffers], np.uint64)


def test_a_push_constant_takes_a_buffer_a_slice_or_an_address(device):
    x, y = scry.upload(np.arange(100, dtype=np.int32)), scry.zeros(100, np.int32)
    ADD.dispatch(100, x=x, y=y, n=100)
    ADD.dispatch(97, x=x[3:], y=y.address, n=97)
    ADD.dispatch(1, {"x": x[7:], "y": y[99:], "n": 1})
    assert y.download().tolist() == [*range(3, 197, 2), 97, 98, 106]
    assert (ADD.requires, x[3:].address) == ({"buffer_references"}, x.address + 12)


def test_references_in_a_uniform_block(device):
    block = "struct S { Ints a; }; layout(binding = 0) uniform U { S s; Ints many[2]; };"
    a, b, c = ints(1), ints(2), ints(0)
    glsl(block, "many[1].v[0] = s.a.v[0] + 10 * many[0].v[0];").dispatch(1, s={"a": a}, many=[b, c])
    glsl("layout(binding = 0) uniform U { Ints only; };", "only.v[0] *= 2;").dispatch(1, only=c)
    assert c.item() == 42


def test_a_linked_list_across_buffers(device):
    nodes = [scry.zeros(1, NODE) for _ in range(20)]
    for at, node in enumerate(nodes):
        node.upload(np.array([(nodes[at + 1].address if at < 19 else 0, at, 0)], NODE))
    walk = """int sum = 0;
        for (Node at = head; uint64_t(at) != 0; at = at.next) { sum += at.value; visit(at); }
        sums[ID] = sum;"""
    rest = (
        "layout(binding = 0) buffer S { int sums[]; }; void visit(Node n) { atomicAdd(n.seen, 1); }"
    )
    sums = np.zeros(8, np.int32)
    glsl(push("Node head;") + rest, walk, 8).dispatch(8, sums, head=nodes[0])
    assert sums.tolist() == [190] * 8
    assert [node.download()["seen"][0] for node in nodes] == [8] * 20


def test_arithmetic_and_casts(device):
    body = """Int last = first + 3;
        (last - 1).v = first[1].v;
        Int(uint64_t(first) + 12).v = int(last - first);
        Ints(uvec2(last)).v[1] = (ID == 0 ? first : last).v;
        Out(first + 6).self = last;"""
    out = "layout(buffer_reference, buffer_reference_align = 8) buffer Out { Int self; };"
    x = ints(5, 6, 0, 0, 0, 0, 0, 0)
    glsl(out + push("Int first;"), body).dispatch(1, first=x)
    assert x.download()[:5].tolist() == [5, 6, 6, 3, 5]
    assert x[6:].view(np.uint64).item() == x[3:].address


def test_a_pointer_in_slang_steps_both_ways(device):
    pytest.importorskip("slangpy")
    kernel = scry.Kernel("""
        struct P { int* x; int i; };
        [vk::push_constant] ConstantBuffer<P> p;
        [shader("compute")] [numthreads(1, 1, 1)] void main() { p.x[p.i] += p.x[-p.i]; }""")
    x = ints(5, 6, 7, 8)
    kernel.dispatch(1, x=x[2:], i=-1)
    assert x.download().tolist() == [5, 14, 7, 8]


def test_structs_and_vectors_in_the_scalar_layout(device):
    declarations = """struct V { vec3 p; float w; uvec2 k; };
        layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Vs { V v[]; };"""
    kernel = glsl(declarations + push("Vs x;"), "V a = x.v[ID]; a.p *= a.w; x.v[ID] = a;", 16)
    data = np.zeros(16, [("p", "f4", 3), ("w", "f4"), ("k", "u4", 2)])
    data["p"], data["w"], data["k"] = np.arange(48).reshape(16, 3), 2, 9
    buffer = scry.upload(data)
    kernel.dispatch(16, x=buffer)
    data["p"] *= 2
    np.testing.assert_array_equal(buffer.download(), data)


def test_a_buffer_may_be_both_bound_and_referred_to(device):
    kernel = glsl(push("Ints x;") + "layout(binding = 0) buffer B { int b[]; };",
                  "x.v[0] = 5; memoryBarrierBuffer(); b[1] = b[0] + 1;")  # fmt: skip
    x = ints(0, 0)
    kernel.dispatch(1, x, x=x)
    assert x.download().tolist() == [5, 6]


def test_work_is_ordered_through_addresses_on_any_stream(device):
    x, total = ints(0), ints(0)
    table, stream = scry.upload(addresses(x)), device.stream()
    for step in range(20):
        x.fill(step)
        with stream:
            BUMP_EACH.dispatch(1, table)
        ADD.dispatch(1, x=x.address, y=total.address, n=1)
    assert total.item() == 210


def test_a_graph_reaches_buffers_that_are_newer_than_it(device):
    first, unrelated = ints(0), ints(0)
    table = scry.upload(addresses(first, unrelated)[:1])
    with device.record() as inner:
        BUMP_EACH.dispatch(1, table)
    with device.record() as outer:
        inner.replay(300)
    inner.replay()
    unrelated.free()
    second = ints(1000)
    table.upload(addresses(second))
    outer.replay()
    assert (first.item(), second.item()) == (1, 1300)


def test_a_graph_keeps_a_buffer_that_it_was_given(device):
    x, y = ints(3), ints(0)
    with device.record() as graph:
        ADD.dispatch(1, x=x, y=y, n=1)
    del x
    ints(50)
    graph.replay(2)
    assert y.item() == 6
    y.free()
    with pytest.raises(scry.ArgumentError, match="was freed"):
        graph.replay()


def test_an_address_doesnt_keep_its_buffer(device):
    gc.collect()
    before = device.memory.used
    x = scry.zeros(1000, np.int32)
    ADD.dispatch(1, x=x, y=x, n=1)
    del x
    assert device.memory.used == before


def test_a_grid_in_pieces_and_an_indirect_one(backend):
    if backend in ("wgpu", "opencl"):
        pytest.skip("It has no buffer references.")
    with scry.device(backend, limits={"workgroup_count": (2, 2, 2)}):
        x, y = scry.upload(np.ones(160, np.int32)), scry.zeros(160, np.int32)
        ADD.dispatch(160, x=x, y=y, n=160)
        ADD.dispatch_indirect(scry.upload(np.array([1, 1, 1], np.uint32)), x=x, y=y, n=160)
        assert y.download().tolist() == [2] * 32 + [1] * 128


def test_what_a_reference_refuses(device):
    good, freed = ints(1), ints(1)
    freed.free()
    for value, message in [
        (
            scry.zeros(4, np.float32),
            "the target of 'x' is array<i32>, but the buffer holds float32",
        ),
        (np.zeros(4, np.int32), "'x' is reference<Ints>, which takes a Buffer or an address"),
        (None, "takes a Buffer or an address"),
        (freed, "'x' was given a buffer that was freed"),
        (-1, "'x'"),
        (scry.device("sanitizer").zeros(1, np.int32), "different devices"),
    ]:
        with pytest.raises(scry.ArgumentError, match=message):
            ADD.dispatch(1, x=value, y=good, n=1)
    assert good.item() == 1


def test_wgpu_refuses_references(open_device):
    with open_device("wgpu"):
        with pytest.raises(scry.UnsupportedError, match="needs buffer_references"):
            ADD.dispatch(1, x=0, y=0, n=0)
        with pytest.raises(scry.UnsupportedError, match="lacks buffer_references"):
            _ = ints(1).address


def bad_accesses():
    """Each address and index, and what the sanitizer says. A neighbour follows `x` in memory."""
    x, neighbour, gone = ints(1, 2), ints(*range(1, 200)), ints(1)
    stale = gone.address
    gone.free()
    successor = ints(7)
    assert successor.address != stale != neighbour.address
    yield x.address, 2, "at byte 8 leaves its buffer of 8 bytes|index 2 is outside a length of 2"
    yield x.address, 64, "at byte 256 leaves|index 64 is outside"
    yield x.address, -1, "at byte -4 leaves|index -1 is outside"
    yield x.address + 8, 0, "at byte 8 leaves|index 0 is outside"
    yield x.address + 400, 0, "at byte 400 leaves"
    yield x.address + 4, -1, "leaves|index -1 is outside"
    yield x.address + 1, 0, "isn't aligned"
    yield 0, 0, "is null"
    yield stale, 0, "no buffer that is alive"
    for by_free in (True, False):  # With no new address taken afterwards.
        held = [ints(3)]
        POKES["pushed"].dispatch(1, ints(0), x=held[0], i=0)
        stale = held[0].address
        held[0].free() if by_free else held.clear()
        yield stale, 0, "no buffer that is alive"
    yield 2**64 - 4, 0, "no buffer that is alive"
    kept = [buffer.download().tolist() for buffer in (x, neighbour, successor)]
    assert kept == [[1, 2], list(range(1, 200)), [7]]


@pytest.mark.parametrize("name", ["cpu", "interpreter"])
@pytest.mark.parametrize("poke", POKES)
def test_a_cpu_device_checks_each_access(open_device, name, poke):
    with open_device(name):
        for address, index, _ in bad_accesses():
            result = ints(9)
            POKES[poke].dispatch(1, result, x=address, i=index)
            assert result.item() == 0


@pytest.mark.parametrize("poke", POKES)
def test_the_sanitizer_names_a_bad_reference(poke):
    with scry.device("sanitizer"):
        for address, index, message in bad_accesses():
            with pytest.raises(scry.SanitizerError, match=message) as caught:
                POKES[poke].dispatch(1, ints(9), x=address, i=index)
            assert (caught.value.kind, caught.value.line) == ("out-of-bounds", 12)


def test_the_sanitizer_follows_references():
    with scry.device("sanitizer"):
        x, fresh = ints(1, 2), scry.empty(2, np.int32)
        ADD.dispatch(2, x=x, y=x, n=2)
        assert x.download().tolist() == [2, 4]
        with pytest.raises(scry.SanitizerError, match=r"uninitialized: Ints\.v"):
            ADD.dispatch(2, x=fresh, y=x, n=2)
        with pytest.raises(scry.SanitizerError, match="race"):
            BUMP_EACH.dispatch(2, addresses(x, x))
        bound = "layout(binding = 0) buffer B { int b[]; };"
        with pytest.raises(scry.SanitizerError, match="race"):
            glsl(push("Ints x;") + bound, "b[ID] = x.v[1 - ID];", 2).dispatch(2, x, x=x)


def test_the_command_a_bundle_a_pickle_and_a_typed_module(tmp_path):
    source = tmp_path / "bump.comp"
    source.write_text(HEAD + push("Ints x;") + "void main() { x.v[0] += 1; }")
    bundle, module = tmp_path / "all.scry", tmp_path / "typed.py"
    cli("build", source, "-o", bundle, "--python", module)
    assert "x: scry.Buffer[typing.Any] | typing.SupportsIndex" in module.read_text()
    x, kernel = scry.device("interpreter").zeros(1, np.int32), scry.load(bundle)["bump"]
    for each in (kernel, pickle.loads(pickle.dumps(kernel))):
        each.dispatch(1, x=x)
    assert x.item() == 2
    cli("run", source, "x=zeros:1", "-d", "interpreter", "-o", tmp_path)
    assert np.load(tmp_path / "x.npy").tolist() == [1]


def test_ptx_is_written_for_references():
    assert "st.global" in ADD.ptx(arch="sm_80")
