"""The IR as OpenCL C 1.2.

The kernel takes a pointer for each slot, then a struct with each view's offset from that pointer
and its size, and then the push constants, if there are any.
"""

from __future__ import annotations

import math
import re
from functools import partial
from typing import NamedTuple, assert_never

from scry._compiler.codegen.opencl import scalars
from scry._compiler.codegen.opencl.memory import Memory
from scry._compiler.codegen.opencl.subgroups import Lanes, Shuffles
from scry._compiler.codegen.source import Source
from scry._compiler.codegen.text import control
from scry._compiler.codegen.text.code import Code, indented
from scry._compiler.ir import Hardware, lower
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis import unrolling
from scry._compiler.ir.analysis.cooperation import involves_subgroup, is_subgroup_barrier
from scry._compiler.ir.analysis.proofs import Proofs
from scry._compiler.ir.operations import GROUP_COUNTS, GROUP_IDS, LOCAL_IDS, Builtin
from scry._compiler.ir.passes.read_ahead import read_ahead
from scry._compiler.ir.passes.subgroups import activate_all_lanes, emulate_subgroups
from scry._compiler.spirv.passes.negations import hide_negations
from scry.errors import UnsupportedError

ENTRY = "scry_main"
LARGE = 1 << 31

_ASKED = {LOCAL_IDS: "get_local_id", GROUP_IDS: "get_group_id", GROUP_COUNTS: "get_num_groups"}


class Options(NamedTuple):
    aliased: bool = True
    """Whether memory that it writes may be bound at another slot too."""
    large: bool = True
    """Whether a view may have `LARGE` bytes or more."""
    lanes: int = 32
    gpu: bool = False
    nvidia: bool = False
    """Whether it may hold PTX, for what that driver's OpenCL C lacks."""
    shuffles: Shuffles | None = None
    """The device's own subgroups. Without them, or if one wouldn't be full, they are emulated."""
    sized: bool = False
    """Whether it can ask for their size. Otherwise the caller checks that it is `lanes`."""


def uses_subgroups(text: str) -> bool:
    """Whether this is the text of a kernel with the device's own."""
    return "lane_number" in text


def generate(program: Source, options: Options) -> str:
    if program.has_references:
        raise UnsupportedError("OpenCL C 1.2 has no buffer references")
    function = lower(
        hide_negations(program.module) if options.nvidia else program.module,
        program.slots,
        emulation=program.emulation,
        derivation=program.derivation,
        whole_blocks=True,
        hardware=Hardware(options.lanes),
        passes=[
            partial(_arrange_meetings, options),
            *[read_ahead] * options.gpu,
            *control.PASSES,
        ],
    )
    if not any(map(involves_subgroup, n.walk(function.body))):
        options = options._replace(shuffles=None)
    return _Writer(program, function, options).text()


def _arrange_meetings(options: Options, function: n.Function) -> n.Function:
    if options.shuffles and math.prod(function.workgroup_size) % options.lanes == 0:
        return activate_all_lanes(function, options.lanes, independent=options.gpu)
    return emulate_subgroups(function, options.lanes)


