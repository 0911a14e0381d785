"""naga's `subgroupBarrier()` names a kind of memory that Vulkan lacks, and so orders nothing."""

from __future__ import annotations

from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import MemorySemantics as Semantics
from scry._compiler.spirv.names import Op

_WRITTEN = Semantics.AcquireRelease | Semantics.SubgroupMemory
_MEANT = Semantics.AcquireRelease | Semantics.UniformMemory | Semantics.WorkgroupMemory


def mend_subgroup_barriers(module: Module) -> Module:
    """Have them order buffers and workgroup memory. The module needn't be valid."""
    used = {inst.args[2:] for inst in module.instructions if inst.op == Op.ControlBarrier}
    constants = module.find(Op.Constant) if used else ()
    old = [inst.id for inst in constants if inst.args == (_WRITTEN,) and (inst.id,) in used]
    if not old:
        return module
    new = {id: module.bound + at for at, id in enumerate(old)}
    code: list[Instruction] = []
    for inst in module.instructions:
        if inst.op == Op.ControlBarrier and inst.args[2:] and inst.args[2] in new:
            inst = inst._replace(args=(*inst.args[:2], new[inst.args[2]], *inst.args[3:]))
        code.append(inst)
        if inst.id in new:
            code.append(inst._replace(id=new[inst.id], args=(_MEANT,)))
    return Module(module.version, module.bound + len(new), tuple(code))
