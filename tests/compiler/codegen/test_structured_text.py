"""The shared control flow serves a second language: C, as the system's compiler takes it."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import scry
from scry._compiler.codegen.text.code import Code, Dialect, indented
from scry._compiler.codegen.text.control import PASSES, write_body
from scry._compiler.ir import lower
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis import unrolling
from scry._compiler.ir.operations import Type

C = Dialect(
    types={Type.BOOL: "_Bool", Type.I32: "unsigned"},
    literal=lambda constant: f"{constant.bits}u",
    constant="const {type} {name}",
    variable="{type} {name}",
    branch="if ({condition})",
    loop="for (;;)",
)
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "urem": "%", "and": "&", "or": "|", "xor": "^"}
OPERATORS |= {"eq": "==", "ne": "!=", "ult": "<", "ule": "<=", "lshr": ">>"}
FORMS = {op: f"{{}} {sign} {{}}" for op, sign in OPERATORS.items()}
FORMS |= {"not": "!{}", "select": "{} ? {} : {}"}

CASES = " ".join(f"case {k}u: x = x * {k + 2}u + 1u; break;" for k in range(20))
SHADER = f"""#version 450
#extension GL_EXT_control_flow_attributes : require
layout(binding = 0) buffer Data {{ uint given, found; }};
uint factor(uint x) {{
    for (uint a = 2u; a < 12u; a++)
        for (uint b = a; b < 12u; b++) {{
            if (b == 7u) continue;
            if (a * b == x) return a * 100u + b;
            if (a * b > x) break;
        }}
    return x;
}}
void main() {{
    uint x = factor(given), y = 1u;
    if (x == 13u) return;
    switch (x % 23u) {{ {CASES} case 20u: x += 5u; default: x ^= 9u; }}
    [[unroll]] for (uint k = 0u; k < 3u; k++) {{ uint old = x; x = y + k; y = old; }}
    found = x * 3u + y;
}}"""


def model(given):
    pairs = ((a, b) for a in range(2, 12) for b in range(a, 12) if b != 7)
    x, y = next((a * 100 + b for a, b in pairs if a * b == given), given), 1
    if x == 13:
        return 0
    case = x % 23
    x = x * (case + 2) + 1 if case < 20 else (x + 5 * (case == 20)) ^ 9
    for k in range(3):
        x, y = y + k, x
    return x * 3 + y


def write_c(function):
    code = Code(C)

    def leaf(s):
        if isinstance(s, n.Compute):
            code.define(s.result, FORMS[s.op].format(*(code[arg] for arg in s.args)))
        elif isinstance(s, n.Load):
            code.define(s.results[0], f"data[{s.address.offset // 4}]")
        else:
            code.add(f"data[{s.address.offset // 4}] = {code[s.values[0]]};")

    write_body(code, function.body, leaf, unrolling.plan(function.body))
    return f"void run(unsigned *data) {{\n{indented(code.lines)}\n}}\n"


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
@pytest.mark.parametrize("passes", [(), PASSES], ids=["plain", "with passes"])
def test_control_flow_written_as_c_gives_the_right_answers(passes, tmp_path):
    program = scry.Kernel(SHADER).__scry__.programs.plain
    text = write_c(lower(program.module, program.slots, whole_blocks=True, passes=passes))
    library = str(tmp_path / "kernel.so")
    command = ["cc", "-std=c99", "-Werror", "-shared", "-fPIC", "-o", library, "-xc", "-"]
    subprocess.run(command, input=text.encode(), check=True)
    run = ctypes.CDLL(library).run
    rows = np.array([(given, 0) for given in range(150)], np.uint32)
    for row in rows:
        run(row.ctypes)
    assert rows[:, 1].tolist() == [model(given) for given in range(150)]
