"""OpExtInst: passes each instruction on to its set."""

from __future__ import annotations

from scry._compiler.ir import nodes as n
from scry._compiler.ir.lowering.context import Context, Handler, Object
from scry._compiler.ir.lowering.instructions import glsl
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Instruction, name_of, read_string
from scry._compiler.spirv.notes import ASSERTION

_DEBUG_LINE = 103  # In NonSemantic.Shader.DebugInfo.100.


def _extended(c: Context, inst: Instruction) -> Object | None:
    name = read_string(c.module.defs[inst.args[0]].args)[0]
    number, args = inst.args[1], inst.args[2:]
    if name == "GLSL.std.450":
        if number not in glsl.HANDLERS:
            raise Lacking(name_of(spv.GLSL, number))
        return glsl.HANDLERS[number](c, inst._replace(args=args))
    if name == "NonSemantic.DebugPrintf":
        text, finding = c.routines.strings[args[0]], ""
        if text == ASSERTION:
            text, finding = "it doesn't hold\nfails it", "assertion"
        c.b.emit(n.Print(text, tuple(map(c.get, args[1:])), c.b.location, finding))
    elif name == "NonSemantic.Shader.DebugInfo.100" and number == _DEBUG_LINE:
        file = c.routines.strings[c.module.defs[args[0]].args[2]]
        c.b.location = n.Location(file, c.literal(args[1]))
    elif not name.startswith("NonSemantic."):
        raise Lacking(f"the instruction set {name}")
    return None


HANDLERS: dict[int, Handler] = {
    spv.Op.ExtInst: _extended,
    spv.Op.ExtInstWithForwardRefsKHR: _extended,
}
