"""HLSL and Slang on every device, against NumPy."""

import numpy as np
import pytest

import scry

pytest.importorskip("slangpy")

RNG = np.random.default_rng(5)


def floats(*shape):
    return RNG.integers(-8, 8, shape).astype(np.float32)


def test_colliding_registers_and_direct3d_layouts(device):
    kernel = scry.Kernel("""
        struct Body { float3 at; float weights[2]; float2x3 m; bool live; };
        RWStructuredBuffer<float3> moved : register(u0);
        cbuffer Frame : register(b0) { float3x4 view; float steps[3]; float2 shift; };
        StructuredBuffer<Body> bodies : register(t0);
        float scale;
        [numthreads(4, 1, 1)]
        void Move(uint i : SV_DispatchThreadID) {
            Body b = bodies[i];
            moved[i] = mul(view, float4(b.at, 1)) * scale + mul(shift, b.m);
            moved[i] += b.weights[1] * steps[2];
            if (!b.live) moved[i] = 0;
        }
    """)
    assert kernel.language == "hlsl" and kernel.entry == "Move"
    assert [each.name for each in kernel.bindings][:3] == ["moved", "Frame", "bodies"]
    packed = np.dtype([("at", "f4", 3), ("weights", "f4", 2), ("m", "f4", (2, 3)), ("live", "i4")])
    assert kernel.dtype("bodies") == packed
    bodies = np.zeros(8, packed)
    bodies["at"], bodies["weights"], bodies["m"] = floats(8, 3), floats(8, 2), floats(8, 2, 3)
    bodies["live"] = np.arange(8) != 2
    view, shift, moved = floats(3, 4), floats(2), device.zeros((8, 3), np.float32)
    kernel.dispatch(8, moved, bodies, view=view, steps=[1, 2, 3], shift=shift, scale=2)
    wanted = (bodies["at"] @ view[:, :3].T + view[:, 3]) * 2 + shift @ bodies["m"]
    wanted += bodies["weights"][:, 1:] * 3
    np.testing.assert_array_equal(moved.download(), wanted * bodies["live"][:, None])


def test_byte_address_append_and_counted_buffers(device):
    kernel = scry.Kernel("""
        ByteAddressBuffer raw;
        RWByteAddressBuffer totals;
        AppendStructuredBuffer<float2> kept;
        RWStructuredBuffer<uint> odd;
        [numthreads(16, 1, 1)]
        void main(uint i : SV_DispatchThreadID) {
            float x = raw.Load<float>(4 * i);
            totals.InterlockedAdd(4, raw.Load(4 * i) >> 31);
            if (x > 0) kept.Append(float2(i, x));
            if (i & 1) odd[odd.IncrementCounter()] = i;
        }
    """)
    names = [each.name for each in kernel.bindings]
    assert names == ["raw", "totals", "kept", "kept_counter", "odd", "odd_counter"]
    x, kept, odd = floats(32), np.zeros((32, 2), np.float32), np.zeros(16, np.uint32)
    totals, counts = np.zeros(2, np.int32), np.zeros((2, 1), np.uint32)
    kernel.dispatch(32, device.upload(x), totals, kept, counts[0], odd, counts[1])
    assert counts.ravel().tolist() == [(x > 0).sum(), 16] and totals[1] == (x < 0).sum()
    assert sorted(kept[: counts[0, 0]].tolist()) == [[i, x[i]] for i in np.flatnonzero(x > 0)]
    assert sorted(odd) == list(range(1, 32, 2))


