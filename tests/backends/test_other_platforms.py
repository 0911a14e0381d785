"""What macOS, and AMD's and Intel's GPUs, do differently, forced on the drivers that are here."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import scry
from scry._compiler.codegen import wgsl
from scry._compiler.ir import format_function, lower
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.passes.float_classes import classify_by_bits

HEAD = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : enable
layout(local_size_x = 32) in;
#define I gl_GlobalInvocationID.x
"""
CLASSES = """
layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
void main() { y[I] = uint(isnan(x[I])) + 2 * uint(isinf(V(0, x[I])).y); }
"""
FLOATS = {np.float32: {"T": "float", "V": "vec2"}, np.float16: {"T": "float16_t", "V": "f16vec2"}}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["vulkan", "wgpu"])
def test_nan_and_infinity_are_found_by_their_bits(open_device, name, dtype):
    kernel = scry.Kernel(HEAD + CLASSES, defines=FLOATS[dtype])
    program = kernel.__scry__.programs.plain
    assert not list(classify_by_bits(program.module).find(Op.IsNan, Op.IsInf))
    function = lower(program.module, program.slots, whole_blocks=True, passes=wgsl.PASSES)
    assert "feq" not in (text := format_function(function)) and "fne" not in text

    device = open_device(name, **({"disable": ["infinities"]} if name == "vulkan" else {}))
    if not kernel.requires <= device.info.features:
        pytest.skip("it has no f16")
    x = np.resize(dtype([0, -0.0, 1, np.finfo(dtype).max, np.inf, -np.inf, np.nan, -np.nan]), 32)
    y = device.zeros(32, np.uint32)
    kernel.dispatch(32, device.upload(x), y)
    np.testing.assert_array_equal(y, np.isnan(x) + 2 * np.isinf(x))


@pytest.mark.parametrize(("type_", "dtype"), [("uint8_t", np.uint8), ("uint16_t", np.uint16)])
def test_a_view_ends_within_a_word_where_robust_access_rounds_up(open_device, type_, dtype):
    device = open_device("vulkan", disable=["exact_ranges"])
    kernel = scry.Kernel(f"""{HEAD}
        layout(binding = 0) buffer X {{ {type_} x[]; }};
        layout(binding = 1) writeonly buffer Y {{ uint length, seen[]; }};
        void main() {{ length = x.length(); seen[I] = x[I]; x[I] = {type_}(200); }}""")
    if not {*kernel.requires, "robust_access"} <= device.info.features:
        pytest.skip("it lacks small integers, or robust access")
    start = np.arange(1, 33).astype(dtype)
    for length in (1, 2, 3, 4, 5, 15, 17, 30):
        x, y = device.upload(start), device.zeros(33, np.uint32)
        kernel.dispatch(32, x[:length], y.untyped())
        inside = np.arange(32) < length
        assert y.download().tolist() == [length, *(start * inside)]
        np.testing.assert_array_equal(x, np.where(inside, 200, start))


def test_an_integrated_gpu_is_not_held_to_its_own_heap(open_device, monkeypatch):
    open_device("vulkan")
    from scry._backends.vulkan import adapter, backend

    found = adapter.adapters()[0]
    plain = next(each for each in found.memory_types if each.flags & 6 == 6)
    small = replace(plain, flags=plain.flags | 1, heap=0, heap_size=1 << 20)
    large = replace(plain, flags=plain.flags & ~1, heap=1, heap_size=1 << 30)
    monkeypatch.setattr(adapter, "_memory_types", lambda handle: (small, large))
    monkeypatch.setattr(adapter, "_KINDS", dict.fromkeys(adapter._KINDS, "integrated"))
    integrated = adapter._query(found.handle)
    assert integrated.info.memory == 1 << 30 and integrated.info.limits.buffer_size > 1 << 28
    monkeypatch.setattr(backend, "adapters", lambda: [integrated])
    opened = backend.VulkanBackend(integrated.info, {})
    try:
        assert len(opened.allocate(16 << 20).mapped) == 16 << 20
    finally:
        opened.close()


