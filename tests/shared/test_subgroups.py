"""Subgroup operations against their specification, at whatever size the device has."""

import functools

import numpy as np
import pytest
from glsl_kernels import GLSL_TYPES, glsl_kernel, random_integers, supported

import scry
from scry._backends.faults import known_fault

EXTENSIONS = [
    f"KHR_shader_subgroup_{name}"
    for name in ("basic", "vote", "ballot", "shuffle", "shuffle_relative", "arithmetic")
] + ["KHR_shader_subgroup_clustered", "KHR_shader_subgroup_quad"]
EXTENSIONS += [
    f"EXT_shader_subgroup_extended_types_{name}" for name in ("int8", "int16", "int64", "float16")
]
GROUPS = 2
UNDEFINED = object()


class Lane:
    """What one invocation can see: `values` has those of the active lanes, by position."""

    def __init__(self, lane, width, values):
        self.lane, self.width, self.values = lane, width, values
        self.x = values[lane]

    def read(self, lane):
        return self.values.get(lane, UNDEFINED)

    def among(self, wanted):
        chosen = [x for lane, x in self.values.items() if wanted(lane)]
        return np.array(chosen, self.x.dtype)

    def lanes(self, wanted):
        return [lane for lane, x in self.values.items() if wanted(x)]


def check(device, dtype, cases, values, size=128):
    """Run each expression on every lane, and again on each side of a divergent branch."""
    count = len(values)

    def rows(first):
        texts = (f"results[{k * count} + i] = T({text});" for k, text in enumerate(cases, first))
        return "\n".join(texts)

    kernel = glsl_kernel(
        device,
        f"""
        #define T {GLSL_TYPES[dtype]}
        layout(binding = 0) readonly buffer Values {{ T values[]; }};
        layout(binding = 1) readonly buffer Sides {{ uint sides[]; }};
        layout(binding = 2) buffer Places {{ uvec4 places[]; }};
        layout(binding = 3) buffer Results {{ T results[]; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x, lane = gl_SubgroupInvocationID;
            places[i] = uvec4(gl_WorkGroupID.x, gl_SubgroupID, lane, gl_SubgroupSize);
            T x = values[i];
            if (sides[i] == 1) {{ {rows(0)} }}
            {rows(len(cases))}
        }}
        """,
        *EXTENSIONS,
        size=size,
    )
    sides = (np.random.default_rng(5).random(count) < 0.6).astype(np.uint32)
    places = device.zeros((count, 4), np.uint32)
    results = device.zeros((2, len(cases), count), dtype)
    kernel.dispatch(count, device.upload(values), device.upload(sides), places, results)
    places, wrong = places.download().tolist(), {}
    for got, active in zip(results.download(), (np.flatnonzero(sides), range(count)), strict=True):
        subgroups = {}
        for i in active:
            subgroups.setdefault(tuple(places[i][:2]), {})[places[i][2]] = values[i]
        for i in active:
            lane = Lane(*places[i][2:], subgroups[tuple(places[i][:2])])
            for (text, reference), result in zip(cases.items(), got[:, i], strict=True):
                expected = reference(lane)
                if expected is not UNDEFINED and result != expected:
                    wrong.setdefault(text, f"invocation {i}: {result}, not {expected}")
    assert not wrong


def ballot_word(lanes):
    return sum(1 << lane for lane in lanes if lane < 32)


def odd(x):
    return x % 2 == 1


