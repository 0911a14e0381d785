"""Shaders that reach the driver as scry writes them from its IR. `conftest` validates each one."""

import numpy as np
import pytest

import scry
from scry._backends.vulkan.pipeline import PipelineBuilder
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import GLSL, Capability, Decoration, LoopControl, Op

HEAD = """#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_debug_printf : require
#extension GL_EXT_buffer_reference : require
"""


@pytest.fixture(scope="module", params=[(), ("robust_access",)], ids=["whole", "not robust"])
def rewriting(open_device, request):
    device = open_device("vulkan", _through_ir=True, disable=request.param)
    yield device
    device.close()


@pytest.fixture
def run(rewriting, monkeypatch):
    """Runs one workgroup of GLSL, and gives the module that reached the driver."""
    create, codes = PipelineBuilder._create, []

    def spy(self, program, code, *rest):
        codes.append(code)
        return create(self, program, code, *rest)

    def run_(source, *args, groups=1):
        with rewriting:
            scry.Kernel(HEAD + source).dispatch_groups(groups, *args)
        return Module.parse(codes[-1])

    monkeypatch.setattr(PipelineBuilder, "_create", spy)
    return run_


def on_ints(body, before="", size="local_size_x = 1"):
    return f"""layout({size}) in; layout(binding = 0) buffer X {{ int x[]; }};
        {before} void main() {{ {body} }}"""


def opcodes(module):
    return {inst.op for inst in module.instructions}


def decorations(module):
    return {inst.args[1] for inst in module.find(Op.Decorate)}


def test_the_driver_gets_one_function(run):
    x = np.array([4], np.int32)
    module = run(on_ints("x[0] = twice(twice(x[0]));", "int twice(int a) { return 2 * a; }"), x)
    assert (x[0], len(module.functions)) == (16, 1)


def test_exits_from_nested_loops_and_switches(run):
    search = """int search(int goal) {
        int steps = 0;
        for (int i = 0; i < 6; i++) {
            for (int j = 0; j < 6; j++) {
                switch ((i + j + goal) % 4) {
                    case 0: continue;
                    case 1: steps += 2;
                    default: steps++;
                }
                if (i * j == goal) return steps;
                if (j > i) break;
            }
        }
        return -steps;
    }"""

    def expected(goal):
        steps = 0
        for i in range(6):
            for j in range(6):
                if (kind := (i + j + goal) % 4) == 0:
                    continue
                steps += 3 if kind == 1 else 1
                if i * j == goal:
                    return steps
                if j > i:
                    break
        return -steps

    x = np.arange(32, dtype=np.int32)
    body = "uint t = gl_LocalInvocationID.x; x[t] = search(x[t]) + 1;"
    run(on_ints(body, search, "local_size_x = 32"), x)
    assert x.tolist() == [expected(goal) + 1 for goal in range(32)]


@pytest.mark.parametrize("index", [3, -1, 1 << 30, (1 << 31) - 1])
def test_a_bad_index_reaches_no_neighbour(run, rewriting, index):
    source = """struct Row { int cells[3]; int after; };
        layout(binding = 0) buffer X { int i; int seen; Row rows[]; };
        shared int tile[3];
        void main() {
            tile[i] = 1;
            seen = rows[0].cells[i] + rows[i].after + atomicAdd(rows[0].cells[i], 5);
            rows[0].cells[i] = rows[i].after = tile[i] - 2;
        }"""
    x = rewriting.upload(np.array([index, 9, *range(1, 9)], np.int32))
    run(source, x.untyped())
    assert x.download().tolist() == [index, 0, *range(1, 9)]


@pytest.mark.parametrize(("rows", "clamped"), [(8, False), (7, True)])
def test_only_an_index_that_may_be_bad_is_clamped(run, rows, clamped):
    body = """int t = int(gl_LocalInvocationID.x), sum = 0;
        tile[t / 4][t % 4] = 1;
        barrier();
        for (int k = 0; k < 4; k++) sum += tile[t / 4][k];
        x[0] = sum;"""
    x = np.zeros(1, np.int32)
    module = run(on_ints(body, f"shared int tile[{rows}][4];", "local_size_x = 32"), x)
    calls = [inst.args for inst in module.instructions if inst.op == Op.ExtInst]
    limits = [module.defs[args[-1]] for args in calls if args[1] == GLSL.UMin]
    assert (any(limit.op == Op.Constant for limit in limits), x[0]) == (clamped, 4)


def test_remainders_and_divisions_are_defined(run):
    x = np.array([-7, 5, -7, -1, 0], np.int32)
    body = "x[0] %= x[1]; x[1] = x[2] % 4; x[2] /= x[3]; x[4] = (x[3] / x[4]) & 0;"
    assert opcodes(run(on_ints(body), x)).isdisjoint({Op.SRem, Op.SMod})
    assert x.tolist() == [3, 1, 7, -1, 0]


def test_precise_arithmetic_is_not_fused(run):
    source = """layout(binding = 0) buffer X { float x[]; };
        void main() { precise float y = x[0] * x[0] - x[1]; x[0] = y; }"""
    x = np.array([1 + 2**-12, 1 + 2**-11], np.float32)
    assert Decoration.NoContraction in decorations(run(source, x))
    assert x[0] == 0


