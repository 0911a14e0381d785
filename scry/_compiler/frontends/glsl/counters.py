"""OpenGL's atomic counters, as members of storage blocks.

Each has a block of its own, at its binding. So has the binding's whole buffer, as `uint[]`, which
is the type that a call's argument is checked against.
"""

from __future__ import annotations

from collections.abc import Mapping

from scry._compiler.frontends.glsl.declarations import Declaration
from scry._compiler.frontends.renaming import SUFFIX
from scry._compiler.spirv.analysis.images import element_type
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Decoration, Op
from scry._compiler.spirv.passes.offsets import Offsets, with_offsets
from scry._compiler.spirv.types import TypeReader, extent

_FUNCTIONS = {
    "atomicCounter(c)": "atomicAdd(c, 0u)",
    "atomicCounterIncrement(c)": "atomicAdd(c, 1u)",
    "atomicCounterDecrement(c)": "(atomicAdd(c, 0xFFFFFFFFu) - 1u)",
    "memoryBarrierAtomicCounter()": "memoryBarrierBuffer()",
    **{
        f"atomicCounter{name}{suffix}({parameters})": body
        for suffix in ("", "ARB")
        for name, parameters, body in (
            ("Subtract", "c, v", "atomicAdd(c, 0u - (v))"),
            ("CompSwap", "c, e, v", "atomicCompSwap(c, e, v)"),
            *(
                (name, "c, v", f"atomic{name}(c, v)")
                for name in ("Add", "Min", "Max", "And", "Or", "Xor", "Exchange")
            ),
        )
    },
}


class Counters:
    def __init__(self) -> None:
        self.blocks: list[str] = []
        self._placed: dict[str, bool] = {}
        """For each counter's block, whether it states its offset."""
        self._next_offsets: dict[str, str | None] = {}
        self._bindings: set[str] = set()

    def rewrite(self, declaration: Declaration) -> list[str]:
        """Put blocks in the place of a declaration, and give their names."""
        tokens, known = declaration.tokens, len(self.blocks)
        binding = (declaration.value("binding") or "0").strip()
        offset = declaration.value("offset") or self._next_offsets.pop(binding, None)
        if tokens.words[declaration.type + 1] == ";":
            self._next_offsets[binding] = offset
        elif not declaration.declarators():
            return []
        texts = []
        for each in declaration.declarators():
            name = tokens.words[each.name]
            if binding not in self._bindings:
                self._bindings.add(binding)
                texts.append(self._block(binding, f"uint {name}{SUFFIX}[]"))
            sizes = tokens.flat(each.sizes) + tokens.flat(declaration.type_sizes)
            layout = f"layout(offset = {offset}) " if offset else ""
            texts.append(self._block(binding, f"{layout}highp uint {name}{sizes}"))
            self._placed[self.blocks[-1]], offset = bool(offset), None
        tokens.replace(range(len(tokens.words)), " ".join(texts))
        return self.blocks[known:]

    def directives(self) -> list[str]:
        """What defines the functions on counters."""
        return [f"#define {call} {body}" for call, body in _FUNCTIONS.items() if self.blocks]

    def finish(self, module: Module, variables: Mapping[str, int]) -> Module:
        """A counter that states no offset follows the last at its binding."""
        if not self.blocks:
            return module
        types, ends, offsets = TypeReader(module), dict[tuple[int, ...], int](), Offsets()
        counters = [module.defs[variables[block]] for block in self._placed]
        for variable, is_placed in zip(counters, self._placed.values(), strict=True):
            block = element_type(module, variable).id
            binding = module.decorations(variable.id)[Decoration.Binding]
            (member,) = types.struct(block).members
            offsets[block, 0] = member.offset if is_placed else ends.get(binding, 0)
            ends[binding] = offsets[block, 0] + extent(member.type)
        # The first block at a binding speaks for it, and the blocks' names are only scry's.
        names = {key for key, name in module.names.items() if name in self.blocks}
        moved = {variable.id for variable in counters}
        preamble = [
            inst
            for inst in module.preamble
            if inst.id not in moved and not (inst.op == Op.Name and inst.args[0] in names)
        ]
        code = module.instructions[len(module.preamble) :]
        return with_offsets(module.replace((*preamble, *counters, *code)), offsets)

    def _block(self, binding: str, member: str) -> str:
        self.blocks.append(name := f"scry_counter_{len(self.blocks)}")
        return f"layout(std430, binding = {binding}) coherent buffer {name} {{ {member}; }};"
