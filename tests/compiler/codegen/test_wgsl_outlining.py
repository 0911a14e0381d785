"""naga takes time with the square of a function's length, so wgpu is given short functions."""

import pytest

import scry
from scry._compiler.codegen.wgsl import PASSES, Options, generate, outlining
from scry._compiler.ir import lower
from scry._compiler.spirv.module import Module


@pytest.mark.parametrize("frame", ["{}", "if (v == 7u) return; while (v > 9u) {{ {} }}"])
def test_a_long_shader_is_written_as_short_functions(frame):
    steps = "".join(f"if (v > y[{n}]) y[v] = v; v += y[v + {n}u];\n" for n in range(400))
    kernel = scry.Kernel(f"""#version 450
        layout(binding = 0) buffer Y {{ uint y[]; }};
        void main() {{ uint v = y[0]; {frame.format(steps)} }}""")
    function = lower(Module.parse(kernel.spirv), kernel.bindings, whole_blocks=True, passes=PASSES)
    text = generate(function, Options(0)).text
    assert text.count("\n") > outlining.LONG
    assert max(function.count("\n") for function in text.split("fn ")) < 2 * outlining.PIECE
