"""Pipelines, with a variant for each way of binding that the plain one can't take."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from scry._backends.base import Program
from scry._backends.faults import local_memory_risk
from scry._backends.info import NVIDIA
from scry._backends.wgpu.adapter import Adapter
from scry._backends.wgpu.api import ffi, lib, new, text
from scry._backends.wgpu.fences import with_fences
from scry._backends.wgpu.gpu import Gpu, Handle, RefusedError
from scry._compiler.codegen.wgsl import ENTRY, PASSES, Binding, Options, Shader, generate
from scry._compiler.ir.operations import Space
from scry._compiler.spirv.kinds import UNIFORM
from scry._compiler.spirv.passes.early_uniforms import read_uniforms_early
from scry._compiler.spirv.passes.negations import hide_negations
from scry._support import locks
from scry.errors import DeviceError, UnsupportedError

if TYPE_CHECKING:
    from scry._compiler.codegen.wgsl.interface import TextureAccess
    from scry._compiler.ir.nodes import Function
    from scry._compiler.spirv.formats import Format

_TYPES = {
    "uniform": lib.WGPUBufferBindingType_Uniform,
    "read": lib.WGPUBufferBindingType_ReadOnlyStorage,
    "read_write": lib.WGPUBufferBindingType_Storage,
}

_Entry = tuple[int, str, int, bool]  # A binding, its access, its least size, and if it is dynamic.


class Use(NamedTuple):
    """How a texture or a sampler is declared."""

    binding: int
    layout: str
    """The member of a bind group layout's entry that `fields` fill."""
    fields: tuple[tuple[str, int], ...]
    format: Format | None = None
    """Of a storage texture, as is `access`."""
    access: TextureAccess = "read"


@dataclass(frozen=True, eq=False)
class Variant:
    handle: Handle
    bindings: tuple[Binding, ...]
    layout: Handle
    """Of group 0, which holds every slot."""
    push_size: int
    push_layout: Handle | None
    """Set if the push constants go through a uniform buffer."""
    sizes_binding: int | None


class Builder:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._push_layouts: dict[int, Handle] = {}

    def build(
        self, name: str, shader: Shader, options: Options, uses: Sequence[Use] = ()
    ) -> Variant:
        """Raises RefusedError."""
        gpu, size = self.gpu, options.push_size
        entries: list[_Entry] = [(b.slot, b.access, b.least, False) for b in shader.bindings]
        if options.sizes_binding is not None:
            entries.append(
                (options.sizes_binding, "uniform", sizes_size(options.sizes_binding), False)
            )
        group = self.layout(entries, uses)
        push_layout = self._push_layout(size) if size and not options.immediates else None
        listed = [layout.raw for layout in (group, push_layout) if layout]
        layout = gpu.create(
            "PipelineLayout",
            bindGroupLayoutCount=len(listed),
            bindGroupLayouts=new("BindGroupLayout[]", items=listed),
            immediateSize=0 if push_layout else size,
        )
        module = self._module(shader)
        state = {"module": module.raw, "entryPoint": text(ENTRY)}
        label = text(name.replace("\0", ""))
        handle = gpu.create("ComputePipeline", label=label, layout=layout.raw, compute=state)
        return Variant(handle, shader.bindings, group, size, push_layout, options.sizes_binding)

    def _module(self, shader: Shader) -> Handle:
        source: Any
        if shader.fenced:
            words = ffi.from_buffer("uint32_t[]", with_fences(shader))
            chain = {"sType": lib.WGPUSType_ShaderSourceSPIRV}
            source = new("ShaderSourceSPIRV", chain=chain, codeSize=len(words), code=words)
        else:
            chain = {"sType": lib.WGPUSType_ShaderSourceWGSL}
            source = new("ShaderSourceWGSL", chain=chain, code=text(shader.text))
        descriptor = new("ShaderModuleDescriptor", nextInChain=ffi.addressof(source, "chain"))
        # Never a counter in every loop.
        checks = 0 if shader.bounded else lib.WGPUShaderRuntimeChecks_BoundsChecks
        with self.gpu.in_use():
            self.gpu.check()
            raw = lib.wgpuDeviceCreateShaderModuleTrusted(self.gpu.raw, descriptor, checks)
            return self.gpu.own("ShaderModule", raw)

    def _push_layout(self, size: int) -> Handle:
        size += -size % 16
        if size not in self._push_layouts:
            self._push_layouts.setdefault(size, self.layout([(0, "uniform", size, True)], ()))
        return self._push_layouts[size]

    def layout(self, entries: list[_Entry], uses: Sequence[Use]) -> Handle:
        # With the least sizes stated, a fault shows here and not in a batch of recorded work.
        items = [
            {
                "binding": binding,
                "visibility": lib.WGPUShaderStage_Compute,
                "buffer": {
                    "type": _TYPES[access],
                    "minBindingSize": size,
                    "hasDynamicOffset": moves,
                },
            }
            for binding, access, size, moves in entries
        ]
        visible = {"visibility": lib.WGPUShaderStage_Compute}
        items += ({"binding": use.binding, **visible, use.layout: dict(use.fields)} for use in uses)
        listed = new("BindGroupLayoutEntry[]", items=items)
        return self.gpu.create("BindGroupLayout", entryCount=len(items), entries=listed)


