"""The least that Vulkan promises, forced on a driver that has more."""

import numpy as np
import pytest

import scry

LEAST = {
    "workgroup_size": (128, 128, 64),
    "workgroup_invocations": 128,
    "workgroup_memory": 16384,
    "storage_binding_size": 4096,
    "uniform_binding_size": 16384,
    "storage_bindings": 4,
    "push_constant_size": 128,
}


def shader(declarations="", body="", size="local_size_x = 1"):
    return scry.Kernel(f"""#version 450
        #extension GL_KHR_shader_subgroup_basic : enable
        layout({size}) in;
        layout(binding = 0) buffer Y {{ uint y[]; }};
        {declarations}
        void main() {{ y[0] = 1; {body} }}
    """)


def many_bindings(count):
    blocks = (
        f"layout(set = {i % 7}, binding = {1000 * i}) buffer B{i} {{ uint b{i}; }};"
        for i in range(1, count)
    )
    return shader("\n".join(blocks), "".join(f"y[0] += b{i};" for i in range(1, count)))


@pytest.fixture(scope="module")
def least(open_device):
    device = open_device("vulkan", limits=LEAST, disable=["f64", "subgroups", "timestamps"])
    yield device
    device.close()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shader(size="local_size_x = 16, local_size_y = 16"), "256 invocations.* is 128"),
        (lambda: shader(size="local_size_z = 128"), "128 invocations in a workgroup's z.* is 64"),
        (lambda: shader("shared uint s[4097];", "s[y[1]] = 1;"), "16388 bytes of work.* is 16384"),
        (
            lambda: shader("layout(push_constant) uniform P { uint p[33]; };", "y[1] = p[1];"),
            "132 bytes of push constants.* is 128",
        ),
        (
            lambda: shader("layout(binding = 1) uniform U { uvec4 u[1025]; };", "y[1] = u[1].x;"),
            "16400 bytes in 'u'.* is 16384",
        ),
        (lambda: many_bindings(5), "5 storage bindings.* is 4"),
        (lambda: shader(body="y[1] = uint(double(y[2]) * 0.1lf);"), "needs f64"),
        (lambda: shader(body="y[1] = gl_SubgroupSize;"), "needs subgroups"),
    ],
)
def test_a_kernel_past_a_limit_is_refused_with_it(least, make, message):
    with pytest.raises(scry.UnsupportedError, match=message):
        make().prepare(least)


def test_a_view_past_the_binding_limit_is_refused_with_it(least):
    y = least.zeros(2048, np.uint32)
    with pytest.raises(scry.ArgumentError, match=r"is 4096.*slices"):
        shader().dispatch(1, y)
    shader().dispatch(1, y[1024:])
    assert y.download().nonzero()[0].tolist() == [1024]


def test_a_timer_without_timestamps_uses_the_host_clock(least):
    with least.timer() as timer:
        shader().dispatch(1, least.zeros(1, np.uint32))
    assert "timestamps" not in least.info.features
    assert timer.seconds > 0


@pytest.mark.parametrize("disable", [(), ("push_descriptors",)])
def test_more_bindings_than_can_be_pushed(open_device, disable):
    device = open_device("vulkan", disable=disable)
    count = min(40, device.info.limits.storage_bindings)
    kernel, y = many_bindings(count), device.zeros(1, np.uint32)
    for value in range(300):  # Enough sets to fill several descriptor pools.
        one = device.upload([value] * (1 + value % 50), np.uint32)
        kernel.dispatch(1, y, *[one] * (count - 1))
    assert y.download()[0] == 1 + 299 * (count - 1)
    device.close()


def test_vulkan_1_1(open_device, run_python):
    open_device("vulkan")
    output = run_python("""
        import numpy as np, scry
        from scry._backends.vulkan import api, instance

        instance._NEWEST = api.version(1, 1)
        device = scry.device("vulkan")
        y = device.zeros(4, np.float16)
        scry.Kernel('''
            enable f16;
            @group(0) @binding(0) var<storage, read_write> y: array<f16>;
            @compute @workgroup_size(4)
            fn main(@builtin(local_invocation_index) i: u32) { y[i] = f16(i) * 0.5h; }
        ''').dispatch(4, y)
        print(y.download().tolist(), "Vulkan 1.2" in device.__scry__.backend._gpu.adapter.flags)
    """)
    assert output == "[0.0, 0.5, 1.0, 1.5] False\n"


@pytest.mark.parametrize(
    "options",
    [{"speed": 11}, {"disable": ["magic"]}, {"disable": 3}, {"limits": {"buffer_size": 1 << 60}}],
)
def test_bad_options_are_refused(open_device, options):
    with pytest.raises(scry.ArgumentError):
        open_device("vulkan", **options)
