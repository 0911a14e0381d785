"""How large a module comes out once every call is inlined, as every device's compiler does."""

from __future__ import annotations

from graphlib import TopologicalSorter

from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op

MAX_OPERATIONS = 500_000


def callees_first(module: Module) -> list[int]:
    """Every function, each after all those that it calls."""
    callees = {
        function: {inst.args[0] for inst in code if inst.op == Op.FunctionCall}
        for function, code in module.functions.items()
    }
    return list(TopologicalSorter(callees).static_order())


def inlined_size(module: Module) -> int:
    """In instructions, for a pruned module. It takes time in proportion to the module as it is."""
    sizes: dict[int, int] = {}
    for function in callees_first(module):
        code = module.functions[function]
        sizes[function] = len(code) + sum(sizes[i.args[0]] for i in code if i.op == Op.FunctionCall)
    return max(sizes.values(), default=0)