class Pipeline:
    def __init__(self, builder: Builder, program: Program, uses: tuple[Use, ...] = ()) -> None:
        self.has_images = bool(uses)
        self._builder = builder
        self._adapter = builder.gpu.adapter
        # Not the program itself, whose end is what releases this pipeline.
        self._name, self._module, self._slots = program.name, program.module, program.slots
        self._push_size, self._emulation = program.push_size, program.emulation
        self._derivation = program.derivation
        self._immediates = program.push_size <= self._adapter.immediate_size
        self._lock = locks.lock()
        self._variants: dict[tuple[frozenset[int], tuple[Use, ...], bool], Variant] = {}
        self.plain = self.variant(frozenset(), uses, sized=False)

    def variant(self, writable: frozenset[int], uses: tuple[Use, ...], *, sized: bool) -> Variant:
        """With these slots bound as writable and, if `sized`, the views' sizes in a uniform."""
        with self._lock:
            key = writable, uses, sized
            if key not in self._variants:
                self._variants[key] = self._generate(*key)
            return self._variants[key]

    def _generate(self, writable: frozenset[int], uses: tuple[Use, ...], sized: bool) -> Variant:
        options = Options(
            push_size=self._push_size,
            immediates=self._immediates,
            float_atomics="float_atomics" in self._adapter.flags,
            uniform=frozenset(i for i, slot in enumerate(self._slots) if slot.kind is UNIFORM),
            writable=writable,
            sizes_binding=len(self._slots) if sized else None,
            slots=len(self._slots),
            storage_textures={use.binding: (use.format, use.access) for use in uses if use.format},
        )
        try:
            shader, regions = generate(self._function, options), self._function.regions
            size = sum(region.size for region in regions if region.space is Space.LOCAL)
            if risk := local_memory_risk(self._adapter.info, size):
                _rehearse(self._adapter, risk, shader, options, uses)
            return self._builder.build(self._name, shader, options, uses)
        except (RefusedError, UnsupportedError) as error:
            info = self._adapter.info
            raise UnsupportedError(
                f"{self._name} can't run on {info.id} ({info.name}): {error}"
            ) from None

    @cached_property
    def _function(self) -> Function:
        from scry._compiler.ir import lower

        module, info = self._module, self._adapter.info
        if info.name.startswith("llvmpipe"):
            module = read_uniforms_early(module)
        elif info.vendor_id == NVIDIA:
            module = hide_negations(module)
        return lower(
            module,
            self._slots,
            emulation=self._emulation,
            derivation=self._derivation,
            whole_blocks=True,
            passes=PASSES,
        )


def _rehearse(
    adapter: Adapter, risk: str, shader: Shader, options: Options, uses: Sequence[Use]
) -> None:
    """If the driver fails to build a kernel, wgpu gives up the device. So try it on a spare one."""
    with closing(Gpu(adapter)) as spare:
        try:
            Builder(spare).build("rehearsal", shader, options, uses)
        except DeviceError:
            if spare.lost:
                raise UnsupportedError(risk) from None


def sizes_size(slots: int) -> int:
    """The bytes of the uniform that holds the sizes of this many slots."""
    return 16 * (slots // 4 + 1)
