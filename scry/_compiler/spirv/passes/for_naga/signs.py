"""naga takes an operation's signedness from its operands' types, and SPIR-V from its opcode."""

from __future__ import annotations

from scry._compiler.spirv.names import GLSL, Op

# Whether the integer operands and result of each must be of signed types.
OPCODES = {
    **dict.fromkeys((Op.SDiv, Op.SRem, Op.SNegate, Op.ShiftRightArithmetic, Op.SConvert), True),
    **dict.fromkeys((Op.BitFieldSExtract, Op.ConvertSToF, Op.ConvertFToS), True),
    **dict.fromkeys((Op.GroupNonUniformSMin, Op.GroupNonUniformSMax), True),
    **dict.fromkeys((Op.UDiv, Op.UMod, Op.ShiftRightLogical, Op.UConvert), False),
    **dict.fromkeys((Op.BitFieldUExtract, Op.ConvertUToF, Op.ConvertFToU), False),
    **dict.fromkeys((Op.GroupNonUniformUMin, Op.GroupNonUniformUMax), False),
}
FUNCTIONS = {
    **dict.fromkeys((GLSL.SAbs, GLSL.SSign, GLSL.SMin, GLSL.SMax, GLSL.SClamp), True),
    **dict.fromkeys((GLSL.FindSMsb, GLSL.Ldexp), True),
    **dict.fromkeys((GLSL.UMin, GLSL.UMax, GLSL.UClamp, GLSL.FindUMsb, GLSL.FindILsb), False),
}
# These mean the same for either, but naga gives the result its first operand's type.
LIKE_OPERAND = (Op.BitCount, Op.ShiftLeftLogical)

# The operands that this is about. The others are counts, scopes and the like.
FIRST = slice(0, 1)
OPERANDS = {
    **dict.fromkeys((Op.SDiv, Op.SRem, Op.UDiv, Op.UMod), slice(0, 2)),
    **dict.fromkeys((Op.GroupNonUniformSMin, Op.GroupNonUniformSMax), slice(2, 3)),
    **dict.fromkeys((Op.GroupNonUniformUMin, Op.GroupNonUniformUMax), slice(2, 3)),
    Op.ExtInst: slice(2, None),
}