@pytest.mark.parametrize("size", [128, 44])
def test_votes_and_ballots(device, size):
    if size % 8 and known_fault(device.info):
        pytest.skip("old lavapipe leaves a partial subgroup out of gl_NumSubgroups")
    ballot = "subgroupBallot(x % 2 == 1)"
    cases = {
        "subgroupElect()": lambda s: s.lane == min(s.values),
        "subgroupAll(x > 0)": lambda s: all(s.values.values()),
        "subgroupAny(x == 0)": lambda s: not all(s.values.values()),
        "subgroupAllEqual(x > 0)": lambda s: len({x > 0 for x in s.values.values()}) == 1,
        "subgroupAllEqual(uvec2(i >> 10, x))": lambda s: len(set(s.values.values())) == 1,
        "subgroupBroadcastFirst(x)": lambda s: s.values[min(s.values)],
        f"{ballot}.x": lambda s: ballot_word(s.lanes(odd)),
        f"{ballot}.y": lambda s: ballot_word(n - 32 for n in s.lanes(odd) if n >= 32),
        f"subgroupBallotBitCount({ballot})": lambda s: len(s.lanes(odd)),
        f"subgroupBallotInclusiveBitCount({ballot})": lambda s: sum(
            n <= s.lane for n in s.lanes(odd)
        ),
        f"subgroupBallotExclusiveBitCount({ballot})": lambda s: sum(
            n < s.lane for n in s.lanes(odd)
        ),
        f"subgroupBallotFindLSB({ballot})": lambda s: min(s.lanes(odd), default=UNDEFINED),
        f"subgroupBallotFindMSB({ballot})": lambda s: max(s.lanes(odd), default=UNDEFINED),
        f"subgroupBallotBitExtract({ballot}, lane ^ 1)": lambda s: s.lane ^ 1 in s.lanes(odd),
        f"subgroupInverseBallot({ballot})": lambda s: odd(s.x),
        "subgroupBallotBitCount(uvec4(~0u))": lambda s: s.width,
        "gl_SubgroupEqMask.x": lambda s: ballot_word([s.lane]),
        "gl_SubgroupLtMask.x": lambda s: ballot_word(range(s.lane)),
        "gl_SubgroupLeMask.x": lambda s: ballot_word(range(s.lane + 1)),
        "gl_SubgroupGtMask.x": lambda s: ballot_word(range(s.lane + 1, s.width)),
        "gl_SubgroupGeMask.x": lambda s: ballot_word(range(s.lane, s.width)),
        "gl_NumSubgroups": lambda s: -(-size // s.width),
        "subgroupInclusiveXor(x % 2 == 1)": lambda s: s.among(lambda n: n <= s.lane).sum() % 2,
        "subgroupAdd(x)": lambda s: sum(s.values.values()),
    }
    values = np.random.default_rng(6).integers(0, 12, GROUPS * size, np.uint32)
    values[size : size + 32] = 5
    check(device, np.uint32, cases, values, size)


def sample(dtype, count):
    rng = np.random.default_rng(7)
    if np.issubdtype(dtype, np.integer):
        return random_integers(rng, dtype, count)
    # Sums and products of these are exact in any order.
    return rng.choice([-2, -1, -0.5, 0.5, 1, 2], count, p=[0.04, 0.42, 0.04, 0.04, 0.42, 0.04])


@pytest.mark.parametrize("dtype", [np.int32, np.float64, np.uint64, np.float16, np.int8])
def test_shuffles(device, dtype):
    cases = {
        "subgroupBroadcast(x, 1)": lambda s: s.read(1),
        "subgroupBroadcastFirst(x)": lambda s: s.values[min(s.values)],
        "subgroupShuffle(x, (lane * 5 + 3) % gl_SubgroupSize)": lambda s: s.read(
            (s.lane * 5 + 3) % s.width
        ),
        "subgroupShuffleXor(x, 3)": lambda s: s.read(s.lane ^ 3),
        "subgroupShuffleUp(x, 2)": lambda s: s.read(s.lane - 2),
        "subgroupShuffleDown(x, 1)": lambda s: s.read(s.lane + 1),
        "subgroupQuadBroadcast(x, 2)": lambda s: s.read(s.lane & ~3 | 2),
        "subgroupQuadSwapHorizontal(x)": lambda s: s.read(s.lane ^ 1),
        "subgroupQuadSwapVertical(x)": lambda s: s.read(s.lane ^ 2),
        "subgroupQuadSwapDiagonal(x)": lambda s: s.read(s.lane ^ 3),
    }
    values = sample(dtype, GROUPS * 128)
    if np.issubdtype(dtype, np.floating):
        values = np.random.default_rng(8).normal(size=len(values))
    check(device, dtype, cases, values.astype(dtype))


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.float32, np.int64, np.float64, np.int16])
def test_reductions_and_scans(device, dtype):
    is_float = np.issubdtype(dtype, np.floating)
    low, high = (-np.inf, np.inf) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    ops = {"Add": (np.add, 0), "Mul": (np.multiply, 1)}
    ops |= {"Min": (np.minimum, high), "Max": (np.maximum, low)}
    if not is_float:
        ops |= {"And": (np.bitwise_and, ~dtype(0)), "Or": (np.bitwise_or, 0)}
        ops |= {"Xor": (np.bitwise_xor, 0)}
    kinds = {
        "{}(x)": lambda own, other: True,
        "Inclusive{}(x)": lambda own, other: other <= own,
        "Exclusive{}(x)": lambda own, other: other < own,
        "Clustered{}(x, 4)": lambda own, other: other // 4 == own // 4,
    }

    def combine(op, identity, takes, s):
        return op.reduce(s.among(lambda n: takes(s.lane, n)), initial=identity, dtype=dtype)

    cases = {
        "subgroup" + form.format(name): functools.partial(combine, op, identity, takes)
        for name, (op, identity) in ops.items()
        for form, takes in kinds.items()
    }
    check(device, dtype, cases, sample(dtype, 128).astype(dtype))


