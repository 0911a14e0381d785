"""The cooperative matrices that a module has, and the products that it takes of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op

A, B, ACCUMULATOR = _USES = ("A", "B", "accumulator")
SUBGROUP = 3
SATURATING = 16
"""A bit of a product's operands. The four below it say which of its matrices are signed."""


class Matrix(NamedTuple):
    use: str
    rows: int
    columns: int
    component: str
    """Such as "f16". An integer is "i8" whatever its sign, which each product states anew."""
    scope: int = SUBGROUP

    def __str__(self) -> str:
        return f"{self.rows}×{self.columns} {self.component}"


class Product(NamedTuple):
    a: Matrix
    b: Matrix
    c: Matrix
    result: Matrix

    @classmethod
    def of(cls, m: int, n: int, k: int, a: str, b: str, c: str, result: str) -> Product:
        a, b, c, result = (name.replace("u", "i") for name in (a, b, c, result))
        sums = (Matrix(ACCUMULATOR, m, n, component) for component in (c, result))
        return cls(Matrix(A, m, k, a), Matrix(B, k, n, b), *sums)

    def __str__(self) -> str:
        return f"{self.a} · {self.b} + {self.c} → {self.result.component}"


def matrix_of(module: Module, type_id: int) -> Matrix:
    operands = module.defs[type_id].args
    component = module.defs[operands[0]]
    scope, rows, columns, use = (int(constant_value(module, each)) for each in operands[1:])
    bits, *encoding = component.args
    kind = "i" if component.op == Op.TypeInt else "bf" if encoding else "f"
    return Matrix(_USES[min(use, 2)], rows, columns, f"{kind}{bits}", scope)


def product_of(module: Module, inst: Instruction) -> Product:
    types = (*(module.defs[operand].type for operand in inst.args[:3]), inst.type)
    return Product(*(matrix_of(module, each) for each in types))


def lacking(module: Module, offered: frozenset[Product]) -> Iterator[str]:
    """What the module has that is in none of these products, for people to read."""
    known = {matrix for product in offered for matrix in product}
    for inst in module.find(Op.TypeCooperativeMatrixKHR):
        if (matrix := matrix_of(module, inst.id)) not in known:
            yield f"{matrix.use} matrix {matrix}"
    for inst in module.instructions:
        if inst.op == Op.CooperativeMatrixMulAddKHR and product_of(module, inst) not in offered:
            yield f"matrix product {product_of(module, inst)}"


_SMALL_FLOATS = (("f16", "f16"), ("f16", "f32"), ("bf16", "f32"))
TENSOR_CORES = (
    *(
        (16, n, k, factor, factor, total, total)
        for factor, total in _SMALL_FLOATS
        for n, k in ((16, 16), (8, 16), (8, 8))
    ),
    *((16, n, 32, f"{s}8", f"{s}8", f"{s}32", f"{s}32") for s in "iu" for n in (16, 8)),
)
"""What NVIDIA's GPUs multiply from sm_80 on: m, n, k, and the types of a, b, c and the result."""
EMULATED = (
    *TENSOR_CORES,
    *((8, side, side, "f16", "f16", total, total) for total in ("f16", "f32") for side in (8, 16)),
    *((size, size, size, "f32", "f32", "f32", "f32") for size in (8, 16)),
)  # fmt: skip
"""The commonest of those that the IR emulates, which are all whose sides are powers of two."""
