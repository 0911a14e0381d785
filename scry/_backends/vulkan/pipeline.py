"""Pipelines, their layouts, and the driver's cache of them on disk."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

from scry._backends.base import Program, Span
from scry._backends.faults import local_memory_risk
from scry._backends.info import NVIDIA
from scry._backends.vulkan import features, matrices
from scry._backends.vulkan.adapter import EXACT_RANGES, INFINITIES
from scry._backends.vulkan.api import NULL, argument, failure, ffi, new, strings, vk
from scry._backends.vulkan.gpu import Gpu
from scry._compiler.spirv.analysis.long_copies import has_long_copies
from scry._compiler.spirv.analysis.nesting import check_depth, continues_across_switches
from scry._compiler.spirv.kinds import (
    COMBINED_IMAGE,
    SAMPLED_IMAGE,
    SAMPLER,
    STORAGE,
    STORAGE_IMAGE,
    UNIFORM,
)
from scry._compiler.spirv.names import Capability, Op
from scry._compiler.spirv.passes.array_lengths import fix_lengths, measure_elements
from scry._compiler.spirv.passes.bounds import clamp_indices
from scry._compiler.spirv.passes.early_uniforms import read_uniforms_early
from scry._compiler.spirv.passes.find_msb import without_signed_msb
from scry._compiler.spirv.passes.float_classes import classify_by_bits
from scry._compiler.spirv.passes.idle_loads import mask_reference_loads
from scry._compiler.spirv.passes.matrix_bounds import guard_matrices
from scry._compiler.spirv.passes.negations import hide_negations
from scry._compiler.spirv.passes.rebind import rebind
from scry._compiler.spirv.passes.remainders import define_remainders
from scry._compiler.spirv.passes.strip import strip_debug
from scry._compiler.spirv.passes.subgroup_barriers import mend_subgroup_barriers
from scry._compiler.spirv.passes.unrolling import limit_unrolling
from scry._compiler.spirv.passes.vectors import divide_by_components, store_whole_vectors
from scry._compiler.spirv.passes.votes import vote_by_components
from scry._compiler.spirv.types import local_sizes
from scry._support import cache, locks
from scry.errors import DeviceError, LimitError, UnsupportedError

COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_FOR_NVIDIA = (hide_negations, store_whole_vectors, divide_by_components)
_CACHE_KIND = "vulkan"
HUGE = 1 << 31  # From this size of binding up, NVIDIA's driver gets an array's length wrong.
DESCRIPTOR_TYPES = {
    STORAGE: vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    UNIFORM: vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
    STORAGE_IMAGE: vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
    SAMPLED_IMAGE: vk.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE,
    COMBINED_IMAGE: vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    SAMPLER: vk.VK_DESCRIPTOR_TYPE_SAMPLER,
}
_OPAQUE = {type_ for kind, type_ in DESCRIPTOR_TYPES.items() if kind.opaque}


class Descriptors(NamedTuple):
    """What one binding of a set holds."""

    type: int
    number: int


@dataclass(frozen=True, eq=False)
class Layout:
    """One descriptor set, whose bindings are a program's slots in order, and push constants."""

    handle: Any
    argument: Any
    set_layout: Any
    bindings: tuple[Descriptors, ...]
    pushed: bool
    """Whether the set is pushed, rather than allocated."""
    has_images: bool
    """Or samplers."""


@dataclass(frozen=True, eq=False)
class Pipeline:
    handle: Any
    argument: Any
    layout: Layout
    measures: bool
    """Whether it asks for the length of an array."""
    whole_words: bool
    """Whether its views are bound rounded up to 4 bytes."""
    by_sizes: dict[tuple[int, ...], Pipeline] = field(default_factory=dict)


