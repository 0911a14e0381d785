"""Cooperative matrices: the shapes that a device multiplies. Any other may crash its driver."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

from scry._backends.base import Program
from scry._backends.info import CooperativeMatrix, DeviceInfo
from scry._backends.vulkan.api import listed, vk
from scry._backends.vulkan.instance import instance
from scry._compiler.spirv import matrices
from scry._compiler.spirv.module import Module
from scry.errors import UnsupportedError

# The package has no value for these two.
REQUIRE_FULL_SUBGROUPS = 2
_BFLOAT16 = 1000141000
_COMPONENTS = {
    _BFLOAT16: "bf16",
    **{getattr(vk, f"VK_COMPONENT_TYPE_FLOAT{bits}_KHR"): f"f{bits}" for bits in (16, 32, 64)},
    **{
        getattr(vk, f"VK_COMPONENT_TYPE_{sign}INT{bits}_KHR"): f"{kind}{bits}"
        for sign, kind in ("Si", "Uu")
        for bits in (8, 16, 32, 64)
    },
}


def offered(handle: Any) -> Iterator[CooperativeMatrix]:
    query = instance().functions.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR
    found = listed("VkCooperativeMatrixPropertiesKHR", query, handle)
    for each in found:
        types = [each.AType, each.BType, each.CType, each.ResultType]
        if each.scope == vk.VK_SCOPE_SUBGROUP_KHR and _COMPONENTS.keys() >= set(types):
            names = (_COMPONENTS[type_] for type_ in types)
            yield CooperativeMatrix(each.MSize, each.NSize, each.KSize, *names)


def check(program: Program, module: Module, info: DeviceInfo) -> None:
    """Raise unless the device multiplies all of a module's matrices."""
    products = dict.fromkeys(matrices.Product.of(*astuple(e)) for e in info.cooperative_matrices)
    if lacking := next(matrices.lacking(module, frozenset(products)), None):
        raise UnsupportedError(
            f"{program.name} needs the cooperative {lacking}, which {info.id} ({info.name}) "
            f"lacks. It has: {'; '.join(map(str, products))}."
        )
