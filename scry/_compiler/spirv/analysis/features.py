"""The device features that a module needs.

These are the broad names that users select devices by. A backend checks the finer points, such
as which subgroup operations there are, when it builds a pipeline.
"""

from __future__ import annotations

from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Capability

_CAPABILITIES = {
    "f16": (Capability.Float16,),
    "bf16": (Capability.BFloat16TypeKHR,),
    "f64": (Capability.Float64,),
    "i8": (Capability.Int8,),
    "i16": (Capability.Int16,),
    "i64": (Capability.Int64,),
    "storage8": (
        Capability.StorageBuffer8BitAccess,
        Capability.UniformAndStorageBuffer8BitAccess,
        Capability.StoragePushConstant8,
    ),
    "storage16": (
        Capability.StorageBuffer16BitAccess,
        Capability.UniformAndStorageBuffer16BitAccess,
        Capability.StoragePushConstant16,
    ),
    "atomic64": (Capability.Int64Atomics,),
    "atomic_float": (
        Capability.AtomicFloat16AddEXT,
        Capability.AtomicFloat32AddEXT,
        Capability.AtomicFloat64AddEXT,
        Capability.AtomicFloat16MinMaxEXT,
        Capability.AtomicFloat32MinMaxEXT,
        Capability.AtomicFloat64MinMaxEXT,
    ),
    "subgroups": (
        Capability.GroupNonUniform,
        Capability.GroupNonUniformVote,
        Capability.GroupNonUniformArithmetic,
        Capability.GroupNonUniformBallot,
        Capability.GroupNonUniformShuffle,
        Capability.GroupNonUniformShuffleRelative,
        Capability.GroupNonUniformClustered,
        Capability.GroupNonUniformQuad,
        Capability.GroupNonUniformRotateKHR,
        Capability.SubgroupBallotKHR,
        Capability.SubgroupVoteKHR,
    ),
    "buffer_references": (Capability.PhysicalStorageBufferAddresses,),
    "cooperative_matrix": (Capability.CooperativeMatrixKHR,),
}

# Arithmetic on a small type includes keeping it in buffers.
_IMPLIED = {"i8": "storage8", "i16": "storage16", "f16": "storage16", "bf16": "storage16"}


def required_features(module: Module) -> frozenset[str]:
    needed = {
        feature
        for feature, capabilities in _CAPABILITIES.items()
        if not module.capabilities.isdisjoint(capabilities)
    }
    return frozenset(needed - {_IMPLIED.get(feature) for feature in needed})
