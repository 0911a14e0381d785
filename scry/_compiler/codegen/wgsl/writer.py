"""A kernel's entry point: its inputs, its statements, and the declarations before it."""

from __future__ import annotations

import math
import re
from typing import assert_never

from scry._compiler.codegen.text.code import indented
from scry._compiler.codegen.text.control import write_body
from scry._compiler.codegen.wgsl import regions, scalars, subgroups
from scry._compiler.codegen.wgsl.barriers import FENCE, Barriers
from scry._compiler.codegen.wgsl.code import WgslCode
from scry._compiler.codegen.wgsl.interface import ENTRY, Options, Shader
from scry._compiler.codegen.wgsl.loads import better_branched
from scry._compiler.codegen.wgsl.memory import Memory
from scry._compiler.codegen.wgsl.outlining import outline
from scry._compiler.codegen.wgsl.textures import Textures
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis import unrolling
from scry._compiler.ir.analysis.proofs import Proofs
from scry._compiler.ir.operations import Builtin, Op, Space

_PARAMETERS = {
    "local_id": ("local_invocation_id", "vec3u"),
    "local_index": ("local_invocation_index", "u32"),
    "group_id": ("workgroup_id", "vec3u"),
    "groups": ("num_workgroups", "vec3u"),
    "subgroup_size": ("subgroup_size", "u32"),
}
_BUILTINS = {
    Builtin.LOCAL_X: "local_id.x",
    Builtin.LOCAL_Y: "local_id.y",
    Builtin.LOCAL_Z: "local_id.z",
    Builtin.LOCAL_INDEX: "local_index",
    Builtin.GROUP_X: "group_id.x",
    Builtin.GROUP_Y: "group_id.y",
    Builtin.GROUP_Z: "group_id.z",
    Builtin.GROUPS_X: "groups.x",
    Builtin.GROUPS_Y: "groups.y",
    Builtin.GROUPS_Z: "groups.z",
    Builtin.SUBGROUP_SIZE: "subgroup_size",
}
_DIVISIONS = (Op.UDIV, Op.SDIV, Op.UREM, Op.SREM, Op.FDIV)


def generate(function: n.Function, options: Options) -> Shader:
    """`function` must have been lowered with `whole_blocks`, and should have had `PASSES`."""
    return _Writer(function, options).shader()


