"""A device's own subgroups. All lanes are active, as `passes/subgroups.py` has seen to."""

from __future__ import annotations

from enum import Enum

from scry._compiler.codegen.opencl.scalars import operation, reinterpret
from scry._compiler.codegen.text.code import Code
from scry._compiler.ir import nodes as n
from scry._compiler.ir.fold import identity
from scry._compiler.ir.operations import Op, SubgroupOp, Type

_STANDARD = """#define lane_number get_sub_group_local_id()
#define any_lane(x) (sub_group_any(x) != 0)
#define lane_barrier sub_group_barrier"""


class Shuffles(Enum):
    """How a driver spells them."""

    KHRONOS = f"""#pragma OPENCL EXTENSION cl_khr_subgroups : enable
{_STANDARD}
#define from_lane sub_group_shuffle"""
    INTEL = f"""#pragma OPENCL EXTENSION cl_intel_subgroups : enable
{_STANDARD}
#define from_lane intel_sub_group_shuffle"""
    NVIDIA = """#define lane_number lane_id()
#define any_lane(x) (ballot(x) != 0)
#define lane_barrier(flags) asm volatile("bar.warp.sync -1;" ::: "memory")
uint lane_id() { uint n; asm("mov.u32 %0, %%laneid;" : "=r"(n)); return n; }
uint from_lane(uint x, uint n) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(x) : "r"(n));
  return x;
}
uint ballot(uint x) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1; }" : "+r"(x));
  return x;
}"""


class Lanes:
    def __init__(self, code: Code, shuffles: Shuffles, size: int) -> None:
        self._code, self._shuffles, self._size = code, shuffles, size

    def write(self, s: n.Subgroup) -> None:
        code, x, type = self._code, self._code[s.args[0]], s.args[0].type
        if s.op is SubgroupOp.BALLOT:
            for at, result in enumerate(s.results):
                code.define(result, self._ballot(x, at))
            return
        if s.combine is None:
            lane = f"{code[s.args[1]]} & {self._size - 1}u" if s.args[1:] else "0u"
            value = _from_lane(x, type, lane)
        elif type is Type.BOOL:
            value = f"!any_lane(!{x})" if s.combine is Op.AND else f"any_lane({x})"
        elif s.op is SubgroupOp.REDUCE:
            value = self._reduce(x, type, s.combine, min(s.cluster or self._size, self._size))
        else:
            value = self._scan(x, type, s.combine, exclusive=s.op is SubgroupOp.EXCLUSIVE)
        code.define(s.results[0], value)

    def _ballot(self, x: str, word: int) -> str:
        if 32 * word >= self._size:
            return "0u"
        if self._shuffles is Shuffles.NVIDIA:
            return f"ballot({x})"
        bit = f"(uint)({x} && lane_number / 32 == {word}) << lane_number % 32"
        return self._reduce(bit, Type.I32, Op.OR, self._size)

    def _reduce(self, x: str, type: Type, op: Op, width: int) -> str:
        total = self._code.variable(type, x)
        for step in range(width.bit_length() - 1):
            other = self._code.variable(type, _from_lane(total, type, f"lane_number ^ {1 << step}"))
            self._code.add(f"{total} = {operation(op, [total, other], type, type)};")
        # Fused with an earlier product, a sum may round differently from lane to lane.
        return _from_lane(total, type, f"lane_number & -{width}") if op is Op.FADD else total

    def _scan(self, x: str, type: Type, op: Op, *, exclusive: bool) -> str:
        code, total = self._code, self._code.variable(type, x)

        def below(distance: int) -> str:
            lane = f"(lane_number - {distance}) & {self._size - 1}u"
            return code.variable(type, _from_lane(total, type, lane))

        for distance in (1 << step for step in range(self._size.bit_length() - 1)):
            joined = operation(op, [below(distance), total], type, type)
            code.add(f"if (lane_number >= {distance}) {total} = {joined};")
        return f"lane_number ? {below(1)} : {code[identity(op, type)]}" if exclusive else total


def _from_lane(x: str, type: Type, lane: str) -> str:
    if type.bits < 64:
        return reinterpret(f"from_lane(as_uint({x}), {lane})", type)
    halves = ", ".join(f"from_lane(as_uint2({x}).{half}, {lane})" for half in "xy")
    return reinterpret(f"(uint2)({halves})", type)
