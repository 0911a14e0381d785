"""Cooperative matrices: the shapes that a device multiplies. Any other may crash its driver."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from scry._backends.base import Program
from scry._backends.vulkan.adapter import Adapter
from scry._backends.vulkan.api import listed, vk
from scry._backends.vulkan.instance import instance
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op
from scry.errors import UnsupportedError

# The package has no value for these two.
REQUIRE_FULL_SUBGROUPS = 2
_BFLOAT16 = 1000141000
# Signedness belongs to a product's operands and not to their types, so it isn't compared.
_COMPONENTS = {
    _BFLOAT16: "bf16",
    **{getattr(vk, f"VK_COMPONENT_TYPE_FLOAT{bits}_KHR"): f"f{bits}" for bits in (16, 32, 64)},
    **{
        getattr(vk, f"VK_COMPONENT_TYPE_{sign}INT{bits}_KHR"): f"i{bits}"
        for sign in "SU"
        for bits in (8, 16, 32, 64)
    },
}
_USES = ("A", "B", "accumulator")


class _Matrix(NamedTuple):
    use: str
    rows: int
    columns: int
    component: str
    scope: int

    def __str__(self) -> str:
        return f"{self.rows}×{self.columns} {self.component}"


class _Product(NamedTuple):
    a: _Matrix
    b: _Matrix
    c: _Matrix
    result: _Matrix

    def __str__(self) -> str:
        return f"{self.a} · {self.b} + {self.c} → {self.result.component}"


def stage_flags(program: Program, module: Module, adapter: Adapter) -> int:
    """For a pipeline that uses cooperative matrices. Raises if the device can't run it."""
    info, offered = adapter.info, dict.fromkeys(_offered(adapter))
    lanes = program.subgroup_size or info.subgroup_size
    if program.workgroup_size[0] % lanes:
        raise UnsupportedError(
            f"{program.name} uses cooperative matrices, so on {info.id} its workgroup "
            f"size in x must be a multiple of {lanes}."
        )
    if lacking := next(_lacking(module, offered), None):
        raise UnsupportedError(
            f"{program.name} needs the cooperative {lacking}, which {info.id} ({info.name}) "
            f"lacks. It has: {'; '.join(map(str, offered))}."
        )
    return REQUIRE_FULL_SUBGROUPS if "computeFullSubgroups" in adapter.flags else 0


def _lacking(module: Module, offered: Collection[_Product]) -> Iterator[str]:
    known = {matrix for product in offered for matrix in product}
    types = {t.id: _read(module, t.args) for t in module.find(Op.TypeCooperativeMatrixKHR)}
    yield from (f"{m.use} matrix {m}" for m in types.values() if m not in known)
    for inst in (i for i in module.instructions if i.op == Op.CooperativeMatrixMulAddKHR):
        a, b, c = (types[module.defs[operand].type] for operand in inst.args[:3])
        if (product := _Product(a, b, c, types[inst.type])) not in offered:
            yield f"matrix product {product}"


def _read(module: Module, operands: tuple[int, ...]) -> _Matrix:
    component = module.defs[operands[0]]
    scope, rows, columns, use = (int(constant_value(module, each)) for each in operands[1:])
    bits, *encoding = component.args
    kind = "i" if component.op == Op.TypeInt else "bf" if encoding else "f"
    return _Matrix(_USES[min(use, 2)], rows, columns, f"{kind}{bits}", scope)


def _offered(adapter: Adapter) -> Iterator[_Product]:
    query = instance().functions.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR
    found = listed("VkCooperativeMatrixPropertiesKHR", query, adapter.handle)
    for each in found:
        types = [each.AType, each.BType, each.CType, each.ResultType]
        if each.scope == vk.VK_SCOPE_SUBGROUP_KHR and _COMPONENTS.keys() >= set(types):
            m, n, k = each.MSize, each.NSize, each.KSize
            a, b, c, result = (_COMPONENTS[type_] for type_ in types)
            yield _Product(
                _Matrix("A", m, k, a, each.scope),
                _Matrix("B", k, n, b, each.scope),
                _Matrix("accumulator", m, n, c, each.scope),
                _Matrix("accumulator", m, n, result, each.scope),
            )
