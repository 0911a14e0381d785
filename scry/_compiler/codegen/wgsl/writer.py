"""A kernel's entry point: its inputs, its control flow, and the declarations before it."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass, field, replace

from scry._compiler.codegen.wgsl import regions, scalars, subgroups
from scry._compiler.codegen.wgsl.barriers import FENCE, Barriers
from scry._compiler.codegen.wgsl.code import Code, indented
from scry._compiler.codegen.wgsl.interface import ENTRY, Options, Shader
from scry._compiler.codegen.wgsl.memory import Memory
from scry._compiler.codegen.wgsl.outlining import outline
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis import unrolling
from scry._compiler.ir.fold import fold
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
_MOST_CASES = 16
_RETURN = n.Label()

Ends = frozenset[n.Label]  # The blocks whose end is the next thing to run.


def generate(function: n.Function, options: Options) -> Shader:
    """`function` must have been lowered with `whole_blocks`."""
    return _Writer(function, options).shader()


def _is_case(statement: n.Statement) -> bool:
    return isinstance(statement, n.If) and any(isinstance(s, n.Exit) for s in statement.then[-1:])


def _with_else(block: n.Block) -> n.Body:
    """`if c {a; exit}; b` as `if c {a} else {b}`, which spares drivers a loop to break out of."""
    cases = [(at, each) for at, each in enumerate(block.body) if _is_case(each)]
    match cases:
        case [(at, n.If(_, (*_, n.Exit(block.label)), ()) as branch)]:
            return (*block.body[:at], replace(branch, otherwise=block.body[at + 1 :]))
    return block.body


@dataclass
class _Scope:
    """A block or a loop. WGSL can break out of one loop at a time, so flags do the rest."""

    ends: Ends
    start: int
    """The blank lines here are for its flag, and for the loop that a `break` needs."""
    is_loop: bool
    flag: str = ""
    crossed: dict[str, None] = field(default_factory=dict)
    """The flags of outer scopes that an exit from this one may have set."""


class _Writer:
    def __init__(self, function: n.Function, options: Options) -> None:
        self._function = function
        self._options = options
        self._code = Code()
        self._barriers = Barriers(function)
        self._arrays = regions.plan(function, options, coherent=self._barriers.between_lanes)
        self._memory = Memory(self._code, self._arrays, options.push_size)
        self._unrolled = unrolling.plan(function.body)
        self._scopes: list[_Scope] = []
        self._results: dict[n.Label, list[str]] = {}
        self._returns: set[n.Label] = set()
        self._in_cases = 0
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
        self._body(function.body, frozenset({_RETURN}))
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
        lines += [*scalars.late_functions(code), *pieces]
        lines.append(f"@compute @workgroup_size({', '.join(map(str, size))})")
        text = "\n".join([*lines, f"fn {ENTRY}({parameters}) {{", body, "}\n"])
        if re.search(r"f16|\dh\b", text):
            text = "enable f16;\n" + text
        bound = (array for array in arrays if array.region.space is Space.BUFFER)
        bindings = tuple(regions.binding(array, function, options) for array in bound)
        return Shader(text, bindings, fenced=FENCE in code)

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

    def _body(self, body: n.Body, ends: Ends) -> None:
        for exiting, run in itertools.groupby(body, _is_case):
            statements = tuple(run)
            if exiting and len(statements) > _MOST_CASES:
                self._cases(statements)
            else:
                self._statements(statements, ends if statements[-1] is body[-1] else frozenset())

    def _cases(self, cases: n.Body) -> None:
        """Mesa nests what follows each `break`, and lavapipe skips what is nested 80 deep."""
        step = math.isqrt(len(cases))
        self._in_cases += 1
        for start in range(0, len(cases), step):
            self._open(frozenset(), is_loop=True)
            self._statements(cases[start : start + step], frozenset())
            self._code.add("break;")
            self._close()
        self._in_cases -= 1

    def _statements(self, body: n.Body, ends: Ends) -> None:
        code = self._code
        for statement in body:
            after = ends if statement is body[-1] else frozenset()
            code.boundaries.add(len(code.lines))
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
                case n.If():
                    self._if(statement, after)
                case n.Block():
                    self._block(statement, after)
                case n.Loop():
                    self._loop(statement, after)
                case n.Exit():
                    self._exit(statement, after)

    def _compute(self, compute: n.Compute) -> None:
        operands = [self._code.resolve(arg) for arg in compute.args]
        op, type, last = compute.op, compute.result.type, operands[-1]
        known = [arg for arg in operands if isinstance(arg, n.Const) and not arg.type.is_float]
        if len(known) == len(operands) and not type.is_float and (folded := fold(op, type, known)):
            self._code.assume(compute.result, folded)
            return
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

    def _if(self, branch: n.If, ends: Ends) -> None:
        with self._code.block(f"if {self._code[branch.condition]}"):
            self._body(branch.then, ends)
            if branch.otherwise:
                self._code.add("} else {")
                self._body(branch.otherwise, ends)

    def _block(self, block: n.Block, ends: Ends) -> None:
        code, label = self._code, block.label
        variables = self._results[label] = [code.variable(value.type) for value in label.results]
        if _RETURN in ends:
            self._returns.add(label)
        scope = self._open(ends | {label}, is_loop=False)
        self._body(_with_else(block), scope.ends)
        if scope.is_loop:
            code.add("break;")
        self._close()
        for value, variable in zip(label.results, variables, strict=True):
            code.define(value, variable)

    def _loop(self, loop: n.Loop, ends: Ends) -> None:
        code, unrolled = self._code, self._unrolled.get(loop)
        if unrolled:
            self._open(ends, is_loop=False)
            values = loop.initial
            for _ in range(unrolled.trips):
                self._carry(loop.params, values)
                self._body(unrolled.each, frozenset())
                values = loop.next
            self._carry(loop.params, values)
            self._body(unrolled.last, ends)
        else:
            variables = [code.variable(value.type, code[value]) for value in loop.initial]
            self._open(ends, is_loop=True)
            for parameter, variable in zip(loop.params, variables, strict=True):
                code.define(parameter, variable)
            self._body(loop.body, frozenset())
            for variable, value in zip(variables, loop.next, strict=False):
                code.add(f"{variable} = {code[value]};")
        self._close()

    def _carry(self, parameters: tuple[n.Value, ...], values: tuple[n.Value, ...]) -> None:
        """Start a copy of a loop's body. NVIDIA's driver would take minutes to fold the counter."""
        code = self._code
        given = [(code.resolve(value), code[value]) for value in values]
        for parameter, (value, text) in zip(parameters, given, strict=False):
            if isinstance(value, n.Const) and not value.type.is_float:
                code.assume(parameter, value)
            else:
                code.define(parameter, text)

    def _exit(self, exit: n.Exit, ends: Ends) -> None:
        code, label = self._code, exit.label
        for variable, value in zip(self._results[label], exit.values, strict=True):
            code.add(f"{variable} = {code[value]};")
        if label in ends:
            return
        if label in self._returns and not self._in_cases:
            code.add("return;")
            return
        depth = max(at for at, scope in enumerate(self._scopes) if label in scope.ends)
        target, *crossed = self._scopes[depth:]
        target.is_loop = True
        if crossed:
            target.flag = f"left{target.start}"
            code.add(f"{target.flag} = true;")
        for scope in crossed:
            scope.crossed[target.flag] = None
        code.add("break;")

    def _open(self, ends: Ends, *, is_loop: bool) -> _Scope:
        self._scopes.append(_Scope(ends, len(self._code.lines), is_loop))
        self._code.lines += ("", "")
        return self._scopes[-1]

    def _close(self) -> None:
        code, scope = self._code, self._scopes.pop()
        if not scope.is_loop:
            return
        if scope.flag:
            code.lines[scope.start] = f"var {scope.flag}: bool = false;"
        code.lines[scope.start + 1] = "loop {"
        code.add("}")
        if scope.crossed:
            code.add(f"if {' | '.join(scope.crossed)} {{ break; }}")
