"""The optional parts of Vulkan that compute shaders use, and which SPIR-V needs which.

A "flag" is the name of a Vulkan feature, an extension, or a kind of subgroup operation.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from scry._backends.vulkan.api import NULL, ffi, structure_type, version, vk
from scry._backends.vulkan.needs import of_layouts, of_operations
from scry._compiler.spirv.module import Instruction, Module, name_of, string_words
from scry._compiler.spirv.names import Capability, ExecutionMode, Op, StorageClass
from scry._compiler.spirv.operands import imports


class Extension(NamedTuple):
    """`features` are the leading members of its feature struct; "-" is one that stays off."""

    name: str
    core: int | None = None  # The minor version of Vulkan that includes it.
    struct: str | int = ""  # Without its prefix; a number where the package's headers are too old.
    features: str = ""


CORE_FEATURES = (
    "robustBufferAccess",
    "shaderFloat64",
    "shaderInt64",
    "shaderInt16",
    "imageCubeArray",
    "shaderImageGatherExtended",
    "shaderStorageImageExtendedFormats",
    "shaderStorageImageReadWithoutFormat",
    "shaderStorageImageWriteWithoutFormat",
    "shaderUniformBufferArrayDynamicIndexing",
    "shaderSampledImageArrayDynamicIndexing",
    "shaderStorageBufferArrayDynamicIndexing",
    "shaderStorageImageArrayDynamicIndexing",
)
ROBUST_IMAGES = "robustImageAccess2"
PUSH_DESCRIPTOR = "VK_KHR_push_descriptor"
EXTERNAL_MEMORY = "VK_KHR_external_memory_fd"
HOST_MEMORY = "VK_EXT_external_memory_host"
PORTABILITY = "VK_KHR_portability_subset"  # MoltenVK has it.
ADDRESSES = "bufferDeviceAddress"
SHORT_BARRIERS = "synchronization2"

# fmt: off
EXTENSIONS = (
    Extension(PUSH_DESCRIPTOR),
    Extension(EXTERNAL_MEMORY),
    Extension(HOST_MEMORY),
    Extension("VK_KHR_synchronization2", 3, "Synchronization2Features", SHORT_BARRIERS),
    Extension(PORTABILITY),
    Extension("VK_EXT_shader_subgroup_ballot"),
    Extension("VK_EXT_shader_subgroup_vote"),
    Extension("VK_KHR_shader_float_controls", 2),
    Extension("VK_KHR_spirv_1_4", 2),
    Extension("VK_KHR_16bit_storage", 1, "16BitStorageFeatures",
              "storageBuffer16BitAccess uniformAndStorageBuffer16BitAccess storagePushConstant16"),
    Extension("VK_KHR_variable_pointers", 1, "VariablePointersFeatures",
              "variablePointersStorageBuffer variablePointers"),
    Extension("VK_KHR_8bit_storage", 2, "8BitStorageFeatures",
              "storageBuffer8BitAccess uniformAndStorageBuffer8BitAccess storagePushConstant8"),
    Extension("VK_KHR_shader_float16_int8", 2, "ShaderFloat16Int8Features",
              "shaderFloat16 shaderInt8"),
    Extension("VK_KHR_shader_atomic_int64", 2, "ShaderAtomicInt64Features",
              "shaderBufferInt64Atomics shaderSharedInt64Atomics"),
    Extension("VK_EXT_scalar_block_layout", 2, "ScalarBlockLayoutFeatures", "scalarBlockLayout"),
    Extension("VK_KHR_uniform_buffer_standard_layout", 2, "UniformBufferStandardLayoutFeatures",
              "uniformBufferStandardLayout"),
    Extension("VK_KHR_shader_subgroup_extended_types", 2, "ShaderSubgroupExtendedTypesFeatures",
              "shaderSubgroupExtendedTypes"),
    Extension("VK_KHR_vulkan_memory_model", 2, "VulkanMemoryModelFeatures",
              "vulkanMemoryModel vulkanMemoryModelDeviceScope "
              "vulkanMemoryModelAvailabilityVisibilityChains"),
    Extension("VK_KHR_buffer_device_address", 2, "BufferDeviceAddressFeatures", ADDRESSES),
    Extension("VK_KHR_maintenance4", 3, "Maintenance4Features", "maintenance4"),
    Extension("VK_KHR_shader_integer_dot_product", 3, "ShaderIntegerDotProductFeatures",
              "shaderIntegerDotProduct"),
    Extension("VK_KHR_zero_initialize_workgroup_memory", 3, "ZeroInitializeWorkgroupMemoryFeatures",
              "shaderZeroInitializeWorkgroupMemory"),
    Extension("VK_EXT_subgroup_size_control", 3, "SubgroupSizeControlFeatures",
              "subgroupSizeControl computeFullSubgroups"),
    Extension("VK_EXT_robustness2", None, "Robustness2FeaturesEXT",
              "robustBufferAccess2 robustImageAccess2 nullDescriptor"),
    Extension("VK_EXT_descriptor_indexing", 2, "DescriptorIndexingFeatures",
              "- - - shaderUniformBufferArrayNonUniformIndexing "
              "shaderSampledImageArrayNonUniformIndexing "
              "shaderStorageBufferArrayNonUniformIndexing "
              "shaderStorageImageArrayNonUniformIndexing"),
    Extension("VK_EXT_shader_atomic_float", None, "ShaderAtomicFloatFeaturesEXT",
              "shaderBufferFloat32Atomics shaderBufferFloat32AtomicAdd "
              "shaderBufferFloat64Atomics shaderBufferFloat64AtomicAdd "
              "shaderSharedFloat32Atomics shaderSharedFloat32AtomicAdd "
              "shaderSharedFloat64Atomics shaderSharedFloat64AtomicAdd"),
    Extension("VK_EXT_shader_atomic_float2", None, "ShaderAtomicFloat2FeaturesEXT",
              "shaderBufferFloat16Atomics shaderBufferFloat16AtomicAdd "
              "shaderBufferFloat16AtomicMinMax shaderBufferFloat32AtomicMinMax "
              "shaderBufferFloat64AtomicMinMax shaderSharedFloat16Atomics "
              "shaderSharedFloat16AtomicAdd shaderSharedFloat16AtomicMinMax "
              "shaderSharedFloat32AtomicMinMax shaderSharedFloat64AtomicMinMax"),
    Extension("VK_KHR_workgroup_memory_explicit_layout", None,
              "WorkgroupMemoryExplicitLayoutFeaturesKHR",
              "workgroupMemoryExplicitLayout workgroupMemoryExplicitLayoutScalarBlockLayout "
              "workgroupMemoryExplicitLayout8BitAccess workgroupMemoryExplicitLayout16BitAccess"),
    Extension("VK_KHR_shader_subgroup_uniform_control_flow", None,
              "ShaderSubgroupUniformControlFlowFeaturesKHR", "shaderSubgroupUniformControlFlow"),
    Extension("VK_KHR_cooperative_matrix", None, "CooperativeMatrixFeaturesKHR",
              "cooperativeMatrix cooperativeMatrixRobustBufferAccess"),
    Extension("VK_KHR_shader_clock", None, "ShaderClockFeaturesKHR",
              "shaderSubgroupClock shaderDeviceClock"),
    Extension("VK_KHR_shader_subgroup_rotate", None, 1000416000,
              "shaderSubgroupRotate shaderSubgroupRotateClustered"),
    Extension("VK_KHR_shader_maximal_reconvergence", None, 1000434000,
              "shaderMaximalReconvergence"),
    Extension("VK_KHR_shader_float_controls2", None, 1000528000, "shaderFloatControls2"),
    Extension("VK_KHR_shader_expect_assume", None, 1000544000, "shaderExpectAssume"),
    Extension("VK_KHR_shader_bfloat16", None, 1000141000,
              "shaderBFloat16Type shaderBFloat16DotProduct shaderBFloat16CooperativeMatrix"),
)
# fmt: on

SUBGROUP_FLAGS = {
    "subgroupBasic": vk.VK_SUBGROUP_FEATURE_BASIC_BIT,
    "subgroupVote": vk.VK_SUBGROUP_FEATURE_VOTE_BIT,
    "subgroupArithmetic": vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT,
    "subgroupBallot": vk.VK_SUBGROUP_FEATURE_BALLOT_BIT,
    "subgroupShuffle": vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
    "subgroupShuffleRelative": vk.VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT,
    "subgroupClustered": vk.VK_SUBGROUP_FEATURE_CLUSTERED_BIT,
    "subgroupQuad": vk.VK_SUBGROUP_FEATURE_QUAD_BIT,
}

# scry's features: the flags that make each.
FEATURES = {
    "f16": "shaderFloat16 storageBuffer16BitAccess",
    "bf16": "storageBuffer16BitAccess",  # Where the driver lacks the type, the IR stands in.
    "f64": "shaderFloat64",
    "i8": "shaderInt8 storageBuffer8BitAccess",
    "i16": "shaderInt16 storageBuffer16BitAccess",
    "i64": "shaderInt64",
    "storage8": "storageBuffer8BitAccess",
    "storage16": "storageBuffer16BitAccess",
    "atomic64": "shaderBufferInt64Atomics",
    "atomic_float": "shaderBufferFloat32AtomicAdd",
    "subgroups": "subgroupBasic",
    "cooperative_matrix": "cooperativeMatrix",
    "robust_access": "robustBufferAccess2 nullDescriptor",
    "buffer_references": ADDRESSES,
    "timestamps": "timestamps",
}

# Each capability that a compute shader may declare: the flag that it needs, if any. Without one
# of these first ones, its images are emulated.
_IMAGE_CAPABILITIES = {
    Capability.Image1D: "",
    Capability.Sampled1D: "",
    Capability.ImageCubeArray: "imageCubeArray",
    Capability.SampledCubeArray: "imageCubeArray",
    Capability.ImageGatherExtended: "shaderImageGatherExtended",
    Capability.StorageImageExtendedFormats: "shaderStorageImageExtendedFormats",
    Capability.StorageImageReadWithoutFormat: "shaderStorageImageReadWithoutFormat",
    Capability.StorageImageWriteWithoutFormat: "shaderStorageImageWriteWithoutFormat",
    Capability.SampledImageArrayDynamicIndexing: "shaderSampledImageArrayDynamicIndexing",
    Capability.StorageImageArrayDynamicIndexing: "shaderStorageImageArrayDynamicIndexing",
    Capability.SampledImageArrayNonUniformIndexing: "shaderSampledImageArrayNonUniformIndexing",
    Capability.StorageImageArrayNonUniformIndexing: "shaderStorageImageArrayNonUniformIndexing",
    **dict.fromkeys(
        (Capability.ImageBuffer, Capability.SampledBuffer, Capability.MinLod), "emulated images"
    ),
}
_CAPABILITIES = {
    **_IMAGE_CAPABILITIES,
    Capability.UniformBufferArrayDynamicIndexing: "shaderUniformBufferArrayDynamicIndexing",
    Capability.StorageBufferArrayDynamicIndexing: "shaderStorageBufferArrayDynamicIndexing",
    Capability.UniformBufferArrayNonUniformIndexing: "shaderUniformBufferArrayNonUniformIndexing",
    Capability.StorageBufferArrayNonUniformIndexing: "shaderStorageBufferArrayNonUniformIndexing",
    Capability.Matrix: "",
    Capability.Shader: "",
    Capability.DeviceGroup: "",
    Capability.ImageQuery: "",
    Capability.ShaderNonUniform: "VK_EXT_descriptor_indexing",
    Capability.Float16: "shaderFloat16",
    Capability.Float64: "shaderFloat64",
    Capability.Int8: "shaderInt8",
    Capability.Int16: "shaderInt16",
    Capability.Int64: "shaderInt64",
    Capability.Int64Atomics: "shaderBufferInt64Atomics",
    Capability.StorageBuffer8BitAccess: "storageBuffer8BitAccess",
    Capability.UniformAndStorageBuffer8BitAccess: "uniformAndStorageBuffer8BitAccess",
    Capability.StoragePushConstant8: "storagePushConstant8",
    Capability.StorageBuffer16BitAccess: "storageBuffer16BitAccess",
    Capability.UniformAndStorageBuffer16BitAccess: "uniformAndStorageBuffer16BitAccess",
    Capability.StoragePushConstant16: "storagePushConstant16",
    Capability.VariablePointersStorageBuffer: "variablePointersStorageBuffer",
    Capability.PhysicalStorageBufferAddresses: ADDRESSES,
    Capability.VariablePointers: "variablePointers",
    Capability.VulkanMemoryModel: "vulkanMemoryModel",
    Capability.VulkanMemoryModelDeviceScope: "vulkanMemoryModelDeviceScope",
    Capability.GroupNonUniform: "subgroupBasic",
    Capability.GroupNonUniformVote: "subgroupVote",
    Capability.GroupNonUniformArithmetic: "subgroupArithmetic",
    Capability.GroupNonUniformBallot: "subgroupBallot",
    Capability.GroupNonUniformShuffle: "subgroupShuffle",
    Capability.GroupNonUniformShuffleRelative: "subgroupShuffleRelative",
    Capability.GroupNonUniformClustered: "subgroupClustered",
    Capability.GroupNonUniformQuad: "subgroupQuad",
    Capability.GroupNonUniformRotateKHR: "shaderSubgroupRotate",
    Capability.SubgroupBallotKHR: "VK_EXT_shader_subgroup_ballot",
    Capability.SubgroupVoteKHR: "VK_EXT_shader_subgroup_vote",
    Capability.AtomicFloat16AddEXT: "shaderBufferFloat16AtomicAdd",
    Capability.AtomicFloat32AddEXT: "shaderBufferFloat32AtomicAdd",
    Capability.AtomicFloat64AddEXT: "shaderBufferFloat64AtomicAdd",
    Capability.AtomicFloat16MinMaxEXT: "shaderBufferFloat16AtomicMinMax",
    Capability.AtomicFloat32MinMaxEXT: "shaderBufferFloat32AtomicMinMax",
    Capability.AtomicFloat64MinMaxEXT: "shaderBufferFloat64AtomicMinMax",
    Capability.DotProduct: "shaderIntegerDotProduct",
    Capability.DotProductInputAll: "shaderIntegerDotProduct",
    Capability.DotProductInput4x8Bit: "shaderIntegerDotProduct",
    Capability.DotProductInput4x8BitPacked: "shaderIntegerDotProduct",
    Capability.WorkgroupMemoryExplicitLayoutKHR: "workgroupMemoryExplicitLayout",
    Capability.WorkgroupMemoryExplicitLayout8BitAccessKHR: (
        "workgroupMemoryExplicitLayout8BitAccess"
    ),
    Capability.WorkgroupMemoryExplicitLayout16BitAccessKHR: (
        "workgroupMemoryExplicitLayout16BitAccess"
    ),
    Capability.CooperativeMatrixKHR: "cooperativeMatrix",
    Capability.ShaderClockKHR: "VK_KHR_shader_clock",
    Capability.DenormPreserve: "VK_KHR_shader_float_controls",
    Capability.DenormFlushToZero: "VK_KHR_shader_float_controls",
    Capability.SignedZeroInfNanPreserve: "VK_KHR_shader_float_controls",
    Capability.RoundingModeRTE: "VK_KHR_shader_float_controls",
    Capability.RoundingModeRTZ: "VK_KHR_shader_float_controls",
    Capability.FloatControls2: "shaderFloatControls2",
    Capability.ExpectAssumeKHR: "shaderExpectAssume",
    Capability.BFloat16TypeKHR: "shaderBFloat16Type",
    Capability.BFloat16DotProductKHR: "shaderBFloat16DotProduct",
    Capability.BFloat16CooperativeMatrixKHR: "shaderBFloat16CooperativeMatrix",
}

_UNIFORM_CONTROL_FLOW = "SPV_KHR_subgroup_uniform_control_flow"
# The SPIR-V extensions that come with no capability.
_SPIRV_EXTENSIONS = {
    _UNIFORM_CONTROL_FLOW: "shaderSubgroupUniformControlFlow",
    "SPV_KHR_maximal_reconvergence": "shaderMaximalReconvergence",
}
_SPIRV_VERSIONS = {(1, 4): "VK_KHR_spirv_1_4", (1, 5): "Vulkan 1.2", (1, 6): "Vulkan 1.3"}


def missing_for(module: Module, flags: Collection[str]) -> list[str]:
    """What `module` needs, and a device with these flags lacks."""
    needs = {
        _CAPABILITIES.get(capability, f"the SPIR-V capability {name_of(Capability, capability)}")
        for capability in module.capabilities
    }
    needs.update(_SPIRV_EXTENSIONS.get(name, "") for name in module.extensions)
    # glslang imports AMD's instruction sets without declaring them as extensions.
    named = {*module.extensions, *imports(module).values()}
    needs.update(name for name in named if name.startswith(("SPV_AMD", "SPV_NV")))
    needs.add(_SPIRV_VERSIONS.get(module.version, ""))
    if any(v.args[0] == StorageClass.Workgroup and v.args[1:] for v in module.find(Op.Variable)):
        needs.add("shaderZeroInitializeWorkgroupMemory")
    if module.capabilities <= _CAPABILITIES.keys():  # Others bring kinds of pointer and type.
        scalar = "scalarBlockLayout" in flags
        needs.update(of_operations(module), of_layouts(module, scalar=scalar))
    return sorted(flag for flag in needs if flag and flag not in flags)


def lacks_bfloats(capabilities: Collection[int], flags: Collection[str]) -> bool:
    kinds = Capability.BFloat16TypeKHR, Capability.BFloat16DotProductKHR
    return any(each in capabilities and _CAPABILITIES[each] not in flags for each in kinds)


def missing_for_images(module: Module, flags: Collection[str]) -> set[str]:
    return {_IMAGE_CAPABILITIES.get(each, "") for each in module.capabilities} - {"", *flags}


def without_reconvergence_request(module: Module) -> Module:
    """Software drivers run lanes in lock step, so they reconverge without offering to."""
    extension = Instruction(Op.Extension, args=string_words(_UNIFORM_CONTROL_FLOW))
    if _UNIFORM_CONTROL_FLOW not in module.extensions:
        return module
    mode = (ExecutionMode.SubgroupUniformControlFlowKHR,)
    return module.replace(
        inst
        for inst in module.instructions
        if inst != extension and not (inst.op == Op.ExecutionMode and inst.args[1:] == mode)
    )


def usable_extensions(api_version: int, offered: Collection[str]) -> list[Extension]:
    return [e for e in EXTENSIONS if e.name in offered or is_core(e, api_version)]


def is_core(extension: Extension, api_version: int) -> bool:
    return extension.core is not None and api_version >= version(1, extension.core)


class FeatureChain:
    """The feature structs of some extensions, linked. Each is a header followed by booleans."""

    _WORDS = 32  # More than any of them has.

    def __init__(self, extensions: Iterable[Extension]) -> None:
        self.head = NULL
        self._memory: list[Any] = []
        self._places: dict[str, Any] = {}
        for extension in extensions:
            if extension.struct:
                self._link(extension)

    def supported(self) -> set[str]:
        return {name for name, place in self._places.items() if place[0]}

    def enable(self, flags: Collection[str]) -> None:
        for name, place in self._places.items():
            place[0] = name in flags

    def _link(self, extension: Extension) -> None:
        memory = ffi.new("uint64_t[]", self._WORDS)
        header = ffi.cast("VkBaseOutStructure *", memory)
        struct = extension.struct
        header.sType = (
            struct if isinstance(struct, int) else structure_type(f"PhysicalDevice{struct}")
        )
        header.pNext, self.head = self.head, header
        self._memory.append(memory)
        booleans = ffi.cast("uint32_t *", header + 1)
        names = enumerate(extension.features.split())
        self._places.update((name, booleans + index) for index, name in names if name != "-")