class _Writer:
    def __init__(self, program: Source, function: n.Function, options: Options) -> None:
        self._program, self._function, self._options = program, function, options
        self._code = Code(scalars.DIALECT)
        self._proofs = Proofs(function)
        self._lanes = options.shuffles and Lanes(self._code, options.shuffles, options.lanes)
        self._memory = Memory(
            self._code, function, self._proofs.proven, gpu=options.gpu, nvidia=options.nvidia
        )

    def text(self) -> str:
        code, function, program = self._code, self._function, self._program
        tables = self._memory.declare()
        for value in function.inputs:
            code.define(value, self._input(value))
        control.write_body(code, function.body, self._leaf, unrolling.plan(function.body))
        promise = "restrict " * (not self._options.aliased)
        parameters = [
            f"global {'const ' * (not slot.stores)}uchar *{promise}slot{at}"
            for at, slot in enumerate(program.slots)
        ]
        types = []
        if count := len(program.slots):
            types.append(f"typedef struct {{ ulong offset[{count}], size[{count}]; }} Views;")
            parameters.append("Views views")
        if program.push_size:
            types.append(f"typedef struct {{ uint words[{program.push_size // 4}]; }} Push;")
            parameters.append("Push push")
        body, size = indented(code.lines), function.workgroup_size
        head = f"kernel __attribute__((reqd_work_group_size{size}))\n"
        if shuffles := self._options.shuffles:
            types.insert(0, shuffles.value)
            request = f"__attribute__((intel_reqd_sub_group_size({self._options.lanes})))\n"
            head += request * self._options.sized
        head += f"void {ENTRY}({', '.join(parameters)}) {{"
        aliases = dict.fromkeys(re.findall(r"\bany_(\w+) \*", body))
        types += (f"typedef {name} __attribute__((may_alias)) any_{name};" for name in aliases)
        return "\n".join([*scalars.prelude(body), *types, *tables, head, body, "}\n"])

    def _input(self, value: n.Input | n.Length) -> str:
        if isinstance(value, n.Length) and not self._options.large and abs(value.offset) < LARGE:
            own, by = f"(uint)views.size[{value.region.slot}]", abs(value.offset)
            rest = f"sub_sat({own}, {by}u)" if value.offset > 0 else f"({own} + {by}u)"
            return f"{rest} / {value.stride}u"
        if isinstance(value, n.Length):
            rest = f"(long)views.size[{value.region.slot}] - ({value.offset}L)"
            return f"(uint)min((ulong)max({rest}, 0L) / {value.stride}, 0xFFFFFFFFUL)"
        size, lanes = self._function.workgroup_size, self._options.lanes
        if self._options.shuffles in (Shuffles.KHRONOS, Shuffles.INTEL):
            # The driver may group work-items as it likes, so the ids follow its choice.
            index = f"(get_sub_group_id() * {lanes}u + lane_number)"
            if value.builtin is Builtin.LOCAL_INDEX:
                return index
            if value.builtin in LOCAL_IDS:
                at = LOCAL_IDS.index(value.builtin)
                return f"{index} / {math.prod(size[:at])}u % {size[at]}u"
        if value.builtin is Builtin.LOCAL_INDEX:
            axes = (at for at in range(3) if size[at] > 1)
            return (
                " + ".join(f"(uint)get_local_id({at}) * {math.prod(size[:at])}u" for at in axes)
                or "0u"
            )
        calls = (
            f"(uint){call}({ids.index(value.builtin)})"
            for ids, call in _ASKED.items()
            if value.builtin in ids
        )
        return next(calls, f"{lanes}u")

    def _leaf(self, s: n.Leaf) -> None:
        code = self._code
        match s:
            case n.Compute() if known := self._proofs.constant(s.result):
                code.assume(s.result, known)
            case n.Compute():
                op, args = self._proofs.unsigned_ops.get(s, s.op), [code[arg] for arg in s.args]
                text = scalars.operation(op, args, s.args[-1].type, s.result.type)
                if s.precise and s.result.type.is_float:  # Nothing is fused across a volatile.
                    name = code.name()
                    code.add(f"volatile {code.declaration(name, s.result.type, text)}")
                    text = name
                code.define(s.result, text)
            case n.Load():
                self._memory.load(s)
            case n.Store():
                self._memory.store(s)
            case n.Atomic():
                self._memory.atomic(s)
            case n.Barrier():
                self._memory.barrier(s)
                if is_subgroup_barrier(s):
                    code.add("lane_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
            case n.Subgroup() if self._lanes:
                self._lanes.write(s)
            case n.Subgroup() | n.ImageAccess():
                raise UnsupportedError("its images would have to be emulated, as buffers")
            case n.Print():
                pass
            case _:
                assert_never(s)