class _Writer:
    def __init__(self, function: n.Function, options: Options) -> None:
        self._function = function
        self._options = options
        self._code = WgslCode()
        self._barriers = Barriers(function)
        self._arrays = regions.plan(function, options, coherent=self._barriers.between_lanes)
        self._proofs = Proofs(function)
        self._memory = Memory(
            self._code,
            self._arrays,
            options.push_size,
            self._proofs.proven,
            better_branched(function),
        )
        self._textures = Textures(self._code, function, options)
        # Only in one dimension do drivers fill subgroups in the order that the IR promises.
        self._flat = any(isinstance(each, n.Subgroup) for each in n.walk(function.body))

    def shader(self) -> Shader:
        function, options = self._function, self._options
        lines: list[str] = []
        for array in self._arrays.values():
            place = self._code.lines if array.region.space is Space.LOCAL else lines
            place += regions.declare(array, options)
        for value in function.inputs:
            spelled = self._input(value) if isinstance(value, n.Input) else self._length(value)
            self._code.define(value, spelled)
        self._zero_workgroup_memory()
        write_body(self._code, function.body, self._leaf, unrolling.plan(function.body))
        pieces = outline(self._code, {name: type for name, (_, type) in _PARAMETERS.items()})
        body, arrays = indented(self._code.lines), self._arrays.values()
        code = "\n".join([*pieces, body])

        if options.sizes_binding is not None:
            sizes = f"array<vec4u, {options.sizes_binding // 4 + 1}>"
            lines.append(
                f"@group(0) @binding({options.sizes_binding}) var<uniform> sizes: {sizes};"
            )
        size = (math.prod(function.workgroup_size),) if self._flat else function.workgroup_size
        parameters = ", ".join(
            f"@builtin({builtin}) {name}: {type}"
            for name, (builtin, type) in _PARAMETERS.items()
            if name in body
        )
        lines += self._textures.declarations.values()
        lines += [*scalars.late_functions(code), *pieces]
        lines.append(f"@compute @workgroup_size({', '.join(map(str, size))})")
        text = "\n".join([*lines, f"fn {ENTRY}({parameters}) {{", body, "}\n"])
        if re.search(r"f16|\dh\b", text):
            text = "enable f16;\n" + text
        bound = (array for array in arrays if array.region.space is Space.BUFFER)
        bindings = tuple(regions.binding(array, function, options) for array in bound)
        return Shader(text, bindings, fenced=FENCE in code, bounded=True)

    def _input(self, value: n.Input) -> str:
        x, y, _ = self._function.workgroup_size
        flat = {
            Builtin.LOCAL_X: f"local_index % {x}u",
            Builtin.LOCAL_Y: f"local_index / {x}u % {y}u",
            Builtin.LOCAL_Z: f"local_index / {x * y}u",
        }
        return (self._flat and flat.get(value.builtin)) or _BUILTINS[value.builtin]

    def _length(self, length: n.Length) -> str:
        array, slot, offset = self._arrays[length.region], length.region.slot, length.offset
        if self._options.sizes_binding is not None:
            size = f"sizes[{slot // 4}][{slot % 4}]"
        elif array.access == "uniform":
            size = f"{length.region.size}u"
        else:
            size = f"arrayLength(&{array.name}) * {array.unit}u"
        if offset <= 0:
            return f"({size} + {-offset}u) / {length.stride}u"
        return f"(max({size}, {offset}u) - {offset}u) / {length.stride}u"

    def _zero_workgroup_memory(self) -> None:
        zeroed = [array for array in self._arrays.values() if array.region.zeroed]
        step = math.prod(self._function.workgroup_size)
        for array in zeroed:
            with self._code.block(f"for (var i = local_index; i < {array.count}u; i += {step}u)"):
                zero = scalars.NAMES[array.cell] if array.atomic else array.element
                self._memory.write(array, "i", f"{zero}()")
        if zeroed:
            self._code.add("workgroupBarrier();")

    def _leaf(self, statement: n.Leaf) -> None:
        code = self._code
        match statement:
            case n.Compute():
                self._compute(statement)
            case n.Load():
                self._memory.load(statement)
            case n.Store():
                self._memory.store(statement)
            case n.Atomic():
                before, behind = self._barriers.around(statement)
                code.lines += before
                self._memory.atomic(statement)
                code.lines += behind
            case n.Barrier():
                code.lines += self._barriers.lines(statement)
            case n.Subgroup():
                subgroups.write(code, statement)
            case n.ImageAccess():
                self._textures.write(statement)
            case n.Print():
                pass  # Only the CPU devices print.
            case _:
                assert_never(statement)

    def _compute(self, compute: n.Compute) -> None:
        if known := self._proofs.constant(compute.result):
            self._code.assume(compute.result, known)
            return
        operands = [self._code.resolve(arg) for arg in compute.args]
        op = self._proofs.unsigned_ops.get(compute, compute.op)
        type, last = compute.result.type, operands[-1]
        args = [self._code[arg] for arg in operands]
        constant = [isinstance(arg, n.Const) for arg in operands]
        if all(constant) or (op in _DIVISIONS and constant[-1]):
            args[-1] = scalars.at_run_time(args[-1], last.type)
        text = scalars.operation(op, args, last.type, type)
        if compute.precise and type.is_float:
            # No compiler fuses or reorders across a zero that it can't know to be one.
            zero = f"{scalars.NAMES[scalars.bits_type(type)]}(u32(groups.x == 0u))"
            text = scalars.from_bits(f"{scalars.to_bits(text, type)} ^ {zero}", type)
        self._code.define(compute.result, text)
