"""Constant folding against NumPy."""

import itertools

import numpy as np
import pytest

from scry._compiler.ir.fold import constant, fold
from scry._compiler.ir.operations import COMPARISONS, Op, Type

CASES = [
    (Op.ADD, np.uint8, np.add),
    (Op.SUB, np.uint8, np.subtract),
    (Op.MUL, np.uint8, np.multiply),
    (Op.UDIV, np.uint8, np.floor_divide),
    (Op.UREM, np.uint8, np.remainder),
    (Op.SDIV, np.int8, lambda a, b: (a - np.fmod(a, b)) // b),
    (Op.SREM, np.int8, np.fmod),
    (Op.UMIN, np.uint8, np.minimum),
    (Op.SMAX, np.int8, np.maximum),
    (Op.SHL, np.uint8, lambda a, b: a << b % 8),
    (Op.LSHR, np.uint8, lambda a, b: a >> b % 8),
    (Op.ASHR, np.int8, lambda a, b: a >> b % 8),
    (Op.ULT, np.uint8, np.less),
    (Op.SLE, np.int8, np.less_equal),
    (Op.FADD, np.float16, np.add),
    (Op.FMUL, np.float16, np.multiply),
    (Op.FDIV, np.float16, np.divide),
    (Op.FLT, np.float16, np.less),
]


@pytest.mark.parametrize(("op", "dtype", "reference"), CASES, ids=[case[0] for case in CASES])
def test_folding(op, dtype, reference):
    type = Type.F16 if dtype is np.float16 else Type.I8
    values = [0.1, -3, 7e-6, 2049, 6e4] if type.is_float else [1, 2, 7, 9, 127, 128, 200, 255]
    result = Type.BOOL if op in COMPARISONS else type
    for a, b in itertools.product(np.array(values).astype(dtype)[:, None], repeat=2):
        with np.errstate(over="ignore"):
            (expected,) = reference(a, b)
        folded = fold(op, result, [constant(type, a.item()), constant(type, b.item())])
        assert folded.bits == int.from_bytes(expected.tobytes(), "little")


def test_what_has_no_one_answer_is_left_to_the_device():
    assert fold(Op.UDIV, Type.I32, [constant(Type.I32, 1), constant(Type.I32, 0)]) is None
    assert fold(Op.FTOS, Type.I32, [constant(Type.F32, np.nan)]) is None
    assert fold(Op.UTOF, Type.F32, [constant(Type.I64, 2**60 + 2**36 + 1)]) is None