class PipelineBuilder:
    def __init__(self, gpu: Gpu, *, through_ir: bool) -> None:
        self._gpu = gpu
        self._through_ir = through_ir
        self._lock = locks.lock()
        self._layouts: dict[tuple[tuple[Descriptors, ...], int], Layout] = {}
        self._pipelines: set[Pipeline] = set()

    def build(self, program: Program, sizes: Sequence[int] = ()) -> Pipeline:
        """`sizes` is what `for_sizes` makes of the views at each slot."""
        capabilities, own = program.module.capabilities, self._gpu.adapter.flags
        has_matrices = Capability.CooperativeMatrixKHR in capabilities
        ends = tuple(size % 16 * bool(size % 4) for size in sizes)
        whole_words = any(ends) and EXACT_RANGES not in own
        changed = program.emulation or program.derivation
        if whole_words:
            program = self._rewritten(program, ends)
            sizes = [size + -size % 4 for size in sizes]
        elif self._through_ir or changed or features.lacks_bfloats(capabilities, own):
            program = self._rewritten(program)
        elif has_long_copies(program.module) or continues_across_switches(program.module):
            # The IR makes loops of the first, and flags of the second.
            with suppress(UnsupportedError):  # The driver may have what the IR lacks.
                program = self._rewritten(program)
        adapter = self._gpu.adapter
        software = adapter.info.kind == "software"
        module = mend_subgroup_barriers(strip_debug(program.module))
        measures = any(inst.op == Op.ArrayLength for inst in module.instructions)
        if sizes:
            pairs = zip(program.slots, sizes, strict=True)
            known = {(slot.set, slot.binding): size for slot, size in pairs if size >= HUGE}
            module = fix_lengths(module, known)
        module = limit_unrolling(module, software=software)
        if INFINITIES not in adapter.flags:
            module = classify_by_bits(module)
        if software:
            module = without_signed_msb(features.without_reconvergence_request(module))
            module = read_uniforms_early(vote_by_components(module))
        if software and program.has_references and "i64" in adapter.info.features:
            module = mask_reference_loads(module)
        missing = features.missing_for(module, adapter.flags)
        if missing:
            raise UnsupportedError(
                f"{program.name} needs {', '.join(missing)}, "
                f"which {adapter.info.id} ({adapter.info.name}) lacks."
            )
        # Only one set can be pushed, and drivers size a set by its highest binding.
        places = dict.fromkeys((slot.set, slot.binding) for slot in program.slots)
        dense = {place: (0, index) for index, place in enumerate(places)}
        robust = "robust_access" in adapter.info.features
        if Capability.CooperativeMatrixKHR in module.capabilities:
            matrices.check(program, module, adapter.info)
            module = guard_matrices(module)
        clamped = clamp_indices(rebind(module, dense), buffers=not robust)
        if software:
            check_depth(clamped, program.name, adapter.info.id)

        whole = program.subgroup_size and program.workgroup_size[0] % program.subgroup_size == 0
        is_full = (whole or has_matrices) and "computeFullSubgroups" in adapter.flags
        flags = matrices.REQUIRE_FULL_SUBGROUPS * is_full
        layout = self._layout(program)
        module = define_remainders(measure_elements(clamped))
        for cure in _FOR_NVIDIA if adapter.info.vendor_id == NVIDIA else ():
            module = cure(module)
        handle = self._create(program, module.to_bytes(), layout, flags)
        pipeline = Pipeline(handle, argument(handle), layout, measures, whole_words)
        self._pipelines.add(pipeline)
        return pipeline

    def for_sizes(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> Pipeline:
        """A variant that knows what the driver would get wrong about these views' sizes.

        That is the length of a huge array, and on AMD's cards the end of one within a word.
        """
        rounds = EXACT_RANGES not in self._gpu.adapter.flags
        measures = pipeline.measures or rounds
        pairs = zip(program.slots, spans, strict=True)
        sizes = (span.size * (slot.kind is STORAGE) for slot, span in pairs)
        key = tuple(n if n >= HUGE and measures else n % 16 * bool(rounds and n % 4) for n in sizes)
        if not any(key):
            return pipeline
        if key not in pipeline.by_sizes:
            pipeline.by_sizes.setdefault(key, self.build(program, key))
        return pipeline.by_sizes[key]

    def destroy(self, pipeline: Pipeline) -> None:
        for each in self._pipelines.intersection((pipeline, *pipeline.by_sizes.values())):
            self._pipelines.discard(each)
            self._gpu.destroy("Pipeline", each.handle)

    def close(self) -> None:
        for pipeline in list(self._pipelines):
            self.destroy(pipeline)
        for layout in self._layouts.values():
            self._gpu.destroy("PipelineLayout", layout.handle)
            self._gpu.destroy("DescriptorSetLayout", layout.set_layout)
        self._layouts.clear()

    def _rewritten(self, program: Program, ends: tuple[int, ...] = ()) -> Program:
        """The same program by way of the IR, with a binding of its own for each slot."""
        from scry._compiler.codegen.spirv import round_trip

        robust = "robust_access" in self._gpu.adapter.info.features and not ends
        lanes = program.subgroup_size or self._gpu.adapter.info.subgroup_size
        triples = "scalarBlockLayout" in self._gpu.adapter.flags
        module = round_trip(program, robust=robust, ends=ends, lanes=lanes, triples=triples)
        slots = (replace(s, set=0, binding=at, element=0) for at, s in enumerate(program.slots))
        return replace(program, module=module, slots=tuple(slots), emulation=None, derivation=None)

    def _create(self, program: Program, code: bytes, layout: Layout, flags: int) -> Any:
        # Each pipeline has a cache of its own, so that processes never write over one another's.
        gpu = self._gpu
        key = cache.key(gpu.adapter.cache_identity, *sorted(gpu.adapter.flags), code)
        required = self._required_size(program)
        if required != NULL:
            key = cache.key(key, str(program.subgroup_size))
        saved = cache.load(_CACHE_KIND, key) or b""
        data = ffi.from_buffer(saved) if saved else NULL
        info = new("VkPipelineCacheCreateInfo", initialDataSize=len(saved), pInitialData=data)
        driver_cache = gpu.create("PipelineCache", info)
        shader = NULL
        try:
            words = ffi.from_buffer("uint32_t[]", code)
            info = new("VkShaderModuleCreateInfo", codeSize=len(code), pCode=words)
            shader = gpu.create("ShaderModule", info)
            (entry,) = strings([program.entry])
            stage = new(
                "VkPipelineShaderStageCreateInfo",
                pNext=required,
                flags=flags,
                stage=COMPUTE,
                module=shader,
                pName=entry,
            )
            info = new("VkComputePipelineCreateInfo", stage=stage[0], layout=layout.handle)
            out = ffi.new("VkPipeline *")
            create = gpu.functions.vkCreateComputePipelines
            result = create(gpu.handle, driver_cache, 1, info, NULL, out)
            if result != vk.VK_ERROR_DEVICE_LOST and (result or out[0] == NULL):
                info = gpu.adapter.info
                if risk := local_memory_risk(info, sum(local_sizes(program.module))):
                    raise UnsupportedError(f"{program.name} can't run on {info.id}: {risk}")
                error = failure(result, f"Building {program.name} on {info.id}")
                raise UnsupportedError(str(error)) if isinstance(error, DeviceError) else error
            gpu.check(result, "vkCreateComputePipelines")
            if not saved:
                cache.store(_CACHE_KIND, key, self._contents(driver_cache))
            return out[0]
        finally:
            gpu.destroy("ShaderModule", shader)
            gpu.destroy("PipelineCache", driver_cache)

    def _required_size(self, program: Program) -> Any:
        """A device that can't be asked for a subgroup size has only one."""
        adapter, lanes = self._gpu.adapter, program.subgroup_size
        if not (lanes and adapter.most_subgroups):
            return NULL
        if prod(program.workgroup_size) > lanes * adapter.most_subgroups:
            raise LimitError(
                f"{program.name} has {prod(program.workgroup_size)} invocations a workgroup, but "
                f"with subgroups of {lanes} the limit on {adapter.info.id} is "
                f"{lanes * adapter.most_subgroups}."
            )
        return new(
            "VkPipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=lanes
        )

    def _contents(self, driver_cache: Any) -> bytes:
        gpu, size = self._gpu, ffi.new("size_t *")
        gpu.functions.vkGetPipelineCacheData(gpu.handle, driver_cache, size, NULL)
        data = ffi.new("char[]", size[0])
        failed = gpu.functions.vkGetPipelineCacheData(gpu.handle, driver_cache, size, data)
        return b"" if failed else bytes(ffi.buffer(data, size[0]))

    def _layout(self, program: Program) -> Layout:
        arrays = Counter((slot.set, slot.binding, slot.kind) for slot in program.slots)
        bindings = (Descriptors(DESCRIPTOR_TYPES[kind], n) for (_, _, kind), n in arrays.items())
        key = (tuple(bindings), program.push_size)
        with self._lock:
            if key not in self._layouts:
                self._layouts[key] = self._create_layout(*key)
            return self._layouts[key]

    def _create_layout(self, bindings: tuple[Descriptors, ...], push_size: int) -> Layout:
        gpu, adapter = self._gpu, self._gpu.adapter
        total = sum(each.number for each in bindings)
        pushed = features.PUSH_DESCRIPTOR in adapter.flags and total <= adapter.max_push_descriptors
        entries = [
            {"binding": index, "descriptorType": type_, "descriptorCount": n, "stageFlags": COMPUTE}
            for index, (type_, n) in enumerate(bindings)
        ]
        info = new(
            "VkDescriptorSetLayoutCreateInfo",
            flags=vk.VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR if pushed else 0,
            bindingCount=len(entries),
            pBindings=entries,
        )
        set_layout = gpu.create("DescriptorSetLayout", info)
        info = new(
            "VkPipelineLayoutCreateInfo",
            setLayoutCount=1,
            pSetLayouts=[set_layout],
            pushConstantRangeCount=int(push_size > 0),
            pPushConstantRanges=[{"stageFlags": COMPUTE, "size": push_size}],
        )
        handle = gpu.create("PipelineLayout", info)
        has_images = any(each.type in _OPAQUE for each in bindings)
        return Layout(handle, argument(handle), set_layout, bindings, pushed, has_images)