def test_waves_and_shared_memory(device):
    kernel = scry.Kernel("""
        RWStructuredBuffer<uint> x;
        RWStructuredBuffer<uint3> found;
        groupshared uint total;
        [numthreads(64, 1, 1)]
        void main(uint i : SV_GroupIndex) {
            if (i == 0) total = 0;
            GroupMemoryBarrierWithGroupSync();
            uint sum = WaveActiveSum(x[i]), before = WavePrefixSum(x[i]);
            if (WaveIsFirstLane()) InterlockedAdd(total, sum);
            GroupMemoryBarrierWithGroupSync();
            found[i] = uint3(WaveGetLaneCount(), before, total);
        }
    """)
    if not kernel.requires <= device.info.features:
        pytest.skip("no subgroups")
    x, found = RNG.integers(0, 99, 64, np.uint32), np.zeros((64, 3), np.uint32)
    kernel.dispatch(64, device.upload(x), found)
    waves = x.reshape(-1, found[0, 0])
    np.testing.assert_array_equal(found[:, 1], (waves.cumsum(1) - waves).ravel())
    assert (found[:, 2] == x.sum()).all()


def test_parameter_blocks_generics_and_entry_point_uniforms(device):
    source = """
        interface IStep { static float apply(float x); }
        struct Twice : IStep { static float apply(float x) { return 2 * x; } }
        struct Layer { float bias; StructuredBuffer<float> weights; }
        struct Net { Layer first; float gain; Layer second; }
        ParameterBlock<Net> net;
        [shader("compute")] [numthreads(N, 1, 1)]
        void run<S : IStep, let N : int>(
            uint i : SV_DispatchThreadID, uniform RWStructuredBuffer<float> y, uniform float2x2 m
        ) {
            let hidden = S.apply(net.first.weights[i] + net.first.bias);
            y[i] = (hidden * net.second.weights[i] + net.second.bias) * net.gain + m[0][1];
        }
    """
    kernel = scry.Kernel(source, entry="run<Twice, 4>")
    assert (kernel.language, kernel.entry, kernel.workgroup_size) == ("slang", "run", (4, 1, 1))
    a, b, y = floats(8), floats(8), device.zeros(8, np.float32)
    first, second = device.upload(a), device.upload(b)
    for gain in (1, 2, 3):  # The later calls take the fast path.
        layers = {"first": {"bias": 1, "weights": first}, "second": {"bias": 5, "weights": second}}
        kernel.dispatch(8, net={**layers, "gain": gain}, y=y, m=[[0, 7], [9, 0]])
        np.testing.assert_array_equal(y.download(), (2 * (a + 1) * b + 5) * gain + 7)


def test_hlsl_that_slang_alone_refuses(device):
    kernel = scry.Kernel("""
        namespace Mode { enum Enum { First = 2, Second,
            Count }; }
        struct Params { unsigned int n; min16float gain; };
        ConstantBuffer<Params> Params;
        RWStructuredBuffer<float4> x;
        RWStructuredBuffer<unsigned int> bits;
        float Step(float2 v) { return v.y; }
        [NumThreads(Mode::Count, 1, 1)]
        void Step(uint3 id : SV_DispatchThreadID) {
            float4 v = x[id.x];
            float3 a = v;
            float2 place = id;
            float2x2 m = float3x3(a, 2 * a, 3 * a);
            a += v;
            for (int i = 0; i < Mode::Enum::Second; i++) a.x += 1;
            for (int i = 0; i < 2; i++) a.y += i;
            x[id.x] = float4(a * v, dot(a, v) + (float)v + Step(v) + place.x + m[1][1]);
            x[id.x] *= Params.gain;
            bits[id.x] = 1u << (Params.n + id.x);
        }
    """)
    v, bits = floats(4, 4), np.zeros(4, np.uint32)
    x = device.upload(v)
    kernel.dispatch(4, x, bits, n=30, gain=2)
    a = 2 * v[:, :3] + [3, 1, 0]
    last = (a * v[:, :3]).sum(1) + v[:, 0] + v[:, 1] + np.arange(4) + 2 * v[:, 1]
    np.testing.assert_array_equal(x.download(), 2 * np.column_stack([a * v[:, :3], last]))
    assert bits.tolist() == [1 << 30, 1 << 31, 1, 2]
