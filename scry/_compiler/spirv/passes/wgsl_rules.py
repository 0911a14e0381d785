"""Where WGSL defines a result, and the instruction that naga writes for it doesn't."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import GLSL, Op
from scry._compiler.spirv.scalars import Scalar, constant_bits


class _Steps:
    """Appends the instructions that work out one instruction's new operands, all of one type."""

    def __init__(self, editor: Editor, code: list[Instruction], like: int) -> None:
        self._editor, self._code = editor, code
        self._type = editor.defs[like].type
        self.scalar = Scalar.of(editor.scalar(self._type))

    def op(self, op: int, *args: int) -> int:
        return self._editor.emit(self._code, op, self._type, *args)

    def call(self, function: int, *args: int) -> int:
        return self.op(Op.ExtInst, self._editor.glsl(), function, *args)

    def number(self, value: float) -> int:
        return self._editor.splat(self._type, self.scalar.encode(value))

    def known(self, value: int) -> list[float]:
        """The components of a constant, or none."""
        inst = self._editor.defs[value]
        if inst.op == Op.ConstantComposite:
            return [self.scalar.decode(constant_bits(self._editor.defs[x])) for x in inst.args]
        return [self.scalar.decode(constant_bits(inst))] if inst.op == Op.Constant else []


def _shift(steps: _Steps, inst: Instruction, width: int) -> Instruction:
    """The count is taken modulo the width."""
    value, count = inst.args
    if max(steps.known(count), default=width) < width:
        return inst
    return inst._replace(args=(value, steps.op(Op.BitwiseAnd, count, steps.number(width - 1))))


def _clamp(steps: _Steps, inst: Instruction) -> Instruction:
    """The bounds may be in the wrong order."""
    glsl, _, x, low, high = inst.args
    lows, highs = steps.known(low), steps.known(high)
    if lows and highs and max(lows) <= min(highs):
        return inst
    return inst._replace(args=(glsl, GLSL.FMin, steps.call(GLSL.FMax, x, low), high))


def _smooth_step(steps: _Steps, inst: Instruction) -> Instruction:
    """The edges may fall."""
    start, end, x = inst.args[2:]
    share = steps.op(Op.FDiv, steps.op(Op.FSub, x, start), steps.op(Op.FSub, end, start))
    return inst._replace(args=(*inst.args[:2], steps.number(0), steps.number(1), share))


def _pack(scale: int, steps: _Steps, inst: Instruction) -> Instruction:
    """A half rounds up. The instruction is left a value so near a step that it has no choice."""
    scaled = steps.op(Op.FMul, inst.args[2], steps.number(scale))
    whole = steps.call(GLSL.Floor, steps.op(Op.FAdd, scaled, steps.number(0.5)))
    return inst._replace(args=(*inst.args[:2], steps.op(Op.FMul, whole, steps.number(1 / scale))))


_SHIFTS = (Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic)
_FUNCTIONS: dict[int, Callable[[_Steps, Instruction], Instruction]] = {
    GLSL.FClamp: _clamp,
    GLSL.SmoothStep: _smooth_step,
    GLSL.PackSnorm4x8: partial(_pack, 127),
    GLSL.PackUnorm4x8: partial(_pack, 255),
    GLSL.PackSnorm2x16: partial(_pack, 32767),
    GLSL.PackUnorm2x16: partial(_pack, 65535),
}


def wrap_shifts(module: Module) -> Module:
    """Take each shift's count modulo the width, as WGSL and HLSL do."""
    if not any(inst.op in _SHIFTS for inst in module.instructions):
        return module
    editor = Editor(module)
    code: list[Instruction] = []
    for inst in module.instructions[len(module.preamble) :]:
        if inst.op in _SHIFTS:
            width = editor.scalar(inst.type).args[0]
            inst = _shift(_Steps(editor, code, inst.args[1]), inst, width)
        code.append(inst)
    return editor.finish(module.preamble, code)


def apply_wgsl_rules(module: Module) -> Module:
    """Rewrite naga's output so that it means on every driver what the WGSL does."""
    module = wrap_shifts(module)
    editor = Editor(module)
    code: list[Instruction] = []
    for inst in module.instructions[len(module.preamble) :]:
        if inst.op == Op.FOrdNotEqual:  # A NaN differs from everything.
            inst = inst._replace(op=Op.FUnordNotEqual)
        elif inst.op == Op.ExtInst and inst.args[0] == editor.glsl() and inst.args[1] in _FUNCTIONS:
            inst = _FUNCTIONS[inst.args[1]](_Steps(editor, code, inst.args[2]), inst)
        code.append(inst)
    return editor.finish(module.preamble, code)