def test_a_full_heap_gives_way_to_the_next(open_device):
    gpu = open_device("vulkan", limits={}).__scry__.backend._gpu
    from scry._backends.vulkan.memory import NULL, allocate_memory

    real = gpu.adapter.memory_types[0]
    memory, chosen = allocate_memory(gpu, 4096, [replace(real, heap_size=256), real], NULL)
    gpu.functions.vkFreeMemory(gpu.handle, memory, NULL)
    assert chosen is real


@pytest.fixture
def as_metal(open_device, monkeypatch):
    """wgpu's adapter here, which says of itself what Metal's would."""
    open_device("wgpu")
    from scry._backends.wgpu import adapter, discovery

    class Library:
        def __getattr__(self, name):
            return getattr(lib, name)

        def wgpuAdapterGetInfo(self, handle, about):
            lib.wgpuAdapterGetInfo(handle, about)
            about.vendorID, about.backendType = 0, lib.WGPUBackendType_Metal

    lib, first = adapter.lib, discovery.adapters()[0]
    with monkeypatch.context() as patch:
        patch.setattr(adapter, "lib", Library())
        patch.setattr(adapter, "read", lambda text: "Apple M2")
        found = adapter.Adapter.query(first.handle)
    return replace(found, info=replace(found.info, id="wgpu:0", kind="integrated"))


def test_a_mac_counts_its_gpu_once(as_metal, monkeypatch):
    from scry._runtime import selection

    through_molten_vk = replace(as_metal.info, id="vulkan:0", vendor_id=0x106B)
    found = dict.fromkeys(selection._GPU_BACKENDS, "none")
    found |= {"vulkan": [through_molten_vk], "wgpu": [as_metal.info]}
    monkeypatch.setattr(selection, "_found", found)
    assert scry.gpu_count() == 1


def test_on_metal_a_timestamp_is_never_an_empty_pass(as_metal, monkeypatch):
    from scry._backends.wgpu import backend, submitter

    if "timestamps" not in as_metal.flags:
        pytest.skip("it has no timestamps")
    dispatched, dispatch = [], submitter._dispatch
    monkeypatch.setattr(submitter, "_dispatch", lambda *a: (dispatched.append(a), dispatch(*a)))
    opened = backend.WgpuBackend(as_metal)
    try:
        start, end = opened.queue.timestamp(), opened.queue.timestamp()
        assert 0 <= opened.queue.elapsed(start, end) < 5 and start.ticks and len(dispatched) == 2
    finally:
        opened.close()


def test_storage_and_uniforms_share_metals_slots(as_metal, open_device):
    most = as_metal.info.limits.buffer_bindings
    assert most + 4 == 31
    device = open_device("interpreter", limits={"buffer_bindings": most})

    def kernel(count):
        kinds = ["buffer", "uniform"] * count
        blocks = (f"layout(binding = {i}) {kinds[i]} B{i} {{ uint b{i}; }};" for i in range(count))
        total = " + ".join(f"b{i}" for i in range(count))
        return scry.Kernel(f"{HEAD} {' '.join(blocks)} void main() {{ b0 = {total}; }}")

    kernel(most).prepare(device)
    with pytest.raises(scry.UnsupportedError, match=f"{most + 1} storage and uniform bindings"):
        kernel(most + 1).prepare(device)


@pytest.mark.skipif(sys.platform != "linux", reason="it hides the loader through LD_LIBRARY_PATH")
def test_homebrews_loader_is_found(open_device, run_python, tmp_path):
    open_device("vulkan")
    mapped = (line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    (tmp_path / "lib").mkdir()
    shutil.copy(next(p for p in mapped if "libvulkan.so" in p), tmp_path / "lib/libvulkan.1.dylib")
    (tmp_path / "libvulkan.so.1").touch()
    script = """
        import sys, numpy as np, scry
        from scry._backends.vulkan import loader
        loader.sys = type("Mac", (), {"platform": "darwin", "modules": sys.modules})
        print(scry.device("vulkan").upload(np.arange(3)).download())
    """
    search = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    assert run_python(script, HOMEBREW_PREFIX=str(tmp_path), LD_LIBRARY_PATH=search) == "[0 1 2]\n"
