"""A separable blur and a bilinear resize: in WGSL, in CUDA C with textures, and in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
REPEATS = 100

_CORNER = 64  # NumPy checks this many pixels along each side.
_WEIGHTS = {offset: comb(8, offset + 4) / 256 for offset in range(-4, 5)}
_WGSL = """
@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(1) var how: sampler;
@group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let size = textureDimensions(result);
    if any(id.xy >= size) { return; }
    let step = 1 / vec2f(size);
    let at = (vec2f(id.xy) + 0.5) * step;
    var sum = vec4f();
    %s
    textureStore(result, id.xy, sum);
}
"""
_WGSL_TAP = "sum += {} * textureSampleLevel(source, how, at + vec2f({}, {}) * step, 0);"
_CUDA = """
__device__ void add(float4& sum, float w, float4 t) {
    sum.x += w * t.x; sum.y += w * t.y; sum.z += w * t.z; sum.w += w * t.w;
}
__device__ unsigned char byte(float x) { return __float2uint_rn(__saturatef(x) * 255); }

extern "C" __global__ void run(cudaTextureObject_t source, cudaSurfaceObject_t result, int side) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (x >= side || y >= side) return;
    float step = 1.0f / side, u = (x + 0.5f) * step, v = (y + 0.5f) * step;
    float4 sum = {};
    %s
    surf2Dwrite(make_uchar4(byte(sum.x), byte(sum.y), byte(sum.z), byte(sum.w)), result, 4 * x, y);
}
"""
_CUDA_TAP = "add(sum, {}f, tex2D<float4>(source, u + {} * step, v + {} * step));"


@dataclass(frozen=True)
class Pass:
    taps: tuple[tuple[float, int, int], ...]
    """Each sample's weight, and its offset in texels of the result."""

    @property
    def wgsl(self) -> str:
        return _WGSL % "\n".join(_WGSL_TAP.format(*tap) for tap in self.taps)

    @property
    def cuda(self) -> str:
        return _CUDA % "\n".join(_CUDA_TAP.format(*tap) for tap in self.taps)


@dataclass(frozen=True)
class Job:
    name: str
    scale: float
    passes: tuple[Pass, ...]

    def size(self, side: int) -> tuple[int, int]:
        return (int(side * self.scale),) * 2

    def check(self, pixels: Pixels, result: Pixels) -> None:
        image: Any = pixels[: 4 * _CORNER, : 4 * _CORNER].astype(float)
        count, scale = 2 * _CORNER, self.scale
        for each in self.passes:
            image = sum(w * _resampled(image, count, scale, x, y) for w, x, y in each.taps)
            image, scale = np.rint(image), 1
        np.testing.assert_allclose(result[:_CORNER, :_CORNER], image[:_CORNER, :_CORNER], atol=2)


def _resampled(image: Any, count: int, scale: float, x: int, y: int) -> Any:
    for axis, offset in enumerate((y, x)):
        low, share = np.divmod((np.arange(count) + 0.5 + offset) / scale - 0.5, 1)
        first, second = (image.take((low + n).astype(int), axis, mode="clip") for n in (0, 1))
        image = first + (second - first) * share.reshape(-1, *[1] * (2 - axis))
    return image


JOBS = (
    Job(
        "9-tap separable blur",
        1,
        (
            Pass(tuple((weight, offset, 0) for offset, weight in _WEIGHTS.items())),
            Pass(tuple((weight, 0, offset) for offset, weight in _WEIGHTS.items())),
        ),
    ),
    Job("bilinear resize to three quarters", 0.75, (Pass(((1.0, 0, 0),)),)),
)


class Runner(NamedTuple):
    seconds: Callable[[], float]
    """Runs the job, and gives the device's time for one run."""
    result: Callable[[], Pixels]