@pytest.mark.parametrize("qualifier", ["", "coherent", "volatile"])
def test_coherent_memory_stays_coherent(run, qualifier):
    x = np.array([1, 0], np.int32)
    source = (
        f"layout(binding = 0) {qualifier} buffer X {{ int x[]; }}; void main() {{ x[1] = x[0]; }}"
    )
    assert (Decoration.Coherent in decorations(run(source, x))) == bool(qualifier)
    assert x.tolist() == [1, 1]


def test_a_buffer_that_is_stored_as_two_types_is_aliased(run):
    source = """layout(binding = 0) buffer A { float f[]; };
        layout(binding = 0) buffer B { uint u[]; };
        void main() { f[0] = 1.0; u[1] = u[u[1]] + 1; }"""
    x = np.zeros(2, np.uint32)
    assert Decoration.Aliased in decorations(run(source, x))
    assert x.tolist() == [0x3F800000, 0x3F800001]


def test_small_types_need_no_arithmetic_that_the_shader_did_not(run):
    source = """layout(binding = 0) buffer A { int8_t a[]; };
        layout(binding = 1) buffer B { float16_t b[]; };
        void main() {
            b[0] = float16_t(float(b[1]) * float(int(a[1])));
            a[0] = int8_t(int(a[1]) * 3);
        }"""
    a, b = np.array([0, -5], np.int8), np.array([0, 1.5], np.float16)
    arithmetic = {Capability.Int8, Capability.Int16, Capability.Float16}
    assert arithmetic.isdisjoint(run(source, a, b).capabilities)
    assert (a.tolist(), b.tolist()) == ([-15, -5], [-7.5, 1.5])


def test_subgroups_are_filled_in_order_in_any_shape_of_workgroup(run, rewriting):
    body = """uvec3 t = gl_LocalInvocationID;
        int sums = subgroupInclusiveAdd(1) + 1000 * subgroupClusteredAdd(1, 4);
        x[t.x + 2 * t.y + 16 * t.z] = sums;"""
    x = np.zeros(128, np.int32)
    run(on_ints(body, size="local_size_x = 2, local_size_y = 8, local_size_z = 8"), x)
    assert x.tolist() == [4001 + at % rewriting.info.subgroup_size for at in range(128)]


def test_references_and_arrays_of_buffers(run, rewriting):
    source = """layout(local_size_x = 2) in;
        layout(buffer_reference) buffer Sums { int count; int v[]; };
        layout(push_constant) uniform P { Sums sums; };
        layout(binding = 3) buffer B { int v; } parts[2];
        void main() {
            for (int i = 0; i < 2; i++) sums.v[i] = parts[i].v;
            atomicAdd(sums.count, 1);
        }"""
    sums, parts = rewriting.zeros(3, np.int32), [np.array([n], np.int32) for n in (5, 6)]
    run(source, [rewriting.upload(part).untyped() for part in parts], sums.untyped())
    assert sums.download().tolist() == [2, 5, 6]


def test_a_devices_own_images(run, rewriting):
    source = """layout(binding = 0) uniform sampler2D ramp;
        layout(binding = 1) uniform itexture2D counts;
        layout(binding = 2) uniform sampler nearest;
        layout(binding = 3, r32i) uniform iimage2D found;
        void main() {
            imageStore(found, ivec2(0, 0), ivec4(100 * textureLod(ramp, vec2(0.5), 0).r));
            ivec4 next = textureLodOffset(isampler2D(counts, nearest), vec2(0.9), 0, ivec2(-1, 0));
            imageStore(found, ivec2(1, 0), next * textureSize(ramp, 0).x);
            memoryBarrierImage();
            imageStore(found, ivec2(2, 0), imageLoad(found, ivec2(1, 0)) + imageSize(found).x);
        }"""
    found = np.zeros((1, 3), np.int32)
    images = np.float32([[0, 1]]), np.int32([[-4, 9]])
    module = run(source, *images, scry.Sampler("nearest"), found)
    assert found.tolist() == [[50, -8, -5]]
    assert {Op.ImageSampleExplicitLod, Op.ImageRead, Op.ImageWrite} <= opcodes(module)


def test_a_required_subgroup_size_and_printing(rewriting):
    if not rewriting.info.subgroup_sizes:
        pytest.skip("The device can't be asked for a size.")
    body = 'debugPrintfEXT("%d %v2f", x[0], vec2(1)); x[0] = subgroupAdd(1);'
    source = HEAD + on_ints(body, size="local_size_x = 64")
    for size in rewriting.info.subgroup_sizes:
        x = rewriting.zeros(1, np.int32)
        scry.Kernel(source, subgroup_size=size).dispatch_groups(1, x)
        assert x.item() == size


def test_hints_on_loops_are_kept(run):
    x = np.zeros(1, np.int32)
    loop = "for (int i = 0; i < 4; i++) x[0] += i;"
    module = run(on_ints(f"[[unroll]] {loop} [[dont_unroll]] {loop} {loop}"), x)
    hints = [inst.args[2] for inst in module.instructions if inst.op == Op.LoopMerge]
    assert (hints, x[0]) == ([LoopControl.Unroll, LoopControl.DontUnroll, LoopControl.None_], 18)
