"""Random mixes of uniform, consecutive and varying values give what the interpreter gives.

The generator treats each kind differently, and again at branches, exits and barriers.
"""

import random

import numpy as np
import pytest

import scry

pytest.importorskip("llvmlite")

SIZES = [(64, 1), (16, 3), (24, 1), (1, 1), (8, 4), (5, 7), (32, 2)]
NAMES = ["a", "b", "c", "d"]
LEAVES = ["l", "i", "gl_LocalInvocationID.x", "gl_LocalInvocationID.y", "gl_WorkGroupID.x", "x[1]"]
FORMS = [
    *("({0} + {1})", "({0} - {1})", "({0} + {k})", "({0} * {k})", "({0} << 1)", "({0} * {1})"),
    *("({0} / {k})", "({0} % {k})", "({0} & {k})", "({0} & ({k} - 1))", "({0} >> 4)"),
    *("uint(int({0}) / int({k}))", "uint(int({0}) >> 4)", "min({0}, {1})", "x[{0}]", "x[{0}]"),
    *("({0} < {k} ? {1} : {0} + 1)", "own[{0} % 4]"),
]


class Shader:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.size = SIZES[seed % len(SIZES)]
        self.total = self.size[0] * self.size[1]
        self.subgroups = seed % 3 == 0
        self.loops = 0

    def value(self, depth=2):
        pick = self.random.choice
        if not depth or self.random.random() < 0.25:
            return pick(NAMES + LEAVES)
        constant = f"{pick([1, 2, 3, 4, 8, 16, 24, 32])}u"
        return pick(FORMS).format(self.value(depth - 1), self.value(depth - 1), k=constant)

    def condition(self):
        pick = self.random.choice
        one = f"{self.value(1)} % {pick([2, 5, 40])}u {pick(['<', '>', '!='])} {pick([1, 3, 20])}u"
        return pick([one, one, f"!({one}) || {self.value(0)} == 3u", f"{one} && l > 4u"])

    def body(self, depth, together, exits):
        """`together` says that the whole workgroup gets here."""
        count = self.random.randint(2, 4)
        return "\n".join(self.statement(depth, together, exits) for _ in range(count))

    def statement(self, depth, together, exits):
        pick, name = self.random.choice, self.random.choice(NAMES)
        kind = pick(["set", "step", "store", "exit", "share"] + ["if", "loop", "all"] * bool(depth))
        if kind == "step":
            return f"{name} += {pick(['1u', 'x[2]', 'l'])};"
        if kind == "store":
            target = pick(["y[i]", "y[i + 200u]", f"own[{self.value(1)} % 4]"])
            return pick([f"{target} += {self.value()};", f"atomicAdd(y[400u + {name} % 9u], l);"])
        if kind == "exit" and not together:
            return f"if ({self.condition()}) {{ {name} += 2u; {pick(exits)}; }}"
        if kind == "share" and together:
            other = f"tile[{self.value(1)} % {self.total}u]"
            return f"tile[l] = {self.value()}; barrier(); {name} += {other}; barrier();"
        if kind == "share" and self.subgroups:
            function = pick(["Add", "ExclusiveAdd", "BroadcastFirst"])
            return f"{name} = subgroup{function}({self.value(1)});"
        if kind not in ("if", "loop", "all"):
            return f"{name} = {self.value()};"
        if kind == "if":
            sides = [self.body(depth - 1, False, exits) for _ in range(2)]
            return f"if ({self.condition()}) {{ {sides[0]} }} else {{ {pick(['', sides[1]])} }}"
        self.loops += 1
        k, limit = f"k{self.loops}", "gl_WorkGroupID.x + 1u"
        if kind == "loop":
            limit, together = pick(["3u", f"{self.value(1)} % 4u"]), False
        if not together:
            exits = [*exits, "break", "continue"]
        inner = self.body(depth - 1, together, exits)
        return f"for (uint {k} = 0; {k} < {limit}; {k}++) {{ {name} += {k}; {inner} }}"

    def source(self):
        return f"""#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : enable
        #extension GL_KHR_shader_subgroup_ballot : enable
        layout(local_size_x = {self.size[0]}, local_size_y = {self.size[1]}) in;
        layout(binding = 0) buffer X {{ uint x[]; }};
        layout(binding = 1) buffer Y {{ uint y[]; }};
        shared uint tile[{self.total}];
        void main() {{
            uint l = gl_LocalInvocationIndex, i = gl_WorkGroupID.x * {self.total}u + l;
            uint a = l, b = x[0], c = i * 2u, d = 7u, own[4] = uint[](1, 2, 3, l);
            {self.body(3, True, ["a++"])}
            {self.body(2, False, ["return"])}
            y[500u + i] = a + 3u * b + 5u * c + 7u * d + own[l % 4];
        }}"""


@pytest.mark.parametrize("seed", range(14))
def test_the_interpreter_agrees(seed, monkeypatch):
    monkeypatch.setenv("SCRY_CPU_FALLBACK", "0")
    kernel = scry.Kernel(Shader(seed).source())
    x = np.random.default_rng(seed).integers(0, 50, 150, np.uint32)
    results = []
    for name in ("cpu", "interpreter"):
        results.append(np.zeros(700, np.uint32))
        with scry.device(name, subgroup_size=(16, 8)[seed % 2]):
            kernel.dispatch_groups(3, x, results[-1])
    np.testing.assert_array_equal(*results)