class WgpuPy:
    def __init__(self) -> None:
        import wgpu

        self._wgpu = wgpu
        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        self._device = adapter.request_device_sync(required_features=["timestamp-query"])

    def prepare(self, job: Job, pixels: Pixels) -> Runner:
        from wgpu.backends.wgpu_native import lib

        wgpu, device = self._wgpu, self._device
        side, _ = job.size(len(pixels))
        textures = [self._texture(len(pixels)), *(self._texture(side) for _ in job.passes)]
        self._write(textures[0], pixels)
        sampler = device.create_sampler(mag_filter="linear", min_filter="linear")
        steps = []
        for each, source, result in zip(job.passes, textures, textures[1:], strict=False):
            stage = {"module": device.create_shader_module(code=each.wgsl), "entry_point": "main"}
            pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
            bound = enumerate((source.create_view(), sampler, result.create_view()))
            entries = [{"binding": at, "resource": resource} for at, resource in bound]
            layout = pipeline.get_bind_group_layout(0)
            steps.append((pipeline, device.create_bind_group(layout=layout, entries=entries)))
        queries, usage = device.create_query_set(type="timestamp", count=2), wgpu.BufferUsage
        ticks = device.create_buffer(size=16, usage=usage.QUERY_RESOLVE | usage.COPY_SRC)
        period = lib.wgpuQueueGetTimestampPeriod(device.queue._internal) * 1e-9
        writes = {"beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}

        def seconds() -> float:
            encoder = device.create_command_encoder()
            for count, stamps in ((1, None), (REPEATS, {"query_set": queries, **writes})):
                compute = encoder.begin_compute_pass(timestamp_writes=stamps)
                for pipeline, group in steps * count:
                    compute.set_pipeline(pipeline)
                    compute.set_bind_group(0, group)
                    compute.dispatch_workgroups(-(-side // 16), -(-side // 16))
                compute.end()
            device.queue.submit([encoder.finish()])
            device._poll_wait()
            encoder = device.create_command_encoder()
            encoder.resolve_query_set(queries, 0, 2, ticks, 0)
            device.queue.submit([encoder.finish()])
            start, end = np.frombuffer(device.queue.read_buffer(ticks), np.uint64).tolist()
            return float((end - start) * period / REPEATS)

        return Runner(seconds, lambda: self._read(textures[-1]))

    def transfers(self, pixels: Pixels) -> tuple[Callable[[], None], Callable[[], Pixels]]:
        texture = self._texture(len(pixels))
        return lambda: self._write(texture, pixels), lambda: self._read(texture)

    def _texture(self, side: int) -> Any:
        usage = self._wgpu.TextureUsage
        uses = usage.TEXTURE_BINDING | usage.STORAGE_BINDING | usage.COPY_SRC | usage.COPY_DST
        return self._device.create_texture(size=(side, side, 1), format="rgba8unorm", usage=uses)

    def _write(self, texture: Any, pixels: Pixels) -> None:
        queue, layout = self._device.queue, {"bytes_per_row": 4 * texture.width}
        queue.write_texture({"texture": texture}, pixels, layout, texture.size)
        queue.submit([])
        self._device._poll_wait()

    def _read(self, texture: Any) -> Pixels:
        layout = {"bytes_per_row": 4 * texture.width}
        data = self._device.queue.read_texture({"texture": texture}, layout, texture.size)
        return np.frombuffer(data, np.uint8).reshape(texture.height, texture.width, 4)


class CudaC:
    """Under CuPy, on CUDA arrays, with texture and surface objects."""

    def __init__(self) -> None:
        import cupy

        self._cupy = cupy
        cupy.cuda.Device().synchronize()

    def prepare(self, job: Job, pixels: Pixels) -> Runner:
        cupy, (side, _) = self._cupy, job.size(len(pixels))
        texture, runtime = cupy.cuda.texture, cupy.cuda.runtime
        texel = texture.ChannelFormatDescriptor(8, 8, 8, 8, runtime.cudaChannelFormatKindUnsigned)
        sides = [len(pixels), *[side] * len(job.passes)]
        flags = runtime.cudaArraySurfaceLoadStore
        arrays = [texture.CUDAarray(texel, each, each, flags=flags) for each in sides]
        arrays[0].copy_from(pixels.reshape(len(pixels), -1))
        memory = [texture.ResourceDescriptor(runtime.cudaResourceTypeArray, a) for a in arrays]
        how = texture.TextureDescriptor(
            (runtime.cudaAddressModeClamp,) * 2,
            runtime.cudaFilterModeLinear,
            runtime.cudaReadModeNormalizedFloat,
            normalizedCoords=1,
        )
        steps = [
            (
                cupy.RawKernel(each.cuda, "run"),
                (texture.TextureObject(source, how), texture.SurfaceObject(result), np.int32(side)),
            )
            for each, source, result in zip(job.passes, memory, memory[1:], strict=False)
        ]

        def issue(count: int) -> None:
            for kernel, arguments in steps * count:
                kernel((-(-side // 16),) * 2, (16, 16), arguments)

        def seconds() -> float:
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            issue(1)
            start.record()
            issue(REPEATS)
            end.record()
            end.synchronize()
            return float(cupy.cuda.get_elapsed_time(start, end)) / 1000 / REPEATS

        def result() -> Pixels:
            out = np.empty((side, 4 * side), np.uint8)
            arrays[-1].copy_to(out)
            return out.reshape(side, side, 4)

        return Runner(seconds, result)
