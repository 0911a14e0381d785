"""What WGSL's invocations know of each other: built-in values, atomics, barriers and subgroups."""

import functools
import itertools
import operator

import numpy as np
import pytest

import scry
from scry._compiler.frontends.wgsl import compile as front_end

DTYPES = {"i32": np.int32, "u32": np.uint32, "f32": np.float32, "f16": np.float16}


def test_built_in_values(device):
    kernel = scry.Kernel("""
        override height = 1u;
        struct Place { @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u }
        @group(0) @binding(0) var<storage, read_write> found: array<array<vec4u, 4>>;
        @compute @workgroup_size(3, height * 2, 2) fn main(
            @builtin(global_invocation_id) id: vec3u, place: Place,
            @builtin(local_invocation_id) local: vec3u, @builtin(local_invocation_index) index: u32,
        ) {
            found[(id.z * 4 + id.y) * 6 + id.x] = array(
                vec4(id, index), vec4(local, 0), vec4(place.group, 0), vec4(place.groups, 0));
        }""").specialize(height=2)
    found = scry.zeros((6 * 4 * 6, 4, 4), np.uint32)
    kernel.dispatch_groups((2, 1, 3), found)
    wanted = [
        [
            [x, y, z, x % 3 + 3 * y + 12 * (z % 2)],
            [x % 3, y, z % 2, 0],
            [x // 3, 0, z // 2, 0],
            [2, 1, 3, 0],
        ]
        for z, y, x in itertools.product(range(6), range(4), range(6))
    ]
    assert found.download().tolist() == wanted


def test_linear_indices(device):
    kernel = scry.Kernel("""
        requires linear_indexing;
        @group(0) @binding(0) var<storage, read_write> found: array<vec2u>;
        @compute @workgroup_size(2, 2) fn main(
            @builtin(global_invocation_id) id: vec3u,
            @builtin(global_invocation_index) index: u32, @builtin(workgroup_index) group: u32,
        ) {
            found[(id.z * 4 + id.y) * 6 + id.x] = vec2(index, group);
        }""")
    found = scry.zeros((48, 2), np.uint32)
    kernel.dispatch_groups((3, 2, 2), found)
    places = enumerate(itertools.product(range(2), range(4), range(6)))
    assert found.download().tolist() == [
        [i, z * 6 + y // 2 * 3 + x // 2] for i, (z, y, x) in places
    ]


UPDATES = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Max": np.maximum,
    "Min": np.minimum,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "Exchange": lambda old, new: new,
}


@pytest.mark.parametrize("space", ["storage", "workgroup"])
@pytest.mark.parametrize("type", ["i32", "u32"])
def test_each_atomic_gives_the_old_value_and_leaves_the_new(device, type, space):
    steps = "\n".join(
        f"atomicStore(p, x); found[{at}][i] = vec2(atomic{name}(p, y), atomicLoad(p));"
        for at, name in enumerate(UPDATES)
    )
    kernel = scry.Kernel(f"""
        struct Cell {{ other: f32, value: atomic<{type}> }}
        @group(0) @binding(0) var<storage> given: array<vec2<{type}>>;
        @group(0) @binding(1) var<storage, read_write> found: array<array<vec2<{type}>, 25>>;
        @group(0) @binding(2) var<storage, read_write> in_storage: array<Cell, 25>;
        var<workgroup> in_workgroup: array<Cell, 25>;
        @compute @workgroup_size(25) fn main(@builtin(local_invocation_index) i: u32) {{
            let x = given[i].x;
            let y = given[i].y;
            let p = &in_{space}[i].value;
            {steps}
            atomicStore(p, x);
            var result = atomicCompareExchangeWeak(p, y, 5);
            while !result.exchanged && result.old_value == y {{
                result = atomicCompareExchangeWeak(p, y, 5);
            }}
            found[8][i] = vec2(result.old_value, atomicLoad(p));
        }}""")
    values = np.int32([-(2**31), -1, 0, 6, 2**31 - 1]).view(DTYPES[type])
    given = np.array([*itertools.product(values, values)])
    found = scry.zeros((9, 25, 2), given.dtype)
    kernel.dispatch(25, scry.upload(given), found, scry.zeros(50, np.uint32).untyped())
    x, y = given.T
    updates = {**UPDATES, "CompareExchangeWeak": lambda old, new: np.where(old == new, 5, old)}
    for (name, update), got in zip(updates.items(), found.download(), strict=True):
        assert got.T.tolist() == [x.tolist(), update(x, y).tolist()], name


def test_barriers_and_uniform_loads(device):
    kernel = scry.Kernel("""
        struct Message { flag: bool, list: array<vec2u, 2> }
        override size = 8u;
        @group(0) @binding(0) var<storage, read_write> found: array<vec4u>;
        @group(0) @binding(1) var<storage, read_write> passed: array<u32>;
        var<workgroup> message: Message;
        var<workgroup> count: atomic<u32>;
        var<workgroup> turns: array<u32, size + 1>;
        @compute @workgroup_size(size) fn main(
            @builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) id: vec3u,
        ) {
            if i == size - 1 { message = Message(true, array(vec2(1, 2), vec2(3, id.x))); }
            let first = workgroupUniformLoad(&message);
            // The load ends with a barrier, so this can't reach it.
            if i == 0 { message.list[1].y = 0; }
            atomicAdd(&count, i);
            found[id.x].x = select(0, first.list[1].y, first.flag);
            found[id.x].y = workgroupUniformLoad(&count);
            while workgroupUniformLoad(&turns[size]) < 3 {
                if i == 5 { turns[size]++; }
                found[id.x].z++;
            }
            passed[id.x] = id.x;
            storageBarrier();
            found[id.x].w = passed[id.x - i + size - 1 - i];
        }""").specialize(size=70)
    found = scry.zeros((140, 4), np.uint32)
    kernel.dispatch(140, found, scry.zeros(140, np.uint32))
    wanted = [[start + 69, 69 * 35, 3, start + 69 - i] for start in (0, 70) for i in range(70)]
    assert found.download().tolist() == wanted


# Each takes the values of a subgroup's active invocations by their ids, and one of those ids.
def reduction(function, keep=lambda other, own: True, start=()):
    def formula(values, own):
        return functools.reduce(function, [*start, *(x for i, x in values.items() if keep(i, own))])

    return formula


def ballot(values, own):
    mask = sum(1 << i for i, x in values.items() if x[0] > 1)
    return [(mask >> shift & 0xFF) for shift in (own // 8 * 8, 0)]


ANYWHERE = {
    "subgroupAdd(x)": reduction(operator.add),
    "subgroupInclusiveAdd(x)": reduction(operator.add, operator.le),
    "subgroupExclusiveAdd(x)": reduction(operator.add, operator.lt, [0]),
    "subgroupMul(x)": reduction(operator.mul),
    "subgroupInclusiveMul(x)": reduction(operator.mul, operator.le),
    "subgroupExclusiveMul(x)": reduction(operator.mul, operator.lt, [1]),
    "subgroupMin(x)": reduction(np.minimum),
    "subgroupMax(x)": reduction(np.maximum),
    "subgroupBroadcastFirst(x)": lambda values, own: values[min(values)],
    "V(T(subgroupElect()))": lambda values, own: own == min(values),
    "V(T(subgroupAll(x.x > 0)))": lambda values, own: all(x[0] > 0 for x in values.values()),
    "V(T(subgroupAny(x.x > 1)))": lambda values, own: any(x[0] > 1 for x in values.values()),
    "V(ballot_bytes(subgroupBallot(x.x > 1), own))": ballot,
}
ON_INTEGERS = {
    "subgroupAnd(x)": reduction(operator.and_),
    "subgroupOr(x)": reduction(operator.or_),
    "subgroupXor(x)": reduction(operator.xor),
}
# These give None where the source isn't active.
MOVES = {
    "subgroupBroadcast(x, 2u)": lambda values, own: values.get(2),
    "subgroupShuffle(x, own / 2)": lambda values, own: values.get(own // 2),
    "subgroupShuffleXor(x, 3)": lambda values, own: values.get(own ^ 3),
    "subgroupShuffleUp(x, 1)": lambda values, own: values.get(own - 1),
    "subgroupShuffleDown(x, 2)": lambda values, own: values.get(own + 2),
    "quadBroadcast(x, 3u)": lambda values, own: values.get(own | 3),
    "quadSwapX(x)": lambda values, own: values.get(own ^ 1),
    "quadSwapY(x)": lambda values, own: values.get(own ^ 2),
    "quadSwapDiagonal(x)": lambda values, own: values.get(own ^ 3),
}
SIGNED_IDS = {
    "subgroupBroadcast(x, 1i)": lambda values, own: values.get(1),
    "subgroupBroadcast(x, 1 + 2)": lambda values, own: values.get(3),
    "subgroupShuffle(x, i32(own) / 2)": lambda values, own: values.get(own // 2),
    "quadBroadcast(x, 0i)": lambda values, own: values.get(own & ~3),
}


def check_subgroups(device, type, everywhere, in_a_branch=()):
    if not {"subgroups", "f16" if type == "f16" else "subgroups"} <= device.info.features:
        pytest.skip("the device lacks subgroups or f16")
    checks = [*everywhere.items(), *dict(in_a_branch).items()]
    steps = [f"found[{at}][i] = vec2f({text});" for at, (text, _) in enumerate(checks)]
    kernel = scry.Kernel(f"""
        enable subgroups{", f16" * (type == "f16")};
        diagnostic(off, subgroup_uniformity);
        alias T = {type};
        alias V = vec2<T>;
        @group(0) @binding(0) var<storage> given: array<vec2i>;
        @group(0) @binding(1) var<storage, read_write> found: array<array<vec2f, 128>>;
        @group(0) @binding(2) var<storage, read_write> places: array<vec4u>;
        fn ballot_bytes(bits: vec4u, own: u32) -> vec2u {{
            return vec2(bits[own / 32] >> (own & 24), bits.x) & vec2(0xff);
        }}
        @compute @workgroup_size(128) fn main(
            @builtin(local_invocation_index) i: u32, @builtin(subgroup_invocation_id) own: u32,
            @builtin(subgroup_id) group: u32, @builtin(subgroup_size) size: u32,
            @builtin(num_subgroups) groups: u32,
        ) {{
            let x = V(given[i]);
            places[i] = vec4(group, own, size, groups);
            {" ".join(steps[: len(everywhere)])}
            if i % 3 != 0 {{ {" ".join(steps[len(everywhere) :])} }}
        }}""")
    # Mostly ones, so that every sum and product is exact in each type.
    given = np.ones((128, 2), np.int32)
    given[1::19], given[5::23, 1], given[10::29] = 2, 3, -1 if type != "u32" else 0
    found, places = scry.zeros((len(checks), 128, 2), np.float32), scry.zeros((128, 4), np.uint32)
    kernel.dispatch(128, scry.upload(given), found, places)
    found, places = found.download(), places.download().tolist()
    size, groups = places[0][2:]
    assert sorted(places) == [[g, i, size, groups] for g in range(groups) for i in range(size)]
    for at, (text, formula) in enumerate(checks):
        active = [i for i in range(128) if at < len(everywhere) or i % 3]
        subgroups = [{} for _ in range(groups)]
        for i in active:
            subgroups[places[i][0]][places[i][1]] = given[i]
        for i in active:
            wanted = formula(subgroups[places[i][0]], places[i][1])
            assert wanted is None or np.all(found[at, i] == wanted), f"{text} in invocation {i}"


@pytest.mark.parametrize("type", DTYPES)
def test_subgroup_and_quad_operations(device, type):
    collective = ANYWHERE | (ON_INTEGERS if type[0] != "f" else {})
    check_subgroups(device, type, collective | MOVES, collective)


def test_an_invocation_may_be_named_by_a_signed_id(device):
    check_subgroups(device, "i32", SIGNED_IDS)


@pytest.mark.parametrize("mended", [True, False], ids=["source", "as naga writes it"])
def test_a_subgroup_barrier_orders_workgroup_memory(device, mended, monkeypatch):
    if not mended:  # As in bundles from release 0.1.0.
        monkeypatch.setattr(front_end, "mend_subgroup_barriers", lambda module: module)
    kernel = scry.Kernel(f"""// {mended}
        @group(0) @binding(0) var<storage, read_write> x: array<u32>;
        var<workgroup> tile: array<u32, 4>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) lane: u32) {{
            tile[lane] = x[lane]; subgroupBarrier(); x[lane] = tile[lane ^ 1];
        }}""")
    x = np.array([5, 6, 7, 8], np.uint32)
    scry.Kernel(kernel.spirv).dispatch(4, x)
    assert x.tolist() == [6, 5, 8, 7]
