"""Which capabilities a module no longer needs once some of its types are gone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from scry._compiler.spirv.grammar import EXTENSIONS
from scry._compiler.spirv.module import Instruction, Module, read_string
from scry._compiler.spirv.names import AddressingModel, Capability, Op, StorageClass

_ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)
_DESCRIPTORS = (StorageClass.UniformConstant, StorageClass.Uniform, StorageClass.StorageBuffer)
_BY_OPCODE = {
    Op.TypeImage: "image",
    Op.TypeSampler: "sampler",
    Op.TypeAccelerationStructureKHR: "ray",
    Op.TypeRayQueryKHR: "ray",
    Op.TypeTensorARM: "tensor",
}
# A kind of type, and the capabilities that serve nothing else.
_SERVING = {
    "f16": "Float16",
    "f64": "Float64",
    "i8": "Int8",
    "i16": "Int16",
    "i64": "Int64 Int64Atomics",
    "8 bits": "StorageBuffer8BitAccess UniformAndStorageBuffer8BitAccess StoragePushConstant8",
    "16 bits": "StorageBuffer16BitAccess UniformAndStorageBuffer16BitAccess StoragePushConstant16",
    "encoded float": "BFloat16TypeKHR Float8EXT",
    "reference": "PhysicalStorageBufferAddresses",
    "tensor": "TensorsARM",
    "ray": """RayQueryKHR RayTracingKHR RayTracingNV RayTraversalPrimitiveCullingKHR
        RayQueryPositionFetchKHR RayTracingOpacityMicromapKHR""",
    "image": """Sampled1D Image1D SampledRect ImageRect SampledBuffer ImageBuffer SampledCubeArray
        ImageCubeArray ImageMSArray StorageImageMultisample StorageImageExtendedFormats ImageQuery
        StorageImageReadWithoutFormat StorageImageWriteWithoutFormat ImageGatherExtended MinLod
        InputAttachment SparseResidency Int64ImageEXT Float16ImageAMD""",
    "descriptor array": """RuntimeDescriptorArray
        UniformBufferArrayDynamicIndexing UniformBufferArrayNonUniformIndexing
        StorageBufferArrayDynamicIndexing StorageBufferArrayNonUniformIndexing
        SampledImageArrayDynamicIndexing SampledImageArrayNonUniformIndexing
        StorageImageArrayDynamicIndexing StorageImageArrayNonUniformIndexing
        UniformTexelBufferArrayDynamicIndexing UniformTexelBufferArrayNonUniformIndexing
        StorageTexelBufferArrayDynamicIndexing StorageTexelBufferArrayNonUniformIndexing
        StorageTensorArrayDynamicIndexingARM StorageTensorArrayNonUniformIndexingARM""",
}
_SERVES = {
    getattr(Capability, name): kind for kind, names in _SERVING.items() for name in names.split()
}


def without_needless(preamble: Sequence[Instruction]) -> Sequence[Instruction]:
    """Leave out each capability that serves no type of `preamble`, and the extension it is from."""
    declared = {inst.args[0] for inst in preamble if inst.op == Op.Capability}
    if declared.isdisjoint(_SERVES):
        return preamble
    kinds = set(_kinds(preamble))
    needless = {each for each in declared & _SERVES.keys() if _SERVES[each] not in kinds}
    if not needless:
        return preamble
    kept = declared - needless | {Capability.Shader}  # One that goes may have implied it.
    extensions = _extensions(needless) - _extensions(kept)
    output = [Instruction(Op.Capability, args=(each,)) for each in sorted(kept)]
    for inst in preamble:
        if inst.op == Op.MemoryModel and "reference" not in kinds:
            output.append(inst._replace(args=(AddressingModel.Logical, inst.args[1])))
        elif inst.op != Op.Capability and not (
            inst.op == Op.Extension and read_string(inst.args)[0] in extensions
        ):
            output.append(inst)
    return output


def has_unbindable(module: Module) -> bool:
    """Whether it declares a resource of a kind that scry can't bind."""
    kinds = {"ray", "tensor"}
    return not kinds.isdisjoint(_kinds(module.preamble))


def has_more_than_buffers(module: Module) -> bool:
    """Whether it declares an image, a sampler, an array of resources or a buffer reference."""
    kinds = {"image", "sampler", "descriptor array", "reference"}
    return not kinds.isdisjoint(_kinds(module.preamble))


def _kinds(preamble: Sequence[Instruction]) -> Iterator[str]:
    defs = {inst.id: inst for inst in preamble}
    for op, type_id, _, args in preamble:
        if op in (Op.TypeInt, Op.TypeFloat):
            yield f"{args[0]} bits"
            number = f"{'i' if op == Op.TypeInt else 'f'}{args[0]}"
            yield "encoded float" if op == Op.TypeFloat and args[1:] else number
        elif op in _BY_OPCODE:
            yield _BY_OPCODE[op]
        elif op == Op.TypePointer and args[0] == StorageClass.PhysicalStorageBuffer:
            yield "reference"
        elif op == Op.Variable and args[0] in _DESCRIPTORS and _holds_array(defs, type_id):
            yield "descriptor array"


def _holds_array(defs: dict[int, Instruction], pointer: int) -> bool:
    return defs[pointer].op == Op.TypePointer and defs[defs[pointer].args[1]].op in _ARRAYS


def _extensions(capabilities: set[int]) -> set[str]:
    return {name for each in capabilities for name in EXTENSIONS.get(each, "").split()}