def test_lanes_part_and_meet_again(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) readonly buffer Values { uint values[]; };
        layout(binding = 1) buffer Results { uint results[][6]; };
        uint tally(uint x) {
            if (x % 3 == 0) return subgroupAdd(1);
            return 100 * subgroupAdd(1);
        }
        void main() {
            uint i = gl_GlobalInvocationID.x, x = values[i], sum = 0, rounds = 0;
            results[i][0] = gl_WorkGroupID.x * 1000 + gl_SubgroupID;
            for (uint k = 0; k < x; k++) {
                if ((x + k) % 4 == 0) continue;
                sum += subgroupAdd(x);
            }
            results[i][1] = sum;
            results[i][2] = tally(x);
            for (bool done = false; !done; rounds++) done = x == subgroupMin(x);
            results[i][3] = rounds;
            results[i][4] = subgroupAdd(x);
            if (x < 2) return;
            results[i][5] = subgroupMin(x);
        }
        """,
        *EXTENSIONS,
    )
    values = np.random.default_rng(9).integers(0, 9, 192, np.uint32)
    results = device.zeros((192, 6), np.uint32)
    kernel.dispatch(192, device.upload(values), results)
    results = results.download()
    for x, (subgroup, *got) in zip(values.tolist(), results.tolist(), strict=True):
        peers = values[results[:, 0] == subgroup].tolist()
        assert got == [
            sum(y for k in range(x) for y in peers if (x + k) % 4 and k < y and (y + k) % 4),
            sum((y % 3 == 0) == (x % 3 == 0) for y in peers) * (100 if x % 3 else 1),
            len({y for y in peers if y <= x}),
            sum(peers),
            min(y for y in peers if y >= 2) if x >= 2 else 0,
        ]


def test_a_workgroup_scan_in_wgsl(device):
    kernel = scry.Kernel("""
        enable subgroups;
        @group(0) @binding(0) var<storage, read_write> values: array<vec2u>;
        var<workgroup> totals: array<vec2u, 128>;

        @compute @workgroup_size(128)
        fn main(
            @builtin(workgroup_id) group: vec3u,
            @builtin(subgroup_id) subgroup: u32,
            @builtin(subgroup_invocation_id) lane: u32,
            @builtin(subgroup_size) width: u32,
        ) {
            let i = group.x * 128u + subgroup * width + lane;
            var sum = subgroupInclusiveAdd(values[i]);
            if lane == width - 1u { totals[subgroup] = sum; }
            workgroupBarrier();
            for (var k = 0u; k < subgroup; k++) { sum += totals[k]; }
            values[i] = sum;
        }
    """)
    values = np.random.default_rng(10).integers(0, 1000, (5, 128, 2), np.uint32)
    buffer = device.upload(values)
    supported(device, kernel).dispatch_groups(5, buffer)
    np.testing.assert_array_equal(buffer.download(), values.cumsum(axis=1))
